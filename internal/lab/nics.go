package lab

import (
	"cmp"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// UseNICs gives a and b emulated NICs in place of their veths, before their agents start. Each pair is the ends of a cable.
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

func (l *Lab) replace(host, name, nic string) error {
	namespace, err := netns.GetFromPath(l.site.namespacePath(host))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := netlink.LinkSetNsFd(named(nic), int(namespace)); err != nil {
		return err
	}
	return l.Do(host, func() error {
		return cmp.Or(netlink.LinkDel(named(name)), netlink.LinkSetName(named(nic), name))
	})
}
