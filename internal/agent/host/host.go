// Package host reads a host's interfaces. It works out which are primaries, which uplinks lie beneath them,
// what keeps their traffic from moving, and which interfaces can be ports.
package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// maxUplinks matters only for a bridge without a NIC, where guests cannot be told from the way out.
const maxUplinks = 32

// Choices are the user's settings about interfaces.
type Choices struct {
	// Ports may have Auto among them. Declined are NICs that it must not take, by index.
	Ports    []string
	Declined map[int]bool
	// InUse is that of the last survey. None of these is taken for a guest's interface, whatever its name.
	InUse map[string]bool
	// Primaries are found out if there are none.
	Primaries []string
	Speeds    map[string]fabric.Rate
	// Advertised are the networks that this host forwards for. They belong to the first primary.
	Advertised []netip.Prefix
	// BypassFilters lets traffic move past any policy but MACsec and offloaded IPsec.
	BypassFilters bool
	// Observe says that nothing is to be changed.
	Observe bool
}

// Host is the interfaces that an agent works with, at one moment.
type Host struct {
	Primaries []fabric.Primary
	Uplinks   []Uplink
	// Addresses and Advertised are the endpoints behind the primaries, by their source.
	Addresses, Advertised []fabric.Endpoint
	Ports                 []Port
	Skipped               []Skipped
	// InUse names the primaries, the ports, and what lies between a primary and its NICs.
	InUse    map[string]bool
	Overlays []fabric.Overlay
	Warnings []health.Warning
}

// Uplink is a NIC or bond at the bottom of a primary. Packets are taken and handed over there.
type Uplink struct {
	Name  string
	Index int
	MAC   fabric.MAC
	// Members are those of a bond.
	Members Interfaces
	// Speed is the most that one flow can get, and Capacity what all can get together.
	Speed, Capacity fabric.Rate
	Pacing          Pacing
	Sizes           PacketSizes
	LRO             bool
	// GuestsOnly says that they are all bridges without an address, which the user has not named.
	GuestsOnly bool
	// Policy, if any, is one that would not hold for moved packets, so that none may move.
	Policy health.Code
}

// MemberMACs are the addresses that a bond's members have besides its own.
func (u Uplink) MemberMACs() (macs []fabric.MAC) {
	for _, member := range u.Members {
		if member.MAC != u.MAC {
			macs = append(macs, member.MAC)
		}
	}
	return macs
}

// Port is one of the ports that the user named, or that Auto has Found.
type Port struct {
	Interface
	Found bool
	// Problem is why it cannot be used now, and Detail says more.
	Problem health.Code
	Detail  string
}

// Present reports whether the agent can attach to the port.
func (p Port) Present() bool { return p.Problem != health.PortMissing && p.Problem != health.PortUnfit }

// Trouble is a port's Problem, or that it is too small for the packets of every primary.
func (h Host) Trouble(port Port) (problem health.Code, detail string) {
	fitsOne := slices.ContainsFunc(h.Primaries, func(p fabric.Primary) bool { return p.MTU <= port.MTU })
	if port.Present() && port.Problem != health.TunnelMTU && len(h.Primaries) > 0 && !fitsOne {
		first := h.Primaries[0]
		return health.PortMTU, fmt.Sprintf("its MTU is %d, and that of %s is %d", port.MTU, first.Name, first.MTU)
	}
	return port.Problem, port.Detail
}

// Policy is what keeps the traffic of every uplink from moving, if anything does.
func (h Host) Policy() health.Code {
	if len(h.Uplinks) == 0 || slices.ContainsFunc(h.Uplinks, func(u Uplink) bool { return u.Policy == "" }) {
		return ""
	}
	return h.Uplinks[0].Policy
}

// Pacing is what a port must do in place of the uplinks' qdiscs. One uplink's limit must not slow the others' flows.
func (h Host) Pacing() (pacing Pacing) {
	for _, uplink := range h.Uplinks {
		pacing = pacing.and(uplink.Pacing)
	}
	if slices.ContainsFunc(h.Uplinks, func(u Uplink) bool { return u.Pacing.FlowLimit != pacing.FlowLimit }) {
		pacing.FlowLimit = 0
	}
	return pacing
}

