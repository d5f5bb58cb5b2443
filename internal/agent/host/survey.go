package host

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
)

// Addresses set aside for documentation, which only a default route covers. Nothing is sent to them.
var elsewhere = []netip.Addr{netip.MustParseAddr("203.0.113.113"), netip.MustParseAddr("2001:db8:ffff::113")}

// Survey reads the host as it is now. It changes nothing.
func Survey(choices Choices) (Host, Interfaces, error) {
	all, err := readInterfaces(choices)
	if err != nil {
		return Host{}, nil, fmt.Errorf("list the interfaces: %w", err)
	}
	qdiscs, err := kernel.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(nil) })
	if err != nil {
		return Host{}, nil, fmt.Errorf("list the qdiscs: %w", err)
	}
	named := choices.Ports
	var skipped []Skipped
	if slices.Contains(named, Auto) {
		choices.Ports, skipped, err = all.findSpares(choices, qdiscs)
	}
	if err != nil {
		return Host{}, nil, fmt.Errorf("look for spare NICs: %w", err)
	}
	all.readDetails(all.inUse(choices), qdiscs)
	host := all.Assign(choices)
	host.Skipped = skipped
	host.InUse = all.namesInUse(host, choices)
	for i, port := range host.Ports {
		host.Ports[i].Found = !slices.Contains(named, port.Name)
	}
	host.warnIf(len(named) > 0 && len(host.Ports) == 0, health.NoSpareNIC, health.About{})
	err = host.findPolicies(all, qdiscs, choices.BypassFilters)
	if err != nil {
		return Host{}, nil, err
	}
	for _, prefix := range choices.Advertised {
		host.warnIf(
			lacksForwarding(prefix) && !all.onSegment(prefix, host),
			health.NotForwarding,
			health.About{Detail: prefix.String()},
		)
	}
	return host, all, nil
}

// inUse lists the uplinks, the ports, and what lies beneath them. A host may have thousands of other interfaces.
func (all Interfaces) inUse(choices Choices) Interfaces {
	tops := all.where(func(i Interface) bool { return slices.Contains(choices.Ports, i.Name) })
	for _, primary := range all.primaries(choices) {
		for _, s := range all.stacks(primary) {
			tops = append(tops, s.uplink())
		}
	}
	used := slices.Clone(tops)
	for _, top := range tops {
		used = append(used, all.beneath(top)...)
	}
	return used
}

// lacksForwarding reports whether an advertised prefix needs forwarding, and that is off.
// The host's own addresses need none.
func lacksForwarding(prefix netip.Prefix) bool {
	setting := "net.ipv6.conf.all.forwarding"
	if prefix.Addr().Is4() {
		setting = "net.ipv4.ip_forward"
	}
	if !slices.Equal(kernel.Sysctl(setting), []int64{0}) {
		return false
	}
	routes, _ := netlink.RouteGet(prefix.Addr().AsSlice())
	return len(routes) == 0 || routes[0].Type != unix.RTN_LOCAL
}

// onSegment reports whether a prefix is reached directly through a primary, as bridged and macvlan guests are.
func (all Interfaces) onSegment(prefix netip.Prefix, host Host) bool {
	routes, _ := netlink.RouteGet(prefix.Addr().AsSlice())
	if len(routes) == 0 || routes[0].Gw != nil {
		return false
	}
	out, _ := all.numbered(routes[0].LinkIndex)
	return slices.ContainsFunc(host.Primaries, func(p fabric.Primary) bool { return p.Name == out.Name })
}

