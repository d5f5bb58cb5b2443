package kernel

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
)

// Egress is the interface by which this host reaches some address.
type Egress struct {
	Name string
	MTU  int
	// Speed is the card's, or that of a rate limit on it. Zero is unknown.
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
	egress := Egress{Name: link.Attrs().Name, MTU: link.Attrs().MTU}
	// Virtual interfaces make their speeds up. One flow gets one NIC of a bond.
	for _, card := range Cards(link) {
		if card.Type() != "device" && card.Type() != "vlan" {
			continue
		}
		megabits, err := new(ethtool.EthtoolCmd).CmdGet(card.Attrs().Name)
		if err == nil && megabits < math.MaxInt32 {
			egress.Speed = max(egress.Speed, fabric.Rate(megabits)*fabric.Mbit)
		}
	}
	bond, isBond := link.(*netlink.Bond)
	if isBond && bond.Mode == netlink.BOND_MODE_BALANCE_RR {
		egress.Speed *= fabric.Rate(len(Cards(link)))
	}
	qdiscs, _ := Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(link) })
	for _, qdisc := range qdiscs {
		if limit, isLimit := qdisc.(*netlink.Tbf); isLimit && limit.Parent == netlink.HANDLE_ROOT {
			egress.Speed = fabric.Slower(egress.Speed, fabric.Rate(limit.Rate*8))
		}
	}
	return egress
}

// SpeedOf is that of an interface, or zero.
func SpeedOf(name string) fabric.Rate {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return 0
	}
	return Describe(link).Speed
}
