// Package management configures the interface by which the software switch is reached.
package management

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
)

// routeMetric is high, so that a default route by another interface stays and wins.
const routeMetric = 7423

// Interface is safe for concurrent use, except that Set and Close must not overlap.
type Interface struct {
	Name string
	log  *slog.Logger
	// stopDHCP ends the client and waits for it.
	stopDHCP func()

	mu       sync.Mutex
	settings Settings
}

// Open reads an interface's settings, and changes nothing.
func Open(name string, log *slog.Logger) (*Interface, error) {
	link, err := netlink.LinkByName(name)
	if err != nil || link.Attrs().EncapType != "ether" {
		return nil, fmt.Errorf("--mgmt: there is no Ethernet interface %s; `ip link` lists them", name)
	}
	addresses, routes, err := read(link)
	if err != nil {
		return nil, err
	}
	i := &Interface{Name: name, log: log, stopDHCP: func() {}, settings: Settings{Bits: DefaultBits}}
	if len(addresses) > 0 {
		i.settings.Address = prefixOf(addresses[0]).Addr()
		i.settings.Bits = prefixOf(addresses[0]).Bits()
		i.settings.DHCP = addresses[0].Flags&unix.IFA_F_PERMANENT == 0
	}
	first := slices.IndexFunc(routes, isDefault)
	if first >= 0 {
		i.settings.Gateway = toAddr(routes[first].Gw)
	}
	return i, nil
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip.To4())
	return addr
}

func prefixOf(address netlink.Addr) netip.Prefix {
	bits, _ := address.Mask.Size()
	return netip.PrefixFrom(toAddr(address.IP), bits)
}

// read lists the IPv4 addresses and the routes that do not come with them.
func read(link netlink.Link) ([]netlink.Addr, []netlink.Route, error) {
	addresses, addressErr := kernel.Dump(func() ([]netlink.Addr, error) {
		return netlink.AddrList(link, netlink.FAMILY_V4)
	})
	routes, routeErr := kernel.Dump(func() ([]netlink.Route, error) { return netlink.RouteList(link, netlink.FAMILY_V4) })
	routes = slices.DeleteFunc(routes, func(route netlink.Route) bool { return route.Protocol == unix.RTPROT_KERNEL })
	for n := range routes {
		routes[n].Flags &= unix.RTNH_F_ONLINK // The kernel lists flags, such as linkdown, that it does not take back.
	}
	return addresses, routes, errors.Join(addressErr, routeErr)
}

func isDefault(route netlink.Route) bool {
	return route.Dst == nil || route.Dst.String() == "0.0.0.0/0"
}

// Settings are those in force.
func (i *Interface) Settings() Settings {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.settings
}

// Describe gives the Ethernet address and the state of the link.
func (i *Interface) Describe() string {
	link, err := netlink.LinkByName(i.Name)
	if err != nil {
		return "missing"
	}
	return fmt.Sprintf("%v, link %v", link.Attrs().HardwareAddr, link.Attrs().OperState)
}

// Set puts settings in force, or else leaves the old ones.
// Under DHCP, the present address stays until there is a lease.
func (i *Interface) Set(next Settings) (err error) {
	err = next.Check()
	if err != nil {
		return err
	}
	i.stopDHCP()
	old := i.Settings()
	if next.DHCP {
		old.DHCP = true
		i.keep(old)
	} else {
		err = i.configure(next, forever)
		if err != nil {
			_ = i.configure(old, forever)
		}
	}
	if i.Settings().DHCP {
		ctx, cancel := context.WithCancel(context.Background())
		var client sync.WaitGroup
		client.Go(func() { i.runDHCP(ctx) })
		i.stopDHCP = func() {
			cancel()
			client.Wait()
		}
	}
	return err
}

// Close leaves the address in place, since the host may be reached by no other. A leased one expires by itself.
func (i *Interface) Close() { i.stopDHCP() }

func (i *Interface) keep(settings Settings) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settings = settings
}

const forever = math.MaxUint32 * time.Second

func (i *Interface) configure(next Settings, lifetime time.Duration) error {
	link, err := netlink.LinkByName(i.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", i.Name, err)
	}
	addresses, routes, err := read(link)
	err = errors.Join(err, netlink.LinkSetUp(link))
	if err != nil {
		return err
	}

	old := i.Settings().Prefix()
	// The old address goes first, since the kernel would remove a new one of the same network along with it.
	for _, address := range addresses {
		if prefixOf(address) == old && old != next.Prefix() {
			err = netlink.AddrDel(link, &address)
		}
	}
	if err == nil && next.Address.IsValid() {
		seconds := int(lifetime / time.Second)
		err = netlink.AddrReplace(link, &netlink.Addr{
			IPNet:       &net.IPNet{IP: next.Address.AsSlice(), Mask: net.CIDRMask(next.Bits, 32)},
			ValidLft:    seconds,
			PreferedLft: seconds,
		})
	}
	if old != next.Prefix() {
		others := slices.DeleteFunc(addresses, func(a netlink.Addr) bool {
			return prefixOf(a) == old || prefixOf(a) == next.Prefix()
		})
		i.putBack(link, others, routes)
	}
	if err == nil {
		err = setGateway(link, next, routes)
	}
	i.keep(next)
	if err != nil {
		return fmt.Errorf("configure %s: %w", i.Name, err)
	}
	return nil
}

// putBack restores what others had set, and the kernel has removed along with the old address.
func (i *Interface) putBack(link netlink.Link, addresses []netlink.Addr, routes []netlink.Route) {
	for _, address := range addresses {
		err := netlink.AddrReplace(link, &address)
		if err != nil {
			i.log.Warn("an address went with the old one", "address", address.IPNet.String(), "error", err)
		}
	}
	for _, route := range routes {
		if isDefault(route) {
			continue
		}
		err := netlink.RouteAppend(&route)
		if err != nil && !errors.Is(err, unix.EEXIST) {
			i.log.Warn("a route does not fit the new address", "route", route.Dst.String(), "error", err)
		}
	}
}

// setGateway keeps the metric of the default route that the interface had.
func setGateway(link netlink.Link, next Settings, before []netlink.Route) error {
	wanted := &netlink.Route{LinkIndex: link.Attrs().Index, Gw: next.Gateway.AsSlice(), Priority: routeMetric}
	for _, route := range before {
		if !isDefault(route) {
			continue
		}
		wanted.Priority = route.Priority
		wanted.Protocol = route.Protocol
		if toAddr(route.Gw) != next.Gateway || !next.Gateway.IsValid() {
			_ = netlink.RouteDel(&route) // It may have gone with the old address.
		}
	}
	if !next.Gateway.IsValid() {
		return nil
	}
	if !next.Reaches(next.Gateway) { // Some servers lease a /32.
		wanted.SetFlag(netlink.FLAG_ONLINK)
	}
	err := netlink.RouteAppend(wanted)
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
