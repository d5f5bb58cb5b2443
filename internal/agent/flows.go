package agent

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Flows is what `lightpath flows` shows of a host.
type Flows struct {
	Elephants []ElephantStatus `json:"elephants"`
	// Arriving are peers' flows that come in over a path, and whose replies go back over it.
	Arriving []ArrivingStatus `json:"arriving"`
}

// FlowName identifies a flow.
type FlowName struct {
	Protocol string         `json:"proto"`
	Src      netip.AddrPort `json:"src"`
	Dst      netip.AddrPort `json:"dst"`
}

func (f FlowName) String() string { return fmt.Sprintf("%s %v > %v", f.Protocol, f.Src, f.Dst) }

// ElephantStatus says where an elephant runs, and why.
type ElephantStatus struct {
	FlowName
	Peer  string      `json:"peer"`
	Rate  fabric.Rate `json:"rate_bps"`
	Bytes uint64      `json:"sent_bytes"`
	// ResentBytes are the part of Bytes that TCP sent again.
	ResentBytes uint64  `json:"resent_bytes"`
	Age         float64 `json:"age_s"`
	// Links are the interfaces that it leaves by, and Moved says that a port is among them.
	Links  []string         `json:"links"`
	Moved  bool             `json:"moved"`
	Reason placement.Reason `json:"reason"`
	Why    string           `json:"why"`
	// Class is that of the first rule that matches, if it has one.
	Class fabric.Class `json:"class"`
}

// ArrivingStatus names a peer's flow and the port that it comes in by.
type ArrivingStatus struct {
	FlowName
	Peer string `json:"peer"`
	Port string `json:"port"`
}

func nameOf(flow fabric.Flow) FlowName { return FlowName{flow.Protocol.String(), flow.Src, flow.Dst} }

func (a *agent) elephantStatus(now time.Time) []ElephantStatus {
	list := []ElephantStatus{}
	for _, e := range a.elephants.Elephants() {
		list = append(list, ElephantStatus{
			FlowName: nameOf(e.Flow), Peer: e.Peer, Rate: e.Rate, Bytes: e.Bytes, ResentBytes: e.ResentBytes, Age: now.Sub(e.Started).Seconds(),
			Links: a.linkNames(e, e.Links),
			Moved: e.Moved(),
			Class: a.elephants.RuleOf(&e).Class, Reason: e.Reason, Why: strings.TrimSuffix(a.explain(e)+"; not striped: "+e.Unstriped, "; not striped: "),
		})
	}
	return list
}

func (a *agent) arrivingStatus(arriving map[fabric.Flow]fabric.PathID) []ArrivingStatus {
	list := []ArrivingStatus{}
	for flow, id := range arriving {
		if path, known := a.path(id); known {
			list = append(list, ArrivingStatus{nameOf(flow), path.PeerPort.Host, path.Port.Name})
		}
	}
	slices.SortFunc(list, func(x, y ArrivingStatus) int { return cmp.Or(x.Src.Compare(y.Src), x.Dst.Compare(y.Dst)) })
	return list
}

func (a *agent) path(id fabric.PathID) (peer.Path, bool) {
	if i := slices.IndexFunc(a.paths, func(p peer.Path) bool { return p.ID == id }); i >= 0 {
		return a.paths[i], true
	}
	return peer.Path{}, false
}

func (a *agent) uplinkName(index int) string {
	for _, uplink := range a.host.Uplinks {
		if uplink.Index == index {
			return uplink.Name
		}
	}
	return "the primary"
}

func (a *agent) linkNames(e placement.Elephant, links []fabric.Link) []string {
	var names []string
	for _, link := range links {
		if path, known := a.path(link.Path); known {
			names = append(names, path.Port.Name)
		} else {
			names = append(names, a.uplinkName(e.Header.Interface))
		}
	}
	return names
}

func (a *agent) explain(e placement.Elephant) string {
	switch e.Reason {
	case placement.Moved:
		return "moved onto the path to " + e.Peer
	case placement.Balanced:
		return "the primary has the most room for it"
	case placement.Striped:
		return "striped over the links to " + e.Peer
	case placement.PathLonger:
		return "the path is no faster than the primary, and has much more delay"
	case placement.Comparing:
		return "slow on its path, so the primary is being tried for a moment"
	case placement.PathWorse:
		return "it was slower on the path; see the warnings in status"
	case placement.MovedByRule:
		return fmt.Sprintf("moved by rule %d", e.Rule)
	case placement.WouldMove:
		return fmt.Sprintf("would move to %s, but the agent only observes", strings.Join(a.linkNames(e, e.Wanted), "+"))
	case placement.ForbiddenByRule:
		if a.elephants.RuleOf(&e).Class == fabric.Reserve {
			return fmt.Sprintf("rule %d reserves a rate for it here", e.Rule)
		}
		return fmt.Sprintf("rule %d says never", e.Rule)
	case placement.ForeignSource:
		return "its source is neither an address of a primary nor advertised; see --advertise"
	case placement.Multicast:
		return "it goes to a group, and not to one host"
	case placement.NoPath:
		return a.explainNoPath()
	case placement.SourceRefused:
		return e.Peer + " takes no data from this source address; its status says why"
	case placement.Checking:
		return "checking that it reaches " + e.Peer + " the usual way"
	case placement.Blocked:
		return "it does not reach " + e.Peer + " the usual way; a firewall or a switch drops or rewrites it"
	case placement.Stalled:
		return "it made no progress on the path to " + e.Peer + ", and tries again later"
	case placement.PeerFull:
		return e.Peer + " receives as many moved flows as it can"
	case placement.PortUnpaced:
		return "the port cannot pace it as fq does on the primary; see the warnings in status"
	case placement.Contested:
		return "more than one host claims the destination"
	case placement.BehindRouter:
		return "a router lies between this host and " + e.Peer + "; see --routed"
	case placement.PortMTU:
		return "the path's MTU is smaller than the primary's"
	case placement.PortSlower:
		return "the path is slower than the primary"
	case placement.Reason(health.PeerObjects):
		return e.Peer + " takes no data over the path; see the warnings in status"
	}
	policy, isPolicy := policyNames[health.Code(e.Reason)]
	if isPolicy {
		return "moving it would skip " + policy + "; `lightpath doctor` on both hosts says where"
	}
	return fmt.Sprintf("the path to %s is not in use: %s", e.Peer, e.Reason)
}

var policyNames = map[health.Code]string{
	health.EgressFilters:   "tc egress filters",
	health.TrafficClasses:  "the limits of a qdisc",
	health.MemberRules:     "the rules on a bond's member",
	health.XDPProgram:      "an XDP program",
	health.EncryptedUplink: "encryption",
}

func (a *agent) explainNoPath() string {
	switch objection := a.objection(); {
	case len(a.config.Ports) == 0:
		return "this host has no port"
	case objection == peer.State(health.Observing) && a.controller.address != "":
		return "would ask for a circuit, but the agent only observes"
	case objection != peer.Up:
		return fmt.Sprintf("this host moves nothing: %s", objection)
	case a.controller.outbox != nil:
		return "no circuit; `lightpath flows` on the controller says why"
	case a.controller.address != "":
		return "no circuit, and the controller is out of reach"
	}
	return "no peer on any port owns the destination"
}
