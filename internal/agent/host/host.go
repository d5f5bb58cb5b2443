// Package host reads a host's interfaces, and works out which are primaries and which can be ports.
package host

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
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
	Master, Parent int
	// Addresses are the global ones.
	Addresses    []netip.Addr
	DefaultRoute bool
	XDP          bool
	// Speed is what the card reports. It is read only for primaries, their members and ports.
	Speed fabric.Rate
	// Inner says that it leads to an advertised network.
	Inner  bool
	Tunnel Tunnel
}

// Choices are the user's settings about interfaces.
type Choices struct {
	Ports []string
	// Primaries are found out if there are none.
	Primaries []string
	Speeds    map[string]fabric.Rate
	// Advertised are the networks that this host forwards for. They belong to the first primary.
	Advertised []netip.Prefix
}

// Host is the interfaces that an agent works with, at one moment.
type Host struct {
	Primaries []Primary
	Ports     []Port
	Warnings  []health.Warning
	// Filtered says that a primary has classic egress filters.
	Filtered bool
}

// Primary is an interface that carries the host's addresses.
type Primary struct {
	fabric.Primary
	Index int
}

// Port is one of the ports that the user named.
type Port struct {
	Interface
	// Problem is why it cannot be used now, and Detail says more.
	Problem health.Code
	Detail  string
}

// Trouble is a port's Problem, or that it is too small for the packets of every primary.
func (h Host) Trouble(port Port) (problem health.Code, detail string) {
	usable := port.Problem != health.PortMissing && port.Problem != health.PortUnfit
	if usable && port.Problem != health.TunnelMTU && len(h.Primaries) > 0 && !slices.ContainsFunc(h.Primaries, func(p Primary) bool { return p.MTU <= port.MTU }) {
		return health.PortMTU, fmt.Sprintf("its MTU is %d, and that of %s is %d", port.MTU, h.Primaries[0].Name, h.Primaries[0].MTU)
	}
	return port.Problem, port.Detail
}

// Interfaces is all of a host's interfaces.
type Interfaces []Interface

// Named finds an interface.
func (all Interfaces) Named(name string) (Interface, bool) {
	return all.find(func(i Interface) bool { return i.Name == name })
}

func (all Interfaces) find(match func(Interface) bool) (Interface, bool) {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i], true
	}
	return Interface{}, false
}

// beneath lists the interfaces that another one sends through, at any depth.
func (all Interfaces) beneath(upper Interface) Interfaces {
	var lower Interfaces
	for _, i := range all {
		if i.Master == upper.Index || i.Index == upper.Parent {
			lower = append(append(lower, i), all.beneath(i)...)
		}
	}
	return lower
}

// uplinks lists the members by which a bridge reaches other hosts: its cards, or failing that, all but guests' taps.
func (all Interfaces) uplinks(bridge Interface) (members Interfaces, hardware bool) {
	var cards Interfaces
	for _, i := range all {
		if i.Master != bridge.Index || i.Kind == "tuntap" {
			continue
		}
		members = append(members, i)
		if i.Kind == "device" || i.Kind == "bond" || i.Kind == "vlan" {
			cards = append(cards, i)
		}
	}
	if len(cards) > 0 {
		return cards, true
	}
	return members, false
}

// primaries picks the named interfaces, or else every Ethernet interface with a global address.
// Those that only face guests, overlays or an advertised network, as docker0 does, count only if there is nothing else.
func (all Interfaces) primaries(choices Choices) Interfaces {
	var outward, inward Interfaces
	for _, i := range all {
		_, hardware := all.uplinks(i)
		switch {
		case !i.Ethernet || slices.Contains(choices.Ports, i.Name):
		case len(choices.Primaries) > 0:
			if slices.Contains(choices.Primaries, i.Name) {
				outward = append(outward, i)
			}
		case len(i.Addresses) == 0 || !i.Up:
		case i.Inner:
			inward = append(inward, i)
		case i.DefaultRoute:
			outward = slices.Insert(outward, 0, i)
		case (i.Kind == "bridge" && !hardware) || slices.Contains([]string{"dummy", "tuntap", "vxlan", "geneve"}, i.Kind):
			inward = append(inward, i)
		default:
			outward = append(outward, i)
		}
	}
	if len(outward) == 0 {
		outward = inward
	}
	slices.SortStableFunc(outward, func(a, b Interface) int {
		return slices.Index(choices.Primaries, a.Name) - slices.Index(choices.Primaries, b.Name)
	})
	return outward[:min(len(outward), wire.MaxPrimaries)]
}

