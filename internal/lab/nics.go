package lab

import (
	"cmp"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"lightpath/internal/fabric"
)

// UseNICs gives a and b emulated NICs in place of their veths, before their agents start.
// Each pair is the ends of a cable.
func (l *Lab) UseNICs(primaries, ports [2]string) error {
	for i, host := range []string{"a", "b"} {
		err := cmp.Or(l.replace(host, Primary, primaries[i]), l.replace(host, portName(1), ports[i]))
		if err == nil {
			err = l.Do(host, func() error { return l.address(host, Primary) })
		}
		if err != nil {
			return fmt.Errorf("give %s its NICs: %w", host, err)
		}
	}
	return nil
}

// UseCable gives two ports the emulated NICs at the ends of a cable, before their agents start.
func (l *Lab) UseCable(cable Cable, nics [2]string) error {
	return cmp.Or(l.replace(cable.A.Host, cable.A.Port, nics[0]), l.replace(cable.B.Host, cable.B.Port, nics[1]))
}

// ReturnCable takes those NICs out of the lab again, under their own names, so that another lab can have them.
func (l *Lab) ReturnCable(cable Cable, nics [2]string) error {
	for i, end := range []fabric.HostPort{cable.A, cable.B} {
		err := cmp.Or(l.StopDaemon(end.Host), l.Do(end.Host, func() error {
			return cmp.Or(netlink.LinkSetDown(named(end.Port)), netlink.LinkSetName(named(end.Port), nics[i]),
				netlink.LinkSetNsPid(named(nics[i]), 1))
		}))
		if err != nil {
			return fmt.Errorf("take %s out of the lab: %w", nics[i], err)
		}
	}
	return nil
}

func (l *Lab) replace(host, name, nic string) error {
	namespace, err := netns.GetFromPath(l.site.namespacePath(host))
	if err != nil {
		return err
	}
	defer namespace.Close()
	err = netlink.LinkSetNsFd(named(nic), int(namespace))
	if err != nil {
		return err
	}
	return l.Do(host, func() error {
		return cmp.Or(netlink.LinkDel(named(name)), netlink.LinkSetName(named(nic), name))
	})
}
