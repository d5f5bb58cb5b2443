package throughput

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

// Links tells whether an agent has moved a transfer.
// The interfaces' counters need no privilege, but other traffic can hide a move there.
type Links struct {
	primary string
	// uplinks are the NICs toward the other host. A bridge or VLAN above them still counts what is moved.
	uplinks, spares []string
	before          map[string]netlink.LinkStatistics
}

// WatchLinks reads the counters before a transfer to or from an address: by some device, or without one, by the route.
func WatchLinks(peer netip.Addr, device string) *Links {
	egress, _ := kernel.EgressTo(peer)
	l := &Links{primary: cmp.Or(device, egress.Name), spares: kernel.SpareInterfaces(), before: readCounters()}
	l.uplinks = kernel.Beneath(l.primary)
	return l
}

func readCounters() map[string]netlink.LinkStatistics {
	counters := map[string]netlink.LinkStatistics{}
	links, _ := kernel.Dump(netlink.LinkList)
	for _, link := range links {
		if link.Attrs().Statistics != nil {
			counters[link.Attrs().Name] = *link.Attrs().Statistics
		}
	}
	return counters
}

// MovedTo names the spare interfaces that carried a good part of some payload, if the uplinks did not carry it.
func (l *Links) MovedTo(direction Direction, payload uint64) []string {
	moved := []string{}
	if len(l.uplinks) == 0 {
		return moved
	}
	now := readCounters()
	carried := func(name string) uint64 {
		from := l.before[name].TxBytes
		to := now[name].TxBytes
		if direction == Receive {
			from = l.before[name].RxBytes
			to = now[name].RxBytes
		}
		return max(from, to) - from
	}
	var stayed uint64
	for _, name := range l.uplinks {
		stayed += carried(name)
	}
	if stayed >= payload*8/10 {
		return moved
	}

	for _, name := range l.spares {
		if carried(name) > payload/10 && !slices.Contains(l.uplinks, name) {
			moved = append(moved, name)
		}
	}
	return moved
}

// agentsFlows is the part of an agent's answer that is needed here.
type agentsFlows struct {
	Elephants, Arriving []struct {
		Src, Dst netip.AddrPort
		// Links are those of an elephant, and Port is that of a flow which arrives.
		Links []string
		Port  string
		Moved bool
	}
}

// askAgent names the ports that this host's agent has for some streams. It has none if this user may not ask.
func (l *Links) askAgent(ctx context.Context, sockets []stream.Socket) (ports []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var flows agentsFlows
	agent, err := daemon.Connect(daemon.Agent, daemon.Agent.DefaultStateDir())
	if err != nil || agent.Get(ctx, daemon.FlowsRoute, &flows) != nil {
		return nil
	}

	for _, s := range sockets {
		for _, flow := range flows.Elephants {
			if s.Role == stream.Send && flow.Src == s.Local && flow.Dst == s.Remote && flow.Moved {
				ports = append(ports, flow.Links...)
			}
		}
		for _, flow := range flows.Arriving {
			if s.Role == stream.Receive && flow.Src == s.Remote && flow.Dst == s.Local {
				ports = append(ports, flow.Port)
			}
		}
	}
	return slices.DeleteFunc(ports, func(name string) bool {
		return name == l.primary || slices.Contains(l.uplinks, name)
	})
}

// rebase fits the evidence of moved streams to the ports.
// The least round trip and the speeds that it has are the primary's.
func rebase(ours, theirs []stream.Report, ports []string) {
	var speed fabric.Rate
	for _, name := range ports {
		speed += kernel.SpeedOf(name)
	}
	for _, report := range ours {
		report.Details.Rebase(speed)
	}
	for _, report := range theirs {
		if report.Details != nil {
			report.Details.Rebase(0)
		}
	}
}
