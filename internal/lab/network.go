package lab

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/lab/impair"
	"lightpath/internal/softswitch/crossbar"
)

const bridgeName = "bridge"

// cable is a veth pair from a node's interface to the far end, in Network or Switch.
type cable struct {
	Link
	near    fabric.HostPort
	farNode string
	// bridge is the packet switch that the far end belongs to, if any.
	bridge string
	index  int
	line   *impair.DelayLine
}

func (c *cable) closeDelayLine() error {
	line := c.line
	c.line = nil
	if line == nil {
		return nil
	}
	return line.Close()
}

func (c *cable) farName() string { return c.near.Host + "-" + c.near.Port }

func (l *Lab) buildNetwork() error {
	nodes := append(l.addressedNodes(), Network)
	if l.Wiring != Circuits {
		nodes = append(nodes, Switch)
	}
	for _, node := range nodes {
		err := l.AddNode(node)
		if err != nil {
			return err
		}
	}

	for _, node := range l.addressedNodes() {
		c := &cable{near: fabric.HostPort{Host: node, Port: Primary}, farNode: Network, bridge: bridgeName}
		own, has := l.Primaries[node]
		if has {
			c.Link = own
		} else if l.isHost(node) {
			c.Link = l.Primary
		}
		err := l.plug(c)
		if err != nil {
			return err
		}
		err = l.Do(node, func() error { return l.address(node, Primary) })
		if err != nil {
			return fmt.Errorf("give %s its addresses: %w", node, err)
		}
	}

	for _, end := range l.portEnds() {
		c := &cable{Link: end.link, near: end.HostPort, farNode: Switch}
		if l.Wiring == SecondSwitch {
			c.bridge = bridgeName
		}
		err := l.plug(c)
		if err != nil {
			return err
		}
	}
	if l.Guests > 0 {
		err := l.AddGuests(l.Guests, l.GuestKind)
		if err != nil {
			return err
		}
	}
	return l.patchCables()
}

// prepareNode runs in the node's namespace, whose sysctls are its own.
func (l *Lab) prepareNode(node string) error {
	settings := map[string]string{"ipv4/conf/all/rp_filter": "1", "ipv6/conf/default/accept_dad": "0"}
	if node == Network || node == Switch {
		settings["ipv6/conf/default/disable_ipv6"] = "1" // A switch sends nothing of its own.
	}
	for name, value := range settings {
		err := writeSysctl(name, value)
		if err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
}

func writeSysctl(name, value string) error {
	return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
}

// plug makes a cable. The host's end of a port is left down, as a spare NIC would be.
func (l *Lab) plug(c *cable) error {
	l.lastIndex++
	c.index, l.cables[c.near] = l.lastIndex, c
	near, err := netns.GetFromPath(l.site.namespacePath(c.near.Host))
	if err != nil {
		return err
	}
	defer near.Close()
	err = l.Do(c.farNode, func() error {
		far := netlink.NewVeth(netlink.NewLinkAttrs())
		far.Name = c.farName()
		far.Index = c.index
		far.PeerName = c.near.Port
		far.PeerNamespace = netlink.NsFd(near)
		err = netlink.LinkAdd(far)
		if err != nil {
			return err
		}
		if c.bridge != "" {
			// Two senders must not reach a host faster than its link.
			err := cmp.Or(joinBridge(far, c.bridge), shape(far.Name, Inbound(c.Rate)))
			if err != nil {
				return err
			}
		}
		if c.Delay > 0 {
			c.line, err = l.damage.NewDelayLine(c.index, c.Delay/2)
			if err != nil {
				return err
			}
		}
		return netlink.LinkSetUp(far)
	})
	if err == nil {
		err = l.Do(c.near.Host, func() error { return cmp.Or(shape(c.near.Port, c.Rate), c.prepareIfLossy()) })
	}
	if err != nil {
		return fmt.Errorf("make the cable of %v: %w", c.near, err)
	}
	return l.setDamage(c, impair.Damage{})
}

// SetRate changes the rate of a host's primary link, both ways.
func (l *Lab) SetRate(host string, rate fabric.Rate) error {
	c := l.cables[fabric.HostPort{Host: host, Port: Primary}]
	return cmp.Or(
		l.Do(host, func() error { return shape(Primary, rate) }),
		l.Do(Network, func() error { return shape(c.farName(), Inbound(rate)) }),
	)
}

// Inbound is the rate at which a switch sends to a host. It leaves room for probes, which skip the other host's queue.
func Inbound(rate fabric.Rate) fabric.Rate { return rate + rate/100 }

// prepareIfLossy makes the host send single packets, so that a loss takes one of them and not 64 KiB.
// It also has ARP try longer: with 10% lost each way, the usual three tries all fail once in 150 times.
func (c *cable) prepareIfLossy() error {
	if c.Loss == 0 && c.Reorder == 0 {
		return nil
	}
	for _, family := range []string{"ipv4", "ipv6"} {
		err := writeSysctl(family+"/neigh/"+c.near.Port+"/mcast_solicit", "30")
		if err != nil {
			return err
		}
	}
	return netlink.LinkSetGSOMaxSegs(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: c.near.Port}}, 1)
}

