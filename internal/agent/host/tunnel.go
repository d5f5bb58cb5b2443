package host

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
)

// Tunnel describes a port that wraps its frames in UDP. It is zero for any other.
type Tunnel struct {
	Port uint16
	// Overhead is what wrapping adds to a packet.
	Overhead int
	// Under is the interface toward the far end, if that is known, and MTU that of the route.
	Under string
	MTU   int
	// Nested says that Under is a tunnel itself.
	Nested bool
}

func readTunnel(link netlink.Link) (t Tunnel) {
	const overIPv4, overIPv6 = 50, 70
	var local, remote net.IP
	var under int
	switch link := link.(type) {
	case *netlink.Vxlan:
		t.Port, local, remote, under = uint16(link.Port), link.SrcAddr, link.Group, link.VtepDevIndex
	case *netlink.Geneve:
		t.Port, remote = link.Dport, link.Remote
	default:
		return t
	}
	if t.Overhead = overIPv4; remote != nil && remote.To4() == nil {
		t.Overhead = overIPv6
	}
	// What is beneath a tunnel from another namespace cannot be seen.
	if link.Attrs().NetNsID >= 0 {
		return t
	}
	if remote.IsGlobalUnicast() {
		if routes, _ := netlink.RouteGetWithOptions(remote, &netlink.RouteGetOptions{SrcAddr: local}); len(routes) > 0 && (under == 0 || under == routes[0].LinkIndex) {
			under, t.MTU = routes[0].LinkIndex, routes[0].MTU
		}
	}
	if under == 0 {
		return t
	}
	if lower, err := netlink.LinkByIndex(under); err == nil {
		t.Under, t.MTU = lower.Attrs().Name, cmp.Or(t.MTU, lower.Attrs().MTU)
		t.Nested = slices.Contains([]string{"wireguard", "xfrm", "vti", "vti6", "tuntap", "vxlan", "geneve"}, lower.Type())
	}
	return t
}

// tooNarrow says why the packets of no primary fit, if that is so. Probes cannot tell, since they pass in fragments.
func (t Tunnel) tooNarrow(primaries []Primary) string {
	if t.MTU == 0 || len(primaries) == 0 {
		return ""
	}
	// The interface beneath may be a primary too, whose own packets can never fit.
	least := slices.MinFunc(primaries, func(a, b Primary) int { return a.MTU - b.MTU })
	if least.MTU+t.Overhead <= t.MTU {
		return ""
	}
	return fmt.Sprintf("its route over %s has an MTU of %d, and the packets of %s need %d", t.Under, t.MTU, least.Name, least.MTU+t.Overhead)
}

// TunnelPorts lists the UDP ports of the host's tunnelled ports.
func (h Host) TunnelPorts() (ports []uint16) {
	for _, port := range h.Ports {
		if port.Tunnel.Port != 0 {
			ports = append(ports, port.Tunnel.Port)
		}
	}
	return ports
}
