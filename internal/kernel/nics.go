package kernel

import (
	"slices"

	"github.com/vishvananda/netlink"
)

// Parent is the index of the interface that a VLAN or the like is stacked on, or zero.
// For other kinds the kernel's link is a peer. In another namespace, its index means nothing here.
func Parent(link netlink.Link) int {
	stacked := []string{"vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec"}
	if !slices.Contains(stacked, link.Type()) || link.Attrs().NetNsID >= 0 {
		return 0
	}
	return link.Attrs().ParentIndex
}

// NICs lists the NICs beneath an interface, through any VLANs, bridges and bonds. With none, it stands for itself.
func NICs(link netlink.Link) []netlink.Link {
	if isBottom(link) {
		return []netlink.Link{link}
	}
	all, _ := Dump(netlink.LinkList)
	nics := nicsBeneath(link, all)
	if len(nics) == 0 {
		return []netlink.Link{link}
	}
	return nics
}

func isBottom(link netlink.Link) bool { return link.Type() == "device" || link.Type() == "veth" }

func nicsBeneath(upper netlink.Link, all []netlink.Link) (nics []netlink.Link) {
	if upper.Type() == "device" {
		return []netlink.Link{upper}
	}
	for _, link := range directlyBeneath(upper, all) {
		nics = append(nics, nicsBeneath(link, all)...)
	}
	return nics
}

// directlyBeneath lists an interface's members, or the one that it is stacked on.
func directlyBeneath(upper netlink.Link, all []netlink.Link) (lower []netlink.Link) {
	for _, link := range all {
		isMember := link.Attrs().MasterIndex == upper.Attrs().Index
		// Open vSwitch makes the members of all its bridges those of one hidden interface.
		inOpenVSwitch := upper.Type() == "openvswitch" && link.Attrs().MasterIndex != 0 &&
			slices.ContainsFunc(all, func(master netlink.Link) bool {
				return master.Attrs().Index == link.Attrs().MasterIndex && master.Type() == "openvswitch"
			})
		if isMember || inOpenVSwitch || link.Attrs().Index == Parent(upper) {
			lower = append(lower, link)
		}
	}
	return lower
}

// Beneath names the interfaces at the bottom of one: its NICs, or for a bridge that has none, its members.
func Beneath(name string) (names []string) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil
	}
	bottom := NICs(link)
	if bottom[0].Type() == "bridge" {
		all, _ := Dump(netlink.LinkList)
		bottom = slices.DeleteFunc(all, func(other netlink.Link) bool {
			return other.Attrs().MasterIndex != link.Attrs().Index
		})
	}
	for _, nic := range bottom {
		names = append(names, nic.Attrs().Name)
	}
	return names
}
