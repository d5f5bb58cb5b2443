package softswitch

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/softswitch/crossbar"
)

// interfaces are the optics of a real software switch.
type interfaces struct {
	crossbar *crossbar.Crossbar
	ports    map[int]*port
	log      *slog.Logger
}

type port struct {
	// link is the interface as it was found.
	link  netlink.Link
	claim io.Closer
	taken bool
}

// takeInterfaces checks every port before it changes any.
func takeInterfaces(names Ports, log *slog.Logger) (_ *interfaces, err error) {
	all := &interfaces{ports: map[int]*port{}, log: log}
	all.crossbar, err = crossbar.Load()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			all.release()
		}
	}()
	for _, number := range slices.Sorted(maps.Keys(names)) {
		all.ports[number], err = findPort(names[number])
		if err != nil {
			delete(all.ports, number)
			return nil, fmt.Errorf("port %d: %w", number, err)
		}
	}
	for _, p := range all.ports {
		err := all.take(p)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func findPort(name string) (*port, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("there is no interface %s; `ip link` lists them", name)
	}
	addresses, err := kernel.Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, err
	}
	hasAddress := slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.IP.IsGlobalUnicast() })
	inUse := link.Attrs().MasterIndex != 0 || hasAddress
	if inUse || link.Attrs().EncapType != "ether" {
		const problem = "%s is in use by this host, which the switch would cut off; name a spare Ethernet interface"
		return nil, fmt.Errorf(problem, name)
	}
	claim, err := kernel.ClaimInterface(name, link.Attrs().Index)
	return &port{link: link, claim: claim}, err
}

func (all *interfaces) take(p *port) error {
	p.taken = true
	err := errors.Join(all.crossbar.Add(p.link.Attrs().Index), netlink.SetPromiscOn(p.link), netlink.LinkSetUp(p.link))
	if err != nil {
		return fmt.Errorf("take over %s: %w", p.link.Attrs().Name, err)
	}
	return nil
}

// index finds a port's interface, and takes it over anew if it was unplugged and has come back.
func (all *interfaces) index(number int) (int, error) {
	old := all.ports[number]
	name := old.link.Attrs().Name
	current, err := netlink.LinkByName(name)
	if err == nil && current.Attrs().Index == old.link.Attrs().Index {
		return old.link.Attrs().Index, nil
	}
	fresh, err := findPort(name)
	if err != nil {
		return 0, err
	}
	all.ports[number] = fresh
	err = errors.Join(old.claim.Close(), all.crossbar.Remove(old.link.Attrs().Index), all.take(fresh))
	return fresh.link.Attrs().Index, err
}

func (all *interfaces) join(circuit fabric.Circuit) error {
	a, errA := all.index(circuit.A)
	b, errB := all.index(circuit.B)
	err := errors.Join(errA, errB)
	if err != nil {
		return err
	}
	return all.crossbar.Join(a, b)
}

func (all *interfaces) part(circuit fabric.Circuit) error {
	return all.crossbar.Part(all.ports[circuit.A].link.Attrs().Index, all.ports[circuit.B].link.Attrs().Index)
}

// setCarrier works by setting our end down, which the far end sees as a loss of carrier.
func (all *interfaces) setCarrier(circuit fabric.Circuit, on bool) {
	set := netlink.LinkSetDown
	if on {
		set = netlink.LinkSetUp
	}
	err := errors.Join(set(all.ports[circuit.A].link), set(all.ports[circuit.B].link))
	if err != nil {
		all.log.Warn("cannot switch the carrier", "ports", circuit.String(), "error", err)
	}
}

// release ignores errors, which only come from interfaces that have gone.
func (all *interfaces) release() {
	for _, p := range all.ports {
		found := p.link.Attrs()
		if p.taken {
			if found.Promisc == 0 {
				_ = netlink.SetPromiscOff(p.link)
			}
			if found.Flags&net.FlagUp == 0 {
				_ = netlink.LinkSetDown(p.link)
			}
		}
		_ = p.claim.Close()
	}
	_ = all.crossbar.Close()
}
