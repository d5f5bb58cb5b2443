package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

func scheduler(b *bench) error {
	times := b.table("One decision, ms", 2)
	shares := b.table("Share of the bound on the optimum", 4)
	for _, size := range []struct {
		ports int
		limit float64
	}{{1024, 3}, {10240, 40}} {
		var slowest float64
		for _, weights := range []struct {
			name  string
			least float64
			draw  func(*rand.Rand) float64
		}{
			{"Pareto", 0.99, func(r *rand.Rand) float64 { return math.Pow(1-r.Float64(), -1/1.2) }},
			{"uniform", 0.96, (*rand.Rand).Float64},
		} {
			row := fmt.Sprintf("%d ports, %s", size.ports, weights.name)
			for seed := range 2 * b.runs {
				in := randomDemand(rand.New(rand.NewPCG(uint64(seed), 9)), size.ports, weights.draw)
				bound := boundOnOptimum(in)
				for _, contender := range []struct {
					name  string
					match func(schedule.Input) float64
				}{{ours, decideOnce}, {"Greedy alone", matchGreedily}} {
					started := time.Now()
					carried := contender.match(in)
					times.add(row, contender.name, milliseconds(time.Since(started)))
					shares.add(row, contender.name, carried/bound)
				}
			}
			slowest = max(slowest, times.median(row, ours))
			b.atLeast(weights.least, shares.median(row, ours), "%s: share of the optimum", row)
		}
		b.atMost(size.limit, slowest, "%d ports: ms, with the slower kind of weights", size.ports)
	}
	return nil
}

// randomDemand has each host pick eight peers, so that it is in about sixteen pairs.
func randomDemand(random *rand.Rand, hosts int, weight func(*rand.Rand) float64) schedule.Input {
	in := schedule.Input{Hosts: hosts, SetUps: []time.Duration{25 * time.Millisecond}}
	wanted := map[[2]int]bool{}
	for a := range hosts {
		for in.Ports = append(in.Ports, schedule.Port{Host: a}); len(in.Demand) < 8*(a+1); {
			z := random.IntN(hosts)
			if z != a && !wanted[[2]int{min(a, z), max(a, z)}] {
				wanted[[2]int{min(a, z), max(a, z)}] = true
				in.Demand = append(in.Demand, schedule.Demand{
					A: a, B: z, Rate: fabric.Rate(1e9 * weight(random)), Age: time.Minute,
				})
			}
		}
	}
	return in
}

// realScheduler lasts from one decision to the next, as a controller's does.
var realScheduler = schedule.Scheduler{Policy: schedule.DefaultPolicy}

func decideOnce(in schedule.Input) (carried float64) {
	for _, grant := range realScheduler.Decide(in).Add {
		carried += float64(in.Demand[grant.Demand].Rate)
	}
	return carried
}

func matchGreedily(in schedule.Input) (carried float64) {
	taken := make([]bool, in.Hosts)
	for _, d := range slices.SortedFunc(slices.Values(in.Demand), func(x, y schedule.Demand) int {
		return cmp.Compare(y.Rate, x.Rate)
	}) {
		if !taken[d.A] && !taken[d.B] {
			taken[d.A] = true
			taken[d.B] = true
			carried += float64(d.Rate)
		}
	}
	return carried
}

// boundOnOptimum is at least the best matching. Any matching is an assignment of hosts to peers at twice its weight,
// and any prices on the peers bound that; an auction finds good prices.
func boundOnOptimum(in schedule.Input) (bound float64) {
	const increment = 2e5
	wants := make([][]schedule.Demand, in.Hosts)
	for _, d := range in.Demand {
		wants[d.A] = append(wants[d.A], d)
		wants[d.B] = append(wants[d.B], schedule.Demand{B: d.A, Rate: d.Rate})
	}

	prices := make([]float64, in.Hosts)
	owners := slices.Repeat([]int{-1}, in.Hosts)
	bidders := rand.Perm(in.Hosts)
	choose := func(host int) (peer int, best, second float64) {
		for _, d := range wants[host] {
			profit := float64(d.Rate) - prices[d.B]
			if profit > best {
				peer = d.B
				second = best
				best = profit
			} else {
				second = max(second, profit)
			}
		}
		return peer, best, second
	}
	for ; len(bidders) > 0; bidders = bidders[1:] {
		peer, best, second := choose(bidders[0])
		if best > 0 {
			prices[peer] += best - second + increment
			if owners[peer] >= 0 {
				bidders = append(bidders, owners[peer])
			}
			owners[peer] = bidders[0]
		}
	}

	for host := range in.Hosts {
		_, profit, _ := choose(host)
		bound += (prices[host] + profit) / 2
	}
	return bound
}
