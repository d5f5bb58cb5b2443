package main

import (
	"cmp"
	"errors"
	"net/netip"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// capacityCase is a fabric in which a careless move would gain nothing, or lose.
type capacityCase struct {
	name   string
	shape  option
	routes []lab.Route
	// least is the target for all transfers together, against the same without agents.
	least float64
}

func capacityCases() []capacityCase {
	link := lab.Link{Rate: 100 * fabric.Mbit}
	onSwitch := func(hosts int, ports ...lab.Link) option {
		return func(o *lab.Options) {
			o.Hosts = hosts
			o.Wiring = lab.SecondSwitch
			o.Primary = link
			o.Ports = ports
			o.Primaries = map[string]lab.Link{"d": {Rate: fabric.Gbit}}
		}
	}
	aToB := lab.Route{From: "a", To: "b"}
	overPorts := lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2")}
	threeToOne := []lab.Route{{From: "a", To: "d"}, {From: "b", To: "d"}, {From: "c", To: "d"}}
	return []capacityCase{
		{"Two flows, and two ports each on one switch", onSwitch(2, link, link), []lab.Route{aToB, aToB}, 2 * 0.95},
		{"Three hosts to one, whose port is the narrow place", onSwitch(4, link), threeToOne, 0.97},
		{"Other traffic fills the port first", onSwitch(2, link), []lab.Route{overPorts, aToB}, 0.97},
		{"Other traffic comes to the port later", onSwitch(2, link), []lab.Route{aToB, overPorts}, 0.97},
	}
}

func capacity(b *bench) error {
	rates := b.table("All transfers together, Mb/s", 0)
	for _, c := range capacityCases() {
		if !b.only.MatchString(c.name) {
			continue
		}
		without, err := b.build(c.shape, noAgents)
		if err != nil {
			return err
		}
		with, err := b.build(c.shape)
		if err != nil {
			return err
		}
		var turns []func() error
		for contender, l := range []*lab.Lab{without, with} {
			const address = "ip address add 198.19.0.%d/24 dev eth1; ip link set eth1 up"
			err = cmp.Or(err, b.sh(l, "a", address, 1), b.sh(l, "b", address, 2))
			turns = append(turns, func() error {
				rate, err := b.together(l, c.routes)
				rates.add(c.name, []string{noHelp, ours}[contender], float64(rate/fabric.Kbit)/1000)
				return err
			})
		}
		err = cmp.Or(err, interleave(b.runs, turns...), b.closeLabs())
		if err != nil {
			return err
		}
		b.atLeast(c.least, rates.median(c.name, ours)/rates.median(c.name, noHelp), "%s: against the LAN alone", c.name)
	}
	return nil
}

// together starts transfers one after another, lets them settle, and returns what their receivers then read.
func (b *bench) together(l *lab.Lab, routes []lab.Route) (rate fabric.Rate, err error) {
	var transfers []*lab.Transfer
	defer func() {
		for _, transfer := range transfers {
			err = errors.Join(err, transfer.Finish())
		}
	}()
	for _, route := range routes {
		transfer, err := l.StartTransfer(b.ctx, route)
		if err != nil {
			return 0, err
		}
		transfers = append(transfers, transfer)
		b.sleep(500 * time.Millisecond)
	}

	received := func() (sum uint64) {
		for _, transfer := range transfers {
			sum += transfer.Received()
		}
		return sum
	}
	b.sleep(1500 * time.Millisecond)
	before := received()
	start := time.Now()
	b.sleep(b.runTime / 2)
	return fabric.RateOf(received()-before, time.Since(start)), nil
}
