package lab

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Crowd is many guests on a host's bridge. They share one namespace, and each sends a frame a second.
type Crowd struct {
	lab    *Lab
	host   string
	socket int
	// to gets their frames. guests holds the numbers of the present ones, oldest first, which are also their indexes.
	to     net.HardwareAddr
	guests []int
	next   int
}

// AddCrowd gives a host that has a bridge some guests, whose frames go to another host.
func (l *Lab) AddCrowd(host, other string, count int) (c *Crowd, err error) {
	node := host + "-crowd"
	c = &Crowd{lab: l, host: host, next: 10_000}
	err = cmp.Or(l.AddNode(node), l.Do(other, func() error {
		bridge, err := net.InterfaceByName(GuestBridge)
		if err == nil {
			c.to = bridge.HardwareAddr
		}
		return err
	}), l.Do(node, func() (err error) {
		c.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		return cmp.Or(err, writeSysctl("ipv6/conf/default/disable_ipv6", "1"))
	}))
	if err != nil {
		return nil, err
	}
	return c, c.add(count)
}

func (c *Crowd) add(count int) error {
	first := len(c.guests)
	err := c.lab.Do(c.host+"-crowd", func() error {
		outside, err := netns.GetFromPath(c.lab.site.namespacePath(c.host))
		if err != nil {
			return err
		}
		defer outside.Close()
		for range count {
			c.next++
			veth := netlink.NewVeth(netlink.NewLinkAttrs())
			veth.Name = crowdName(c.next)
			veth.Index = c.next
			veth.Flags = net.FlagUp
			veth.PeerName = veth.Name
			veth.PeerNamespace = netlink.NsFd(outside)
			err = cmp.Or(err, netlink.LinkAdd(veth))
			c.guests = append(c.guests, c.next)
		}
		return err
	})
	return cmp.Or(err, c.lab.Do(c.host, func() (err error) {
		for _, number := range c.guests[first:] {
			link := named(crowdName(number))
			err = cmp.Or(err, joinBridge(link, GuestBridge), netlink.LinkSetUp(link), settleCarrier(link.Attrs().Name))
		}
		return err
	}))
}

func crowdName(number int) string { return fmt.Sprint("veth", number) }

func (c *Crowd) speak(guests []int) {
	experimental := binary.NativeEndian.Uint16([]byte{0x88, 0xb6})
	to := unix.SockaddrLinklayer{Protocol: experimental, Halen: uint8(len(fabric.MAC{}))}
	copy(to.Addr[:], c.to)
	for _, to.Ifindex = range guests {
		_ = unix.Sendto(c.socket, make([]byte, 46), 0, &to) // One that has no carrier yet speaks later.
	}
}

// Churn replaces the oldest guests at some rate, until the context ends. It returns how many it has replaced.
func (c *Crowd) Churn(ctx context.Context, perSecond int) (replaced int, err error) {
	const steps = 25
	defer unix.Close(c.socket)
	ticker := time.NewTicker(time.Second / steps)
	defer ticker.Stop()
	// The kernel waits a while for each link that it deletes, so several go at once.
	var deleting errgroup.Group
	deleting.SetLimit(perSecond)
	started := time.Now()
	for step := 0; ctx.Err() == nil && err == nil; step++ {
		due := min(perSecond, int(float64(perSecond)*time.Since(started).Seconds())-replaced)
		for _, number := range c.guests[:due] {
			deleting.Go(func() error {
				return c.lab.Do(c.host, func() error { return netlink.LinkDel(named(crowdName(number))) })
			})
		}
		c.guests = c.guests[due:]
		err = c.add(due)
		replaced += due
		c.speak(c.guests[len(c.guests)-due:])
		c.speak(slices.DeleteFunc(slices.Clone(c.guests), func(number int) bool { return number%steps != step%steps }))
		<-ticker.C
	}
	return replaced, cmp.Or(deleting.Wait(), err)
}
