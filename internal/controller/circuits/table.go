// Package circuits takes each circuit through its life: it gives the switches their jobs, believes only their tables,
// and has agents leave a circuit before it goes. Others say which circuits are wanted. It does no I/O and reads no
// clock. state.go lists the states.
package circuits

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// DrainTime is how long agents get to leave a circuit. They are asked again at that interval
// until it is gone, since they would return to it otherwise.
const DrainTime = time.Second

// Settings describe the switches.
type Settings struct {
	Switches []Config
	// BusyRate is what a circuit carries when it counts as in use.
	BusyRate fabric.Rate
	// Shared says that another controller may have led before, whose last order can still land.
	Shared bool
	// Failed hears of each circuit that did not work, other than a trial.
	Failed func(ends [2]fabric.HostPort, failure health.Warning, now time.Time)
	// Vanished hears of each that its switch has lost.
	Vanished func(ends [2]fabric.HostPort)
}

// Table holds the switches, their ports, and our circuits on them.
type Table struct {
	// Switches are in the order of the config, and Ports in order of Index.
	Switches []*Switch
	Ports    []*Port
	// Circuits holds all but the queued.
	Circuits []*Circuit

	settings Settings
	roster   *roster.Roster
	out      *outbox.Outbox
}

// New returns a table whose switches have not answered yet.
func New(settings Settings, agents *roster.Roster, out *outbox.Outbox) *Table {
	t := &Table{settings: settings, roster: agents, out: out}
	for _, config := range settings.Switches {
		t.addSwitch(config)
	}
	return t
}

// Switch returns nil for a name that is not in the config.
func (t *Table) Switch(name string) *Switch {
	i := slices.IndexFunc(t.Switches, func(sw *Switch) bool { return sw.Name == name })
	if i < 0 {
		return nil
	}
	return t.Switches[i]
}

// Port returns nil for one that is not in the config.
func (t *Table) Port(onSwitch string, number int) *Port {
	sw := t.Switch(onSwitch)
	if sw == nil {
		return nil
	}
	return sw.Port(number)
}

// Enqueue takes two ports that are not queued for already. Their circuits must have been dismissed.
func (t *Table) Enqueue(a, b *Port, purpose Purpose, why string) *Circuit {
	c := newCircuit(a, b, Queued, why)
	c.Purpose = purpose
	a.Queued = c
	b.Queued = c
	c.Switch.queue = append(c.Switch.queue, c)
	return c
}

// Unqueue drops a queued circuit. It does nothing with nil.
func (t *Table) Unqueue(c *Circuit) {
	if c == nil {
		return
	}
	c.enter(Gone, c.Since)
	c.Ports[0].Queued = nil
	c.Ports[1].Queued = nil
	c.Switch.queue = slices.DeleteFunc(c.Switch.queue, func(other *Circuit) bool { return other == c })
}

// own gives a circuit its ports.
func (t *Table) own(c *Circuit) {
	c.Ports[0].Circuit = c
	c.Ports[1].Circuit = c
	t.Circuits = append(t.Circuits, c)
	delete(c.Switch.strays, c.Circuit)
}

func (t *Table) tell(c *Circuit, what, reason string) {
	event := outbox.Event{Kind: "circuit", What: what, Switch: c.Switch.Name, Ports: []int{c.A, c.B}, Reason: reason}
	if !c.IsTrial() {
		event.Ends = []string{c.Ports[0].End.String(), c.Ports[1].End.String()}
	}
	t.out.Tell(event)
}

// Fail dismisses a circuit that does not work, and has its pair wait for the next.
func (t *Table) Fail(c *Circuit, now time.Time, code health.Code, detail string) {
	c.Dismiss(t.noteFailure(c, now, code, detail))
}

func (t *Table) noteFailure(c *Circuit, now time.Time, code health.Code, detail string) (cause string) {
	ends := c.Ends()
	about := health.About{Peer: ends[0].String() + " and " + ends[1].String(), Detail: detail}
	failure := About(code.Warn(about), c.Ports[0], c.Ports[1])
	c.Switch.Failures++
	t.tell(c, "failed", failure.Cause)
	if !c.IsTrial() {
		t.settings.Failed(ends, failure, now)
	}
	return failure.Cause
}