// primaries picks the named interfaces, or else every Ethernet interface with a global address and an uplink.
// Those that only face guests or an advertised network, as docker0 does, count only if there is nothing else.
// A bridge that only guests use needs no address.
func (all Interfaces) primaries(choices Choices) Interfaces {
	var outward, inward Interfaces
	for _, i := range all {
		switch {
		case !i.Ethernet || slices.Contains(choices.Ports, i.Name):
		case len(choices.Primaries) > 0:
			if slices.Contains(choices.Primaries, i.Name) {
				outward = append(outward, i)
			}
		case len(i.Addresses) == 0 || !i.Up:
		case i.Inner || len(all.stacks(i)) == 0:
			inward = append(inward, i)
		case i.DefaultRoute:
			outward = slices.Insert(outward, 0, i)
		case all.leadsToGuest(i) || (i.isBridge() && !leadOut(all.stacks(i))):
			inward = append(inward, i)
		default:
			outward = append(outward, i)
		}
	}
	var bridges Interfaces
	if len(choices.Primaries) == 0 {
		bridges = all.guestBridges(outward)
	}
	if len(outward) == 0 && len(bridges) == 0 {
		outward = inward
	}
	outward = append(outward, bridges...)
	slices.SortStableFunc(outward, func(a, b Interface) int {
		return slices.Index(choices.Primaries, a.Name) - slices.Index(choices.Primaries, b.Name)
	})
	return outward[:min(len(outward), wire.MaxPrimaries)]
}

// Assign gives the interfaces their roles.
func (all Interfaces) Assign(choices Choices) Host {
	primaries := all.primaries(choices)
	host := Host{Uplinks: all.uplinks(primaries, choices), Overlays: all.overlays()}
	room := fabric.MaxEndpoints - len(choices.Advertised)
	for _, i := range primaries {
		primary := all.describePrimary(i, host.Uplinks)
		for _, addr := range i.Addresses {
			room--
			if room >= 0 {
				prefix := netip.PrefixFrom(addr, addr.BitLen())
				primary.Prefixes = append(primary.Prefixes, prefix)
				host.Addresses = append(host.Addresses, primary.Endpoint(prefix))
			}
		}
		for _, prefix := range choices.Advertised {
			if len(host.Primaries) > 0 {
				break
			}
			host.Advertised = append(host.Advertised, primary.Endpoint(prefix))
			if !slices.Contains(primary.Prefixes, prefix) {
				primary.Prefixes = append(primary.Prefixes, prefix)
			}
		}
		host.Primaries = append(host.Primaries, primary)
		host.warnIf(len(primary.Prefixes) == 0 && !i.isBridge(), health.NoAddress, health.About{Interface: i.Name})
		// A bridge gets its NIC a moment after its address, and docker0 never has one.
		host.warnIf(len(primary.Uplinks) == 0 && (len(host.Uplinks) == 0 || !i.isBridge()),
			health.NoUplink, health.About{Interface: i.Name})
	}
	host.warnIf(len(primaries) == 0, health.NoPrimary, health.About{})
	host.warnIf(room < 0, health.TooManyAddresses, health.About{Detail: strconv.Itoa(fabric.MaxEndpoints)})
	for _, name := range choices.Ports {
		host.Ports = append(host.Ports, all.describePort(name, primaries, host, choices))
	}
	return host
}

// uplinks lists each once. A speed that is given for any interface of a stack is that of its uplink.
func (all Interfaces) uplinks(primaries Interfaces, choices Choices) []Uplink {
	var found Interfaces
	givenAbove := map[int]fabric.Rate{}
	usedByHost := map[int]bool{}
	for _, primary := range primaries {
		for _, s := range all.stacks(primary) {
			uplink := s.uplink()
			for _, i := range s[:len(s)-1] {
				givenAbove[uplink.Index] = max(givenAbove[uplink.Index], choices.Speeds[i.Name])
			}
			if len(primary.Addresses) > 0 || len(choices.Primaries) > 0 {
				usedByHost[uplink.Index] = true
			}
			_, listed := found.numbered(uplink.Index)
			if !listed && len(found) < maxUplinks {
				found = append(found, uplink)
			}
		}
	}
	var uplinks []Uplink
	for _, i := range found {
		uplink := Uplink{
			Name:       i.Name,
			Index:      i.Index,
			MAC:        i.MAC,
			Members:    all.beneath(i),
			Pacing:     i.Queueing.Pacing,
			Sizes:      i.Sizes,
			LRO:        i.LRO,
			GuestsOnly: !usedByHost[i.Index],
		}
		speed := all.layer(i, choices.Speeds).Speed()
		if givenAbove[i.Index] > 0 && choices.Speeds[i.Name] == 0 {
			speed = speed.WithCapacity(givenAbove[i.Index])
		}
		uplink.Speed, uplink.Capacity = speed.OneFlow, speed.Capacity
		for _, member := range uplink.Members {
			uplink.Pacing = uplink.Pacing.and(member.Queueing.Pacing)
		}
		uplinks = append(uplinks, uplink)
	}
	return uplinks
}

