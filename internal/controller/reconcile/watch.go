package reconcile

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// This file orders the circuits that a fault needs. Trials tell its two cables apart. A watch is a circuit that
// stands on a suspected cable, so that the agents' probes show the repair. Both take only ports that nobody wants.

// recoveryTime is how long a circuit that has lost its path is left to come back. Agents take 2 s to trust it again.
func (sw *switchState) recoveryTime() time.Duration { return max(3*time.Second, 4*sw.setUp()) }

func (f *Fabric) vacant(p *port) bool {
	return p.circuit == nil && p.queued == nil && !p.NoAgent && f.open(p) && f.hosts.canUse(p.end)
}

// spare finds a vacant port that is not suspected, on none of some hosts.
func (f *Fabric) spare(sw *switchState, except ...string) *port {
	for _, p := range sw.ports {
		if p.booked == nil && f.vacant(p) && !slices.Contains(except, p.end.Host) && f.faultOf(p.end) == nil {
			return p
		}
	}
	return nil
}

// locate gives a dark circuit's ports to trials, if a third host is free to tell its cables apart.
func (f *Fabric) locate(c *circuit, now time.Time) {
	t := f.faultBetween(c.ends())
	if t == nil || len(t.suspects()) < 2 || now.Before(t.nextTrial) || now.Sub(c.since) < c.sw.recoveryTime() {
		return
	}
	if c.sw.NoTrials || !c.sw.usable(now) || f.spare(c.sw, t.ends[0].Host, t.ends[1].Host) == nil {
		return
	}
	t.trials++
	t.nextTrial = now.Add(fabric.Backoff(t.trials, f.settings.MaxBackoff, 10*f.settings.MaxBackoff))
	c.dismiss(f.backOff(c, now, health.CircuitUnproven, c.describeLight()))
	f.doubt(c)
	f.leaveToTrials(c, now)
	// Earlier trials may have failed only for lack of the third port.
	c.sw.search.failures = 0
	c.sw.search.retry = time.Time{}
}

// leaveToTrials keeps a pair that has failed from taking a circuit's ports back before the trials have them.
func (f *Fabric) leaveToTrials(c *circuit, now time.Time) {
	p := f.pairOf(c)
	cleared := now.Add(drainTime + 2*c.sw.setUp())
	if p.failures > 0 && p.retry.Before(cleared) {
		p.retry = cleared
	}
}

// overdue says that a circuit has had its time to be proven. A watch has no such limit, unless its pair wants
// a circuit. Then it is the pair's next try, ordered early, so that the switch gets no more orders than without.
func (f *Fabric) overdue(c *circuit, now time.Time) bool {
	if now.Sub(c.since) <= c.sw.LinkUpTimeout {
		return false
	}
	if !c.watch {
		return true
	}
	p := f.pairOf(c)
	wanted := c.booking() != nil || f.earns(p, p.seen()+p.posted)
	return wanted && now.Sub(p.retry) > c.sw.LinkUpTimeout
}

// keepWatch runs after all others have had their pick of the ports.
func (f *Fabric) keepWatch(now time.Time) {
	for _, c := range f.circuits {
		if c.watch && !f.worthWatching(c.ends()) {
			c.dismiss("it can show no repair")
		}
	}
	for _, t := range f.faults {
		p := f.cabling.byEnd[t.suspects()[0]]
		if p == nil || now.Before(t.nextWatch) || !f.vacant(p) || !f.hasTimeForWatch(p.sw, now) {
			continue
		}
		partner := f.partner(t, p)
		if partner != nil {
			f.enqueue(p, partner, "it will show when the cable works again").watch = true
			// A slow switch must not spend its time on watches that keep making way.
			t.nextWatch = now.Add(time.Second + 4*p.sw.setUp())
		}
	}
}

func (f *Fabric) worthWatching(ends [2]fabric.HostPort) bool {
	suspected := f.faultOf(ends[0]) != nil || f.faultOf(ends[1]) != nil
	return suspected && f.hosts.canUse(ends[0]) && f.hosts.canUse(ends[1])
}

// hasTimeForWatch says that no order waits for the switch, and that no trials are about to need the ports.
func (f *Fabric) hasTimeForWatch(sw *switchState, now time.Time) bool {
	trialsSoon := sw.searchable() && len(f.search.sought) > 0 && sw.search.retry.Sub(now) < time.Second+2*sw.setUp()
	idle := sw.reachable() && sw.job == nil && len(sw.queue) == 0
	return idle && !sw.NoTrials && sw.search.inquiry == nil && !trialsSoon
}

// partner picks the other port of a watch. That of the failed circuit is best, since its pair can then go on at once.
func (f *Fabric) partner(t *fault, p *port) *port {
	for _, end := range t.ends {
		other := f.cabling.byEnd[end]
		if other != nil && other != p && other.sw == p.sw && other.booked == p.booked && f.vacant(other) {
			return other
		}
	}
	if p.booked != nil {
		return nil
	}
	return f.spare(p.sw, p.end.Host)
}

// endWatches frees their ports for trials, and reports whether any is still on the switch.
func (f *Fabric) endWatches(sw *switchState, now time.Time) (left bool) {
	for _, p := range sw.ports {
		if p.circuit != nil && p.circuit.watch {
			p.circuit.dismiss("trials need its ports")
			f.leaveToTrials(p.circuit, now)
			left = true
		}
	}
	return left
}
