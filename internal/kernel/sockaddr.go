package kernel

import (
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// Sockaddr is an address as system calls take it.
func Sockaddr(address netip.AddrPort) unix.Sockaddr {
	addr := address.Addr()
	port := int(address.Port())
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	sockaddr := &unix.SockaddrInet6{Addr: addr.As16(), Port: port}
	if addr.Zone() == "" {
		return sockaddr
	}
	index, _ := strconv.Atoi(addr.Zone())
	link, err := net.InterfaceByName(addr.Zone())
	if err == nil {
		index = link.Index
	}
	sockaddr.ZoneId = uint32(index)
	return sockaddr
}

// AddrPort is the reverse of Sockaddr, without a zone. IPv4 is plain even if it came through a socket of IPv6.
func AddrPort(sockaddr unix.Sockaddr) netip.AddrPort {
	switch sockaddr := sockaddr.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sockaddr.Addr), uint16(sockaddr.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sockaddr.Addr).Unmap(), uint16(sockaddr.Port))
	}
	return netip.AddrPort{}
}
