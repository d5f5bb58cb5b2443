// Package core is the agent without its I/O. It joins the paths, the mesh, the relays, the checks and placement:
// feed a Core events, then call Advance, make the kernel match what it returns, and send its frames.
package core

import (
	"net/netip"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/reach"
	"lightpath/internal/agent/relay"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// placeTimePerElephant spaces placements out, each of which looks at every elephant.
const placeTimePerElephant = 10 * time.Microsecond

// gatherTimePerRoute does the same for news of load, for each route through relays.
const gatherTimePerRoute = 5 * time.Millisecond

// Config is the user's settings, and what a Core needs of its surroundings.
type Config struct {
	placement.Settings
	Instance   wire.Instance
	Name       string
	NoRelay    bool
	MaxBackoff time.Duration
	// Nonce returns a number that nobody can predict, never zero.
	Nonce  func() uint64
	Kernel forwarding.Counters
}

// Output is work for the caller, to be done in this order. The frames tell peers what the kernel accepts.
type Output struct {
	Kernel forwarding.State
	Frames []peer.Frame
	Checks []wire.Check
	// Left names ports, from Leave, whose last packet has arrived.
	Left []string
	// Next is when to call Advance if nothing happens before.
	Next time.Time

	// Sampled says that rates and warnings are new, and Placed that a report to the controller may differ.
	Sampled, Placed bool
	// OwnersChanged says that PeerPrefixes may differ, and StationsChanged that Stations may.
	OwnersChanged, StationsChanged bool
}

// Core holds all the state of one agent. It is for one goroutine.
type Core struct {
	config  Config
	started time.Time
	host    Host
	// paused and stopping keep this host from moving anything.
	paused, stopping bool
	controller       Controller
	wrongKeys        map[string]wrongKey

	paths     *peer.Table
	mesh      *mesh.Table
	relays    *relay.Table
	ports     mesh.Ports
	checks    *reach.Table
	elephants *placement.Table
	meters    meters
	cables    cables
	tally     *tally.Meter
	handed    map[fabric.PathID]handedMeter
	// watchedUntil is when someone is taken to have stopped looking at the mesh from here.
	watchedUntil time.Time
	destinations map[wire.Instance]*destination
	// openRoutes end at this host, whichever end has opened them.
	openRoutes []peer.Path
	// routes are those that placement was last given, and placed is what it last decided.
	routes []mesh.Route
	placed placement.Result
	named  namedElephants
	// earlyNews came from a new uplink before the survey that has it.
	earlyNews []forwarding.StationNews
	// left holds when guests' interfaces have lately gone, by index.
	left map[int]time.Time

	due due
}

// due is the work that events have made necessary.
type due struct {
	// topology follows a change of the host or its paths, and routes one of their load too.
	topology, routes, placement bool
	// loads follows news from other hosts. In a busy mesh there is much, so it gathers until loadsAfter.
	loads      bool
	loadsAfter time.Time
	// plans follows a change of the mesh, or of the peers that elephants go to.
	plans bool
	// placeAfter holds placement back while it would take more than its share of the time.
	placeAfter time.Time
}

// Controller is what the core must know of the connection to one.
type Controller struct{ Configured, Connected bool }

// New returns the core of an agent that knows no interface yet.
func New(now time.Time, config Config) *Core {
	c := &Core{config: config, started: now, wrongKeys: map[string]wrongKey{}, meters: newMeters(now)}
	c.paths = peer.NewTable(peer.Config{
		Instance:   config.Instance,
		Name:       config.Name,
		MaxBackoff: config.MaxBackoff,
		Nonce:      config.Nonce,
		Counters:   config.Kernel.Carried,
	})
	c.mesh = mesh.NewTable(mesh.Host{Instance: config.Instance, Name: config.Name, NoRelay: config.NoRelay})
	c.relays = relay.NewTable(relay.Config{Instance: config.Instance, NoRelay: config.NoRelay, Others: c.ports.Others})
	c.destinations = map[wire.Instance]*destination{}
	c.checks = reach.NewTable(reach.Config{
		Instance: config.Instance,
		Routed:   config.Routed,
		Received: config.Kernel.Received,
		LastSent: func(flow fabric.Flow) time.Time {
			sample, _ := config.Kernel.Sample(flow)
			return sample.Seen
		},
	})
	c.elephants = placement.NewTable(config.Settings, c.checks.Verdict)
	c.tally = tally.NewMeter(c.elephants, describer{c}, config.Detection.Bytes)
	c.handed = map[fabric.PathID]handedMeter{}
	return c
}

// objection is the reason, if there is one, why this host moves nothing at all.
func (c *Core) objection() peer.State {
	switch {
	case c.stopping:
		return peer.Stopping
	case c.paused:
		return peer.State(health.Paused)
	case c.host.Policy() != "":
		return peer.State(c.host.Policy())
	case c.config.Observe:
		return peer.State(health.Observing)
	}
	return peer.Up
}

// Advance does all that is due. Events that are already there must come first, or a path is judged without its answers.
func (c *Core) Advance(now time.Time) Output {
	var out Output
	c.paths.SetObjection(c.objection())
	if !now.Before(c.nextSample()) {
		c.sample(now)
		out.Sampled = true
	}
	c.advanceParts(now, &out)
	if c.due.placement && !now.Before(c.due.placeAfter) {
		c.place(now, &out)
		// A flow that has just got a route needs a check at once, and the path a probe for its lease.
		c.advanceParts(now, &out)
	}
	if c.due.placement {
		out.Next = fabric.Earliest(out.Next, c.due.placeAfter)
	}
	out.Next = fabric.Earliest(out.Next, c.nextSample())
	out.Kernel.FullUplinks = c.meters.uplinks.full
	return out
}

func (c *Core) advanceParts(now time.Time, out *Output) {
	if c.due.plans {
		c.replan(now)
	}
	routesChanged := c.advanceRelays(now, out)
	paths := c.paths.Advance(now)
	out.Frames = append(out.Frames, paths.Frames...)
	out.Left = append(out.Left, paths.Left...)
	for _, lease := range paths.Leases {
		put(&out.Kernel.Leases, lease.Path, lease.Until)
	}
	out.Next = paths.Next
	topologyChanged := paths.Changed || routesChanged || c.due.topology
	if topologyChanged {
		c.meters.setPaths(c.paths, c.config.Kernel)
		c.openRoutes = c.paths.Routes()
		c.mesh.SetPaths(c.Paths())
		c.relays.SetPaths(c.Paths())
		c.reviewCables(now)
		c.countHanded()
		c.checks.SetHost(now, c.reachHost())
		// A new peer's prefixes are to be held against the host's routes.
		out.OwnersChanged = true
	}

	c.advanceMesh(now, out)
	c.due.loads = c.due.loads || paths.LoadChanged
	if topologyChanged || c.due.routes || (c.due.loads && !now.Before(c.due.loadsAfter)) {
		c.updateRoutes(now)
		if c.tellLoads() {
			out.Next = now
		}
	}
	if c.due.loads {
		out.Next = fabric.Earliest(out.Next, c.due.loadsAfter)
	}
	if topologyChanged {
		out.Kernel.Topology = c.topology()
	}
	c.due.topology = false
	c.advanceChecks(now, out)
	out.Next = fabric.Earliest(out.Next, c.relays.Next(now))
}

func (c *Core) advanceMesh(now time.Time, out *Output) {
	work := c.mesh.Advance(now)
	for _, receipt := range work.Receipts {
		c.send(out, receipt.To, wire.Frame{Receipt: &receipt})
	}
	for _, update := range work.Updates {
		c.send(out, update.To, wire.Frame{Update: &update})
	}
	out.OwnersChanged = out.OwnersChanged || work.Changed
	out.StationsChanged = out.StationsChanged || work.LocalsChanged
	out.Next = fabric.Earliest(out.Next, work.Next)
	c.due.placement = c.due.placement || work.Changed || work.StationsChanged
	if work.GraphChanged && len(c.destinations) > 0 {
		c.replan(now)
	}
}

func (c *Core) place(now time.Time, out *Output) {
	result := c.elephants.Place(now)
	c.due.placement = false
	c.due.placeAfter = now.Add(time.Duration(c.elephants.Len()) * placeTimePerElephant)
	c.placed = result
	c.shareOutPorts(now)
	c.tellLoads()
	c.setDestinations(now, result.Peers)
	c.wantRoutes(now)
	for i, request := range result.Checks {
		result.Checks[i].OfGuest = !c.host.HasMAC(request.Header.Src)
	}
	c.checks.SetWanted(now, result.Checks)
	if len(result.Steering) > 0 && len(c.elephants.Because(placement.NoPath)) > 0 {
		c.paths.Seek(now) // A circuit may have been made by hand since the last greeting.
	}
	out.Kernel.Steering = result.Steering
	out.Placed = true
}

func (c *Core) topology() *forwarding.Topology {
	topology := &forwarding.Topology{
		Paths:    map[fabric.PathID]forwarding.Path{},
		Relays:   c.relays.Relays(),
		Uplinks:  map[int]fabric.Rate{},
		PeerMACs: map[fabric.MAC]bool{},
	}
	for _, peer := range c.paths.Peers() {
		for _, primary := range peer.Primaries {
			topology.PeerMACs[primary.MAC] = true
		}
	}
	for _, path := range c.ways() {
		entry := forwarding.Path{
			Peer:    uint64(path.Peer),
			Port:    path.Port.Index,
			PortMAC: path.Port.MAC,
			PeerMAC: path.PeerMAC,
			MTU:     path.MTU,
			Speed:   c.elephants.Speed(path.Speed()),
			Delay:   path.Delay,
		}
		route, planned := c.routeWith(path.Route.Label)
		if path.Route.Label == 0 {
			entry.RelayedMAC = wire.RelayedMAC(path.Peer, path.PeerPort.Port)
		} else {
			entry.First = path.Route.First
			entry.PortMAC = path.Route.Out
			entry.LabelBack = path.Route.Back
		}
		if path.Route.Label != 0 && planned {
			entry.Speed = c.elephants.Speed(route.Speed)
		}
		topology.Paths[path.ID] = entry
	}
	for _, uplink := range c.host.Uplinks {
		topology.Uplinks[uplink.Index] = c.elephants.Speed(uplink.Speed)
	}
	return topology
}

// Paths lists those to proven neighbours, as of the last Advance.
func (c *Core) Paths() []peer.Path { return c.meters.paths }

// PeerPrefixes lists each peer's first few, to be held against the host's routes.
func (c *Core) PeerPrefixes() (prefixes []netip.Prefix) {
	const few = 48
	for _, peer := range c.paths.Peers() {
		all := c.mesh.Prefixes(peer.Instance)
		prefixes = append(prefixes, all[:min(len(all), few)]...)
	}
	return prefixes
}

// Uptime is the time since New.
func (c *Core) Uptime(now time.Time) time.Duration { return now.Sub(c.started) }

// Drained reports whether no data is on its way over any path, in either direction, and no host will send more.
func (c *Core) Drained(now time.Time) bool {
	_, relaying := c.relays.Load()
	return len(relaying) == 0 && c.paths.Drained(now)
}

// send addresses a message to a peer. With no path to it, the message is lost like any other.
func (c *Core) send(out *Output, to wire.Instance, message wire.Frame) {
	frame, reachable := c.paths.Address(to, message)
	if reachable {
		out.Frames = append(out.Frames, frame)
	}
}

// put adds to a map that is only made when it is needed, since most calls of Advance have no work.
func put[K comparable, V any](changes *map[K]V, key K, value V) {
	if *changes == nil {
		*changes = map[K]V{}
	}
	(*changes)[key] = value
}
