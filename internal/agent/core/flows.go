package core

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

// Flows is what `lightpath flows` shows of a host.
type Flows struct {
	Elephants []ElephantStatus `json:"elephants"`
	// Services are those whose new connections are bulk from their start. Their client's port is zero.
	Services []ElephantStatus `json:"services"`
	// Arriving are peers' flows that come in over a path, and whose replies go back over it.
	Arriving []ArrivingStatus `json:"arriving"`
}

// FlowName identifies a flow.
type FlowName struct {
	Protocol string         `json:"proto"`
	Src      netip.AddrPort `json:"src"`
	Dst      netip.AddrPort `json:"dst"`
}

func (f FlowName) String() string {
	return fmt.Sprintf("%s %s > %s", f.Protocol, f.endName(f.Src), f.endName(f.Dst))
}

// endName has a star for the client's port of a service.
func (f FlowName) endName(end netip.AddrPort) string {
	if f.Protocol == fabric.TCP.String() && end.Port() == 0 {
		return strings.TrimSuffix(end.String(), "0") + "*"
	}
	return end.String()
}

// ElephantStatus says where an elephant runs, and why.
type ElephantStatus struct {
	FlowName
	// Inner is the flow inside, if this is one of VXLAN or Geneve.
	Inner FlowName `json:"inner,omitzero"`
	VLAN  uint16   `json:"vlan,omitzero"`
	// Guest is the sender, unless that is the host itself.
	Guest fabric.Guest `json:"guest,omitzero"`
	Peer  string       `json:"peer"`
	Rate  fabric.Rate  `json:"rate_bps"`
	Bytes uint64       `json:"sent_bytes"`
	// ResentBytes are the part of Bytes that TCP retransmitted.
	ResentBytes uint64  `json:"resent_bytes"`
	Age         float64 `json:"age_s"`
	// Links are the interfaces that it leaves by, and Moved says that a port is among them.
	Links  []string         `json:"links"`
	Moved  bool             `json:"moved"`
	Reason placement.Reason `json:"reason"`
	Why    string           `json:"why"`
	// GroupedBy is what it has met the threshold with, unless it did so alone.
	GroupedBy fabric.Grouping `json:"grouped_by,omitempty"`
	// Routes names the hosts on each route that it takes, from this one to the peer.
	Routes [][]string `json:"routes"`
	// Class is that of the first rule that matches, if it has one.
	Class fabric.Class `json:"class"`
}

// ArrivingStatus names a peer's flow and the port that it comes in by.
type ArrivingStatus struct {
	FlowName
	// Guest is the receiver, unless that is the host itself.
	Guest fabric.Guest `json:"guest,omitzero"`
	Peer  string       `json:"peer"`
	Port  string       `json:"port"`
	// Route names the hosts on its way, from the peer to this one.
	Route []string `json:"route"`
}

func nameOf(flow fabric.Flow) FlowName {
	if flow.Protocol == 0 {
		return FlowName{}
	}
	return FlowName{flow.Protocol.String(), flow.Src, flow.Dst}
}

// Flows lists the elephants, and the flows that the kernel has found arriving over paths.
func (c *Core) Flows(now time.Time, arriving map[fabric.Flow]fabric.PathID) Flows {
	flows := Flows{
		Elephants: c.statusOf(now, c.elephants.Elephants()),
		Services:  c.statusOf(now, c.elephants.Services()),
		Arriving:  []ArrivingStatus{},
	}
	for flow, id := range arriving {
		path, known := c.path(id)
		if known {
			guest := c.guestAt(c.checks.HeaderOf(flow).Receiver(), flow.Dst.Addr())
			arrival := ArrivingStatus{nameOf(flow), guest, path.PeerPort.Host, path.Port.Name, c.hostsFrom(path)}
			flows.Arriving = append(flows.Arriving, arrival)
		}
	}
	slices.SortFunc(flows.Arriving, func(x, y ArrivingStatus) int {
		return cmp.Or(x.Src.Compare(y.Src), x.Dst.Compare(y.Dst))
	})
	return flows
}

func (c *Core) statusOf(now time.Time, elephants []*placement.Elephant) []ElephantStatus {
	list := []ElephantStatus{}
	for _, e := range elephants {
		why := c.explain(e) + groupNote(e)
		if e.Unstriped != "" {
			why += "; not striped: " + e.Unstriped
		}
		list = append(list, ElephantStatus{
			FlowName:    nameOf(e.Flow),
			Inner:       nameOf(e.Inner),
			VLAN:        e.Header.VLAN(),
			Guest:       c.senderOf(e),
			Peer:        e.Peer.Name,
			Rate:        e.Rate,
			Bytes:       e.Bytes,
			ResentBytes: e.ResentBytes,
			Age:         now.Sub(e.Started).Seconds(),
			Links:       c.linkNames(e, e.Links),
			Routes:      c.hostsOn(e),
			Moved:       e.Moved(),
			Reason:      e.Reason,
			Why:         why,
			GroupedBy:   e.GroupedBy,
			Class:       c.elephants.RuleOf(e).Class,
		})
	}
	return list
}

func (c *Core) path(id fabric.PathID) (peer.Path, bool) {
	for _, paths := range [][]peer.Path{c.Paths(), c.openRoutes} {
		i := slices.IndexFunc(paths, func(p peer.Path) bool { return p.ID == id })
		if i >= 0 && id != fabric.OnPrimary {
			return paths[i], true
		}
	}
	return peer.Path{}, false
}

// hostsFrom names those on a path or an open route, from its far end.
func (c *Core) hostsFrom(path peer.Path) []string {
	hosts := []string{path.PeerPort.Host}
	stops := c.relays.StopsOf(path.Route.Label)
	for i := len(stops) - 2; i > 0; i-- {
		hosts = append(hosts, c.mesh.Name(stops[i].Host))
	}
	return append(hosts, c.config.Name)
}

// routesOf lists those that an elephant takes.
func (c *Core) routesOf(e *placement.Elephant) (routes []mesh.Route) {
	for _, route := range c.routes {
		if route.ID != 0 && slices.ContainsFunc(e.Links, func(link fabric.Link) bool { return link.Path == route.ID }) {
			routes = append(routes, route)
		}
	}
	return routes
}

func (c *Core) hostsOn(e *placement.Elephant) [][]string {
	hosts := [][]string{}
	for _, route := range c.routesOf(e) {
		hosts = append(hosts, route.Hosts(c.config.Name))
	}
	return hosts
}

func (c *Core) routeName(route mesh.Route) string {
	return strings.Join(route.Hosts(c.config.Name), " > ")
}

func (c *Core) uplinkName(index int) string {
	for _, uplink := range c.host.Uplinks {
		if uplink.Index == index {
			return uplink.Name
		}
	}
	return "the primary"
}

func (c *Core) linkNames(e *placement.Elephant, links []fabric.Link) []string {
	var names []string
	for _, link := range links {
		path, known := c.path(link.Path)
		if known {
			names = append(names, path.Port.Name)
		} else {
			names = append(names, c.uplinkName(e.Header.Interface))
		}
	}
	return names
}
