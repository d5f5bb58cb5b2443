package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// explain says in words why an elephant runs where it does.
func (c *Core) explain(e *placement.Elephant) string {
	relayed := slices.ContainsFunc(c.routesOf(e), func(route mesh.Route) bool { return route.Hops() > 1 })
	if relayed {
		return c.explainRelayed(e)
	}
	switch e.Reason {
	case placement.Moved:
		return "moved onto the path to " + e.Peer.Name
	case placement.Balanced:
		return "the primary has the most spare bandwidth for it"
	case placement.Striped:
		return "striped over the links to " + e.Peer.Name
	case placement.PathLonger:
		if e.GroupedBy != fabric.Alone {
			return "the path has more delay than the primary, which would slow down short or low-rate transfers"
		}
		return "the path is no faster than the primary, and has much more delay"
	case placement.PortFull:
		return c.explainPortFull(e)
	case placement.Comparing:
		return "slow on its path, so the primary is being tried for a moment"
	case placement.PathWorse:
		return "it was slower on the path; see the warnings in status"
	case placement.MovedByRule:
		return fmt.Sprintf("moved by rule %d", e.Rule)
	case placement.WouldMove:
		return "would move to " + strings.Join(c.linkNames(e, e.Wanted), "+") + ", but the agent only observes"
	case placement.ForbiddenByRule:
		if c.elephants.RuleOf(e).Class == fabric.Reserve {
			return fmt.Sprintf("rule %d reserves a rate for it on the primary", e.Rule)
		}
		return fmt.Sprintf("rule %d says `move: never`", e.Rule)
	case placement.ForeignSource:
		return "its sender is not this host or one of its guests: it has migrated, or is only bridged through"
	case placement.Multicast:
		return "it is multicast or broadcast, and only unicast moves"
	case placement.NoPath:
		return c.explainNoPath(e)
	case placement.SourceRefused:
		return e.Peer.Name + " does not accept it: it routes this source over a port, or gets the flow from another host"
	case placement.Unconfirmed:
		if e.Flow.IsService() && e.Rate == 0 {
			return "idle; its next connection will be checked before it moves"
		}
		return "checking that it reaches " + e.Peer.Name + " over the LAN"
	case placement.Blocked:
		if e.Flow.IsService() {
			return "its last connection was not seen to reach " + e.Peer.Name +
				" over the LAN; if that lasts, look for a firewall"
		}
		return "it was not seen to reach " + e.Peer.Name + " over the LAN; see the warnings in status"
	case placement.Firewalled:
		return "a stateful firewall between this host and " + e.Peer.Name + " would block it when it moves back"
	case placement.Stalled:
		if c.fills(e.Peer.Instance) {
			return "it made no progress on the path to " + e.Peer.Name + ", which is full; it will be tried again later"
		}
		return "it made no progress on the path to " + e.Peer.Name + "; it will be tried again later"
	case placement.PeerFull:
		return e.Peer.Name + " has reached its limit of moved flows"
	case placement.PortUnpaced:
		return "the port cannot pace it as fq does on the primary; see the warnings in status"
	case placement.Contested:
		return "more than one host claims the destination"
	case placement.BehindRouter:
		return "there is a router between this host and " + e.Peer.Name + "; see the warnings in status"
	case placement.PortMTU:
		return c.explainMTU(e)
	case placement.PortSlower:
		return "the path or route is slower than the primary; see `lightpath mesh`"
	case placement.PeerObjects:
		return e.Peer.Name + " does not accept moved traffic over the path; see the warnings in status"
	}
	policy, isPolicy := policyNames[health.Code(e.Reason)]
	if isPolicy {
		return "moving it would skip " + policy + "; `lightpath doctor` on both hosts says where"
	}
	if !slices.Contains(health.Codes(), health.Code(e.Reason)) {
		return fmt.Sprintf("the path to %s is not in use: %s", e.Peer.Name, e.Reason)
	}
	return fmt.Sprintf("the path to %s is not in use; see the warning %s in status", e.Peer.Name, e.Reason)
}

