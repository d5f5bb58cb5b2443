package main

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"lightpath/internal/lab"
)

// bystanders compares a host whose agent has no path with a host that has no agent,
// and two of the latter with each other.
func bystanders(b *bench) error {
	const without, control, with = "No agent", "No agent, again", "Agent"
	contenders := []struct {
		column string
		option option
	}{{without, noAgents}, {control, noAgents}, {with, func(o *lab.Options) { o.Idle = []string{"b"} }}}
	rates := b.table("Unshaped links", 0)
	ratios := b.table("Against no agent, with 95% confidence", 3)
	for _, load := range []struct {
		row  string
		args []string
		rate func(iperf3Report) float64
	}{
		{"Bulk TCP, Mb/s", nil, iperf3Report.megabits},
		{"64-byte UDP, thousands sent a second", []string{"-u", "-b", "0", "-l", "64"}, func(r iperf3Report) float64 {
			return r.Sent.Packets / r.Sent.Seconds / 1000
		}},
	} {
		var turns []func() error
		for _, c := range contenders {
			l, err := b.up(cable, unshaped, c.option)
			if err != nil {
				return err
			}
			turns = append(turns, func() error {
				// Where the scheduler puts the two ends matters more than anything measured here.
				report, err := b.iperf3(l, append(load.args, "-t", "1", "-A", "0,1")...)
				rates.add(load.row, c.column, load.rate(report))
				return err
			})
		}
		err := interleave(4*b.runs, turns...)
		if err != nil {
			return err
		}
		for _, column := range []string{control, with} {
			mean, low, high := pairedRatio(rates.find(load.row, column).Samples, rates.find(load.row, without).Samples)
			ratios.add(load.row+": "+column, "Ratio", mean)
			ratios.add(load.row+": "+column, "At least", low)
			ratios.add(load.row+": "+column, "At most", high)
		}
	}
	return nil
}

// pairedRatio is the geometric mean of the ratios of each round, and its interval by Student's t.
func pairedRatio(above, below []float64) (mean, low, high float64) {
	var logs []float64
	for i := range above {
		logs = append(logs, math.Log(above[i]/below[i]))
	}
	count := float64(len(logs))
	middle, deviation := stat.MeanStdDev(logs, nil)
	reach := distuv.StudentsT{Sigma: 1, Nu: count - 1}.Quantile(0.975) * stat.StdErr(deviation, count)
	return math.Exp(middle), math.Exp(middle - reach), math.Exp(middle + reach)
}
