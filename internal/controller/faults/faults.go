// Package faults finds the bad cable of a circuit that passes no probes, and notices its repair.
// It does no I/O and reads no clock.
package faults

import (
	"slices"
	"time"

	"lightpath/internal/controller/cabling"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/roster"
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

// Settings say when a circuit is in use, and how long trials may come to wait.
type Settings struct {
	BusyRate   fabric.Rate
	MaxBackoff time.Duration
}

// Finder holds the faults.
type Finder struct {
	settings Settings
	table    *circuits.Table
	cabling  *cabling.Map
	demand   *demand.Table
	roster   *roster.Roster

	faults []*fault
}

// New returns one that knows of no fault.
func New(
	settings Settings, table *circuits.Table, cables *cabling.Map, pairs *demand.Table, agents *roster.Roster,
) *Finder {
	return &Finder{settings: settings, table: table, cabling: cables, demand: pairs, roster: agents}
}

// Empty says that no cable is suspected.
func (f *Finder) Empty() bool { return len(f.faults) == 0 }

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

func (f *Finder) first(matches func(*fault) bool) *fault {
	i := slices.IndexFunc(f.faults, matches)
	if i < 0 {
		return nil
	}
	return f.faults[i]
}

func (f *Finder) between(ends [2]fabric.HostPort) *fault {
	return f.first(func(t *fault) bool { return t.between(ends) })
}

// suspecting returns the fault that an end is suspected of, or nil.
func (f *Finder) suspecting(end fabric.HostPort) *fault {
	return f.first(func(t *fault) bool { return slices.Contains(t.suspects(), end) })
}

func (f *Finder) isBad(end fabric.HostPort) bool {
	return f.first(func(t *fault) bool { return t.bad == end }) != nil
}

// NoteDarkness takes a circuit that is not up, and suspects its cables once nothing else explains that.
func (f *Finder) NoteDarkness(c *circuits.Circuit, link roster.Link, now time.Time) {
	unproven := now.Sub(c.Since)
	unfit := !link.Testable() || c.Ports[0].Unfit != "" || c.Ports[1].Unfit != ""
	// An agent that was away or frozen leaves its peer holding the path off for a while.
	c.Excused = c.Excused || unfit || (link.Up > 0 && unproven > disagreementTime)
	inUse := c.Unseen >= f.settings.BusyRate
	if unfit || inUse || link.Up > 0 || link.Strays() || !c.Switch.Reachable() {
		return
	}
	lost := c.Lost() && !c.Excused && unproven >= lossGrace
	ends := c.Ends()
	if (!lost && unproven <= c.Switch.LinkUpTimeout) || f.isBad(ends[0]) || f.isBad(ends[1]) {
		return
	}
	t := f.between(ends)
	if t == nil {
		t = &fault{ends: ends, observed: now, nextTrial: c.Since.Add(recoveryTime(c.Switch))}
		f.faults = append(f.faults, t)
	}
	if c.Light != nil {
		t.light = c.DescribeLight()
	}
}

// Vanished takes a circuit that the switch has lost, which explains its silence.
func (f *Finder) Vanished(ends [2]fabric.HostPort) {
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool { return t.bad == circuits.Nobody && t.between(ends) })
}

// Review clears the ends that work, names the ones that are left over, and forgets what is settled.
func (f *Finder) Review(now time.Time) {
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool { return !f.stands(t, now) })
	// One bad cable explains all the other circuits that it was in.
	named := map[fabric.HostPort]*fault{}
	for _, t := range f.faults {
		if t.bad != circuits.Nobody && named[t.bad] == nil {
			named[t.bad] = t
		}
	}
	f.faults = slices.DeleteFunc(f.faults, func(t *fault) bool {
		return named[t.bad] != t && (named[t.ends[0]] != nil || named[t.ends[1]] != nil)
	})
}

func (f *Finder) stands(t *fault, now time.Time) bool {
	for i, end := range t.ends {
		if t.cleared[i].IsZero() && f.roster.MeetsAnyone(end) {
			t.cleared[i] = now
		}
	}
	suspects := t.suspects()
	if len(suspects) == 0 {
		f.endBackOffs(t)
		return false
	}
	for _, end := range suspects {
		p := f.cabling.Find(end)
		if p == nil || p.Unfit != "" || !f.roster.CanUse(end) {
			return false
		}
		if p.Circuit != nil && p.Circuit.State() == circuits.Proving {
			t.observed = now
			// Its proof would time the repair, not the switch.
			p.Circuit.Timed = false
		}
		// If the fault has passed by itself, this end is cleared soon after the other.
		sinceCleared := now.Sub(fabric.Earliest(t.cleared[0], t.cleared[1]))
		if len(suspects) == 1 && sinceCleared >= time.Second+2*p.Switch.SetUp() {
			t.bad = end
		}
	}
	return now.Sub(t.observed) <= demand.FailureTime
}

// endBackOffs takes a fault whose ends both work again. Two cables that work only with others leave the switch to
// blame, so their pair keeps its back-off.
func (f *Finder) endBackOffs(t *fault) {
	if t.bad != circuits.Nobody {
		f.demand.EndBackOffs(health.CircuitUnproven, func(key demand.Key) bool { return slices.Contains(key[:], t.bad.Host) })
	} else if f.roster.Sees(t.ends[0], t.ends[1]) {
		f.demand.EndBackOffs(health.CircuitUnproven, func(key demand.Key) bool { return key == demand.Joining(t.ends) })
	}
}
