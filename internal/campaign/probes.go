package campaign

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/oneway"
	"lightpath/internal/measure/route"
)

const pingSize = 56

func (j *job) measureLatency(ctx context.Context) error {
	// A usual test then has 100 pings, and can see a loss of 1%.
	const interval = 20 * time.Millisecond
	series, err := latency.Ping(ctx, j.addr, latency.Options{
		Interval: interval,
		Count:    int(j.test.Time / interval),
		Timeout:  2 * time.Second,
		Size:     pingSize,
		TOS:      int(j.test.DSCP) << 2,
	})
	summary := series.Summary()
	err = errors.Join(err, ctx.Err())
	if err != nil {
		return err
	}
	if summary.Received == 0 {
		return errNoPing
	}
	j.RoundTrip = summary.P50
	j.LossShare = &summary.LossShare
	return nil
}

func (j *job) measureOneWay(ctx context.Context) error {
	options := oneway.Usual
	options.Count = int(j.test.Time / options.Interval)
	options.TOS = int(j.test.DSCP) << 2
	options.ClockError = j.test.ClockError
	result, err := oneway.Measure(ctx, j.reflector(), options)
	if err != nil {
		return err
	}
	j.RoundTrip = &result.RoundTrip.P50
	j.LossShare = &result.LossShare
	j.Forward = wayOf(result.Forward)
	j.Backward = wayOf(result.Backward)
	if result.Clocks.Synchronized {
		j.ClockError = result.Clocks.Error
	}
	return nil
}

func wayOf(d oneway.Direction) *history.Way {
	way := &history.Way{
		Variation: d.Variation.P99, LossShare: d.LossShare, Duplicates: d.Duplicates, Reordered: d.Reordered,
	}
	if d.Delay != nil {
		way.Delay = &d.Delay.P50
	}
	return way
}

func (j *job) measurePath(ctx context.Context) error {
	// Finding the hop at which a loss starts takes minutes, and is left to `measure path`.
	options := route.Options{
		Count: 100, Interval: 10 * time.Millisecond, TOS: int(j.test.DSCP) << 2, Progress: func(string) {},
	}
	result, err := route.Trace(ctx, j.Address, j.addr, options)
	for _, hop := range result.Hops {
		slices.Sort(hop.Addresses)
		j.Route = append(j.Route, cmp.Or(strings.Join(hop.Addresses, history.Either), "*"))
	}

	err = cmp.Or(err, ctx.Err())
	if err != nil {
		return err
	}
	if !result.Reached || result.Hops[len(result.Hops)-1].P50 == nil {
		return errNoPing
	}

	host := result.Hops[len(result.Hops)-1]
	j.RoundTrip = host.P50
	j.LossShare = host.LossShare
	j.MTU = result.MTU.Bytes
	j.BlackHole = result.MTU.BlackHole
	return nil
}