func (all Interfaces) speed(i Interface, choices Choices) fabric.Rate {
	if speed, given := choices.Speeds[i.Name]; given {
		return speed
	}
	if parent, stacked := all.find(func(lower Interface) bool { return lower.Index == i.Parent }); stacked {
		return all.speed(parent, choices)
	}
	if i.Kind != "bridge" {
		return i.Speed
	}
	var fastest fabric.Rate
	members, _ := all.uplinks(i)
	for _, member := range members {
		fastest = max(fastest, all.speed(member, choices))
	}
	return fastest
}

// unfit says why an interface must not be a port, if there is a reason.
func (all Interfaces) unfit(port Interface, primaries Interfaces, choices Choices) string {
	if !port.Ethernet {
		return "it is not an Ethernet interface"
	}
	if len(choices.Primaries) == 0 && port.DefaultRoute {
		return "it is the primary, since it holds the default route"
	}
	if len(choices.Primaries) == 0 && len(primaries) == 0 && len(port.Addresses) > 0 {
		return "it is the primary, since no other interface has an address"
	}
	for _, primary := range primaries {
		if _, carries := all.beneath(primary).Named(port.Name); carries {
			return "it carries the primary " + primary.Name
		}
	}
	if port.Tunnel.Nested {
		return fmt.Sprintf("it runs inside %s, whose own packets could be moved into it", port.Tunnel.Under)
	}
	if master, member := all.find(func(i Interface) bool { return i.Index == port.Master }); member {
		return fmt.Sprintf("it is a member of the %s %s", master.Kind, master.Name)
	}
	return ""
}

// Assign gives the interfaces their roles.
func (all Interfaces) Assign(choices Choices) Host {
	var host Host
	primaries, room := all.primaries(choices), wire.MaxPrefixes-len(choices.Advertised)
	for _, i := range primaries {
		primary := Primary{fabric.Primary{Name: i.Name, MAC: i.MAC, MTU: i.MTU, Speed: all.speed(i, choices), Prefixes: []netip.Prefix{}}, i.Index}
		for _, addr := range i.Addresses {
			if room--; room >= 0 {
				primary.Prefixes = append(primary.Prefixes, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
		for _, prefix := range choices.Advertised {
			if len(host.Primaries) == 0 && !slices.Contains(primary.Prefixes, prefix) {
				primary.Prefixes = append(primary.Prefixes, prefix)
			}
		}
		host.Primaries = append(host.Primaries, primary)
		host.warnIf(len(i.Addresses) == 0, health.NoAddress, health.About{Interface: i.Name})
		host.warnIf(i.XDP || slices.ContainsFunc(all.beneath(i), func(lower Interface) bool { return lower.XDP }),
			health.XDPBypassed, health.About{Interface: i.Name})
	}
	host.warnIf(len(primaries) == 0, health.NoPrimary, health.About{})
	host.warnIf(room < 0, health.TooManyAddresses, health.About{Detail: strconv.Itoa(wire.MaxPrefixes)})

	for _, name := range choices.Ports {
		i, present := all.Named(name)
		port := Port{Interface: i}
		port.Name, port.Speed = name, all.speed(i, choices)
		switch unfit := all.unfit(i, primaries, choices); {
		case !present:
			port.Problem, port.Speed = health.PortMissing, 0
		case unfit != "":
			port.Problem, port.Detail = health.PortUnfit, unfit
		case i.Tunnel.tooNarrow(host.Primaries) != "":
			port.Problem, port.Detail = health.TunnelMTU, i.Tunnel.tooNarrow(host.Primaries)
		case !i.Up:
			port.Problem = health.PortDown
		case !i.Carrier:
			port.Problem = health.NoCarrier
		}
		host.Ports = append(host.Ports, port)
	}
	return host
}

func (h *Host) warnIf(condition bool, code health.Code, about health.About) {
	if condition {
		h.Warnings = append(h.Warnings, code.Warn(about))
	}
}