// setDamage gives a cable some damage, on top of its own delay and loss.
func (l *Lab) setDamage(c *cable, damage impair.Damage) error {
	damage.LossFromHost = float64(c.Loss)
	damage.Line = c.line
	damage.Reorder = float64(c.Reorder)
	return l.Do(c.farNode, func() error { return l.damage.Set(c.index, damage) })
}

func joinBridge(member netlink.Link, name string) error {
	bridge, err := netlink.LinkByName(name)
	if err != nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = name
		attrs.Flags = net.FlagUp
		bridge = &netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}
		err := netlink.LinkAdd(bridge)
		if err != nil {
			return err
		}
	}
	return netlink.LinkSetMaster(member, bridge)
}

// shape limits what an interface sends, with a queue of 10 ms. The burst of 2 ms covers a late timer.
func shape(name string, rate fabric.Rate) error {
	if rate == 0 {
		return nil
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	bytesIn := func(d time.Duration) uint32 { return uint32(float64(rate) / 8 * d.Seconds()) }
	const jumboFrame = 9216
	burst := max(bytesIn(2*time.Millisecond), jumboFrame)
	return netlink.QdiscReplace(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{
			LinkIndex: link.Attrs().Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT,
		},
		Rate:   uint64(rate / 8),
		Buffer: netlink.Xmittime(uint64(rate/8), burst),
		Limit:  burst + max(bytesIn(10*time.Millisecond), 1<<16),
	})
}

func (l *Lab) address(node, name string) error {
	err := addAddress(name, l.Addr(node), netip.PrefixFrom(l.Addr(node), 24))
	if node != Switch {
		err = cmp.Or(err, addAddress(name, l.Addr6(node), netip.PrefixFrom(l.Addr6(node), 64)))
	}
	return cmp.Or(err, netlink.LinkSetUp(named(name)))
}

func addAddress(name string, addr netip.Addr, network netip.Prefix) error {
	return netlink.AddrAdd(named(name), &netlink.Addr{
		IPNet: ipNet(netip.PrefixFrom(addr, network.Bits())), Flags: unix.IFA_F_NODAD,
	})
}

// patchCables joins the far ends of direct cables. They exist so that a fault can be put there, outside both hosts.
func (l *Lab) patchCables() (err error) {
	direct := l.DirectCables()
	if len(direct) == 0 {
		return nil
	}
	if l.patches == nil {
		l.patches, err = crossbar.Load()
		if err != nil {
			l.patches = nil
			return err
		}
	}
	return l.Do(Switch, func() error {
		for _, c := range direct {
			a := l.cables[c.A].index
			b := l.cables[c.B].index
			if a == 0 || b == 0 {
				continue // One end is still unplugged.
			}
			err := cmp.Or(l.patches.Add(a), l.patches.Add(b), l.patches.Join(a, b))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// SetCarriers gives all ports their carrier, or takes it away, in far less time than a fault for each would.
func (l *Lab) SetCarriers(on bool) error {
	change := netlink.LinkSetDown
	if on {
		change = netlink.LinkSetUp
	}
	return l.Do(Switch, func() (err error) {
		for _, end := range l.portEnds() {
			err = cmp.Or(err, change(named(l.cables[end.HostPort].farName())))
		}
		return err
	})
}

// Traffic is an interface's counters, as the kernel keeps them.
type Traffic struct{ SentBytes, SentPackets, ReceivedBytes, ReceivedPackets uint64 }

// Traffic reads the counters of a node's interface.
func (l *Lab) Traffic(node, name string) (traffic Traffic, err error) {
	err = l.Do(node, func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return fmt.Errorf("%s/%s: %w", node, name, err)
		}
		counted := link.Attrs().Statistics
		traffic = Traffic{counted.TxBytes, counted.TxPackets, counted.RxBytes, counted.RxPackets}
		return nil
	})
	return traffic, err
}
