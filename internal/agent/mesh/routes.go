package mesh

import (
	"slices"
	"time"

	"lightpath/internal/agent/graph"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Route is a way to a peer, over one or more paths in a row.
type Route struct {
	Peer wire.Instance
	// ID is what the kernel knows it by. It is zero until the route is proven.
	ID fabric.PathID
	// Label is zero for a route without relays.
	Label fabric.Label
	State peer.State
	// ByPeer says that State is the peer's objection, not ours. Late says that its answers are overdue.
	ByPeer, Late bool
	// Speed is that of its slowest port, and Delay its round trip. Either is zero while unknown.
	Speed fabric.Rate
	Delay time.Duration
	MTU   int

	// Port is the index of the one that it leaves by. Paced says that this paces sockets as the uplinks do.
	Port  int
	Paced bool
	// Ends are the ports that it passes, two for each hop. Other routes may share any.
	Ends []End
	// Share is what this host's elephants to the peer would get from its uplinks if nothing moved. Zero is unknown.
	Share fabric.Rate
}

// Way is one direction of a port. This host's own have no host name.
type Way struct {
	fabric.HostPort
	Outbound bool
}

// End is a port, as one direction of traffic sees it.
type End struct {
	Way
	// MAC is only known at the two ends of a path from this host.
	MAC   fabric.MAC
	Speed fabric.Rate
	// MTU is only given on a route through relays.
	MTU    int
	Others wire.Others
}

// Hops is the number of its paths.
func (r Route) Hops() int { return len(r.Ends) / 2 }

// Near is the port that it leaves by.
func (r Route) Near() *End { return &r.Ends[0] }

// Far is the peer's port.
func (r Route) Far() *End { return &r.Ends[len(r.Ends)-1] }

// MostTaken is the most that others have of any one of its ports.
func (r Route) MostTaken() (taken fabric.Rate) {
	for _, end := range r.Ends {
		taken = max(taken, end.Others.Taken)
	}
	return taken
}

// Shared says that something other than this host's elephants uses one of its ports.
func (r Route) Shared() bool {
	return slices.ContainsFunc(r.Ends, func(end End) bool { return end.Others != wire.Others{} })
}

// Hosts names those on the way, from this one to the peer.
func (r Route) Hosts(self string) []string {
	hosts := []string{self}
	for _, end := range r.Ends {
		if !end.Outbound {
			hosts = append(hosts, end.Host)
		}
	}
	return hosts
}

// Direct is the route of a single path.
func Direct(path peer.Path) Route {
	route := routeOver(path)
	route.Speed = path.Speed()
	route.Ends = []End{
		{Way: Way{fabric.HostPort{Port: path.Port.Name}, true}, MAC: path.Port.MAC, Speed: path.Port.Speed},
		{Way: Way{path.PeerPort, false}, MAC: path.PeerMAC, Speed: path.PeerSpeed},
	}
	return route
}

// Relayed is a route of a graph, given what its probes have shown.
func Relayed(g *graph.Graph, planned graph.Route, probed peer.Path) Route {
	route := routeOver(probed)
	route.Speed = planned.Speed()
	for i, end := range planned {
		name := fabric.HostPort{Host: g.Name(end.Host), Port: end.Port}
		route.Ends = append(route.Ends, End{Way: Way{name, i%2 == 0}, Speed: end.Speed, MTU: end.MTU})
	}
	route.Near().Host = ""
	return route
}

func routeOver(path peer.Path) Route {
	return Route{
		Peer:   path.Peer,
		ID:     path.ID,
		Label:  path.Route.Label,
		State:  path.State,
		ByPeer: path.ByPeer,
		Late:   path.Late,
		Delay:  path.Delay,
		MTU:    path.MTU,
		Port:   path.Port.Index,
		Paced:  path.Port.Paced,
	}
}
