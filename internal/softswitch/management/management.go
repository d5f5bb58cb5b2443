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
		i.settings.Address, i.settings.Bits = prefixOf(addresses[0]).Addr(), prefixOf(addresses[0]).Bits()
	}
	if len(routes) > 0 {
		i.settings.Gateway = toAddr(routes[0].Gw)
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

// read lists the IPv4 addresses and default routes.
func read(link netlink.Link) ([]netlink.Addr, []netlink.Route, error) {
	addresses, addressErr := kernel.Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_V4) })
	routes, routeErr := kernel.Dump(func() ([]netlink.Route, error) { return netlink.RouteList(link, netlink.FAMILY_V4) })
	routes = slices.DeleteFunc(routes, func(route netlink.Route) bool { return route.Dst != nil && route.Dst.String() != "0.0.0.0/0" })
	return addresses, routes, errors.Join(addressErr, routeErr)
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

// Set puts settings in force, or else leaves the old ones. Under DHCP, the present address stays until there is a lease.
func (i *Interface) Set(next Settings) (err error) {
	if err := next.Check(); err != nil {
		return err
	}
	i.stopDHCP()
	old := i.Settings()
	if next.DHCP {
		old.DHCP = true
		i.keep(old)
	} else if err = i.configure(next, forever); err != nil {
		_ = i.configure(old, forever)
	}
	if i.Settings().DHCP {
		ctx, cancel := context.WithCancel(context.Background())
		var client sync.WaitGroup
		client.Go(func() { i.runDHCP(ctx) })
		i.stopDHCP = func() { cancel(); client.Wait() }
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
	if err = errors.Join(err, netlink.LinkSetUp(link)); err != nil {
		return err
	}
	routed := false
	for _, route := range routes {
		if toAddr(route.Gw) == next.Gateway && next.Gateway.IsValid() {
			routed = true
		} else {
			route.Flags = 0 // The kernel lists flags, such as linkdown, that it does not take back.
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	// The old address goes first, since the kernel would remove a new one of the same network along with it.
	for _, address := range addresses {
		if prefixOf(address) == i.Settings().Prefix() && prefixOf(address) != next.Prefix() {
			routed, err = false, errors.Join(err, netlink.AddrDel(link, &address))
		}
	}
	if err == nil && next.Address.IsValid() {
		seconds := int(lifetime / time.Second)
		err = netlink.AddrReplace(link, &netlink.Addr{
			IPNet: &net.IPNet{IP: next.Address.AsSlice(), Mask: net.CIDRMask(next.Bits, 32)}, ValidLft: seconds, PreferedLft: seconds,
		})
	}
	if err == nil && next.Gateway.IsValid() && !routed {
		route := &netlink.Route{LinkIndex: link.Attrs().Index, Gw: next.Gateway.AsSlice(), Priority: routeMetric}
		if !next.Reaches(next.Gateway) { // Some servers lease a /32.
			route.SetFlag(netlink.FLAG_ONLINK)
		}
		err = netlink.RouteReplace(route)
	}
	if i.keep(next); err != nil {
		return fmt.Errorf("configure %s: %w", i.Name, err)
	}
	return nil
}
