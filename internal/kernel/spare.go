package kernel

import (
	"net"

	"github.com/vishvananda/netlink"
)

// SpareInterfaces are up, and have no address and no part in a bond, a bridge or a VLAN.
// An agent's ports are usually such.
func SpareInterfaces() (names []string) {
	links, _ := Dump(netlink.LinkList)
	addrs, _ := Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	used := map[int]bool{}
	for _, addr := range addrs {
		used[addr.LinkIndex] = used[addr.LinkIndex] || !addr.IP.IsLinkLocalUnicast()
	}
	for _, link := range links {
		// A veth names its other end as its parent.
		if link.Type() != "veth" && link.Attrs().NetNsID < 0 {
			used[link.Attrs().ParentIndex] = true
		}
	}
	for _, link := range links {
		attrs := link.Attrs()
		if !used[attrs.Index] && attrs.MasterIndex == 0 && attrs.Flags&net.FlagUp != 0 {
			names = append(names, attrs.Name)
		}
	}
	return names
}
