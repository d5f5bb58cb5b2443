package host

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/safchain/ethtool"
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
	primaries := all.primaries(choices)
	relevant := slices.Clone(choices.Ports)
	for _, primary := range primaries {
		for _, i := range append(all.beneath(primary), primary) {
			relevant = append(relevant, i.Name)
		}
	}
	if err := all.readSpeeds(relevant); err != nil {
		return Host{}, nil, err
	}
	host := all.Assign(choices)
	for _, primary := range primaries {
		host.findBypassed(primary, all.beneath(primary))
	}
	for _, prefix := range choices.Advertised {
		setting := map[bool]string{true: "net.ipv4.ip_forward", false: "net.ipv6.conf.all.forwarding"}[prefix.Addr().Is4()]
		host.warnIf(slices.Equal(kernel.Sysctl(setting), []int64{0}), health.NotForwarding, health.About{Detail: prefix.String()})
	}
	return host, all, nil
}

func readInterfaces(choices Choices) (Interfaces, error) {
	links, err := kernel.Dump(netlink.LinkList)
	if err != nil {
		return nil, err
	}
	addresses, err := kernel.Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, err
	}
	// Addresses that are being phased out come last, where the limit on their number cuts.
	slices.SortStableFunc(addresses, func(a, b netlink.Addr) int {
		return cmp.Compare(a.Flags&unix.IFA_F_DEPRECATED, b.Flags&unix.IFA_F_DEPRECATED)
	})
	global := map[int][]netip.Addr{}
	for _, address := range addresses {
		addr, _ := netip.AddrFromSlice(address.IP)
		addr = addr.Unmap()
		if addr.IsGlobalUnicast() && address.Scope < unix.RT_SCOPE_LINK && address.Flags&unix.IFA_F_DADFAILED == 0 &&
			!slices.Contains(global[address.LinkIndex], addr) {
			global[address.LinkIndex] = append(global[address.LinkIndex], addr)
		}
	}
	defaults := []int{RouteOut(elsewhere[0]), RouteOut(elsewhere[1])}

	var inner []int
	for _, prefix := range choices.Advertised {
		inner = append(inner, RouteOut(prefix.Addr()))
	}

	var all Interfaces
	for _, link := range links {
		attrs := link.Attrs()
		i := Interface{
			Name: attrs.Name, Index: attrs.Index, Kind: link.Type(), MTU: attrs.MTU, Master: attrs.MasterIndex,
			Ethernet: attrs.EncapType == "ether" && len(attrs.HardwareAddr) == len(fabric.MAC{}) && fabric.CheckInterfaceName(attrs.Name) == nil,
			Up:       attrs.Flags&net.FlagUp != 0, Carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0,
			Addresses: global[attrs.Index], DefaultRoute: slices.Contains(defaults, attrs.Index),
			Inner: slices.Contains(inner, attrs.Index) && !slices.Contains(defaults, attrs.Index), XDP: attrs.Xdp != nil && attrs.Xdp.Attached,
		}
		copy(i.MAC[:], attrs.HardwareAddr)
		// For other kinds the kernel's link is a peer. In another namespace, its index means nothing here.
		if slices.Contains([]string{"vlan", "macvlan", "ipvlan"}, i.Kind) && attrs.NetNsID < 0 {
			i.Parent = attrs.ParentIndex
		}
		if slices.Contains(choices.Ports, i.Name) {
			i.Tunnel = readTunnel(link)
		}
		all = append(all, i)
	}
	return all, nil
}

// RouteOut returns the index of the interface that the host would send by to reach an address, or zero.
func RouteOut(addr netip.Addr) int {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 {
		return 0
	}
	return routes[0].LinkIndex
}

func (all Interfaces) readSpeeds(names []string) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return fmt.Errorf("read the speeds of the interfaces: %w", err)
	}
	defer tool.Close()
	for i := range all {
		if !slices.Contains(names, all[i].Name) {
			continue
		}
		// Many virtual cards do not know their speed.
		if megabits, err := tool.CmdGet(&ethtool.EthtoolCmd{}, all[i].Name); err == nil && megabits != math.MaxUint32 {
			all[i].Speed = fabric.Rate(megabits) * fabric.Mbit
		}
	}
	return nil
}
