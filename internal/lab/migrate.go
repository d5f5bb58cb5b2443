package lab

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/mdlayher/packet"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Migrate plugs a bridged guest into another host, with its connections as they are. It keeps its name and address.
func (l *Lab) Migrate(guest, from, to string) error {
	target, err := netns.GetFromPath(l.site.namespacePath(to))
	if err != nil {
		return err
	}
	defer target.Close()
	name := "veth-" + guest
	err = cmp.Or(
		l.Do(from, func() error { return netlink.LinkSetNsFd(named(name), int(target)) }),
		l.Do(to, func() error { return cmp.Or(joinBridge(named(name), GuestBridge), netlink.LinkSetUp(named(name))) }),
		l.Do(to, func() error { return settleCarrier(name) }),
		l.Do(guest, announce))
	if err != nil {
		return fmt.Errorf("migrate %s to %s: %w", guest, to, err)
	}
	return nil
}

// settleCarrier asks for a link, which makes the kernel act on a change of carrier that it would put off.
func settleCarrier(name string) error {
	_, err := netlink.LinkByName(name)
	return err
}

// announce sends the broadcast with which QEMU tells switches where a guest is now.
func announce() error {
	link, err := net.InterfaceByName(Primary)
	if err == nil {
		err = settleCarrier(Primary)
	}
	if err != nil {
		return err
	}
	conn, err := packet.Listen(link, packet.Datagram, unix.ETH_P_RARP, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	noAddress := make([]byte, 4)
	request := slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 3}, link.HardwareAddr, noAddress, link.HardwareAddr, noAddress)
	_, err = conn.WriteTo(request, &packet.Addr{HardwareAddr: fabric.Broadcast[:]})
	return err
}
