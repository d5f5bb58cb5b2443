package running

import (
	"context"
	"net"
	"net/netip"
)

// Resolve returns all addresses of a host, in the form in which Watch compares them with those of sockets.
func Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap().WithZone("")
	}
	return addrs, err
}