func readInterfaces(choices Choices) (Interfaces, error) {
	addresses, err := readAddresses()
	if err != nil {
		return nil, err
	}
	links, err := readLinks(choices, addresses)
	if err != nil {
		return nil, err
	}
	defaults := []int{RouteOut(elsewhere[0]), RouteOut(elsewhere[1])}

	var inner []int
	for _, prefix := range choices.Advertised {
		inner = append(inner, RouteOut(prefix.Addr()))
	}

	var all Interfaces
	for _, link := range links {
		i := interfaceOf(link)
		i.Addresses = addresses[i.Index].global
		i.NoSubnet = !addresses[i.Index].onSubnet
		i.DefaultRoute = slices.Contains(defaults, i.Index)
		i.Inner = slices.Contains(inner, i.Index) && !i.DefaultRoute
		all = append(all, i)
	}
	all.readFarEnds(links)
	for _, name := range choices.Ports {
		port, _ := all.Named(name)
		for _, i := range append(all.beneath(port), port) {
			n := slices.IndexFunc(all, func(other Interface) bool { return other.Index == i.Index })
			if n >= 0 {
				all[n].Tunnel = readTunnel(links[n])
			}
		}
	}
	return all, nil
}

// addressing is that of one interface.
type addressing struct {
	global   []netip.Addr
	onSubnet bool
}

func readAddresses() (map[int]addressing, error) {
	addresses, err := kernel.Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	// Addresses that are being phased out come last, where the limit on their number cuts.
	slices.SortStableFunc(addresses, func(a, b netlink.Addr) int {
		return cmp.Compare(a.Flags&unix.IFA_F_DEPRECATED, b.Flags&unix.IFA_F_DEPRECATED)
	})
	byIndex := map[int]addressing{}
	listed := map[netip.Addr]int{}
	for _, address := range addresses {
		addr, _ := netip.AddrFromSlice(address.IP)
		addr = addr.Unmap()
		found := byIndex[address.LinkIndex]
		usable := addr.IsGlobalUnicast() && address.Scope < unix.RT_SCOPE_LINK && address.Flags&unix.IFA_F_DADFAILED == 0
		if usable && listed[addr] != address.LinkIndex {
			listed[addr] = address.LinkIndex
			length, _ := address.Mask.Size()
			found.global = append(found.global, addr)
			found.onSubnet = found.onSubnet || length < addr.BitLen() || address.Peer != nil
		}
		byIndex[address.LinkIndex] = found
	}
	return byIndex, err
}

func interfaceOf(link netlink.Link) Interface {
	attrs := link.Attrs()
	hasMAC := attrs.EncapType == "ether" && len(attrs.HardwareAddr) == len(fabric.MAC{})
	i := Interface{
		Name:       attrs.Name,
		Index:      attrs.Index,
		Kind:       link.Type(),
		Ethernet:   hasMAC && fabric.CheckInterfaceName(attrs.Name) == nil,
		MTU:        attrs.MTU,
		Up:         attrs.Flags&net.FlagUp != 0,
		Carrier:    attrs.RawFlags&unix.IFF_LOWER_UP != 0,
		Sizes:      packetSizesOf(attrs),
		LargestTSO: attrs.TSOMaxSize,
		Master:     attrs.MasterIndex,
		Parent:     kernel.Parent(link),
		XDP:        attrs.Xdp != nil && attrs.Xdp.Attached,
	}
	copy(i.MAC[:], attrs.HardwareAddr)
	if i.isKind("veth", "netkit") && attrs.NetNsID < 0 {
		i.Peer = attrs.ParentIndex
	}
	switch link := link.(type) {
	case *netlink.Vlan:
		i.VLAN = uint16(link.VlanId)
	case *netlink.Bond:
		i.BondMode = link.Mode.String()
	case *netlink.Vxlan:
		i.Overlay = fabric.Overlay{Port: uint16(link.Port)}
	case *netlink.Geneve:
		i.Overlay = fabric.Overlay{Port: link.Dport, Geneve: true}
	}
	return i
}

// RouteOut returns the index of the interface that the host would send by to reach an address, or zero.
func RouteOut(addr netip.Addr) int {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 {
		return 0
	}
	return routes[0].LinkIndex
}

func (all Interfaces) readDetails(wanted Interfaces, qdiscs []netlink.Qdisc) {
	for n, i := range all {
		_, isWanted := wanted.numbered(i.Index)
		if !isWanted {
			continue
		}
		all[n].Queueing = readQueueing(i.Index, qdiscs)
		all[n].LRO = hasLRO(i.Name)
		all[n].Speed = kernel.ReportedSpeed(i.Name)
	}
}
