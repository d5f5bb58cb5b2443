package kernel

import (
	"math"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Speed is what an interface can carry. Zero is unknown.
type Speed struct {
	// OneFlow is the most that one flow can get, and Capacity what all can get together.
	OneFlow, Capacity fabric.Rate
	// Nominal says that a virtual interface made the figure up, as a veth does its 10 Gb/s.
	// It serves to compare links, and says nothing of what limits a transfer.
	Nominal bool
}

// Layer is all that decides an interface's speed. A rate of zero is none.
type Layer struct {
	// Kind and BondMode are as `ip -d link` shows them. A NIC's kind is "device".
	Kind, BondMode string
	Carrier        bool
	// Reported is from ReportedSpeed, and Limit from RateLimit.
	Reported, Limit fabric.Rate
	// Given is the user's word, if there is one.
	Given *fabric.Rate
	// Lower is the interface that it is stacked on, or its members that lead off the host.
	Lower []Layer
}

// Speed is the one rule for agents, measurements and tuning. An interface is as fast as what lies beneath it, or
// else as it reports. A rate limit lowers that, and the user's word replaces it.
func (l Layer) Speed() Speed {
	speed := l.unlimitedSpeed()
	switch {
	case l.Given != nil:
		return speed.WithCapacity(*l.Given)
	case l.Limit > 0 && speed.Nominal && speed.OneFlow == speed.Capacity:
		return Speed{OneFlow: l.Limit, Capacity: l.Limit}
	case l.Limit > 0:
		speed.OneFlow = fabric.Slower(speed.OneFlow, l.Limit)
		speed.Capacity = fabric.Slower(speed.Capacity, l.Limit)
		speed.Nominal = speed.Nominal && speed.OneFlow < l.Limit
	}
	return speed
}

// WithCapacity takes the user's word for the total. A flow on a bond still gets one member.
func (s Speed) WithCapacity(given fabric.Rate) Speed {
	if s.OneFlow < s.Capacity {
		return Speed{OneFlow: min(s.OneFlow, given), Capacity: given}
	}
	return Speed{OneFlow: given, Capacity: given}
}

func isBond(kind string) bool { return kind == "bond" || kind == "team" }

func (l Layer) unlimitedSpeed() (speed Speed) {
	if isBond(l.Kind) {
		return l.bondSpeed()
	}
	if len(l.Lower) == 0 {
		// A VLAN whose parent is in another namespace passes that one's speed on.
		isReal := l.Kind == "device" || l.Kind == "dsa" || l.Kind == "vlan"
		return Speed{OneFlow: l.Reported, Capacity: l.Reported, Nominal: !isReal}
	}
	for _, lower := range l.Lower {
		beneath := lower.Speed()
		if beneath.OneFlow > speed.OneFlow {
			speed = beneath
		}
	}
	return speed
}

func (l Layer) bondSpeed() (speed Speed) {
	for _, member := range l.Lower {
		if member.Carrier {
			own := member.Speed()
			speed.OneFlow = max(speed.OneFlow, own.OneFlow)
			speed.Capacity += own.OneFlow
			speed.Nominal = speed.Nominal || own.Nominal
		}
	}
	switch l.BondMode {
	case "balance-rr":
		speed.OneFlow = speed.Capacity
	case "active-backup", "broadcast":
		// The bond reports the speed of its active member, which may be the slower one.
		speed.OneFlow = fabric.Slower(speed.OneFlow, l.Reported)
		speed.Capacity = speed.OneFlow
	}
	return speed
}

// ReportedSpeed is what an interface's driver says. Many virtual NICs do not know, nor does one without a cable.
func ReportedSpeed(name string) fabric.Rate {
	megabits, err := new(ethtool.EthtoolCmd).CmdGet(name)
	if err != nil || megabits >= math.MaxInt32 {
		return 0
	}
	return fabric.Rate(megabits) * fabric.Mbit
}

// SpeedOf is what one flow can get from an interface, or zero if that is not known.
func SpeedOf(name string) fabric.Rate {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return 0
	}
	return knownSpeed(link)
}

func knownSpeed(link netlink.Link) fabric.Rate {
	var all []netlink.Link
	if !isBottom(link) {
		all, _ = Dump(netlink.LinkList)
	}
	speed := readLayer(link, all).Speed()
	if speed.Nominal {
		return 0
	}
	return speed.OneFlow
}

func readLayer(link netlink.Link, all []netlink.Link) Layer {
	attrs := link.Attrs()
	layer := Layer{
		Kind:     link.Type(),
		Carrier:  attrs.RawFlags&unix.IFF_LOWER_UP != 0,
		Reported: ReportedSpeed(attrs.Name),
	}
	qdiscs, _ := Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(link) })
	layer.Limit, _ = RateLimit(qdiscs)
	bond, hasMode := link.(*netlink.Bond)
	if hasMode {
		layer.BondMode = bond.Mode.String()
	}
	for _, lower := range directlyBeneath(link, all) {
		// A bridge's other members are guests, whose limits are their own.
		if isBond(layer.Kind) || lower.Attrs().Index == Parent(link) || len(nicsBeneath(lower, all)) > 0 {
			layer.Lower = append(layer.Lower, readLayer(lower, all))
		}
	}
	return layer
}