// groupNote says why something that is no elephant by itself counts as one.
func groupNote(e *placement.Elephant) string {
	switch {
	case e.Flow.IsService() && e.Moved():
		return "; each new connection moves for its first second"
	case e.Flow.IsService():
		return ""
	case e.GroupedBy == fabric.ByAggregate:
		return "; it is bulk together with other flows to that address, or on a full primary"
	case e.GroupedBy == fabric.ByService:
		return "; it is bulk together with the other connections of its service"
	}
	return ""
}

func (c *Core) explainRelayed(e *placement.Elephant) string {
	var names []string
	for _, route := range c.routesOf(e) {
		names = append(names, c.routeName(route))
	}
	if len(names) < len(e.Links) {
		names = append(names, "the primary")
	}
	switch e.Reason {
	case placement.Striped:
		return "striped over " + strings.Join(names, ", ")
	case placement.MovedByRule:
		return fmt.Sprintf("moved by rule %d onto the route %s", e.Rule, names[0])
	}
	return "moved onto the route " + names[0]
}

var policyNames = map[health.Code]string{
	health.EgressFilters:   "tc egress filters",
	health.TrafficClasses:  "the limits of a qdisc",
	health.MemberRules:     "the rules on a bond's member",
	health.XDPProgram:      "an XDP program",
	health.EncryptedUplink: "encryption",
}

func (c *Core) explainMTU(e *placement.Elephant) string {
	i := slices.IndexFunc(c.routes, func(route mesh.Route) bool { return route.Peer == e.Peer.Instance })
	if i < 0 || c.routes[i].Hops() == 1 {
		return "the path's MTU is smaller than the primary's"
	}
	narrowest := slices.MinFunc(c.routes[i].Ends, func(a, b mesh.End) int { return cmp.Compare(a.MTU, b.MTU) })
	return fmt.Sprintf("on the route %s, %s/%s has an MTU of %d, less than the primary's",
		c.routeName(c.routes[i]), cmp.Or(narrowest.Host, c.config.Name), narrowest.Port, narrowest.MTU)
}

func (c *Core) explainPortFull(e *placement.Elephant) string {
	why := fmt.Sprintf("the primary can give it %v, and no port to %s has that much to spare", e.Baseline(), e.Peer.Name)
	var taken fabric.Rate
	for _, route := range c.routes {
		if route.Peer == e.Peer.Instance {
			taken = max(taken, route.MostTaken())
		}
	}
	if taken == 0 {
		return why
	}
	return fmt.Sprintf("%s; other traffic and other hosts use %v", why, taken)
}

// fills reports whether moved flows fill a path to a peer, or share a route to it.
// A flow can starve there with nothing wrong.
func (c *Core) fills(peer wire.Instance) bool {
	for _, path := range c.Paths() {
		full := float64(c.meters.byPath[path.ID].send) >= fullShare*float64(c.elephants.Speed(path.Speed()))
		if path.Peer == peer && full {
			return true
		}
	}
	return slices.ContainsFunc(c.routes, func(route mesh.Route) bool {
		return route.Peer == peer && route.Hops() > 1 && route.Shared()
	})
}

func (c *Core) explainNoPath(e *placement.Elephant) string {
	objection := c.objection()
	switch {
	case len(c.host.Ports) == 0:
		return "this host has no port"
	case objection == peer.State(health.Observing) && c.controller.Configured:
		return "would ask for a circuit, but the agent only observes"
	case objection != peer.Up:
		return fmt.Sprintf("this host moves nothing: %s", objection)
	case c.controller.Connected:
		return "no circuit; `lightpath flows` on the controller says why"
	case c.controller.Configured:
		return "no circuit, and the controller is out of reach"
	}
	if c.mesh.Name(e.Peer.Instance) != "" {
		return fmt.Sprintf("no route to %s: a path is not up, a host does not relay, or it is over %d hops away; "+
			"see `lightpath mesh`", e.Peer.Name, fabric.MaxHops)
	}
	return "the destination is not a host in the mesh, or a guest of one"
}
