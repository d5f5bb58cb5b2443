package reconcile

import (
	"fmt"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const (
	// unusedTime is how long a proven circuit may stay empty while its hosts have demand.
	unusedTime = 2 * time.Second
	// strangerTime is longer than an agent takes to notice that a former path has gone.
	strangerTime = 2 * time.Second
)

// counter follows the bytes that a switch counts on a circuit.
type counter struct {
	bytes uint64
	read  time.Time
	rate  fabric.Rate
}

// update takes a first reading that is not zero for traffic, until the second tells.
func (c *counter) update(bytes uint64, now time.Time, busy fabric.Rate) {
	switch {
	case c.read.IsZero() && bytes > 0:
		c.rate = busy
	case now.Sub(c.read) < 500*time.Millisecond:
		return // Switches bring their counters up to date only now and then.
	default:
		c.rate = fabric.RateOf(bytes-min(bytes, c.bytes), now.Sub(c.read))
	}
	c.bytes, c.read = bytes, now
}

// testimony is what the agents that are connected say of two ports that are joined.
type testimony struct {
	witnesses, up      int
	rate, other, speed fabric.Rate
	// withdrawn says that an end has been paused, and troubled that one is unfit in any way.
	withdrawn, troubled bool
	// stranger is a path to some other port than it should lead to.
	stranger [2]fabric.HostPort
}

func (f *Fabric) testimony(ends [2]fabric.HostPort) (t testimony) {
	for i, end := range ends {
		port, known := f.hosts.port(end)
		if known {
			t.witnesses++
		}
		t.withdrawn, t.troubled = t.withdrawn || port.Problem == string(health.Paused), t.troubled || port.Problem != ""
		t.other, t.speed = max(t.other, port.Other), fabric.Slower(t.speed, port.Speed)
		up := false
		for _, path := range port.Paths {
			if path.Peer == ends[1-i] {
				up, t.rate = up || path.Up, max(t.rate, path.Rate)
			} else if path.Up {
				t.stranger = [2]fabric.HostPort{end, path.Peer}
			}
		}
		if up {
			t.up++
		}
	}
	return t
}

// pairOf saves the look-up while the pair is hot, and so has not been forgotten.
func (f *Fabric) pairOf(c *circuit) *pair {
	if c.serves == nil || !c.serves.hot || c.serves.key != c.pair() {
		c.serves = f.pair(c.pair())
	}
	return c.serves
}

// observe follows the circuits that are on their switches by what their agents report.
func (f *Fabric) observe(now time.Time) {
	for _, c := range f.circuits {
		if ends := c.ends(); c.trial || !c.standing() || ends[0] == nobody || ends[1] == nobody {
			continue
		}
		p := f.pairOf(c)
		// An order that hangs does not keep the pair from another switch.
		if c.state == Up || c.sw.usable(now) {
			p.circuits++
		}
		if c.state == Proving || c.state == Up {
			c.said, c.watched = f.testimony(c.ends()), true
			f.measure(c, p, c.said, now)
		}
	}
	for _, c := range f.circuits {
		if c.watched {
			c.watched = false
			f.follow(c, c.serves, c.said, now)
		}
	}
}

func (f *Fabric) measure(c *circuit, p *pair, said testimony, now time.Time) {
	// The switch's counters lag behind the agents' by up to two polls.
	if said.rate >= c.peak || now.Sub(c.peaked) > 2*c.sw.PollInterval+time.Second {
		c.peak, c.peaked = said.rate, now
	}
	c.unseen = max(said.other, c.counter.rate-c.peak*9/8)
	if c.rate = said.rate + c.unseen; c.rate >= f.settings.Policy.BusyRate() {
		p.busy, p.failures = p.busy+1, 0
	}
	if now.Sub(c.sampled) >= time.Second {
		const kept = 60
		c.recent, c.sampled = append(c.recent[max(0, len(c.recent)-kept+1):], c.rate), now.Truncate(time.Second)
	}
	if said.speed > 0 && said.rate >= said.speed*8/10 && c.state == Up && now.Sub(c.since) >= time.Second {
		p.full++
	}
}

func (f *Fabric) follow(c *circuit, p *pair, said testimony, now time.Time) {
	if said.witnesses == 0 && !c.blind() {
		// Agents that are cut off from the controller may well be using it.
		c.ended = false
		if c.since, c.timed = now, false; !c.active.IsZero() {
			c.active = now
		}
		return
	}
	if up := c.blind() || said.up == said.witnesses; up && c.state == Proving {
		f.prove(c, now)
	} else if !up && c.state == Up {
		c.enter(Proving, now)
		// What proved it may have been the last of the former path, while its own links were yet to come up.
		c.excused = c.excused || (c.remade && now.Sub(c.ordered) <= strangerTime)
		f.note(c, "lost its path", "probes no longer pass")
		// The switch may have lost it, so its next poll is due now.
		c.sw.listed = time.Time{}
	}

	policy := f.settings.Policy
	busy, wanted := c.rate >= policy.BusyRate(), f.earns(p, p.seen()+p.posted) && p.busy == 0
	if (busy || wanted) && !c.active.IsZero() {
		c.active = now
	}
	// Agents soon forget closed connections, and until then their rates lag.
	c.ended = p.wants == 0 && p.posted == 0 && (p.ended > 0 || (c.ended && !busy))
	if !wanted || p.seen() < policy.MinRate || p.posted > 0 || c.state != Up || c.blind() {
		c.unused = now
	}
	if c.state == Proving {
		f.noteDarkness(c, said, now)
	}
	f.judge(c, said, now)
}

// judge ends a circuit that does no good. One that is booked, or carries what agents cannot see, is not theirs to spoil.
func (f *Fabric) judge(c *circuit, said testimony, now time.Time) {
	booked, unproven := c.booking() != nil, now.Sub(c.since)
	switch {
	case c.unseen >= f.settings.Policy.BusyRate() || (booked && (said.witnesses < 2 || said.troubled)):
	case said.withdrawn:
		c.dismiss("an agent has been paused")
	case now.Sub(c.unused) > unusedTime && !booked:
		c.dismiss(f.backOff(c, now, health.CircuitUnused, ""))
	case c.state == Up:
	case said.stranger[0] != nobody && unproven > min(strangerTime, c.sw.LinkUpTimeout):
		ends := c.ends()
		c.dismiss(f.backOff(c, now, health.Miswired,
			fmt.Sprintf("circuit %v on %s should join %v and %v, but %v sees %v", c.Circuit, c.sw.Name, ends[0], ends[1], said.stranger[0], said.stranger[1])))
		f.doubt(c)
	case f.overdue(c, now):
		detail := c.describeLight()
		if said.witnesses == 2 && !said.troubled {
			f.doubt(c)
		} else {
			detail += "; an agent is absent or cannot use its port, and `lightpath doctor` there says why"
		}
		c.dismiss(f.backOff(c, now, health.CircuitUnproven, detail))
	case !booked:
		f.locate(c, now)
	}
}

func (c *circuit) describeLight() (text string) {
	for _, light := range c.light {
		text += fmt.Sprintf("; from %v to %v the switch measures %v", c.sw.byNumber[light.From].end, c.sw.byNumber[light.To].end, light.Power)
	}
	return text
}

func (f *Fabric) prove(c *circuit, now time.Time) {
	switch took := now.Sub(c.ordered); {
	case c.blind():
		f.note(c, "made", "the switch lists it, and an end has no agent to prove it")
	case c.timed && !c.remade:
		c.sw.noteSetUp(took)
		f.note(c, "proven", "probes pass, "+fabric.FormatSeconds(took.Seconds())+" after the order")
	default:
		f.note(c, "proven", "probes pass")
	}
	if c.enter(Up, now); c.proven.IsZero() {
		c.proven = now
	}
	if c.timed, c.active, c.unused, c.light = false, now, now, nil; c.booking() != nil {
		f.pair(c.pair()).failures = 0
	}
	c.excused = false
	if c.watch {
		c.watch = false
		c.why = "it has shown that the cable works again"
	}
	if !c.blind() {
		f.confirmCabling(c)
	}
}
