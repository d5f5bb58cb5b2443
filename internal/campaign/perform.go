package campaign

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/throughput"
)

const pingSize = 56

// perform runs one test against some sites at once, and keeps the results.
func (r *runner) perform(ctx context.Context, jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	traffic := watchTraffic(ctx, jobs)
	together(jobs, func(_ int, j *job) {
		started := time.Now()
		j.Time, j.OtherTraffic = now(), traffic.before(j.egress)
		switch {
		case r.plan.SkipAbove > 0 && j.OtherTraffic > r.plan.SkipAbove:
			j.Status, j.Reason = history.Skipped, fmt.Sprintf("this host carried %v, which is above skip_above", j.OtherTraffic)
		case j.test.Kind == plan.Throughput:
			traffic.claim(j, j.measureThroughput(ctx))
		case j.test.Kind == plan.Latency:
			j.fail(j.measureLatency(ctx))
		default:
			traffic.claim(j, j.copy(ctx, filepath.Dir(r.plan.Path)))
		}
		if j.Seconds == 0 && j.Status != history.Skipped {
			j.Seconds = time.Since(started).Round(time.Millisecond).Seconds()
		}
		// Copies end far apart, and one that is finished must not wait to be stored.
		if j.test.Kind == plan.Copy && len(jobs) > 1 {
			r.keep(ctx, j)
		}
	})
	if jobs[0].test.Kind == plan.Copy && len(jobs) > 1 {
		return
	}
	for _, j := range jobs {
		j.OtherTraffic = max(j.OtherTraffic, traffic.during(j.egress))
	}
	for _, j := range jobs {
		r.keep(ctx, j)
	}
}

// measureThroughput returns the payload that it moved.
func (j *job) measureThroughput(ctx context.Context) uint64 {
	options := throughput.Options{Interval: time.Second}
	options.Duration, options.Omit, options.Parallel, options.Reverse = j.test.Time, j.test.WarmUp, j.test.Streams, j.test.Direction == throughput.Receive
	options.Window, options.TOS, options.Congestion = int(j.test.Window), int(j.test.DSCP)<<2, j.test.Congestion
	transfer := throughput.Run(ctx, []throughput.Target{j.server()}, options).Transfers[0]
	if transfer.Seconds > 0 {
		j.Limit = &transfer.Limit
	}
	switch transfer.Error {
	case "":
		j.Goodput, j.Seconds, j.RoundTrip, j.Retransmits = transfer.Goodput, transfer.Seconds, &transfer.RoundTrip, transfer.Retransmits
	case iperf3.ErrBusy.Error():
		j.Status, j.Reason = history.Skipped, "the server was busy with another client's test"
	default:
		j.fail(errors.New(strings.ReplaceAll(transfer.Error, "--window", "the test's `window`")))
	}
	return payloadOf(transfer)
}

// payloadOf is what a test put on the wire: its result, its warm-up, what it sent again, and what was on its way at the end.
func payloadOf(t throughput.Transfer) uint64 {
	const segment, queueTime = 1448, 0.02
	var bytes float64
	for _, interval := range t.Intervals {
		if interval.Start < 0 {
			bytes += float64(interval.Rate)/8*(interval.End-interval.Start) + segment*float64(interval.Retransmits)
		}
	}
	if t.Goodput != nil {
		bytes += float64(*t.Goodput) / 8 * (t.Seconds + t.RoundTrip + queueTime)
	}
	if t.Retransmits != nil {
		bytes += segment * float64(*t.Retransmits)
	}
	return uint64(bytes)
}

func (j *job) measureLatency(ctx context.Context) error {
	const interval = 50 * time.Millisecond
	series, err := latency.Ping(ctx, j.addr, latency.Options{
		Interval: interval, Count: int(j.test.Time / interval), Timeout: 2 * time.Second, Size: pingSize, TOS: int(j.test.DSCP) << 2,
	})
	summary := series.Summary()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	} else if summary.Received == 0 {
		return errNoPing
	}
	j.RoundTrip, j.LossShare = summary.P50, &summary.LossShare
	return nil
}
