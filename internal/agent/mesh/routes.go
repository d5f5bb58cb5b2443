package mesh

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Route is a way to a peer, over one or more paths in a row. Today each has one.
type Route struct {
	Peer wire.Instance
	// First is the path that the kernel sends on.
	First fabric.PathID
	State peer.State
	// ByPeer says that State is the peer's objection, not ours.
	ByPeer bool
	// Speed is that of its slowest port, and Delay its round trip. Either is zero while unknown.
	Speed fabric.Rate
	Delay time.Duration
	MTU   int

	// Port is the index of the one that it leaves by. Paced says that this paces sockets as the uplinks do.
	Port  int
	Paced bool
	// Near and Far are the ports at its ends. Other routes may share either.
	Near, Far End
	// Share is what this host's elephants to the peer would get from its uplinks if nothing moved. Zero is unknown.
	Share fabric.Rate
}

// End is a port, as one direction of traffic sees it.
type End struct {
	Name  fabric.HostPort
	MAC   fabric.MAC
	Speed fabric.Rate
	// Taken is the part that is not ours to use, and OtherFlows the elephants that other hosts send through it.
	Taken      fabric.Rate
	OtherFlows int
	// Floor is the most that any one flow needs of what is Taken. Other traffic counts as one flow.
	Floor fabric.Rate
}

// Traffic is what a port carries that is none of Lightpath's.
type Traffic struct{ Sent, Received fabric.Rate }

func routesOf(paths []peer.Path) []Route {
	routes := make([]Route, 0, len(paths))
	for _, path := range paths {
		routes = append(routes, Route{
			Peer:   path.Peer,
			First:  path.ID,
			State:  path.State,
			ByPeer: path.ByPeer,
			Speed:  path.Speed(),
			Delay:  path.Delay,
			MTU:    path.MTU,
			Port:   path.Port.Index,
			Paced:  path.Port.Paced,
			Near:   End{Name: fabric.HostPort{Port: path.Port.Name}, MAC: path.Port.MAC, Speed: path.Port.Speed},
			Far:    End{Name: path.PeerPort, MAC: path.PeerMAC, Speed: path.PeerSpeed},
		})
	}
	return routes
}

// Routes lists those to all peers, given what the peers have said and our own ports' other traffic, by name.
func (t *Table) Routes(heard map[fabric.PathID]wire.Load, other map[string]Traffic) []Route {
	routes := slices.Clone(t.routes)
	for i := range routes {
		route := &routes[i]
		offer := heard[route.First].Offer
		route.Share = offer.Share
		route.Near.Taken = other[route.Near.Name.Port].Sent
		route.Near.Floor = route.Near.Taken
		route.Far.Taken = offer.Taken
		route.Far.Floor = offer.Floor
		route.Far.OtherFlows = offer.OtherFlows
	}
	return routes
}

// reserver is a peer that sends to one of our ports.
type reserver struct {
	port int
	peer wire.Instance
}

// Offers shares out what this host can receive, among the peers that claim some. Capacity is that of all its uplinks.
func (t *Table) Offers(
	now time.Time, heard map[fabric.PathID]wire.Load, other map[string]Traffic, capacity fabric.Rate,
) map[fabric.PathID]wire.Offer {
	demands := map[wire.Instance]Demand{}
	claims := map[reserver]wire.Claim{}
	for _, route := range t.routes {
		claim := heard[route.First].Claim
		if route.State != peer.Up || claim.Flows == 0 {
			continue
		}
		demands[route.Peer] = Demand{Flows: claim.Flows, Rate: claim.Demand}
		if claim.Reserved > 0 {
			claims[reserver{route.Port, route.Peer}] = claim
		}
	}
	ranked := t.rank(now, claims)
	shares := FairShares(capacity, demands)

	offers := make(map[fabric.PathID]wire.Offer, len(t.routes))
	for _, route := range t.routes {
		offer := wire.Offer{Share: shares[route.Peer], Taken: other[route.Near.Name.Port].Received}
		offer.Floor = offer.Taken
		senior := true
		for _, r := range ranked[route.Port] {
			if r.peer == route.Peer {
				senior = false
				continue
			}
			offer.OtherFlows += claims[r].PortFlows
			// Were each to yield to all others, peers that come at once would all leave again.
			if senior {
				offer.Taken += claims[r].Reserved
				offer.Floor = max(offer.Floor, claims[r].Reserved/fabric.Rate(max(1, claims[r].PortFlows)))
			}
		}
		offers[route.First] = offer
	}
	return offers
}

// rank lists the reservers of each port, the earliest first.
func (t *Table) rank(now time.Time, claims map[reserver]wire.Claim) map[int][]reserver {
	since := make(map[reserver]time.Time, len(claims))
	ranked := map[int][]reserver{}
	for r := range claims {
		since[r] = fabric.Earliest(t.reservedSince[r], now)
		ranked[r.port] = append(ranked[r.port], r)
	}
	t.reservedSince = since
	for _, reservers := range ranked {
		slices.SortFunc(reservers, func(a, b reserver) int {
			return cmp.Or(since[a].Compare(since[b]), cmp.Compare(a.peer, b.peer))
		})
	}
	return ranked
}
