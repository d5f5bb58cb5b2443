package kernel

import (
	"testing"

	"github.com/vishvananda/netlink"

	"lightpath/internal/fabric"
)

func TestSpeedOfAStack(t *testing.T) {
	const g = fabric.Gbit
	nic := func(rate fabric.Rate) Layer { return Layer{Kind: "device", Carrier: true, Reported: rate} }
	veth := Layer{Kind: "veth", Carrier: true, Reported: 10 * g}
	over := func(kind string, lower ...Layer) Layer { return Layer{Kind: kind, Carrier: true, Lower: lower} }
	bond := func(mode string, reported fabric.Rate, members ...Layer) Layer {
		return Layer{Kind: "bond", BondMode: mode, Carrier: true, Reported: reported, Lower: members}
	}
	limited := func(layer Layer, limit fabric.Rate) Layer {
		layer.Limit = limit
		return layer
	}
	given := func(layer Layer, rate fabric.Rate) Layer {
		layer.Given = &rate
		return layer
	}
	unplugged := Layer{Kind: "device", Reported: 25 * g}
	lacp := bond("802.3ad", 20*g, nic(10*g), nic(10*g))
	for name, test := range map[string]struct {
		layer Layer
		want  Speed
	}{
		"a NIC":                    {nic(g), Speed{g, g, false}},
		"a NIC that does not know": {nic(0), Speed{}},
		"the same with a limit":    {limited(nic(0), g), Speed{g, g, false}},
		"a limit below the NIC":    {limited(nic(10*g), g), Speed{g, g, false}},
		"a limit above the NIC":    {limited(nic(g), 10*g), Speed{g, g, false}},
		"the user over a limit":    {given(limited(nic(10*g), g), 5*g), Speed{5 * g, 5 * g, false}},
		"a veth":                   {veth, Speed{10 * g, 10 * g, true}},
		"a veth with a high limit": {limited(veth, 40*g), Speed{40 * g, 40 * g, false}},
		"a macvlan on a veth":      {over("macvlan", veth), Speed{10 * g, 10 * g, true}},
		"a limit beneath a VLAN":   {over("vlan", limited(nic(10*g), g)), Speed{g, g, false}},
		"a bridge of two NICs":     {over("bridge", nic(g), nic(10*g)), Speed{10 * g, 10 * g, false}},
		"LACP":                     {lacp, Speed{10 * g, 20 * g, false}},
		"LACP with a given total":  {given(lacp, 15*g), Speed{10 * g, 15 * g, false}},
		"LACP with a limit":        {limited(lacp, 15*g), Speed{10 * g, 15 * g, false}},
		"a slow active member":     {bond("active-backup", g, nic(g), nic(10*g)), Speed{g, g, false}},
		"a dead member":            {bond("balance-rr", 0, nic(g), nic(g), unplugged), Speed{2 * g, 2 * g, false}},
		"a bridge on round robin":  {over("bridge", bond("balance-rr", 0, nic(g), nic(g))), Speed{2 * g, 2 * g, false}},
		"a limited bond of veths":  {limited(bond("802.3ad", 0, veth, veth), g), Speed{g, g, false}},
	} {
		got := test.layer.Speed()
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestOnlyALimitOnAllTrafficCounts(t *testing.T) {
	at := func(major uint16, parent uint32) netlink.QdiscAttrs {
		return netlink.QdiscAttrs{Handle: netlink.MakeHandle(major, 0), Parent: parent}
	}
	const root, megabit = netlink.HANDLE_ROOT, 125_000
	inFirst := netlink.MakeHandle(1, 1)
	inner := &netlink.Tbf{QdiscAttrs: at(2, inFirst), Rate: 20 * megabit}
	for name, test := range map[string]struct {
		qdiscs []netlink.Qdisc
		limit  fabric.Rate
		others int
	}{
		"tbf":          {[]netlink.Qdisc{&netlink.Tbf{QdiscAttrs: at(1, root), Rate: 50 * megabit}}, 50 * fabric.Mbit, 0},
		"netem":        {[]netlink.Qdisc{&netlink.Netem{QdiscAttrs: at(1, root), Rate64: 50 * megabit}}, 50 * fabric.Mbit, 0},
		"inside netem": {[]netlink.Qdisc{&netlink.Netem{QdiscAttrs: at(1, root)}, inner}, 20 * fabric.Mbit, 0},
		"on one band":  {[]netlink.Qdisc{&netlink.Prio{QdiscAttrs: at(1, root)}, inner}, 0, 2},
	} {
		limit, others := RateLimit(test.qdiscs)
		if limit != test.limit || len(others) != test.others {
			t.Errorf("%s: got %v and %d others", name, limit, len(others))
		}
	}
}
