package latency

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// Step is the pings beside one level of load.
type Step struct {
	Name string `json:"name"`
	// Offered is nil where TCP takes what it can, and Goodput where there is no load.
	Offered *fabric.Rate `json:"offered_bps"`
	Goodput *fabric.Rate `json:"goodput_bps"`
	Summary
}

// Load is a bulk flow to put beside the pings.
type Load struct {
	Server throughput.Target
	// Base has the flow's address family, direction, mark and congestion control.
	Base throughput.Options
	// Progress is told of each step as it starts.
	Progress func(name string)
}

// settleTime lets a flow reach its rate before the pings start, and outlast them.
const settleTime = 500 * time.Millisecond

// UnderLoad pings for options.Duration at each step from an idle path to an overloaded one.
// It finds the capacity with plain TCP, takes parts of it with paced TCP, and exceeds it with UDP, since TCP would give
// way. With an error, the steps so far still hold.
func UnderLoad(ctx context.Context, to netip.Addr, options Options, load Load) (all Series, steps []Step, err error) {
	var series []Series
	step := func(name string, at int, change func(*iperf3.Test)) {
		if err != nil {
			return
		}
		load.Progress(name)
		var s Step
		var pings Series
		pings, s, err = load.beside(ctx, to, options, change)
		if err == nil {
			s.Name = name
			steps = slices.Insert(steps, at, s)
			series = slices.Insert(series, at, pings)
		}
	}
	step("idle", 0, nil)
	step("full, TCP", 1, func(*iperf3.Test) {})
	part := func(percent fabric.Rate) fabric.Rate {
		return max(16*fabric.Kbit, *steps[len(steps)-1].Goodput*percent/100)
	}
	for i, percent := range []fabric.Rate{10, 50, 75, 90} {
		step(fmt.Sprintf("%d%%", int(percent)), 1+i, func(test *iperf3.Test) { test.KernelRate = part(percent) })
	}

	step("125%, UDP", len(steps), func(test *iperf3.Test) {
		// One socket's buffer is smaller than most queues, and would hold its sender back before they overflow.
		const sockets = 16
		test.UDP = true
		test.Parallel = sockets
		test.Rate = part(125) / sockets
	})
	for _, pings := range series {
		all.Interval = pings.Interval
		all.Trips = append(all.Trips, pings.Trips...)
	}
	return all, steps, err
}

func (l Load) beside(
	ctx context.Context, to netip.Addr, options Options, change func(*iperf3.Test),
) (Series, Step, error) {
	if change == nil {
		series, err := Ping(ctx, to, options)
		return series, Step{Offered: new(fabric.Rate(0)), Summary: series.Summary()}, errors.Join(err, ctx.Err())
	}
	test := l.Base
	test.Parallel = 1
	test.Duration = options.Duration + 2*settleTime
	test.Interval = settleTime
	change(&test.Test)
	running := make(chan struct{}, 1)
	ended := make(chan throughput.Result, 1)
	test.Progress = func(string, throughput.Direction, throughput.Interval) {
		select {
		case running <- struct{}{}:
		default:
		}
	}
	go func() { ended <- throughput.Run(ctx, []throughput.Target{l.Server}, test) }()
	select {
	case result := <-ended:
		return Series{}, Step{}, cmp.Or(result.Err(), errors.New("the load ended at once"))
	case <-running:
	}

	series, err := Ping(ctx, to, options)
	result := <-ended
	step := Step{Goodput: result.Goodput, Summary: series.Summary()}
	udp := result.Transfers[0].UDP
	if udp != nil {
		step.Offered = &udp.Offered
	} else if test.KernelRate > 0 {
		step.Offered = &test.KernelRate
	}
	return series, step, errors.Join(err, result.Err())
}
