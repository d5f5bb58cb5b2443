package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

const (
	muchLonger = 5 * time.Millisecond
	bitLonger  = time.Millisecond
)

// Host is what placement must know of this host and its peers.
type Host struct {
	// Uplinks are keyed by interface index.
	Uplinks map[int]Uplink
	Routes  []mesh.Route
	Owners  Owners
	// FastestPort is the most that a circuit could give.
	FastestPort fabric.Rate
}

// Owners says where addresses live. That changes too often to be copied.
type Owners struct {
	// OfAddress finds the host that has an IP address, and OfStation the peer that a frame is for.
	OfAddress func(addr netip.Addr, vlan uint16) mesh.Owner
	OfStation func(fabric.Station) mesh.Owner
	// Here reports whether a MAC address is this host's, or that of one of its guests.
	Here func(fabric.Station) bool
}

// Uplink is an interface that flows leave by.
type Uplink struct {
	// Speed is the most that one flow can get, and Capacity what all can get together.
	Speed, Capacity fabric.Rate
	// Paced says that it has fq, which sockets rely on.
	Paced bool
	// Policy, if any, keeps all its flows from moving.
	Policy health.Code
}

type view struct {
	Host
	routesTo map[wire.Instance][]mesh.Route
	fastest  fabric.Rate
}

// SetHost replaces the view of the host. Place acts on it.
func (t *Table) SetHost(host Host) {
	t.view = view{Host: host, routesTo: map[wire.Instance][]mesh.Route{}}
	for _, route := range host.Routes {
		t.view.routesTo[route.Peer] = append(t.view.routesTo[route.Peer], route)
		t.view.fastest = max(t.view.fastest, route.Speed)
	}
	for _, uplink := range host.Uplinks {
		t.view.fastest = max(t.view.fastest, uplink.Speed)
	}
}

// Speed takes a link that does not know its speed to be like the host's others.
func (t *Table) Speed(known fabric.Rate) fabric.Rate {
	return cmp.Or(known, t.view.fastest, fabric.Gbit)
}

// SetRules replaces the rules that samples name. It finds each flow's anew, since the old numbers mean nothing now.
func (t *Table) SetRules(rules []fabric.Rule) {
	t.rules = rules
	for _, e := range t.ordered {
		e.Rule = 1 + slices.IndexFunc(rules, func(r fabric.Rule) bool {
			coversInner := e.Inner.Src.IsValid() && r.Match.Covers(e.Inner, e.Template.DSCP)
			return coversInner || r.Match.Covers(e.Flow, e.Template.DSCP)
		})
	}
}

// RuleOf returns the first rule that matches a flow, or the zero rule.
func (t *Table) RuleOf(e *Elephant) fabric.Rule {
	if e.Rule < 1 || e.Rule > len(t.rules) {
		return fabric.Rule{}
	}
	return t.rules[e.Rule-1]
}

// always says that a rule wants the flow on a port, whatever it gains.
func (t *Table) always(e *Elephant) bool { return t.RuleOf(e).Verdict() == fabric.MoveAlways }

// peerOf finds the host that a flow's frames are for. Failing that, it finds the owner of the destination address,
// which lies behind a router. With Routed, a flow is meant to skip that router even if it is a peer.
func (t *Table) peerOf(e *Elephant) mesh.Owner {
	byMAC := t.view.Owners.OfStation(e.Header.Receiver())
	if byMAC.Instance != 0 && !t.settings.Routed {
		return byMAC
	}
	byAddress := t.view.Owners.OfAddress(e.Flow.Dst.Addr(), e.Header.VLAN())
	switch {
	case byAddress.Instance != 0 && !byAddress.Ours:
		return byAddress
	case byAddress.Contested && byMAC.Instance == 0:
		return byAddress
	}
	return byMAC
}

// obstacle is what keeps a flow on the primary whatever routes there are, if anything does.
func (t *Table) obstacle(e *Elephant) Reason {
	policy := t.view.Uplinks[e.Header.Interface].Policy
	switch {
	case t.RuleOf(e).Verdict() == fabric.MoveNever:
		return ForbiddenByRule
	case e.Header.Dst[0]&1 != 0:
		return Multicast
	case policy != "":
		return Reason(policy)
	case !t.view.Owners.Here(e.Header.Sender()):
		// A check in its name would tell the switch that it lives here.
		return ForeignSource
	}
	return ""
}

