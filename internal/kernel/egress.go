package kernel

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
)

// Egress is the interface by which this host reaches some address.
type Egress struct {
	Name string
	MTU  int
	// Speed is as SpeedOf gives it.
	Speed fabric.Rate
}

// EgressTo asks the routing table.
func EgressTo(addr netip.Addr) (Egress, error) {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 {
		return Egress{}, fmt.Errorf("there is no route to %v; check `ip route get %[1]v`", addr)
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return Egress{}, err
	}
	return Describe(link), nil
}

// Describe looks at an interface.
func Describe(link netlink.Link) Egress {
	return Egress{Name: link.Attrs().Name, MTU: link.Attrs().MTU, Speed: knownSpeed(link)}
}
