package host

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// A bridge's members are guests, and ways out. On a real host the ways out are NICs. In a container they are veths,
// as the guests are, and must be told apart by their names or by their far ends.

// On a host with up to fewInterfaces, a survey costs little with the guests in it.
const fewInterfaces = 32

var (
	cardName = regexp.MustCompile(`^(eth[0-9]|en[a-z][0-9a-z]|net[0-9])`)
	// Proxmox puts these between a guest and its bridge. They lead nowhere else.
	guestFirewallName = regexp.MustCompile(`^fw(br|pr|ln)[0-9]+[ip][0-9]+$`)
	// These are the names that Proxmox, libvirt, Docker and CNI plugins give a guest's interface.
	guestPrefixes = []string{"veth", "tap", "vnet", "cali", "lxc"}
)

func hasGuestsName(name string) bool {
	return slices.ContainsFunc(guestPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// readLinks leaves out the guests' if there are many, since a survey would then spend most of its time on them.
func readLinks(choices Choices, addresses map[int]addressing) (links []netlink.Link, err error) {
	const skipStatistics = 1 << 3
	messages, err := kernel.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
		request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
		request.AddData(nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStatistics)))
		return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	})
	if err != nil {
		return nil, err
	}
	for _, message := range messages {
		name, kind := nameAndKind(message)
		chosen := slices.Contains(choices.Ports, name) || slices.Contains(choices.Primaries, name)
		onSubnet := addresses[int(nl.DeserializeIfInfomsg(message).Index)].onSubnet
		oneOfMany := len(messages) > fewInterfaces && isOfGuest(name, kind)
		if !chosen && !onSubnet && !choices.InUse[name] && (oneOfMany || guestFirewallName.MatchString(name)) {
			continue
		}
		link, err := netlink.LinkDeserialize(nil, message)
		if err != nil {
			return nil, err
		}
		links = append(links, link)
	}
	return links, nil
}

// nameAndKind reads the kernel's message about a link.
func nameAndKind(message []byte) (name, kind string) {
	attributes := message[unix.SizeofIfInfomsg:]
	name = cString(kernel.Attribute(attributes, unix.IFLA_IFNAME))
	return name, cString(kernel.Attribute(attributes, unix.IFLA_LINKINFO, unix.IFLA_INFO_KIND))
}

// leadsElsewhere says that it is a veth whose other end is in another namespace.
func (i Interface) leadsElsewhere() bool { return i.isKind("veth", "netkit") && i.Peer == 0 }

// waysOut are the signs of one, the surest first.
var waysOut = []func(Interface) bool{
	Interface.isHardware,
	func(i Interface) bool { return cardName.MatchString(i.Name) },
	func(i Interface) bool { return i.Switched },
}

func (i Interface) isWayOut() bool {
	return slices.ContainsFunc(waysOut, func(sign func(Interface) bool) bool { return sign(i) })
}

// leadsToGuest says that an interface with an address is the host's end of a routed container.
func (all Interfaces) leadsToGuest(i Interface) bool {
	if !i.leadsElsewhere() {
		return false
	}
	return all.hasHardware() || (!i.isWayOut() && (i.NoSubnet || hasGuestsName(i.Name)))
}

// surestOf narrows the stacks beneath a bridge down to those with the surest sign. With none, any may be the way out.
func surestOf(stacks []stack) []stack {
	for _, sign := range waysOut {
		signed := slices.DeleteFunc(slices.Clone(stacks), func(s stack) bool { return !sign(s.uplink()) })
		if len(signed) > 0 {
			return signed
		}
	}
	return stacks
}

func leadOut(stacks []stack) bool {
	return slices.ContainsFunc(stacks, func(s stack) bool { return s.uplink().isWayOut() })
}

func (all Interfaces) hasHardware() bool {
	return slices.ContainsFunc(all, func(i Interface) bool { return i.Ethernet && i.Kind == "device" })
}

// readFarEnds looks at those of the members of each bridge that has no surer way out.
func (all Interfaces) readFarEnds(links []netlink.Link) {
	if all.hasHardware() {
		return
	}
	for _, bridge := range all.where(Interface.isBridge) {
		members := all.members(bridge)
		if slices.ContainsFunc(members, Interface.isWayOut) {
			continue
		}
		asked := 0
		for n := range all {
			if all[n].Master == bridge.Index && all[n].leadsElsewhere() && asked < maxUplinks {
				all[n].Switched = farEndHasMaster(links[n].Attrs())
				asked++
			}
		}
	}
}

