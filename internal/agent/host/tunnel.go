package host

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
)

// natTraversalPort is that of IPsec in UDP, which a policy may wrap any tunnel's packets in.
const natTraversalPort = 4500

// Tunnel describes a port that wraps its frames in IP. It is zero for any other.
type Tunnel struct {
	// Overhead is what wrapping adds to a packet.
	Overhead int
	// Port is the far end's, if the tunnel uses UDP.
	Port uint16
	// Under is the interface toward the far end, if that is known, and MTU that of the route.
	Under string
	MTU   int
	// Nested says that Under is a tunnel itself.
	Nested bool
}

func readTunnel(link netlink.Link) (t Tunnel) {
	const overUDP, overGRE, moreForIPv6 = 50, 38, 20
	var local, remote net.IP
	var under int
	switch link := link.(type) {
	case *netlink.Vxlan:
		t = Tunnel{Overhead: overUDP, Port: uint16(link.Port)}
		local, remote, under = link.SrcAddr, link.Group, link.VtepDevIndex
	case *netlink.Geneve:
		t = Tunnel{Overhead: overUDP, Port: link.Dport}
		remote = link.Remote
	case *netlink.Gretap:
		t = Tunnel{Overhead: overGRE, Port: link.EncapDport}
		local, remote, under = link.Local, link.Remote, link.ParentIndex
	default:
		return t
	}
	if remote != nil && remote.To4() == nil {
		t.Overhead += moreForIPv6
	}
	// What is beneath a tunnel from another namespace cannot be seen.
	if link.Attrs().NetNsID >= 0 {
		return t
	}
	if remote.IsGlobalUnicast() {
		routes, _ := netlink.RouteGetWithOptions(remote, &netlink.RouteGetOptions{SrcAddr: local})
		if len(routes) > 0 && (under == 0 || under == routes[0].LinkIndex) {
			under, t.MTU = routes[0].LinkIndex, routes[0].MTU
		}
	}
	lower, err := netlink.LinkByIndex(under)
	if under == 0 || err != nil {
		return t
	}
	t.Under = lower.Attrs().Name
	t.MTU = cmp.Or(t.MTU, lower.Attrs().MTU)
	t.Nested = slices.Contains(tunnelKinds, lower.Type())
	return t
}

var tunnelKinds = []string{
	"wireguard", "xfrm", "vti", "vti6", "tuntap", "ovpn", "ovpn-dco", "vxlan", "geneve", "bareudp",
	"gre", "ip6gre", "gretap", "ip6gretap", "ipip", "ip6tnl", "sit",
}

// tooNarrow says why the packets of no primary fit, if that is so. Probes cannot tell, since they pass in fragments.
func (t Tunnel) tooNarrow(primaries []fabric.Primary) string {
	if t.MTU == 0 || len(primaries) == 0 {
		return ""
	}
	// The interface beneath may be a primary too, whose own packets can never fit.
	least := slices.MinFunc(primaries, func(a, b fabric.Primary) int { return a.MTU - b.MTU })
	needed := least.MTU + t.Overhead
	if needed <= t.MTU {
		return ""
	}
	return fmt.Sprintf(
		"its route over %s has an MTU of %d, and the packets of %s need %d",
		t.Under,
		t.MTU,
		least.Name,
		needed,
	)
}

// TunnelPorts lists the UDP ports that may carry the frames of the host's ports.
func (h Host) TunnelPorts() (ports []uint16) {
	for _, port := range h.Ports {
		if port.Tunnel.Overhead > 0 && len(ports) == 0 {
			ports = append(ports, natTraversalPort)
		}
		if port.Tunnel.Port != 0 {
			ports = append(ports, port.Tunnel.Port)
		}
	}
	return ports
}
