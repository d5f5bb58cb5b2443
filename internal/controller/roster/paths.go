package roster

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// FadeTime is longer than an agent takes to notice that a path has gone.
const FadeTime = 2 * time.Second

// Port returns what a host last said of one of its ports.
func (r *Roster) Port(end fabric.HostPort) (report wire.PortReport, known bool) {
	s := r.byName[end.Host]
	if s == nil {
		return wire.PortReport{}, false
	}
	i := slices.IndexFunc(s.Report.Ports, func(p wire.PortReport) bool { return p.Name == end.Port })
	if i < 0 {
		return wire.PortReport{}, false
	}
	return s.Report.Ports[i], true
}

// CanUse says that a port's agent is connected, and has no problem with it.
func (r *Roster) CanUse(end fabric.HostPort) bool {
	report, known := r.Port(end)
	return known && report.Problem == ""
}

// Sees says that a port has a path to another, as far as its own agent knows.
func (r *Roster) Sees(end, peer fabric.HostPort) bool {
	report, _ := r.Port(end)
	return slices.ContainsFunc(report.Paths, func(path wire.PathReport) bool { return path.Up && path.Peer == peer })
}

// MeetsAnyone says that a port has a path which both of its ends confirm.
func (r *Roster) MeetsAnyone(end fabric.HostPort) bool {
	report, _ := r.Port(end)
	return slices.ContainsFunc(report.Paths, func(path wire.PathReport) bool {
		return path.Up && r.Sees(path.Peer, end)
	})
}

// IdleEnds yields the usable ports of all agents that reach no peer.
func (r *Roster) IdleEnds(yield func(fabric.HostPort) bool) {
	isUp := func(path wire.PathReport) bool { return path.Up }
	for s := range r.Hosts {
		for i := range s.Report.Ports {
			port := &s.Report.Ports[i]
			idle := port.Problem == "" && !slices.ContainsFunc(port.Paths, isUp)
			if idle && !yield(fabric.HostPort{Host: s.Name, Port: port.Name}) {
				return
			}
		}
	}
}

// Link is what the agents say of two ports that are joined.
type Link struct {
	// Reports counts the ends whose agents are connected, and Up those that have a path to the other.
	Reports, Up int
	// Moved is what moved flows carry, and Other all else on the ports.
	Moved, Other fabric.Rate
	Speed        fabric.Rate
	// Paused says that an end has been paused, and Troubled that one is unfit in any way.
	Paused, Troubled bool
	// Stray is a path from one of the ends to some other port than it should lead to.
	Stray [2]fabric.HostPort
}

// Testable says that both agents could prove a path.
func (l Link) Testable() bool { return l.Reports == 2 && !l.Troubled }

// Strays says that an end leads to the wrong port.
func (l Link) Strays() bool { return l.Stray != [2]fabric.HostPort{} }

// Link sums up the reports of two ports.
func (r *Roster) Link(ends [2]fabric.HostPort) (link Link) {
	for i, end := range ends {
		port, known := r.Port(end)
		if known {
			link.Reports++
		}
		link.Paused = link.Paused || port.Problem == string(health.Paused)
		link.Troubled = link.Troubled || port.Problem != ""
		link.Other = max(link.Other, port.Other)
		link.Speed = fabric.Slower(link.Speed, port.Speed)
		up := false
		for _, path := range port.Paths {
			if path.Peer == ends[1-i] {
				up = up || path.Up
				link.Moved = max(link.Moved, path.Rate)
			} else if path.Up {
				link.Stray = [2]fabric.HostPort{end, path.Peer}
			}
		}
		if up {
			link.Up++
		}
	}
	return link
}
