package throughput

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"lightpath/internal/kernel"
)

// Links tells from the interfaces' counters whether an agent has moved a transfer. That needs no privilege.
type Links struct {
	// uplinks are the NICs toward the other host. A bridge or VLAN above them still counts what is moved.
	uplinks, spares []string
	before          map[string]netlink.LinkStatistics
}

// WatchLinks reads the counters before a transfer to or from an address.
func WatchLinks(peer netip.Addr) *Links {
	l := &Links{spares: kernel.SpareInterfaces()}
	egress, err := kernel.EgressTo(peer)
	if err == nil && len(l.spares) > 0 {
		l.uplinks = kernel.Beneath(egress.Name)
		l.before = readCounters()
	}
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
		from, to := l.before[name].TxBytes, now[name].TxBytes
		if direction == Receive {
			from, to = l.before[name].RxBytes, now[name].RxBytes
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
