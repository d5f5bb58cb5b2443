package host

import (
	"net/netip"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// Interface is a network interface as the kernel describes it.
type Interface struct {
	Name  string
	Index int
	// Kind is "device" for hardware, and otherwise as `ip -d link` shows it.
	Kind        string
	Ethernet    bool
	MAC         fabric.MAC
	MTU         int
	Up, Carrier bool
	// Master is the bridge or bond that it belongs to, and Parent the interface that it is stacked on.
	// Peer is the other end of a veth, if that is on this host too.
	Master, Parent, Peer int
	// VLAN is the tag that it adds, if it adds one.
	VLAN uint16
	// BondMode is as `ip -d link` shows it.
	BondMode string
	// Addresses are the global ones.
	Addresses []netip.Addr
	// NoSubnet says that all of them are single addresses.
	NoSubnet     bool
	DefaultRoute bool
	// Switched says that it is a veth whose other end is in a bridge. It is only read where that matters.
	Switched bool
	// Overlay is set for VXLAN and Geneve.
	Overlay fabric.Overlay
	XDP     bool
	// LargestTSO bounds the Sizes for sending.
	Sizes      PacketSizes
	LargestTSO uint32
	// Inner says that it leads to an advertised network.
	Inner  bool
	Tunnel Tunnel

	// These are read only for uplinks, ports, and what lies beneath them. Speed is what the NIC reports.
	Speed    fabric.Rate
	Queueing Queueing
	LRO      bool
}

// Interfaces is all of a host's interfaces.
type Interfaces []Interface

// Named finds an interface.
func (all Interfaces) Named(name string) (Interface, bool) {
	return all.find(func(i Interface) bool { return i.Name == name })
}

func (all Interfaces) numbered(index int) (Interface, bool) {
	// This runs for each guest, so it copies nothing.
	for n := 0; index != 0 && n < len(all); n++ {
		if all[n].Index == index {
			return all[n], true
		}
	}
	return Interface{}, false
}

func (all Interfaces) find(match func(Interface) bool) (Interface, bool) {
	i := slices.IndexFunc(all, match)
	if i < 0 {
		return Interface{}, false
	}
	return all[i], true
}

func (all Interfaces) where(match func(Interface) bool) (found Interfaces) {
	for _, i := range all {
		if match(i) {
			found = append(found, i)
		}
	}
	return found
}

func (i Interface) isKind(kinds ...string) bool { return slices.Contains(kinds, i.Kind) }
func (i Interface) isBridge() bool              { return i.isKind("bridge", "openvswitch") }
func (i Interface) isBond() bool                { return i.isKind("bond", "team") }
func (i Interface) isHardware() bool            { return i.isKind("device", "dsa") || i.isBond() }

// members lists those of a bridge or a bond. Open vSwitch shows only that an interface is in one of its bridges.
func (all Interfaces) members(upper Interface) Interfaces {
	masters := Interfaces{upper}
	if upper.Kind == "openvswitch" {
		masters = all.where(func(i Interface) bool { return i.Kind == "openvswitch" })
	}
	return all.where(func(i Interface) bool {
		_, isMember := masters.numbered(i.Master)
		return isMember
	})
}

// beneath lists the interfaces that another one sends through, at any depth.
func (all Interfaces) beneath(upper Interface) Interfaces {
	lower := all.members(upper)
	parent, stacked := all.numbered(upper.Parent)
	if stacked {
		lower = append(lower, parent)
	}
	for _, i := range slices.Clone(lower) {
		lower = append(lower, all.beneath(i)...)
	}
	return lower
}

// stack is the way down from a primary to one of its uplinks, with both ends.
type stack Interfaces

func (s stack) uplink() Interface { return s[len(s)-1] }

// stacks finds the NICs and bonds at the bottom of an interface, where its packets have met all that this host does
// to them. A tunnel or a tap has none: its packets may still be encrypted, and then leave by another interface.
func (all Interfaces) stacks(top Interface) []stack {
	return all.descend(nil, top, map[int]bool{})
}

func (all Interfaces) descend(above stack, i Interface, visited map[int]bool) []stack {
	if visited[i.Index] {
		return nil
	}
	visited[i.Index] = true
	way := append(slices.Clone(above), i)
	parent, stacked := all.numbered(i.Parent)
	peer, paired := all.numbered(i.Peer)
	switch {
	case stacked:
		return all.descend(way, parent, visited)
	case i.isBridge():
		return all.descendBridge(way, visited)
	case paired:
		// Such a veth plugs its side into a bridge, or into nothing.
		bridge, plugged := all.numbered(peer.Master)
		if !plugged || !bridge.isBridge() {
			return nil
		}
		visited[peer.Index] = true
		return all.descend(way, bridge, visited)
	case i.isBond() && slices.ContainsFunc(all.members(i), func(m Interface) bool { return !m.endsHere() }):
		return nil
	case i.endsHere():
		return []stack{way}
	}
	return nil
}

// endsHere reports whether this host does no more with a frame than send it. That holds for a container's
// interfaces too, whose other end or parent is out of sight.
func (i Interface) endsHere() bool {
	return i.isHardware() || (i.isKind("veth", "netkit", "vlan", "macvlan", "ipvlan") && i.Parent == 0 && i.Peer == 0)
}

// descendBridge leaves out the guests.
func (all Interfaces) descendBridge(way stack, visited map[int]bool) []stack {
	var found []stack
	for _, member := range all.members(way.uplink()) {
		found = append(found, all.descend(way, member, visited)...)
	}
	return surestOf(found)
}

// layer describes an interface and those beneath it, for the rule by which all of Lightpath finds a link's speed.
func (all Interfaces) layer(i Interface, given map[string]fabric.Rate) kernel.Layer {
	layer := kernel.Layer{
		Kind:     i.Kind,
		BondMode: i.BondMode,
		Carrier:  i.Carrier,
		Reported: i.Speed,
		Limit:    i.Queueing.Limit,
	}
	rate, isGiven := given[i.Name]
	if isGiven {
		layer.Given = &rate
	}
	parent, stacked := all.numbered(i.Parent)
	if stacked {
		layer.Lower = []kernel.Layer{all.layer(parent, given)}
	} else if i.isBond() {
		for _, member := range all.members(i) {
			layer.Lower = append(layer.Lower, all.layer(member, given))
		}
	}
	return layer
}
