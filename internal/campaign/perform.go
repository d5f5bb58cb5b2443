package campaign

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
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
		switch j.Time, j.OtherTraffic = now(), traffic.before(j.egress); {
		case r.plan.SkipAbove > 0 && j.OtherTraffic > r.plan.SkipAbove:
			j.Status, j.Reason = history.Skipped, fmt.Sprintf("%s carried %v, which is above skip_above", j.egress, j.OtherTraffic)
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

// measureThroughput returns the payload that it put on the wire, with the warm-up and what was sent again.
func (j *job) measureThroughput(ctx context.Context) (payload uint64) {
	options := throughput.Options{Interval: time.Second}
	options.Duration, options.Omit, options.Parallel, options.Reverse = j.test.Time, j.test.WarmUp, j.test.Streams, j.test.Direction == throughput.Receive
	options.Window, options.TOS, options.Congestion = int(j.test.Window), int(j.test.DSCP)<<2, j.test.Congestion
	transfer := throughput.Run(ctx, []throughput.Target{j.server()}, options).Transfers[0]
	const segment = 1448
	for _, interval := range transfer.Intervals {
		// A round trip's worth is on its way at the end.
		inFlight := transfer.RoundTrip / float64(len(transfer.Intervals))
		payload += uint64(float64(interval.Rate)/8*(interval.End-interval.Start+inFlight)) + uint64(segment*interval.Retransmits)
	}
	if transfer.Seconds > 0 {
		j.Limit = &transfer.Limit
	}
	if transfer.Error != "" {
		j.fail(errors.New(transfer.Error))
	} else {
		j.Goodput, j.Seconds, j.RoundTrip, j.Retransmits = transfer.Goodput, transfer.Seconds, &transfer.RoundTrip, transfer.Retransmits
	}
	return payload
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
