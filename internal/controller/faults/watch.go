package faults

import (
	"slices"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// This file orders the circuits that a fault needs. Trials tell its two cables apart. A watch is a circuit that
// stands on a suspected cable, so that the agents' probes show the repair. Both take only ports that nobody wants.

// recoveryTime is how long a circuit that has lost its path is left to come back. Agents take 2 s to trust it again.
func recoveryTime(sw *circuits.Switch) time.Duration { return max(3*time.Second, 4*sw.SetUp()) }

func (f *Finder) vacant(p *circuits.Port) bool {
	return p.Empty() && !p.NoAgent && f.cabling.Open(p) && f.roster.CanUse(p.End)
}

// spare finds a vacant port that is not suspected, on none of some hosts.
func (f *Finder) spare(sw *circuits.Switch, except ...string) *circuits.Port {
	for _, p := range sw.Ports {
		if p.Booked == nil && f.vacant(p) && !slices.Contains(except, p.End.Host) && f.suspecting(p.End) == nil {
			return p
		}
	}
	return nil
}

// Locate gives a dark circuit's ports to trials, if a third host is free to tell its cables apart.
func (f *Finder) Locate(c *circuits.Circuit, now time.Time) {
	t, sw := f.between(c.Ends()), c.Switch
	if t == nil || len(t.suspects()) < 2 || now.Before(t.nextTrial) || now.Sub(c.Since) < recoveryTime(sw) {
		return
	}
	if sw.NoTrials || !sw.Usable(now) || f.spare(sw, t.ends[0].Host, t.ends[1].Host) == nil {
		return
	}
	t.trials++
	t.nextTrial = now.Add(fabric.Backoff(t.trials, f.settings.MaxBackoff, 10*f.settings.MaxBackoff))
	f.table.Fail(c, now, health.CircuitUnproven, c.DescribeLight())
	f.cabling.Doubt(c)
	f.leaveToTrials(c, now)
	// Earlier trials may have failed only for lack of the third port.
	f.cabling.SearchSoon(sw)
}

// leaveToTrials keeps a pair that has failed from taking a circuit's ports back before the trials have them.
func (f *Finder) leaveToTrials(c *circuits.Circuit, now time.Time) {
	p := f.demand.Pair(demand.Joining(c.Ends()))
	cleared := now.Add(c.Switch.ClearTime())
	if p.Failures > 0 && p.Retry.Before(cleared) {
		p.Retry = cleared
	}
}

// KeepWatch runs after all others have had their pick of the ports.
func (f *Finder) KeepWatch(now time.Time) {
	for _, c := range f.table.Circuits {
		if c.Purpose == circuits.Watch && !f.worthWatching(c.Ends()) {
			c.Dismiss("it can show no repair")
		}
	}
	for _, t := range f.faults {
		p := f.cabling.Find(t.suspects()[0])
		if p == nil || now.Before(t.nextWatch) || !f.vacant(p) {
			continue
		}
		sw := p.Switch
		if !sw.Idle() || sw.NoTrials || f.cabling.NeedsPorts(sw, now) {
			continue
		}
		partner := f.partner(t, p)
		if partner != nil {
			f.table.Enqueue(p, partner, circuits.Watch, "it will show when the cable works again")
			// A slow switch must not spend its time on watches that keep making way.
			t.nextWatch = now.Add(time.Second + 4*sw.SetUp())
		}
	}
}

func (f *Finder) worthWatching(ends [2]fabric.HostPort) bool {
	suspected := f.suspecting(ends[0]) != nil || f.suspecting(ends[1]) != nil
	return suspected && f.roster.CanUse(ends[0]) && f.roster.CanUse(ends[1])
}

// partner picks the other port of a watch. That of the failed circuit is best, since its pair can then go on at once.
func (f *Finder) partner(t *fault, p *circuits.Port) *circuits.Port {
	for _, end := range t.ends {
		other := f.cabling.Find(end)
		if other != nil && other != p && other.Switch == p.Switch && other.Booked == p.Booked && f.vacant(other) {
			return other
		}
	}
	if p.Booked != nil {
		return nil
	}
	return f.spare(p.Switch, p.End.Host)
}

// EndWatches frees their ports for trials, and says whether any is still on the switch.
func (f *Finder) EndWatches(sw *circuits.Switch, now time.Time) (left bool) {
	for _, p := range sw.Ports {
		if p.Circuit != nil && p.Circuit.Purpose == circuits.Watch {
			p.Circuit.Dismiss("trials need its ports")
			f.leaveToTrials(p.Circuit, now)
			left = true
		}
	}
	return left
}
