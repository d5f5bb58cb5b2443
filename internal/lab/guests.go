package lab

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// A guest is a node behind a host, and is named for it: a-1, a-2, b-1. Guest N of host H has the address 198.18.H.N.

const (
	maxGuests = 200
	// GuestBridge is the one that Bridge makes.
	GuestBridge = "br0"
)

var allGuests = netip.MustParsePrefix("198.18.0.0/16")

// GuestKind is how guests are joined to their host.
type GuestKind string

// The kinds. Bridged is as virtual machines are, and Routed as pods are.
const (
	Bridged GuestKind = "bridged"
	Macvlan GuestKind = "macvlan"
	Routed  GuestKind = "routed"
)

// Set parses a flag.
func (k *GuestKind) Set(text string) error {
	*k = GuestKind(text)
	if !slices.Contains([]GuestKind{Bridged, Macvlan, Routed}, *k) {
		return fmt.Errorf("%q is not a kind of guest; choose bridged, macvlan or routed", text)
	}
	return nil
}

func (k GuestKind) String() string { return string(k) }

// Type names the value in help texts.
func (*GuestKind) Type() string { return "kind" }

// GuestNames lists those that the options ask for.
func (o Options) GuestNames() (names []string) {
	for _, host := range o.HostNames() {
		for number := range o.Guests {
			names = append(names, host+"-"+strconv.Itoa(number+1))
		}
	}
	return names
}

// splitGuest returns a number of zero for a node that is no guest.
func splitGuest(node string) (host string, number byte) {
	host, digits, _ := strings.Cut(node, "-")
	parsed, _ := strconv.ParseUint(digits, 10, 8)
	return host, byte(parsed)
}

// AddNode makes an empty namespace, which ends with the lab.
func (l *Lab) AddNode(node string) error {
	err := l.site.create(node)
	if err == nil {
		err = l.Do(node, func() error { return l.prepareNode(node) })
	}
	if err != nil {
		return fmt.Errorf("set up %s: %w", node, err)
	}
	return nil
}

// AddGuests gives each host the same number, once.
func (l *Lab) AddGuests(count int, kind GuestKind) error {
	l.Guests, l.GuestKind = count, kind
	for _, host := range l.HostNames() {
		err := l.Do(host, func() error { return l.prepareHost(host) })
		if err != nil {
			return fmt.Errorf("prepare %s for guests: %w", host, err)
		}
	}
	for _, guest := range l.GuestNames() {
		err := l.AddNode(guest)
		if err == nil {
			err = l.plugGuest(guest)
		}
		if err != nil {
			return fmt.Errorf("make the guest %s: %w", guest, err)
		}
	}
	return nil
}

// prepareHost runs in the host's namespace.
func (l *Lab) prepareHost(host string) error {
	switch l.GuestKind {
	case Macvlan:
		return addLinkRoute(allGuests, Primary)
	case Routed:
		err := writeSysctl("ipv4/ip_forward", "1")
		for _, other := range l.HostNames() {
			if other != host {
				err = cmp.Or(err, addRoute(netip.PrefixFrom(l.Addr(other+"-1"), 24).Masked(), l.Addr(other)))
			}
		}
		return err
	}
	primary, err := netlink.LinkByName(Primary)
	if err != nil {
		return err
	}
	for _, addr := range []netip.Prefix{netip.PrefixFrom(l.Addr(host), 24), netip.PrefixFrom(l.Addr6(host), 64)} {
		err = cmp.Or(err, netlink.AddrDel(primary, &netlink.Addr{IPNet: ipNet(addr)}))
	}
	// A bridge would otherwise take the lowest address among its members, which changes as guests come.
	return cmp.Or(err, joinBridge(primary, GuestBridge),
		netlink.LinkSetHardwareAddr(named(GuestBridge), primary.Attrs().HardwareAddr),
		l.address(host, GuestBridge), addLinkRoute(allGuests, GuestBridge))
}

func (l *Lab) plugGuest(guest string) error {
	host, _ := splitGuest(guest)
	inside, err := netns.GetFromPath(l.site.namespacePath(guest))
	if err != nil {
		return err
	}
	defer inside.Close()
	gateway := l.Addr(host + "-254")
	err = l.Do(host, func() error { return l.addGuestLink(guest, inside, gateway) })
	if err != nil {
		return err
	}
	return l.Do(guest, func() error {
		addr := l.Addr(guest)
		if l.GuestKind != Routed {
			return cmp.Or(l.address(guest, Primary), addLinkRoute(allGuests, Primary))
		}
		return cmp.Or(addAddress(Primary, addr, netip.PrefixFrom(addr, 32)), netlink.LinkSetUp(named(Primary)),
			addLinkRoute(netip.PrefixFrom(gateway, 32), Primary), addRoute(allGuests, gateway))
	})
}

// addGuestLink runs in the host's namespace. The host's end of a veth is named veth-GUEST.
func (l *Lab) addGuestLink(guest string, inside netns.NsHandle, gateway netip.Addr) error {
	attrs := netlink.NewLinkAttrs()
	if l.GuestKind == Macvlan {
		primary, err := netlink.LinkByName(Primary)
		if err != nil {
			return err
		}
		attrs.Name = Primary
		attrs.ParentIndex = primary.Attrs().Index
		attrs.Namespace = netlink.NsFd(inside)
		return netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: attrs, Mode: netlink.MACVLAN_MODE_BRIDGE})
	}

	attrs.Name = "veth-" + guest
	attrs.Flags = net.FlagUp
	veth := netlink.NewVeth(attrs)
	veth.PeerName = Primary
	veth.PeerNamespace = netlink.NsFd(inside)
	err := netlink.LinkAdd(veth)
	if err != nil {
		return err
	}
	if l.GuestKind == Routed {
		return cmp.Or(addAddress(veth.Name, gateway, netip.PrefixFrom(gateway, 32)),
			addLinkRoute(netip.PrefixFrom(l.Addr(guest), 32), veth.Name))
	}
	return joinBridge(veth, GuestBridge)
}

func addLinkRoute(to netip.Prefix, name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{Dst: ipNet(to), LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK})
}