// Prove takes a circuit that is Proving, and whose probes now pass.
func (t *Table) Prove(c *Circuit, now time.Time) {
	took := now.Sub(c.Ordered)
	switch {
	case c.Blind():
		t.tell(c, "made", "the switch lists it, and an end has no agent to prove it")
	case c.Timed && !c.remade:
		c.Switch.NoteSetUp(took)
		t.tell(c, "proven", "probes pass, "+fabric.FormatSeconds(took.Seconds())+" after the order")
	default:
		t.tell(c, "proven", "probes pass")
	}
	c.enter(Up, now)
	c.Proven = fabric.Earliest(c.Proven, now)
	c.Active = now
	c.Unused = now
	c.Timed = false
	c.Excused = false
	c.Light = nil
	if c.Purpose == Watch {
		c.Purpose = Traffic
		c.why = "it has shown that the cable works again"
	}
}

// LosePath takes a circuit that is Up, and whose probes no longer pass.
func (t *Table) LosePath(c *Circuit, now time.Time) {
	c.enter(Proving, now)
	// What proved it may have been the last of the former path, while its own links were yet to come up.
	c.Excused = c.Excused || (c.remade && now.Sub(c.Ordered) <= roster.FadeTime)
	t.tell(c, "lost its path", cmp.Or(DescribeUnfit(c.Ports[:]...), "probes no longer pass"))
	// The switch may have lost it.
	c.Switch.PollNow()
}

// Left takes an agent's word that it has taken its traffic off a port.
func (t *Table) Left(end fabric.HostPort) {
	for _, c := range t.Circuits {
		if c.state == Leaving {
			delete(c.draining, end)
		}
	}
}

// Advance moves the dismissed circuits toward their removal, and returns the jobs that are due.
// Each must be answered through Finished.
func (t *Table) Advance(now time.Time) (jobs []Job) {
	for _, c := range t.Circuits {
		t.retire(c, now)
	}
	for _, sw := range t.Switches {
		if sw.job == nil && t.dispatch(sw, now) {
			jobs = append(jobs, *sw.job)
		}
	}
	return jobs
}

// retire takes the agents off a circuit that has been dismissed, and then marks it for removal.
// While its switch is out of reach, a circuit might as well be used.
func (t *Table) retire(c *Circuit, now time.Time) {
	if (c.state == Proving || c.state == Up) && !c.Standing() && c.Switch.Reachable() {
		c.enter(Leaving, now)
		c.asked = time.Time{}
		c.draining = map[fabric.HostPort]bool{}
		for _, end := range c.parties() {
			c.draining[end] = true
		}
	}
	if c.state != Leaving && c.state != Removing {
		return
	}
	if now.Sub(c.asked) >= DrainTime {
		c.asked = now
		for _, end := range c.parties() {
			t.out.Leave(end)
		}
	}
	if c.state == Leaving && (len(c.draining) == 0 || now.Sub(c.Since) >= DrainTime) {
		c.enter(Removing, now)
	}
}

// Warnings names the switches that are out of reach, and the ports that they say are unfit.
func (t *Table) Warnings() (warnings []health.Warning) {
	for _, sw := range t.Switches {
		if sw.Err != nil {
			about := health.About{Peer: sw.Name, Detail: sw.Err.Error()}
			warnings = append(warnings, health.SwitchUnreachable.Warn(about).Of(sw.Subject()))
			continue
		}
		for _, p := range sw.Ports {
			// A port that has no host may well be disabled on purpose.
			if p.Unfit != "" && p.End != Nobody {
				about := health.About{Detail: DescribeUnfit(p) + ", so " + p.End.String() + " gets no circuit"}
				warnings = append(warnings, health.SwitchPortUnfit.Warn(about).Of(p.End.String()))
			}
		}
	}
	return warnings
}
