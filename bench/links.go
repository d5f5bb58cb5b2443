package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// The contenders.
const (
	noHelp      = "LAN alone"
	staticRoute = "Static route"
	multipath   = "MPTCP"
	ours        = "Lightpath"
)

var congestions = []string{"CUBIC", "BBR"}

// linkCase is a primary, a port and a load. Its judge states the targets, given the contenders' median rates.
type linkCase struct {
	name, mode    string
	streams       int
	primary, port lab.Link
	judge         func(b *bench, row string, rate map[string]float64)
}

func noWorse(b *bench, row string, rate map[string]float64) {
	b.atLeast(0.97, rate[ours]/max(rate[noHelp], rate[staticRoute]), "%s: against the better link", row)
}

func linkCases() []linkCase {
	gigabit := lab.Link{Rate: fabric.Gbit}
	twice := func(b *bench, row string, rate map[string]float64) {
		b.atLeast(1.9, rate[ours]/rate[noHelp], "%s: against one link", row)
	}
	return []linkCase{
		{"1 + 1 Gb/s", "stripe", 1, gigabit, gigabit, func(b *bench, row string, rate map[string]float64) {
			twice(b, row, rate)
			b.atLeast(1, rate[ours]/rate[multipath], "%s: against MPTCP", row)
			b.atMost(0.5, b.result.Tables[1].median(row, ours), "%s: sent again, %%", row)
		}},
		{"1 + 2.5 Gb/s", "stripe", 1, gigabit, lab.Link{Rate: 2500 * fabric.Mbit},
			func(b *bench, row string, rate map[string]float64) {
				b.atLeast(0.9, rate[ours]/(rate[noHelp]+rate[staticRoute]), "%s: against the sum", row)
			}},
		{"1 + 10 Gb/s", "stripe", 1, gigabit, lab.Link{Rate: 10 * fabric.Gbit}, noWorse},
		{"1 + 1 Gb/s, 4 connections", "balance", 4, gigabit, gigabit, twice},
		{"1 + 1 Gb/s, 64 connections", "balance", 64, gigabit, gigabit, twice},
		{"1 + 10 Gb/s", "offload", 1, gigabit, lab.Link{Rate: 10 * fabric.Gbit},
			func(b *bench, row string, rate map[string]float64) {
				b.atLeast(0.98, rate[ours]/rate[staticRoute], "%s: against the static route", row)
			}},
	}
}

func links(b *bench) error {
	rates := b.table("Mb/s", 0)
	resent := b.table("Retransmitted, %", 2)
	for _, c := range append(linkCases(), delayCases()...) {
		name := c.name + ", " + c.mode
		if !b.only.MatchString(name) {
			continue
		}
		contenders := []string{noHelp, staticRoute, multipath, ours}
		labs := map[string]*lab.Lab{}
		for _, contender := range contenders {
			var err error
			labs[contender], err = b.contender(contender, c)
			if err == nil && strings.HasSuffix(c.name, largeBuffers) {
				err = enlargeBuffers(labs[contender])
			}
			if err != nil {
				return fmt.Errorf("%s: %w", contender, err)
			}
		}
		for _, congestion := range congestions {
			row := name + ", " + congestion
			var turns []func() error
			for _, contender := range contenders {
				turns = append(turns, func() error {
					program := []string{"iperf3"}
					args := []string{"-C", strings.ToLower(congestion), "-P", strconv.Itoa(c.streams)}
					if contender == multipath {
						program = []string{"mptcpize", "run", "iperf3"}
						args = append(args, "-p", "5202")
					}
					report, err := b.runIperf3(labs[contender], program, args...)
					// MPTCP's socket counts the retransmissions of only its first subflow.
					rates.add(row, contender, report.megabits())
					if contender == ours {
						resent.add(row, contender, report.resentPercent())
					}
					return err
				})
			}
			err := interleave(b.runs, turns...)
			if err != nil {
				return err
			}
			medians := map[string]float64{}
			for _, contender := range contenders {
				medians[contender] = rates.median(row, contender)
			}
			c.judge(b, row, medians)
		}
		err := b.closeLabs()
		if err != nil {
			return err
		}
	}
	return nil
}

// contender builds two hosts and a cable, set up as a user of that contender would.
func (b *bench) contender(name string, c linkCase) (*lab.Lab, error) {
	shape := func(o *lab.Options) {
		o.Primary = c.primary
		o.Ports[0] = c.port
	}
	if name == ours {
		return b.up(cable, shape, agentArgs("--mode", c.mode))
	}

	l, err := b.up(cable, shape, noAgents)
	if err != nil || name == noHelp {
		return l, err
	}
	for i, host := range l.HostNames() {
		commands := fmt.Sprintf("ip route add %v via 198.19.0.%d src %v", l.Addr(l.HostNames()[1-i]), 2-i, l.Addr(host))
		if name == multipath {
			commands = "ip mptcp limits set subflow 2 add_addr_accepted 2"
		}
		err = cmp.Or(err, b.sh(l, host, "ip address add 198.19.0.%d/24 dev eth1; ip link set eth1 up; %s", i+1, commands))
	}
	if err != nil || name == staticRoute {
		return l, err
	}
	_, err = l.Start("b", nil, nil, "mptcpize", "run", "iperf3", "-s", "-p", "5202")
	return l, cmp.Or(err, b.sh(l, "b", "ip mptcp endpoint add 198.19.0.2 dev eth1 signal"),
		l.AwaitListener(b.ctx, "b", 5202))
}

func duplex(b *bench) error {
	rates := b.table("Mb/s", 0)
	const oneWay, slower = "One way", "The slower of both ways"
	for _, c := range []struct{ mode, streams string }{{"offload", "1"}, {"balance", "4"}, {"stripe", "1"}} {
		if !b.only.MatchString(c.mode) {
			continue
		}
		l, err := b.up(cable, agentArgs("--mode", c.mode))
		if err != nil {
			return err
		}
		for _, congestion := range congestions {
			row := c.mode + ", " + congestion
			args := []string{"-C", strings.ToLower(congestion), "-P", c.streams}
			err := interleave(b.runs, func() error {
				report, err := b.iperf3(l, args...)
				rates.add(row, oneWay, report.megabits())
				return err
			}, func() error {
				report, err := b.iperf3(l, append(args, "--bidir")...)
				rates.add(row, slower, min(report.megabits(), report.Reverse.Rate/1e6))
				return err
			})
			if err != nil {
				return err
			}
			b.atLeast(0.95, rates.median(row, slower)/rates.median(row, oneWay), "%s: the slower direction against one way", row)
		}
	}
	return nil
}