// findRoutes lists those that may carry a flow once it is confirmed. With none, it gives the reason.
func (t *Table) findRoutes(e *Elephant) Reason {
	e.routes = e.routes[:0]
	e.Peer = t.peerOf(e)
	if e.MovedPackets == 0 {
		e.unmovedRoundTrip = e.SmoothedRoundTrip
	}
	obstacle := t.obstacle(e)
	switch {
	case obstacle != "":
		return obstacle
	case e.Peer.Contested:
		return Contested
	case e.State == Retiring:
		return NoPath
	}
	reason := NoPath
	for _, route := range t.view.routesTo[e.Peer.Instance] {
		unusable := t.unusable(e, route)
		switch {
		case unusable == "":
			e.routes = append(e.routes, route)
		case reason == NoPath || route.Hops() == 1:
			reason = unusable
		}
	}
	e.routes = withoutLate(e.routes)
	return reason
}

// withoutLate leaves out a route that is late, as it is long before a silent cut is certain, if another can take over.
// It may only be overloaded, though, and a long way round that others use would then make all worse.
func withoutLate(routes []mesh.Route) []mesh.Route {
	i := slices.IndexFunc(routes, func(route mesh.Route) bool { return route.Late })
	if i < 0 {
		return routes
	}
	takesOver := func(other mesh.Route) bool {
		return !other.Late && (other.Hops() <= routes[i].Hops() || !other.Shared())
	}
	if !slices.ContainsFunc(routes, takesOver) {
		return routes
	}
	return slices.DeleteFunc(routes, func(route mesh.Route) bool { return route.Late })
}

func (t *Table) unusable(e *Elephant, route mesh.Route) Reason {
	uplink := t.view.Uplinks[e.Header.Interface]
	// An agent that only observes asks what would happen if it did not.
	works := route.State == peer.Up || (t.settings.Observe && route.State == peer.State(health.Observing))
	// A connection whose buffers just suit the LAN would slow down on a much longer route.
	longer := e.RoundTrip != 0 && route.Delay > 2*e.RoundTrip+muchLonger
	noFaster := route.Speed <= fabric.Slower(uplink.Speed, e.Peer.Primary.Speed)
	switch {
	case !works && route.ByPeer:
		return PeerObjects
	case !works:
		return Reason(route.State)
	case uplink.Paced && !route.Paced && !t.settings.Observe:
		return PortUnpaced
	case t.settings.Mode == Offload && !t.always(e) && longer && noFaster, e.waitsLongerOn(route):
		return PathLonger
	}
	// A guest has an MTU of its own, which only its packets show.
	ours := fabric.Primary{Speed: uplink.Speed}
	source := t.view.Owners.OfAddress(e.Flow.Src.Addr(), e.Header.VLAN())
	if source.Ours {
		ours.MTU = source.Primary.MTU
	} else if e.packetSize() > route.MTU {
		return PortMTU
	}
	return t.Unfit(route.MTU, route.Speed, ours, e.Peer.Primary)
}

// Short transfers and requests wait for round trips, which no speed makes up for.
// An aggregate may be waiting longer still in the primary's queue.
func (e *Elephant) waitsLongerOn(route mesh.Route) bool {
	limit := 2*e.RoundTrip + bitLonger
	if e.GroupedBy == fabric.ByAggregate {
		limit = max(limit, e.unmovedRoundTrip)
	}
	return e.GroupedBy != fabric.Alone && route.Delay > limit
}

// Unfit says why a route with some MTU and speed is worse than the LAN between two primaries, if it is.
func (t *Table) Unfit(mtu int, speed fabric.Rate, ours, theirs fabric.Primary) Reason {
	switch {
	case mtu < min(ours.MTU, theirs.MTU):
		return PortMTU
	case t.settings.Mode == Offload && speed != 0 && speed < fabric.Slower(ours.Speed, theirs.Speed):
		return PortSlower
	}
	return ""
}
