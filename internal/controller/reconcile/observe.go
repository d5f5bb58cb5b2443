package reconcile

import (
	"fmt"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/roster"
	"lightpath/internal/health"
)

// unusedTime is how long a proven circuit may stay empty while its hosts have demand.
const unusedTime = 2 * time.Second

// observation is a circuit that is on its switch, with its hosts' demand and what their agents report.
type observation struct {
	*circuits.Circuit
	pair *demand.Pair
	link roster.Link
}

// observe counts all circuits toward their pairs, and then follows each.
func (f *Fabric) observe(now time.Time) {
	f.observed = f.observed[:0]
	for _, c := range f.table.Circuits {
		if c.IsTrial() || !c.Standing() || !c.EndsKnown() {
			continue
		}
		p := f.pairOf(c)
		// An order that hangs does not keep the pair from another switch.
		if c.State() == circuits.Up || c.Switch.Usable(now) {
			p.Circuits++
		}
		if c.State() == circuits.Proving || c.State() == circuits.Up {
			o := observation{c, p, f.roster.Link(c.Ends())}
			f.count(o, now)
			f.observed = append(f.observed, o)
		}
	}
	for _, o := range f.observed {
		f.follow(o, now)
	}
}

func (f *Fabric) count(o observation, now time.Time) {
	o.Measure(o.link, now)
	if o.Rate >= f.settings.Policy.BusyRate() {
		o.pair.Busy++
		o.pair.Failures = 0
	}
	full := o.link.Speed > 0 && o.link.Moved >= o.link.Speed*8/10
	if full && o.State() == circuits.Up && now.Sub(o.Since) >= time.Second {
		o.pair.Full++
	}
}

func (f *Fabric) follow(o observation, now time.Time) {
	if o.link.Reports == 0 && !o.Blind() {
		// Agents that are cut off from the controller may well be using it.
		o.Ended = false
		o.Timed = false
		o.Since = now
		o.keepActive(now)
		return
	}
	up := o.link.Up == o.link.Reports
	if o.Blind() {
		up = !o.onUnfitPort()
	}
	if up && o.State() == circuits.Proving {
		f.prove(o, now)
	} else if !up && o.State() == circuits.Up {
		f.table.LosePath(o.Circuit, now)
	}
	f.followUse(o, now)
	if o.State() == circuits.Proving {
		f.faults.NoteDarkness(o.Circuit, o.link, now)
	}
	f.judge(o, now)
}

func (o observation) onUnfitPort() bool { return o.Ports[0].Unfit != "" || o.Ports[1].Unfit != "" }

// keepActive does nothing before the first proof, from which idle time counts.
func (o observation) keepActive(now time.Time) {
	if !o.Active.IsZero() {
		o.Active = now
	}
}

func (f *Fabric) prove(o observation, now time.Time) {
	f.table.Prove(o.Circuit, now)
	if o.Booking() != nil {
		o.pair.Failures = 0
	}
	if !o.Blind() {
		f.cabling.Confirm(o.Circuit)
	}
}

func (f *Fabric) followUse(o observation, now time.Time) {
	p, policy := o.pair, f.settings.Policy
	busy := o.Rate >= policy.BusyRate()
	wanted := f.demand.Wants(p) && p.Busy == 0
	if busy || wanted {
		o.keepActive(now)
	}
	// Agents soon forget closed connections, and until then their rates lag.
	o.Ended = p.Quiet() && (p.HasEnded() || (o.Ended && !busy))
	if !wanted || p.Seen() < policy.MinRate || p.Posted > 0 || o.State() != circuits.Up || o.Blind() {
		o.Unused = now
	}
}

// judge ends a circuit that does no good. One that is booked, or carries what agents cannot see, is not theirs to
// spoil.
func (f *Fabric) judge(o observation, now time.Time) {
	c, link := o.Circuit, o.link
	booked := c.Booking() != nil
	switch {
	case c.Unseen >= f.settings.Policy.BusyRate():
	case booked && (!link.Testable() || o.onUnfitPort()):
	case link.Paused:
		c.Dismiss("an agent has been paused")
	case now.Sub(c.Unused) > unusedTime && !booked:
		f.table.Fail(c, now, health.CircuitUnused, "")
	case c.State() == circuits.Up:
	case o.onUnfitPort():
		c.Dismiss(circuits.DescribeUnfit(c.Ports[:]...))
	case link.Strays() && now.Sub(c.Since) > min(roster.FadeTime, c.Switch.LinkUpTimeout):
		const miswired = "circuit %v on %s should join %v and %v, but %v sees %v"
		ends := c.Ends()
		detail := fmt.Sprintf(miswired, c.Circuit, c.Switch.Name, ends[0], ends[1], link.Stray[0], link.Stray[1])
		f.table.Fail(c, now, health.Miswired, detail)
		f.cabling.Doubt(c)
	case f.overdue(o, now):
		detail := c.DescribeLight()
		if link.Testable() {
			f.cabling.Doubt(c)
		} else {
			detail += "; an agent is absent or cannot use its port, and `lightpath doctor` there says why"
		}
		f.table.Fail(c, now, health.CircuitUnproven, detail)
	case !booked:
		f.faults.Locate(c, now)
	}
}

// overdue says that a circuit has had its time to be proven. A watch has no such limit, unless its pair wants
// a circuit. Then it is the pair's next try, ordered early, so that the switch gets no more orders than without.
func (f *Fabric) overdue(o observation, now time.Time) bool {
	if now.Sub(o.Since) <= o.Switch.LinkUpTimeout {
		return false
	}
	if o.Purpose != circuits.Watch {
		return true
	}
	wanted := o.Booking() != nil || f.demand.Wants(o.pair)
	return wanted && now.Sub(o.pair.Retry) > o.Switch.LinkUpTimeout
}
