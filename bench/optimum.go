package main

import (
	"fmt"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"

	"lightpath/internal/lab"
)

// concurrentFlow solves the maximum concurrent flow problem for equal cables: the highest rate, as a share of one
// cable, at which every host can send to every other at once, if flows may be split over any routes.
func concurrentFlow(hosts []string, cables []lab.Cable) (float64, error) {
	type arc struct{ from, to string }
	var arcs []arc
	for _, c := range cables {
		arcs = append(arcs, arc{c.A.Host, c.B.Host}, arc{c.B.Host, c.A.Host})
	}
	// The variables are each arc's unused capacity, each sender's traffic on each arc, and last the rate.
	traffic := func(sender, arc int) int { return (1+sender)*len(arcs) + arc }
	rate := traffic(len(hosts), 0)
	equations := mat.NewDense(len(arcs)+len(hosts)*(len(hosts)-1), rate+1, nil)
	var sums []float64

	// An arc's traffic and its unused capacity make one cable.
	for i := range arcs {
		row := equations.RawRowView(len(sums))
		row[i] = 1
		for sender := range hosts {
			row[traffic(sender, i)] = 1
		}
		sums = append(sums, 1)
	}

	// Of each sender's traffic, every other host keeps the rate and passes on the rest.
	for sender, name := range hosts {
		for _, host := range hosts {
			if host == name {
				continue
			}
			row := equations.RawRowView(len(sums))
			row[rate] = -1
			for i, a := range arcs {
				switch host {
				case a.to:
					row[traffic(sender, i)] = 1
				case a.from:
					row[traffic(sender, i)] = -1
				}
			}
			sums = append(sums, 0)
		}
	}

	// The solver minimises.
	costs := make([]float64, rate+1)
	costs[rate] = -1
	least, _, err := lp.Simplex(costs, equations, sums, 1e-9, nil)
	if err != nil {
		return 0, fmt.Errorf("the linear program for %d hosts: %w", len(hosts), err)
	}
	return -least, nil
}
