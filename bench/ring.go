package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/floats"

	"lightpath/internal/lab"
)

func ring(b *bench) error {
	rates := b.table("To the opposite host of four, Mb/s", 0)
	cable, primary, err := b.singleLinks()
	if err != nil {
		return err
	}
	for _, c := range []struct {
		row, mode string
		flows     int
		// The target is a share of what the links can carry.
		share, links float64
		against      string
	}{
		{"One flow", "offload", 1, 0.97, cable, "a cable"},
		{"Eight flows", "offload", 8, 0.97, 2 * cable, "both ways"},
		{"One striped connection", "stripe", 1, 0.9, 2*cable + primary, "both ways and the primary"},
	} {
		if !b.only.MatchString(c.row) {
			continue
		}
		err = b.toOpposite(rates, c.row, c.mode, c.flows)
		if err != nil {
			return err
		}
		b.atLeast(c.share, rates.median(c.row, ours)/c.links, "%s: against %s", c.row, c.against)
	}

	err = b.besideRelayed()
	if err != nil {
		return err
	}
	return b.allToAll(cable)
}

// singleLinks measures the yardsticks, in Mb/s.
func (b *bench) singleLinks() (cable, primary float64, err error) {
	const row = "One flow to a neighbour"
	rates := b.table("One link, Mb/s", 0)
	for _, contender := range []string{noHelp, staticRoute} {
		c, err := b.cluster(contender, wired(lab.Chain, 2))
		if err != nil {
			return 0, 0, err
		}
		for range min(3, b.runs) {
			each, err := b.settledRates(c, c.flows(1, "a", "b"), 500*time.Millisecond)
			if err != nil {
				return 0, 0, err
			}
			rates.add(row, contender, each...)
		}
	}
	return rates.median(row, staticRoute), rates.median(row, noHelp), b.closeLabs()
}

func (b *bench) toOpposite(rates *Table, row, mode string, flows int) error {
	var turns []func() error
	for _, contender := range []string{noHelp, frr, ours} {
		c, err := b.cluster(contender, wired(lab.Ring, 4), agentArgs("--mode", mode))
		if err != nil {
			return err
		}
		turns = append(turns, func() error {
			each, err := b.settledRates(c, c.flows(flows, "a", "c"), time.Second)
			rates.add(row, contender, floats.Sum(each))
			return err
		})
	}
	return errors.Join(interleave(min(3, b.runs), turns...), b.closeLabs())
}

// besideRelayed has a and b both send to c, on a chain so that neither has another way.
func (b *bench) besideRelayed() error {
	rates := b.table("Two flows on one cable, Mb/s", 0)
	// On bare veths a packet keeps its sender's socket, which then holds back for the relay's queue. A delay ends that.
	for _, delay := range []time.Duration{0, time.Millisecond} {
		row := fmt.Sprintf("Cables with a round trip of %.0f ms", milliseconds(delay))
		if !b.only.MatchString(row) {
			continue
		}
		var turns []func() error
		for _, contender := range []string{frr, ours} {
			c, err := b.cluster(contender, wired(lab.Chain, 3), func(o *lab.Options) { o.Ports[0].Delay = delay })
			if err != nil {
				return err
			}
			turns = append(turns, func() error {
				each, err := b.settledRates(c, slices.Concat(c.flows(1, "b", "c"), c.flows(1, "a", "c")), 2*time.Second)
				if err != nil {
					return err
				}
				rates.add(row, contender+", the relay's own", each[0])
				rates.add(row, contender+", relayed", each[1])
				return nil
			})
		}
		err := errors.Join(interleave(min(3, b.runs), turns...), b.closeLabs())
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) allToAll(cable float64) error {
	const optimum = "Optimum"
	totals := b.table("All to all, total, Mb/s", 0)
	slowest := b.table("All to all, the slowest flow, Mb/s", 0)
	alarms := b.table("All to all, BFD sessions that went down", 0)
	modes := []string{"offload", "balance"}
	for _, load := range []struct {
		hosts      int
		congestion string
	}{{4, "CUBIC"}, {4, "BBR"}, {8, "CUBIC"}, {8, "BBR"}} {
		hosts := load.hosts
		row := fmt.Sprintf("Ring of %d, %s", hosts, load.congestion)
		if !b.only.MatchString(row) {
			continue
		}
		shape := lab.DefaultOptions()
		wired(lab.Ring, hosts)(&shape)
		share, err := concurrentFlow(shape.HostNames(), shape.DirectCables())
		if err != nil {
			return err
		}
		slowest.add(row, optimum, share*cable)
		totals.add(row, optimum, share*cable*float64(hosts*(hosts-1)))

		// Each run has the cores to itself, in a new lab.
		turn := func(contender, column string, args ...string) func() error {
			return func() error {
				c, err := b.cluster(contender, wired(lab.Ring, hosts), agentArgs(args...))
				if err != nil {
					return err
				}
				each, err := b.settledRates(c, c.allPairs(load.congestion), 3*time.Second)
				if err != nil {
					return err
				}
				totals.add(row, column, floats.Sum(each))
				slowest.add(row, column, slices.Min(each))
				if contender == frr {
					var failures int
					failures, err = c.BFDFailures()
					alarms.add(row, column, float64(failures))
				}
				return cmp.Or(err, b.closeLabs())
			}
		}
		turns := []func() error{turn(frr, frr)}
		for _, mode := range modes {
			turns = append(turns, turn(ours, ours+", "+mode, "--mode", mode))
		}
		err = interleave(min(3, b.runs), turns...)
		if err != nil {
			return err
		}
		for _, mode := range modes {
			total := totals.median(row, ours+", "+mode)
			b.atLeast(1, total/totals.median(row, frr), "%s, %s: the total against FRR's", row, mode)
			b.atLeast(0.85, total/totals.median(row, optimum), "%s, %s: the total against the optimum", row, mode)
		}
	}
	return nil
}

func (c cluster) allPairs(congestion string) (routes []lab.Route) {
	for _, from := range c.HostNames() {
		for _, to := range c.HostNames() {
			if from != to {
				routes = append(routes, c.flows(1, from, to)...)
			}
		}
	}
	for i := range routes {
		routes[i].Congestion = strings.ToLower(congestion)
	}
	return routes
}
