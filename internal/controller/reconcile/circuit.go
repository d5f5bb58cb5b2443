package reconcile

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// drainTime is how long agents get to leave a circuit. They are asked again at that interval
// until it is gone, since they would return to it otherwise.
const drainTime = time.Second

// State is the stage of a circuit's life.
type State string

// A circuit goes through these in order. It can fall back from Up to Proving, and skip to Leaving.
const (
	// Queued means decided on, and waiting for its ports or for the switch.
	Queued State = "queued"
	// Ordering means recorded, with the order on its way.
	Ordering State = "ordering"
	// Unconfirmed means recorded, after a restart, a lost reply or an order that has not landed. The switch's table will tell.
	Unconfirmed State = "unconfirmed"
	Proving     State = "proving"
	Up          State = "up"
	Leaving     State = "leaving"
	Removing    State = "removing"
	gone        State = "gone"
)

type circuit struct {
	fabric.Circuit
	sw    *switchState
	ports [2]*port
	state State
	// since is when it entered that state.
	since, ordered, proven time.Time
	// why is the reason for it, and dismissed that for its end, once there is one.
	why, dismissed string
	// timed says that the first proof will measure the switch's set-up time.
	timed, trial, inherited bool
	// watch says that it was ordered to show a cable's repair, and has not yet.
	watch bool
	// excused says that an agent, and not a cable, may be why it has lost its path.
	excused bool
	// remade says that agents still reported a path between its ends when it was ordered. That was its forerunner's.
	remade bool

	// serves is its pair, as of the last look. watched says that agents were asked then, and said is their answer.
	serves  *pair
	watched bool
	said    testimony
	// rate is all that it carries, and unseen the part that is no moved flow.
	rate, unseen fabric.Rate
	counter      counter
	// peak is the most that moved flows have lately carried, as seen at peaked.
	peak   fabric.Rate
	peaked time.Time
	// recent holds its rate once a second, the last from sampled.
	recent  []fabric.Rate
	sampled time.Time
	// active is when it was last busy or wanted, and zero until the path is proven.
	active time.Time
	// ended says that its pair's transfers are over, in both directions.
	ended bool
	// unused is since when it has been empty in spite of demand.
	unused time.Time
	// light is what the switch measured since the path was last up.
	light []driver.Light

	// met are the hosts' ports that a trial may have joined.
	met      []fabric.HostPort
	draining map[fabric.HostPort]bool
	asked    time.Time
}

func newCircuit(a, b *port, state State) *circuit {
	if a.number > b.number {
		a, b = b, a
	}
	return &circuit{Circuit: fabric.Join(a.number, b.number), sw: a.sw, ports: [2]*port{a, b}, state: state}
}

func (c *circuit) ends() [2]fabric.HostPort {
	return [2]fabric.HostPort{c.ports[0].end, c.ports[1].end}
}
func (c *circuit) pair() pairKey                    { return pairOf(c.ports[0].end.Host, c.ports[1].end.Host) }
func (c *circuit) standing() bool                   { return c.dismissed == "" }
func (c *circuit) enter(state State, now time.Time) { c.state, c.since = state, now }
func (c *circuit) dismiss(reason string)            { c.dismissed = cmp.Or(c.dismissed, reason) }

// blind says that no probes can pass, since an end has no agent.
func (c *circuit) blind() bool { return c.ports[0].NoAgent || c.ports[1].NoAgent }

func (c *circuit) booking() *record.Booking {
	if c.ports[0].booked == c.ports[1].booked && !c.trial {
		return c.ports[0].booked
	}
	return nil
}

func (c *circuit) idle(now time.Time) time.Duration { return elapsed(c.active, now) }

// elapsed is zero since what has not happened.
func elapsed(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return now.Sub(since)
}

func (f *Fabric) note(c *circuit, what, reason string) {
	event := Event{Kind: "circuit", What: what, Switch: c.sw.Name, Ports: []int{c.A, c.B}, Reason: reason}
	if ends := c.ends(); !c.trial {
		event.Ends = []string{ends[0].String(), ends[1].String()}
	}
	f.work.Events = append(f.work.Events, event)
}

// enqueue takes two ports that are not queued for already. Their circuits must have been dismissed.
func (f *Fabric) enqueue(a, b *port, why string) *circuit {
	c := newCircuit(a, b, Queued)
	c.why, a.queued, b.queued, c.sw.queue = why, c, c, append(c.sw.queue, c)
	return c
}

func (f *Fabric) unqueue(c *circuit) {
	if c != nil {
		c.state, c.ports[0].queued, c.ports[1].queued = gone, nil, nil
		c.sw.queue = slices.DeleteFunc(c.sw.queue, func(other *circuit) bool { return other == c })
	}
}

func (f *Fabric) own(c *circuit) {
	c.ports[0].circuit, c.ports[1].circuit, f.circuits = c, c, append(f.circuits, c)
	delete(c.sw.strays, c.Circuit)
}

// retire takes the agents off a circuit that has been dismissed, and then marks it for removal.
// While its switch is out of reach, a circuit might as well be used.
func (f *Fabric) retire(c *circuit, now time.Time) {
	if (c.state == Proving || c.state == Up) && !c.standing() && c.sw.reachable() {
		c.enter(Leaving, now)
		c.draining, c.asked = map[fabric.HostPort]bool{}, time.Time{}
		for _, end := range c.parties() {
			c.draining[end] = true
		}
	}
	if c.state != Leaving && c.state != Removing {
		return
	}
	if now.Sub(c.asked) >= drainTime {
		c.asked = now
		for _, end := range c.parties() {
			f.notify(end, leave)
		}
	}
	if c.state == Leaving && (len(c.draining) == 0 || now.Sub(c.since) >= drainTime) {
		c.enter(Removing, now)
	}
}

// parties are the agents' ports that should hear of the circuit's coming and going.
func (c *circuit) parties() []fabric.HostPort {
	if c.trial || c.blind() {
		return c.met
	}
	ends := c.ends()
	return slices.DeleteFunc(ends[:], func(end fabric.HostPort) bool { return end == nobody })
}
