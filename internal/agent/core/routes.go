package core

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/graph"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/relay"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Routes through relays are opened when an elephant needs them. A mesh in which nothing moves has none.

// lingerTime is how long they stay open after a peer's last elephant, so that the next finds them ready.
const lingerTime = 30 * time.Second

// destination is a peer that elephants go to, or lately did.
type destination struct {
	// idleSince is zero while there are some.
	idleSince time.Time
	// routes were found in graph.
	graph  *graph.Graph
	routes []plannedRoute
}

type plannedRoute struct {
	graph.Route
	stops wire.Stops
	label fabric.Label
}

// setDestinations takes the peers that have elephants now.
func (c *Core) setDestinations(now time.Time, busy map[wire.Instance]bool) {
	for instance := range busy {
		if c.destinations[instance] == nil {
			c.destinations[instance] = &destination{}
			c.due.plans = true
		}
	}
	for instance, d := range c.destinations {
		switch {
		case busy[instance]:
			d.idleSince = time.Time{}
		case d.idleSince.IsZero():
			d.idleSince = now
		case now.Sub(d.idleSince) > lingerTime:
			delete(c.destinations, instance)
			c.due.plans = true
		}
	}
}

// replan finds the routes to each destination in the present mesh.
func (c *Core) replan(now time.Time) {
	c.due.plans = false
	c.due.routes = true
	for instance, d := range c.destinations {
		g := c.mesh.Graph()
		if d.graph == g {
			continue
		}
		d.graph = g
		d.routes = nil
		for _, route := range g.Routes(c.config.Instance, instance) {
			stops := route.Stops()
			d.routes = append(d.routes, plannedRoute{route, stops, stops.Label()})
		}
		// The two ends prefer different ones, so that neither's acknowledgements wait behind the other's data.
		if c.config.Instance > instance {
			slices.Reverse(d.routes)
		}
	}
	c.wantRoutes(now)
}

// wantRoutes tells the relays of those routes, and of what the last placement has put on them.
func (c *Core) wantRoutes(now time.Time) {
	var busy, idle []relay.Want
	for _, instance := range slices.Sorted(maps.Keys(c.destinations)) {
		d := c.destinations[instance]
		for _, planned := range d.routes {
			want := relay.Want{Stops: planned.stops, MTU: planned.MTU(), Busy: d.idleSince.IsZero()}
			route, known := c.routeWith(planned.label)
			if known && c.placed.Loaded[route.ID] {
				want.Loaded = true
				for _, end := range route.Ends[1 : len(route.Ends)-1] {
					want.Uses = append(want.Uses, c.placed.Uses[end.Way])
				}
			}
			if want.Busy {
				busy = append(busy, want)
			} else {
				idle = append(idle, want)
			}
		}
	}
	wants := slices.Concat(busy, idle)
	c.relays.SetWanted(now, wants[:min(len(wants), relay.MaxEnding)])
}

func (c *Core) routeWith(label fabric.Label) (route mesh.Route, found bool) {
	i := slices.IndexFunc(c.routes, func(r mesh.Route) bool { return r.Label == label })
	if i < 0 {
		return mesh.Route{}, false
	}
	return c.routes[i], c.routes[i].ID != 0
}

// advanceRelays reports whether the open routes have changed.
func (c *Core) advanceRelays(now time.Time, out *Output) (changed bool) {
	work := c.relays.Advance(now)
	if work.Changed {
		c.paths.SetRoutes(now, c.relays.Ending())
		c.paths.SetOnRoutes(c.relays.Ports())
	}
	for _, message := range work.Setups {
		frame, sendable := c.paths.AddressOver(message.Path, wire.Frame{Setup: &message.Setup})
		if message.Path == 0 {
			frame, sendable = c.paths.AddressRoute(message.Setup.Stops.Label(), wire.Frame{Setup: &message.Setup})
		}
		if sendable {
			out.Frames = append(out.Frames, frame)
		}
	}
	c.due.loads = c.due.loads || work.LoadChanged
	return work.Changed
}

// updateRoutes gives placement all that is known of the ways to peers.
func (c *Core) updateRoutes(now time.Time) {
	c.shareOutPorts(now)
	c.routes = nil
	for _, path := range c.Paths() {
		c.routes = append(c.routes, mesh.Direct(path))
	}
	c.routes = append(c.routes, c.relayedRoutes()...)
	heard := c.paths.Heard()
	for i := range c.routes {
		route := &c.routes[i]
		route.Share = heard[route.ID].Offer.Share
		route.Near().Others = c.ports.Others(route.Near().Port, true, c.config.Instance)
		route.Far().Others = heard[route.ID].Offer.Port
	}

	view := placement.Host{
		Uplinks: map[int]placement.Uplink{},
		Routes:  c.routes,
		Owners:  placement.Owners{OfAddress: c.ownerOfAddress, OfStation: c.mesh.OwnerOf, Here: c.livesHere},
	}
	for _, uplink := range c.host.Uplinks {
		view.Uplinks[uplink.Index] = placement.Uplink{
			Speed:    uplink.Speed,
			Capacity: uplink.Capacity,
			Paced:    uplink.Pacing.On,
			Policy:   uplink.Policy,
		}
	}
	for _, port := range c.host.Ports {
		view.FastestPort = max(view.FastestPort, port.Speed)
	}
	c.elephants.SetHost(view)
	c.due.routes = false
	c.due.loads = false
	c.due.loadsAfter = now.Add(min(time.Duration(len(c.openRoutes))*gatherTimePerRoute, placement.SampleInterval))
	c.due.placement = true
}

func (c *Core) relayedRoutes() (routes []mesh.Route) {
	probed := map[fabric.Label]peer.Path{}
	for _, path := range c.openRoutes {
		probed[path.Route.Label] = path
	}
	for _, instance := range slices.Sorted(maps.Keys(c.destinations)) {
		d := c.destinations[instance]
		for _, planned := range d.routes {
			heard := c.relays.Heard(planned.label)
			path, open := probed[planned.label]
			// The peer may have opened it, but what else it carries is only known from a setup of our own.
			if !open || heard.Others == nil {
				path = peer.Path{Peer: instance, Route: peer.Route{Label: planned.label}, State: peer.Probing}
			}
			if heard.Failed && path.State == peer.Probing {
				path.State = peer.State(health.NoAnswer)
			}
			route := mesh.Relayed(d.graph, planned.Route, path)
			for i, others := range heard.Others {
				route.Ends[1+i].Others = others
			}
			routes = append(routes, route)
		}
	}
	return routes
}
