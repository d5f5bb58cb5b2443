package faults

import (
	"fmt"
	"slices"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Verdict says how sure the controller is that a cable is bad.
type Verdict string

// A cable is Suspect while it is one of two that may be bad.
const (
	Suspect Verdict = "suspect"
	Bad     Verdict = "bad"
)

// Judge gives nothing for a cable that is not suspected.
func (f *Finder) Judge(end fabric.HostPort) (_ Verdict, remedy string) {
	t := f.suspecting(end)
	switch {
	case t == nil:
		return "", ""
	case t.bad == end:
		return Bad, f.warning(t).Remedy
	}
	return Suspect, f.warning(t).Remedy
}

// Warnings names the faults, and the pairs whose last circuit failed in a way that no fault explains.
func (f *Finder) Warnings() (warnings []health.Warning) {
	for _, t := range f.faults {
		warnings = append(warnings, f.warning(t))
	}
	for p := range f.demand.All {
		if f.showsFailure(p) {
			warnings = append(warnings, p.Failure)
		}
	}
	return warnings
}

func (f *Finder) showsFailure(p *demand.Pair) bool {
	switch {
	// The controller warns of its store for as long as that fails.
	case p.Failures == 0 || p.Failure.Code == health.StoreFailed:
		return false
	case p.Failure.Code != health.CircuitUnproven:
		return true
	}
	explained := slices.ContainsFunc(f.faults, func(t *fault) bool {
		return slices.Contains(p.Key[:], t.bad.Host) || p.Key == demand.Joining(t.ends)
	})
	return !explained && p.Total() > 0
}

func (f *Finder) warning(t *fault) health.Warning {
	if t.bad != circuits.Nobody {
		about := health.About{Peer: t.bad.Host, Interface: t.bad.Port, Detail: f.describeCable(t.bad)}
		return health.CableBad.Warn(about).Of(t.bad.String())
	}
	a, b := t.ends[0], t.ends[1]
	cables := fmt.Sprintf("; suspect the cable from %s, or from %s", f.describeCable(a), f.describeCable(b))
	about := health.About{Peer: a.String() + " and " + b.String(), Detail: cables + t.light}
	return health.CircuitUnproven.Warn(about).Of(a.String(), b.String())
}

func (f *Finder) describeCable(end fabric.HostPort) string {
	p := f.cabling.Find(end)
	if p == nil {
		return end.String()
	}
	return fmt.Sprintf("%v to port %s of %s", end, p.Label, p.Switch.Name)
}
