package reconcile

import (
	"fmt"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const (
	// lossGrace is how long both agents must miss a path that was proven. The switch is asked meanwhile
	// whether it still has the circuit.
	lossGrace = 200 * time.Millisecond
	// disagreementTime is more than two running agents differ by in noticing a loss.
	disagreementTime = 2 * time.Second
)

// CableFault says how sure the controller is that a cable is bad.
type CableFault string

// A cable is Suspect while it is one of two that may be bad.
const (
	Suspect CableFault = "suspect"
	Bad     CableFault = "bad"
)

// fault is a circuit that passed no probes, although the switch had it and both agents were fit. It outlives
// the circuit. Each end is cleared by a working path to any host, and the end that is left over is the bad one.
type fault struct {
	ends [2]fabric.HostPort
	// cleared is when each end first had a path again.
	cleared [2]time.Time
	// bad is nobody until it is known.
	bad fabric.HostPort
	// light is what the switch measured, in words.
	light string
	// observed is when a circuit last stood on an end that is not cleared, and so could have shown a repair.
	observed time.Time
	// trials counts the times that it has started trials.
	trials               int
	nextTrial, nextWatch time.Time
}

func (t *fault) between(ends [2]fabric.HostPort) bool {
	return t.ends == ends || t.ends == [2]fabric.HostPort{ends[1], ends[0]}
}

// suspects lists the ends that are not cleared.
func (t *fault) suspects() (ends []fabric.HostPort) {
	for i, end := range t.ends {
		if t.cleared[i].IsZero() {
			ends = append(ends, end)
		}
	}
	return ends
}

func (f *Fabric) faultBetween(ends [2]fabric.HostPort) *fault {
	for _, t := range f.faults {
		if t.between(ends) {
			return t
		}
	}
	return nil
}

// faultOf returns the fault that an end is suspected of, or nil.
func (f *Fabric) faultOf(end fabric.HostPort) *fault {
	for _, t := range f.faults {
		if slices.Contains(t.suspects(), end) {
			return t
		}
	}
	return nil
}

func (f *Fabric) isBad(end fabric.HostPort) bool {
	return slices.ContainsFunc(f.faults, func(t *fault) bool { return t.bad == end })
}

// noteDarkness takes a circuit that is not up, and suspects its cables once nothing else explains that.
func (f *Fabric) noteDarkness(c *circuit, said testimony, now time.Time) {
	unproven := now.Sub(c.since)
	unfit := said.witnesses < 2 || said.troubled
	// An agent that was away or frozen leaves its peer holding the path off for a while.
	c.excused = c.excused || unfit || (said.up > 0 && unproven > disagreementTime)
	inUse := c.unseen >= f.settings.Policy.BusyRate()
	if unfit || inUse || said.up > 0 || said.stranger[0] != nobody || !c.sw.reachable() {
		return
	}
	lost := !c.proven.IsZero() && !c.excused && unproven >= lossGrace
	ends := c.ends()
	if (!lost && unproven <= c.sw.LinkUpTimeout) || f.isBad(ends[0]) || f.isBad(ends[1]) {
		return
	}
	t := f.faultBetween(ends)
	if t == nil {
		t = &fault{ends: ends, observed: now, nextTrial: c.since.Add(c.sw.recoveryTime())}
		f.faults = append(f.faults, t)
	}
	if c.light != nil {
		t.light = c.describeLight()
	}
}

// reviewFaults clears the ends that work, names the ones that are left over, and forgets what is settled.
func (f *Fabric) reviewFaults(now time.Time) {
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool { return !f.reviewFault(t, now) })
	// One bad cable explains all the other circuits that it was in.
	named := map[fabric.HostPort]*fault{}
	for _, t := range f.faults {
		if t.bad != nobody && named[t.bad] == nil {
			named[t.bad] = t
		}
	}
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool {
		return named[t.bad] != t && (named[t.ends[0]] != nil || named[t.ends[1]] != nil)
	})
}

// reviewFault reports whether a fault still stands.
func (f *Fabric) reviewFault(t *fault, now time.Time) bool {
	for i, end := range t.ends {
		if t.cleared[i].IsZero() && f.hosts.meetsAnyone(end) {
			t.cleared[i] = now
		}
	}
	suspects := t.suspects()
	if len(suspects) == 0 {
		// Two cables that work only with others leave the switch to blame, so their pair keeps its back-off.
		if t.bad != nobody {
			f.endBackOffs(func(key pairKey) bool { return slices.Contains(key[:], t.bad.Host) })
		} else if f.hosts.sees(t.ends[0], t.ends[1]) {
			f.endBackOffs(func(key pairKey) bool { return key == pairOf(t.ends[0].Host, t.ends[1].Host) })
		}
		return false
	}
	for _, end := range suspects {
		p := f.cabling.byEnd[end]
		if p == nil || !f.hosts.canUse(end) {
			return false
		}
		if p.circuit != nil && p.circuit.state == Proving {
			t.observed = now
			// Its proof would time the repair, not the switch.
			p.circuit.timed = false
		}
		// If the fault has passed by itself, this end is cleared soon after the other.
		sinceCleared := now.Sub(fabric.Earliest(t.cleared[0], t.cleared[1]))
		if len(suspects) == 1 && sinceCleared >= time.Second+2*p.sw.setUp() {
			t.bad = end
		}
	}
	return now.Sub(t.observed) <= failureTime
}

func (f *Fabric) endBackOffs(of func(pairKey) bool) {
	for key, p := range f.pairs {
		if p.failure.Code == health.CircuitUnproven && of(key) {
			p.failures = 0
			p.retry = time.Time{}
		}
	}
}

// dropFault takes a circuit that the switch has lost, which explains its silence.
func (f *Fabric) dropFault(c *circuit) {
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool { return t.bad == nobody && t.between(c.ends()) })
}

// showsFailure leaves out a pair's unproven circuit if a fault says more, or if the pair wants no other.
func (f *Fabric) showsFailure(p *pair) bool {
	if p.failures == 0 || p.failure.Code != health.CircuitUnproven {
		return p.failures > 0
	}
	explained := slices.ContainsFunc(f.faults, func(t *fault) bool {
		return slices.Contains(p.key[:], t.bad.Host) || p.key == pairOf(t.ends[0].Host, t.ends[1].Host)
	})
	return !explained && p.seen()+p.posted > 0
}

func (f *Fabric) describeCable(end fabric.HostPort) string {
	p := f.cabling.byEnd[end]
	if p == nil {
		return end.String()
	}
	return fmt.Sprintf("%v to port %s of %s", end, p.Label, p.sw.Name)
}

func (f *Fabric) faultWarning(t *fault) health.Warning {
	if t.bad != nobody {
		about := health.About{Peer: t.bad.Host, Interface: t.bad.Port, Detail: f.describeCable(t.bad)}
		return health.CableBad.Warn(about)
	}
	cables := fmt.Sprintf("; suspect the cable from %s, or from %s", f.describeCable(t.ends[0]), f.describeCable(t.ends[1]))
	return health.CircuitUnproven.Warn(health.About{
		Peer:   t.ends[0].String() + " and " + t.ends[1].String(),
		Detail: cables + t.light,
	})
}

// cableFault is empty for a cable that is not suspected.
func (f *Fabric) cableFault(end fabric.HostPort) (_ CableFault, remedy string) {
	t := f.faultOf(end)
	switch {
	case t == nil:
		return "", ""
	case t.bad == end:
		return Bad, f.faultWarning(t).Remedy
	}
	return Suspect, f.faultWarning(t).Remedy
}
