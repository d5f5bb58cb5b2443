package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// FRR gets the BFD that suits what is measured.
// A quick one finds a cut sooner, but takes cables out when the cores are busy.
const (
	frr      = "FRR"
	quickFRR = "FRR, BFD 3 × 10 ms"
)

var bfdIntervals = map[string]time.Duration{frr: 100 * time.Millisecond, quickFRR: 10 * time.Millisecond}

// cluster is a lab of direct cables, set up as the user of one contender would.
type cluster struct {
	*lab.Lab
	contender string
}

// wired gives a lab a LAN of 100 Mb/s, and cables of 500.
func wired(wiring lab.Wiring, hosts int) option {
	return func(o *lab.Options) {
		o.Wiring = wiring
		o.Hosts = hosts
		o.Primary.Rate = 100 * fabric.Mbit
		o.Ports[0].Rate = 500 * fabric.Mbit
	}
}

// cluster builds one for ours, frr, quickFRR, noHelp or, on a chain, staticRoute.
func (b *bench) cluster(contender string, options ...option) (cluster, error) {
	if contender != ours {
		options = slices.Concat(options, []option{noAgents})
	}
	l, err := b.build(options...)
	if err != nil {
		return cluster{}, err
	}
	switch contender {
	case frr, quickFRR:
		err = l.StartFRR(b.ctx, bfdIntervals[contender])
	case staticRoute:
		err = b.routeChain(l)
	}
	return cluster{l, contender}, err
}

// routeChain has the kernel forward between the hosts' usual addresses, over the cables.
func (b *bench) routeChain(l *lab.Lab) error {
	hosts := l.HostNames()
	for i, host := range hosts {
		script := ""
		for j, other := range hosts {
			if i == j {
				continue
			}
			next := hosts[i+cmp.Compare(j, i)]
			script += fmt.Sprintf("ip link set %[1]s up; ip route add %v via %v dev %[1]s onlink\n",
				l.PortTo(host, next), l.Addr(other), l.Addr(next))
		}
		err := cmp.Or(l.SetSysctl(host, "net.ipv4.ip_forward", "1"), b.sh(l, host, "%s", script))
		if err != nil {
			return err
		}
	}
	return nil
}

// flows describes some equal transfers. FRR's user must point them at its subnet.
func (c cluster) flows(count int, from, to string) []lab.Route {
	route := lab.Route{From: from, To: to}
	if c.contender == frr || c.contender == quickFRR {
		route.Addr = c.FRRAddr(to)
	}
	return slices.Repeat([]lab.Route{route}, count)
}

// settledRates starts transfers together, lets them settle, and returns what each receiver then reads, in Mb/s.
func (b *bench) settledRates(c cluster, routes []lab.Route, settle time.Duration) ([]float64, error) {
	transfers, finish, err := c.StartTransfers(b.ctx, routes...)
	if err != nil {
		return nil, err
	}
	b.sleep(settle)
	var megabits []float64
	for _, rate := range lab.Rates(b.ctx, b.runTime/2, transfers...) {
		megabits = append(megabits, float64(rate)/1e6)
	}
	return megabits, finish()
}
