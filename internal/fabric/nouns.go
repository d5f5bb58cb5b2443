package fabric

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// MAC is an Ethernet address that can be compared and used as a map key.
type MAC [6]byte

// Broadcast reaches every station on a link.
var Broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// MarshalText gives the usual form with colons.
func (m MAC) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads the usual form with colons.
func (m *MAC) UnmarshalText(text []byte) error {
	parsed, err := net.ParseMAC(string(text))
	if err != nil || len(parsed) != len(m) {
		return fmt.Errorf("%q is not an Ethernet address", text)
	}
	*m = MAC(parsed)
	return nil
}

// Protocol is an IP protocol number.
type Protocol uint8

// The protocols whose flows can be moved.
const (
	TCP Protocol = 6
	UDP Protocol = 17
)

func (p Protocol) String() string {
	switch p {
	case TCP:
		return "tcp"
	case UDP:
		return "udp"
	}
	return fmt.Sprintf("protocol %d", uint8(p))
}

// Flow is one direction of a TCP connection or of a UDP exchange.
type Flow struct {
	Protocol Protocol
	Src, Dst netip.AddrPort
}

func (f Flow) String() string { return fmt.Sprintf("%v %v > %v", f.Protocol, f.Src, f.Dst) }

// Reverse is the other direction.
func (f Flow) Reverse() Flow { return Flow{Protocol: f.Protocol, Src: f.Dst, Dst: f.Src} }

// PathID numbers a path on one host, for the agent and its kernel programs.
type PathID uint16

const (
	// OnPrimary stands, in a set of links, for the primary that the flow was routed to.
	OnPrimary PathID = 0
	// MaxPaths bounds every PathID.
	MaxPaths = 1024
)

// Link is one way for a flow to leave a host: a path, or its primary.
type Link struct {
	Path PathID
	// Interface is the index of the port or the uplink.
	Interface int
	Speed     Rate
}

// MaxPorts is the number of ports that a host may have.
const MaxPorts = 16

// MaxLinks is the number of links that one flow can use.
const MaxLinks = 7

// Primary is an interface that carries a host's addresses, as other hosts see it.
type Primary struct {
	Name string `json:"name" cbor:"1,keyasint"`
	MAC  MAC    `json:"mac" cbor:"2,keyasint"`
	MTU  int    `json:"mtu_bytes" cbor:"3,keyasint"`
	// Speed is the most that one flow can get. On a bond, several together can get up to Capacity.
	Speed    Rate           `json:"speed_bps" cbor:"4,keyasint"`
	Capacity Rate           `json:"capacity_bps,omitempty" cbor:"6,keyasint,omitempty"`
	Prefixes []netip.Prefix `json:"prefixes" cbor:"-"`
	VLAN     uint16         `json:"vlan,omitempty" cbor:"7,keyasint,omitempty"`
	// Uplinks are the NICs or bonds beneath it. MemberMACs are those of a bond's members, which may answer ARP for it.
	Uplinks    []string `json:"uplinks,omitempty" cbor:"-"`
	MemberMACs []MAC    `json:"member_macs,omitempty" cbor:"-"`
}

// Endpoint is a prefix behind the primary.
func (p Primary) Endpoint(prefix netip.Prefix) Endpoint {
	return Endpoint{VLAN: p.VLAN, MAC: p.MAC, Prefix: prefix}
}

// Covers reports whether one of the prefixes contains the address.
func Covers(prefixes []netip.Prefix, addr netip.Addr) bool {
	for _, prefix := range prefixes {
		if prefix.Contains(addr) {
			return true
		}
	}
	return false
}

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)
	// Linux allows more, but not what is safe to print.
	interfacePattern = regexp.MustCompile(`^[^\x00-\x20\x7f-\x{10ffff}/:]{1,15}$`)
)

// CheckName accepts the name of a host, a switch or a lab.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a valid name; use up to 64 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// CheckInterfaceName accepts the name of a network interface.
func CheckInterfaceName(name string) error {
	if !interfacePattern.MatchString(name) {
		return fmt.Errorf("%q is not an interface name; `ip link` lists them", name)
	}
	return nil
}

// HostPort is a host's port, written a/eth1.
type HostPort struct{ Host, Port string }

// ParseHostPort reads the form a/eth1.
func ParseHostPort(text string) (HostPort, error) {
	host, port, _ := strings.Cut(text, "/")
	if CheckName(host) != nil || CheckInterfaceName(port) != nil {
		return HostPort{}, fmt.Errorf("%q is not a host's port; write it like a/eth1", text)
	}
	return HostPort{host, port}, nil
}

// String is empty for no port.
func (h HostPort) String() string {
	if h == (HostPort{}) {
		return ""
	}
	return h.Host + "/" + h.Port
}

// MarshalText gives the form a/eth1.
func (h HostPort) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads the form a/eth1.
func (h *HostPort) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHostPort(string(text))
	return err
}

// Circuit joins two ports of one switch, both ways. A is the lower.
type Circuit struct{ A, B int }

// MaxSwitchPort is the highest number that a switch port may have.
const MaxSwitchPort = 65535

// Join names the circuit between two switch ports, in either order.
func Join(a, b int) Circuit { return Circuit{min(a, b), max(a, b)} }

func (c Circuit) String() string { return fmt.Sprintf("%d-%d", c.A, c.B) }

// FormatPrefix prints a prefix, and a single address without its length.
func FormatPrefix(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

// Tournament pairs ports so that each meets every other in as many rounds: one stays, and the others circle it.
// With an odd number, one sits out.
func Tournament(ports []int, round int) (circuits []Circuit) {
	seats := slices.Clone(ports)
	if len(seats)%2 == 1 {
		seats = append(seats, 0)
	}
	turn := 1 + round%(len(seats)-1)
	seats = slices.Concat(seats[:1], seats[turn:], seats[1:turn])
	for i := range len(seats) / 2 {
		circuit := Join(seats[i], seats[len(seats)-1-i])
		if circuit.A != 0 {
			circuits = append(circuits, circuit)
		}
	}
	return circuits
}
