package core

import (
	"cmp"
	"maps"
	"slices"

	"lightpath/internal/agent/graph"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Idle is the state of a route that is not open, since no elephant has needed it lately.
const Idle peer.State = "idle"

// Mesh is what `lightpath mesh` shows. Its lists are never nil.
type Mesh struct {
	// Name is that of the host whose view this is.
	Name  string     `json:"name"`
	Hosts []MeshHost `json:"hosts"`
	Paths []MeshPath `json:"paths"`
	// Routes are this host's.
	Routes []MeshRoute `json:"routes"`
	// NewCable is nil if none would shorten a route, or if a cable needs repair first.
	NewCable *NewCable `json:"new_cable"`
	// Warnings are those of all hosts and cables.
	Warnings []overview.Warning `json:"warnings"`
}

// MeshHost is one that some chain of paths leads to.
type MeshHost struct {
	Name string `json:"name"`
	// Relays is false with --no-relay.
	Relays bool `json:"relays"`
	// Ports are those that have a path.
	Ports []string `json:"ports"`
	// Guests names up to 128.
	Guests []string `json:"guests"`
}

// MeshPath is a path between any two hosts. Its loads are about a second old.
type MeshPath struct {
	From        fabric.HostPort `json:"from"`
	To          fabric.HostPort `json:"to"`
	State       peer.State      `json:"state"`
	Speed       fabric.Rate     `json:"speed_bps"`
	MTU         int             `json:"mtu_bytes"`
	SendRate    fabric.Rate     `json:"send_bps"`
	ReceiveRate fabric.Rate     `json:"receive_bps"`
}

// MeshRoute is one way to a peer.
type MeshRoute struct {
	Peer string `json:"peer"`
	// Hosts names all on the way, from this one to the peer.
	Hosts []string    `json:"hosts"`
	Port  string      `json:"port"`
	State peer.State  `json:"state"`
	Speed fabric.Rate `json:"speed_bps"`
	// Elephants counts those of this host that are sending over it.
	Elephants int `json:"elephants"`
}

// NewCable is the one that would shorten the most routes.
type NewCable struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Shortened of the Pairs of hosts would have fewer hops between them.
	Shortened int `json:"pairs_shortened"`
	Pairs     int `json:"pairs"`
	// Exact is false if the mesh is too large to try every cable.
	Exact bool `json:"exact"`
}

// MeshSize counts the hosts in reach, this one included, and the paths between them that are up.
func (c *Core) MeshSize() (hosts, pathsUp int) { return c.mesh.Size() }

// Mesh returns a function that describes the mesh as it is now. In a large one that takes a second, which probes
// cannot wait for, so it is safe on any goroutine.
func (c *Core) Mesh() func() Mesh {
	view := meshView{
		self: c.config.Instance, graph: c.mesh.Graph(), paths: c.mesh.Paths(), routes: c.routes,
		elephants: map[fabric.PathID]int{}, overview: c.Overview(),
	}
	for _, e := range c.elephants.Elephants() {
		for _, link := range e.Links {
			if link.Path != fabric.OnPrimary && e.Baseline() > 0 {
				view.elephants[link.Path]++
			}
		}
	}
	return view.describe
}

type meshView struct {
	self      wire.Instance
	graph     *graph.Graph
	paths     [][2]mesh.PathEnd
	routes    []mesh.Route
	elephants map[fabric.PathID]int
	overview  func() overview.Overview
}

func (v meshView) describe() Mesh {
	described := Mesh{Name: v.graph.Name(v.self), Paths: []MeshPath{}, Routes: []MeshRoute{}}
	seen := v.overview()
	described.Warnings = seen.Warnings
	guests := map[string][]string{}
	for _, host := range seen.Hosts {
		guests[host.Name] = host.Guests
	}
	ports := map[wire.Instance]map[string]bool{}
	for _, host := range v.graph.Hosts() {
		ports[host.Instance] = map[string]bool{}
	}
	for _, ends := range v.paths {
		described.Paths = append(described.Paths, describePath(ends[0], ends[1]))
		for _, end := range ends {
			ports[end.Host][end.Port] = true
		}
	}
	for _, host := range v.graph.Hosts() {
		names := append([]string{}, slices.Sorted(maps.Keys(ports[host.Instance]))...)
		described.Hosts = append(described.Hosts, MeshHost{host.Name, !host.NoRelay, names, guests[host.Name]})
		described.Routes = append(described.Routes, v.routesTo(host.Instance)...)
	}
	slices.SortFunc(described.Hosts, func(x, y MeshHost) int { return cmp.Compare(x.Name, y.Name) })
	slices.SortFunc(described.Paths, func(x, y MeshPath) int {
		return cmp.Or(cmp.Compare(x.From.String(), y.From.String()), cmp.Compare(x.To.String(), y.To.String()))
	})
	slices.SortFunc(described.Routes, func(x, y MeshRoute) int {
		return cmp.Or(cmp.Compare(x.Peer, y.Peer), cmp.Compare(len(x.Hosts), len(y.Hosts)), cmp.Compare(x.Port, y.Port))
	})
	if slices.ContainsFunc(seen.Cables, func(cable overview.Cable) bool { return cable.State == overview.Bad }) {
		return described
	}

	// A cable that is paused is there all the same.
	var cables []graph.Cable
	for _, ends := range v.paths {
		cables = append(cables, graph.Cable{ends[0].End(), ends[1].End()})
	}
	advice, found := graph.New(slices.Clone(v.graph.Hosts()), cables).BestNewCable()
	if found {
		described.NewCable = &NewCable{advice.From.Name, advice.To.Name, advice.Shortened, advice.Pairs, advice.Exact}
	}
	return described
}

func describePath(from, to mesh.PathEnd) MeshPath {
	if from.Name > to.Name {
		from, to = to, from
	}
	return MeshPath{
		From:        fabric.HostPort{Host: from.Name, Port: from.Port},
		To:          fabric.HostPort{Host: to.Name, Port: to.Port},
		State:       cmp.Or(peer.State(from.Objection), peer.State(to.Objection), peer.Up),
		Speed:       fabric.Slower(from.Speed, to.Speed),
		MTU:         int(min(from.MTU, to.MTU)),
		SendRate:    from.Load,
		ReceiveRate: to.Load,
	}
}

func (v meshView) routesTo(host wire.Instance) (described []MeshRoute) {
	routes := slices.DeleteFunc(slices.Clone(v.routes), func(route mesh.Route) bool { return route.Peer != host })
	if !slices.ContainsFunc(routes, func(route mesh.Route) bool { return route.Hops() > 1 }) {
		for _, planned := range v.graph.Routes(v.self, host) {
			routes = append(routes, mesh.Relayed(v.graph, planned, peer.Path{State: Idle}))
		}
	}
	for _, route := range routes {
		described = append(described, MeshRoute{
			Peer:      route.Far().Host,
			Hosts:     route.Hosts(v.graph.Name(v.self)),
			Port:      route.Near().Port,
			State:     route.State,
			Speed:     route.Speed,
			Elephants: v.elephants[route.ID],
		})
	}
	return described
}