// farEndHasMaster is false where the agent may not look, as from inside a user namespace.
func farEndHasMaster(veth *netlink.LinkAttrs) bool {
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, 0)
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(veth.ParentIndex)
	request.AddData(header)
	request.AddData(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(veth.NetNsID))))
	links, _ := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	return len(links) == 1 && kernel.Attribute(links[0][unix.SizeofIfInfomsg:], unix.IFLA_MASTER) != nil
}

// guestBridges lists the bridges without an address that have a way out which none of the primaries has,
// or none with so large an MTU.
func (all Interfaces) guestBridges(primaries Interfaces) (bridges Interfaces) {
	mtus := map[int]int{}
	cover := func(stacks []stack) (added bool) {
		for _, s := range stacks {
			mtu, covered := mtus[s.uplink().Index]
			added = added || !covered || s[0].MTU > mtu
			mtus[s.uplink().Index] = max(mtu, s[0].MTU)
		}
		return added
	}
	for _, primary := range primaries {
		cover(all.stacks(primary))
	}
	for _, bridge := range all.where(func(i Interface) bool { return i.isBridge() && i.Up && len(i.Addresses) == 0 }) {
		stacks := all.stacks(bridge)
		if leadOut(stacks) && cover(stacks) {
			bridges = append(bridges, bridge)
		}
	}
	return bridges
}

func (all Interfaces) namesInUse(found Host, choices Choices) map[string]bool {
	inUse := map[string]bool{}
	for _, name := range slices.Concat(choices.Ports, choices.Primaries) {
		inUse[name] = true
	}
	for _, primary := range found.Primaries {
		top, _ := all.Named(primary.Name)
		inUse[primary.Name] = true
		for _, s := range all.stacks(top) {
			for _, i := range slices.Concat(Interfaces(s), all.beneath(s.uplink())) {
				inUse[i.Name] = true
			}
		}
	}
	return inUse
}

// IsUplink reports whether an interface is one.
func (h Host) IsUplink(index int) bool {
	return slices.ContainsFunc(h.Uplinks, func(u Uplink) bool { return u.Index == index })
}

// HasMAC reports whether an address is one that peers know as this host's.
func (h Host) HasMAC(mac fabric.MAC) bool {
	for _, primary := range h.Primaries {
		if primary.MAC == mac || slices.Contains(primary.MemberMACs, mac) {
			return true
		}
	}
	return slices.ContainsFunc(h.Ports, func(port Port) bool { return port.MAC == mac })
}

// PrimaryOn returns the position of the primary that a guest shares an uplink with, and if it can, a VLAN too.
func (h Host) PrimaryOn(uplink int, vlan uint16) (position int, found bool) {
	n := slices.IndexFunc(h.Uplinks, func(u Uplink) bool { return u.Index == uplink })
	for i, primary := range h.Primaries {
		if n >= 0 && slices.Contains(primary.Uplinks, h.Uplinks[n].Name) && (!found || primary.VLAN == vlan) {
			position = i
			found = true
		}
	}
	return position, found
}

// overlays lists the usual ports of VXLAN and Geneve, which guests may use too, and those of this host's own tunnels.
func (all Interfaces) overlays() []fabric.Overlay {
	var list []fabric.Overlay
	add := func(overlay fabric.Overlay) {
		listed := slices.ContainsFunc(list, func(o fabric.Overlay) bool { return o.Port == overlay.Port })
		if overlay.Port != 0 && !listed {
			list = append(list, overlay)
		}
	}
	for _, i := range all {
		add(i.Overlay)
	}
	usual := []fabric.Overlay{{Port: 4789}, {Port: 8472}, {Port: 6081, Geneve: true}}
	list = list[:min(len(list), fabric.MaxOverlays-len(usual))]
	for _, overlay := range usual {
		add(overlay)
	}
	return list
}

func cString(data []byte) string { return string(bytes.TrimRight(data, "\x00")) }