func (all Interfaces) describePrimary(i Interface, uplinks []Uplink) fabric.Primary {
	primary := fabric.Primary{Name: i.Name, MAC: i.MAC, MTU: i.MTU, Prefixes: []netip.Prefix{}}
	stacks := all.stacks(i)
	for _, s := range stacks {
		for _, lower := range s {
			primary.VLAN = cmp.Or(primary.VLAN, lower.VLAN)
		}
	}
	for _, uplink := range uplinks {
		if !slices.ContainsFunc(stacks, func(s stack) bool { return s.uplink().Index == uplink.Index }) {
			continue
		}
		primary.Uplinks = append(primary.Uplinks, uplink.Name)
		primary.MemberMACs = append(primary.MemberMACs, uplink.MemberMACs()...)
		primary.Speed = max(primary.Speed, uplink.Speed)
		primary.Capacity = max(primary.Capacity, uplink.Capacity)
	}
	return primary
}

func (all Interfaces) describePort(name string, primaries Interfaces, host Host, choices Choices) Port {
	i, present := all.Named(name)
	port := Port{Interface: i}
	port.Name = name
	if !present {
		port.Problem = health.PortMissing
		return port
	}
	port.Speed = all.layer(i, choices.Speeds).Speed().OneFlow
	for _, lower := range all.beneath(i) {
		port.Tunnel = cmp.Or(port.Tunnel, lower.Tunnel)
		port.Queueing.Pacing = port.Queueing.Pacing.and(lower.Queueing.Pacing)
	}
	unfit := all.unfit(i, primaries, host.Uplinks, choices)
	narrow := i.Tunnel.tooNarrow(host.Primaries)
	switch {
	case unfit != "":
		port.Problem, port.Detail = health.PortUnfit, unfit
	case narrow != "":
		port.Problem, port.Detail = health.TunnelMTU, narrow
	case !i.Up:
		port.Problem = health.PortDown
	case !i.Carrier:
		port.Problem = health.NoCarrier
	}
	return port
}

// unfit says why an interface must not be a port, if there is a reason.
func (all Interfaces) unfit(port Interface, primaries Interfaces, uplinks []Uplink, choices Choices) string {
	guessing := len(choices.Primaries) == 0
	switch {
	case !port.Ethernet:
		return "it is not an Ethernet interface"
	case guessing && port.DefaultRoute:
		return "it is the primary, since it holds the default route"
	case guessing && len(primaries) == 0 && len(port.Addresses) > 0:
		return "it is the primary, since no other interface has an address"
	}
	for _, primary := range primaries {
		_, carries := all.beneath(primary).Named(port.Name)
		if carries {
			return "it carries the primary " + primary.Name
		}
	}
	for _, i := range append(all.beneath(port), port) {
		switch {
		case slices.ContainsFunc(uplinks, func(u Uplink) bool { return u.Index == i.Index }):
			return fmt.Sprintf("it sends through %s, as a primary does", i.Name)
		case i.Kind == "tuntap":
			return fmt.Sprintf("%s is a tap, and moving the packets of the program behind it would make a loop", i.Name)
		case i.Tunnel.Nested:
			return fmt.Sprintf("it runs inside %s, and moving that tunnel's packets into it would make a loop", i.Tunnel.Under)
		}
	}
	master, isMember := all.numbered(port.Master)
	if isMember {
		return fmt.Sprintf("it is a member of the %s %s", master.Kind, master.Name)
	}
	return ""
}

func (h *Host) warnIf(condition bool, code health.Code, about health.About) {
	if condition {
		h.Warnings = append(h.Warnings, code.Warn(about))
	}
}
