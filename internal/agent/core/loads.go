package core

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// ways lists the paths and the open routes that peers may send over.
func (c *Core) ways() []peer.Path {
	return slices.DeleteFunc(slices.Concat(c.Paths(), c.openRoutes), func(way peer.Path) bool { return way.ID == 0 })
}

// shareOutPorts gathers what this host, the senders to it, and those that it relays for have reserved.
func (c *Core) shareOutPorts(now time.Time) {
	reservations, onward := c.relays.Load()
	heard := c.paths.Heard()
	for _, way := range c.ways() {
		claim := heard[way.ID].Claim
		if way.State == peer.Up && claim.Flows > 0 {
			reservations = append(reservations, mesh.Reservation{Port: way.Port.Name, Host: way.Peer, Use: claim.Port})
		}
	}
	for way, use := range c.placed.Uses {
		if way.Host == "" {
			own := mesh.Reservation{Port: way.Port, Outbound: true, Host: c.config.Instance, Use: use}
			reservations = append(reservations, own)
		}
	}
	c.ports.Set(now, reservations, c.meters.otherTraffic())

	loaded := map[fabric.PathID]bool{}
	maps.Copy(loaded, c.placed.Loaded)
	for _, route := range c.openRoutes {
		if loaded[route.ID] {
			loaded[route.Route.First] = true
		}
	}
	for _, path := range onward {
		loaded[path] = true
	}
	c.paths.SetLoaded(loaded)
}

// tellLoads gives each path what its probes are to say of capacity, and reports whether that has changed.
func (c *Core) tellLoads() bool {
	var capacity fabric.Rate
	for _, uplink := range c.host.Uplinks {
		capacity += c.elephants.Speed(uplink.Capacity)
	}
	heard := c.paths.Heard()
	ways := c.ways()
	demands := map[wire.Instance]mesh.Demand{}
	for _, way := range ways {
		claim := heard[way.ID].Claim
		if way.State == peer.Up && claim.Flows > 0 {
			demands[way.Peer] = mesh.Demand{Flows: claim.Flows, Rate: claim.Demand}
		}
	}
	shares := mesh.FairShares(capacity, demands)
	loads := make(map[fabric.PathID]wire.Load, len(ways))
	for _, way := range ways {
		offer := wire.Offer{Share: shares[way.Peer], Port: c.ports.Others(way.Port.Name, false, way.Peer)}
		loads[way.ID] = wire.Load{Claim: c.placed.Claims[way.ID], Offer: offer}
	}
	return c.paths.SetLoads(loads)
}
