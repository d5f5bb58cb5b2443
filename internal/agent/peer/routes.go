package peer

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// A route through relays is probed and leased from end to end, just as a path is.

// Route is one that ends at this host.
type Route struct {
	Label fabric.Label
	// First is the path to its first relay.
	First fabric.PathID
	// Out and Back are the source addresses that its frames leave and arrive with.
	Out, Back fabric.MAC
	Peer      wire.Instance
	// MTU is the least of its ports'.
	MTU int
}

func (p *path) relayed() bool { return p.route.Label != 0 }

// sender is the source address of the frames that arrive over it.
func (p *path) sender() fabric.MAC {
	if p.relayed() {
		return p.route.Back
	}
	return p.mac
}

// address makes a frame of a message.
func (p *path) address(message wire.Frame) Frame {
	message.Dst = p.mac
	message.Src = p.port.MAC
	message.Version, _ = wire.SpokenOnPorts.Shared(p.greeting.Versions)
	if p.relayed() {
		message.Src = p.route.Out
		message.Relayed = true
	}
	return Frame{Port: p.port.Name, Frame: message, path: p.id}
}

// SetRoutes gives all that are open.
func (t *Table) SetRoutes(now time.Time, routes []Route) {
	missing := make(map[Route]bool, len(routes))
	for _, route := range routes {
		missing[route] = true
	}
	t.forget(func(p *path) bool {
		wanted := missing[p.route]
		delete(missing, p.route)
		return p.relayed() && !wanted
	})
	for _, route := range routes {
		first := t.byID(route.First)
		if !missing[route] || first == nil {
			continue
		}
		p := t.add(now, first.port, first.mac)
		if p != nil {
			p.route = route
			p.greeting = wire.Greeting{Versions: wire.SpokenOnPorts, From: route.Peer, PortMTU: route.MTU}
			p.prober.queuesOnTheWay = true
		}
	}
}

// Routes lists the open ones, as of the last Advance. One that is not proven has no ID.
func (t *Table) Routes() []Path {
	var routes []Path
	for _, p := range t.paths {
		switch {
		case !p.relayed():
		case p.proven():
			routes = append(routes, p.published)
		case p.liveness.works():
			routes = append(routes, Path{Route: p.route, Peer: p.route.Peer, State: Probing})
		default:
			routes = append(routes, Path{Route: p.route, Peer: p.route.Peer, State: State(p.liveness.outage())})
		}
	}
	return routes
}

// AddressOver makes a frame of a message that is to take one path.
func (t *Table) AddressOver(id fabric.PathID, message wire.Frame) (Frame, bool) {
	p := t.byID(id)
	if p == nil {
		return Frame{}, false
	}
	return p.address(message), true
}

// AddressRoute makes a frame of a message that is to take a route, proven or not.
func (t *Table) AddressRoute(label fabric.Label, message wire.Frame) (Frame, bool) {
	i := slices.IndexFunc(t.paths, func(p *path) bool { return p.route.Label == label })
	if i < 0 {
		return Frame{}, false
	}
	return t.paths[i].address(message), true
}

func (t *Table) byID(id fabric.PathID) *path {
	i := slices.IndexFunc(t.paths, func(p *path) bool { return p.id == id })
	if i < 0 {
		return nil
	}
	return t.paths[i]
}
