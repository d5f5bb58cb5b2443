package reconcile

import (
	"fmt"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

const (
	// drainTime is how long agents get to leave a circuit. They are asked again at that interval
	// until it is gone, since they would return to it otherwise.
	drainTime = time.Second
	// unusedTime is how long a proven circuit may stay empty while its hosts have demand.
	unusedTime = 2 * time.Second
)

// State is the stage of a circuit's life.
type State string

// A circuit goes through these in order. It can fall back from Up to Proving, and skip to Leaving.
const (
	// Ordering means recorded, with the order on its way.
	Ordering State = "ordering"
	// Unconfirmed means recorded, after a restart, a lost reply or an order that has not landed. The switch's table will tell.
	Unconfirmed State = "unconfirmed"
	Proving     State = "proving"
	Up          State = "up"
	Leaving     State = "leaving"
	Removing    State = "removing"
)

type circuit struct {
	schedule.Circuit
	sw    *switchState
	state State
	// since is when it entered that state.
	since   time.Time
	ordered time.Time
	// timed says that the first proof will measure the switch's set-up time.
	timed bool

	rate fabric.Rate
	// active is when it was last busy or wanted, and zero until the path is proven.
	active time.Time
	// unused is since when it has been empty in spite of demand.
	unused time.Time
	// condemned circuits go whatever the scheduler wants.
	condemned bool
	// light is what the switch measured since the path was last up.
	light []driver.Light

	draining map[fabric.HostPort]bool
	asked    time.Time
}

func (c *circuit) ends() [2]fabric.HostPort {
	return [2]fabric.HostPort{c.sw.Ports[c.A], c.sw.Ports[c.B]}
}
func (c *circuit) pair() schedule.Pair              { return schedule.PairOf(c.ends()[0].Host, c.ends()[1].Host) }
func (c *circuit) standing() bool                   { return c.state != Leaving && c.state != Removing && !c.condemned }
func (c *circuit) enter(state State, now time.Time) { c.state, c.since = state, now }

func (c *circuit) idle(now time.Time) time.Duration {
	if c.active.IsZero() {
		return 0
	}
	return now.Sub(c.active)
}

func (f *Fabric) note(c *circuit, what string) {
	f.work.Events = append(f.work.Events, Event{c.Circuit, c.ends(), what})
}

// testimony is what the agents that are connected say of a circuit.
type testimony struct {
	witnesses, up int
	rate          fabric.Rate
	// withdrawn says that an end has been paused.
	withdrawn bool
	// stranger describes a port that has a path to some other port than it should.
	stranger string
}

func (f *Fabric) testimony(c *circuit) (t testimony) {
	ends := c.ends()
	for i, end := range ends {
		port, known := f.hosts.port(end)
		if known {
			t.witnesses++
		}
		t.withdrawn = t.withdrawn || port.Problem == string(health.Paused)
		up := false
		for _, path := range port.Paths {
			if path.Peer == ends[1-i] {
				up, t.rate = up || path.Up, max(t.rate, path.Rate)
			} else if path.Up {
				t.stranger = fmt.Sprintf("circuit %v on %s joins %v to %v and not to %v", c.Circuit.Circuit, c.Switch, end, path.Peer, ends[1-i])
			}
		}
		if up {
			t.up++
		}
	}
	return t
}

// observe follows a circuit that is on the switch by what its agents report.
func (f *Fabric) observe(c *circuit, now time.Time) {
	if (c.state != Proving && c.state != Up) || c.condemned {
		return
	}
	said := f.testimony(c)
	c.rate = said.rate
	if said.witnesses == 0 {
		// Agents that are cut off from the controller may well be using it.
		c.since, c.timed = now, false
		if !c.active.IsZero() {
			c.active = now
		}
		return
	}
	if up := said.up == said.witnesses; up && c.state == Proving {
		f.prove(c, now)
	} else if !up && c.state == Up {
		c.enter(Proving, now)
		f.note(c, "lost its path")
	}

	demand := f.pairs[c.pair()]
	busy, wanted := c.rate >= f.settings.Policy.BusyRate(), demand != nil && demand.rate >= f.settings.Policy.MinRate
	if (busy || wanted) && !c.active.IsZero() {
		c.active = now
	}
	if busy && demand != nil {
		demand.failures = 0
	}
	if busy || !wanted || c.state != Up {
		c.unused = now
	}
	switch {
	case said.withdrawn:
		c.condemned = true
	case now.Sub(c.unused) > unusedTime:
		f.condemn(c, now, health.CircuitUnused, "")
	case c.state == Up || now.Sub(c.since) <= c.sw.LinkUpTimeout:
	case said.stranger != "":
		f.condemn(c, now, health.Miswired, said.stranger)
	default:
		f.condemn(c, now, health.CircuitUnproven, c.describeLight())
	}
}

func (c *circuit) describeLight() (text string) {
	for _, light := range c.light {
		text += fmt.Sprintf("; from %v to %v the switch measures %v", c.sw.Ports[light.From], c.sw.Ports[light.To], light.Power)
	}
	return text
}

func (f *Fabric) prove(c *circuit, now time.Time) {
	what := "proven"
	if c.timed {
		c.sw.noteSetUp(now.Sub(c.ordered))
		what += " after " + fabric.FormatSeconds(now.Sub(c.ordered).Seconds())
	}
	c.enter(Up, now)
	c.timed, c.active, c.unused, c.light = false, now, now, nil
	f.note(c, what)
}

func (f *Fabric) condemn(c *circuit, now time.Time, code health.Code, detail string) {
	c.condemned = true
	f.backOff(c, now, code, detail)
}

// retire takes the agents off a circuit that is no longer wanted, and then marks it for removal.
// While its switch is out of reach, a circuit might as well be used.
func (f *Fabric) retire(c *circuit, now time.Time, wanted bool) {
	if (c.state == Proving || c.state == Up) && (!wanted || c.condemned) && c.sw.reachable() {
		c.enter(Leaving, now)
		c.draining, c.asked = map[fabric.HostPort]bool{}, time.Time{}
		for _, end := range c.ends() {
			c.draining[end] = true
		}
	}
	if c.state != Leaving && c.state != Removing {
		return
	}
	if now.Sub(c.asked) >= drainTime {
		c.asked = now
		f.tell(c, func(port *wire.PortNotice) wire.Message { return wire.Message{Leave: port} })
	}
	if c.state == Leaving && (len(c.draining) == 0 || now.Sub(c.since) >= drainTime) {
		c.enter(Removing, now)
	}
}

func (f *Fabric) tell(c *circuit, message func(*wire.PortNotice) wire.Message) {
	for _, end := range c.ends() {
		if s := f.hosts.byName[end.Host]; s != nil {
			f.work.Notices = append(f.work.Notices, Notice{s.id, message(&wire.PortNotice{Port: end.Port})})
		}
	}
}
