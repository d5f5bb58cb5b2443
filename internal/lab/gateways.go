package lab

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// Site is a host that runs nothing, behind a gateway.
type Site struct {
	Gateway, Host string
	// Networks are its IPv4 and its IPv6 one. In each, the gateway is the first address, and the host the second.
	Networks [2]netip.Prefix
}

// Sites are those of MakeSites.
var Sites = [2]Site{
	{"a", "c", [2]netip.Prefix{netip.MustParsePrefix("198.19.1.0/24"), netip.MustParsePrefix("2001:2:0:1::/64")}},
	{"b", "d", [2]netip.Prefix{netip.MustParsePrefix("198.19.2.0/24"), netip.MustParsePrefix("2001:2:0:2::/64")}},
}

// Addr is the host's address in one of the networks.
func (s Site) Addr(network int) netip.Addr { return s.Networks[network].Addr().Next().Next() }

// TwoSites makes options fit MakeSites: four hosts, a cable between a and b, and no agent yet.
func TwoSites(o *Options) {
	o.Hosts = 4
	o.Wiring = Cables
	o.Idle = o.HostNames()
}

// MakeSites takes c and d off the LAN, and puts them behind a and b on unshaped links named lan.
func (l *Lab) MakeSites() (err error) {
	for i, site := range Sites {
		far := Sites[1-i]
		err = cmp.Or(err, l.joinSite(site), l.SetSysctl(site.Gateway, "net.ipv4.ip_forward", "1"),
			l.SetSysctl(site.Gateway, "net.ipv6.conf.all.forwarding", "1"))
		for family, via := range []netip.Addr{l.Addr(far.Gateway), l.Addr6(far.Gateway)} {
			network := site.Networks[family]
			err = cmp.Or(err, l.Do(site.Gateway, func() error {
				return cmp.Or(addAddress("lan", network.Addr().Next(), network), addRoute(far.Networks[family], via))
			}),
				l.Do(site.Host, func() error {
					return cmp.Or(addAddress("lan", site.Addr(family), network), addRoute(far.Networks[family], network.Addr().Next()))
				}))
		}
	}
	if err != nil {
		return fmt.Errorf("make the sites: %w", err)
	}
	return nil
}

// StartGateways starts the agents of a and b, and waits for their path.
func (l *Lab) StartGateways(ctx context.Context, args ...string) (err error) {
	for _, site := range Sites {
		advertise := []string{"--advertise", site.Networks[0].String(), "--advertise", site.Networks[1].String()}
		err = cmp.Or(err, l.StartDaemon(ctx, site.Gateway, append(advertise, args...)...))
	}
	return cmp.Or(err, Await(ctx, func() error {
		status, err := l.AgentStatus(ctx, "a")
		if status.PathsUp() == 0 {
			return cmp.Or(err, fmt.Errorf("a has no path: %v", status.Warnings))
		}
		return nil
	}))
}

func named(name string) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
}

func (l *Lab) joinSite(site Site) error {
	host, err := netns.GetFromPath(l.site.namespacePath(site.Host))
	if err != nil {
		return err
	}
	defer host.Close()
	return cmp.Or(l.Do(site.Gateway, func() error {
		link := netlink.NewVeth(netlink.NewLinkAttrs())
		link.Name = "lan"
		link.PeerName = "lan"
		link.PeerNamespace = netlink.NsFd(host)
		return cmp.Or(netlink.LinkAdd(link), netlink.LinkSetUp(link))
	}), l.Do(site.Host, func() error {
		return cmp.Or(netlink.LinkSetDown(named(Primary)), netlink.LinkSetUp(named("lan")))
	}))
}

func addRoute(to netip.Prefix, via netip.Addr) error {
	return netlink.RouteAdd(&netlink.Route{Dst: ipNet(to), Gw: via.AsSlice()})
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
