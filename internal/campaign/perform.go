package campaign

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// perform runs one test against some sites at once, and keeps the results.
func (r *runner) perform(ctx context.Context, jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	traffic, party := watchTraffic(ctx, jobs), rand.Text()
	together(jobs, func(_ int, j *job) {
		started := time.Now()
		j.Time, j.OtherTraffic = now(), traffic.before(j.egress)
		switch {
		case r.plan.SkipAbove > 0 && j.OtherTraffic > r.plan.SkipAbove:
			j.Status, j.Reason = history.Skipped, fmt.Sprintf("this host carried %v, which is above skip_above", j.OtherTraffic)
		case j.test.Kind == plan.Throughput || j.test.Kind == plan.UDP:
			traffic.claim(j, j.measureThroughput(ctx, r.throughputOptions(j, party, traffic)))
		case j.test.Kind == plan.Latency:
			j.fail(j.measureLatency(ctx))
		case j.test.Kind == plan.OneWay:
			j.fail(j.measureOneWay(ctx))
		case j.test.Kind == plan.Path:
			j.fail(j.measurePath(ctx))
		default:
			links := throughput.WatchLinks(j.addr)
			payload := j.copy(ctx, filepath.Dir(r.plan.Path))
			j.Moved = len(links.MovedTo(j.test.Direction, payload)) > 0
			traffic.claim(j, payload)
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

// greetingTime is how long a site may keep the turn while its server does not greet.
const greetingTime = time.Second

func (r *runner) throughputOptions(j *job, party string, traffic *traffic) (options throughput.Options) {
	test := j.test
	options.Interval, options.Duration, options.Omit = time.Second, test.Time, test.WarmUp
	options.UDP, options.Rate = test.Kind == plan.UDP, test.Rate
	options.Parallel, options.Reverse = test.Streams, test.Direction == throughput.Receive
	options.Window, options.TOS, options.Congestion = int(test.Window), int(test.DSCP)<<2, test.Congestion
	options.Party = party
	// Sites that are tested at once must not wait for anything.
	if r.plan.AtOnce {
		return options
	}
	options.Alone = true
	// An open port does not show that its server is stuck.
	steppedAside := make(chan struct{})
	stepAside := time.AfterFunc(greetingTime, func() {
		<-r.turn
		close(steppedAside)
	})
	options.Connected = func() {
		if !stepAside.Stop() {
			<-steppedAside
			r.turn <- struct{}{}
			traffic.restart()
			j.Time = now()
		}
	}
	return options
}

// measureThroughput returns the payload that it moved.
func (j *job) measureThroughput(ctx context.Context, options throughput.Options) uint64 {
	transfer := throughput.Run(ctx, []throughput.Target{j.server()}, options).Transfers[0]
	j.Time = j.Time.Add(transfer.Waited).Truncate(time.Millisecond)
	j.Moved, j.Shared = len(transfer.MovedTo) > 0, transfer.Shared
	if transfer.Seconds > 0 {
		j.Limit = &transfer.Limit
	}
	if transfer.UDP != nil {
		j.LossShare, j.Jitter = &transfer.UDP.LossShare, transfer.UDP.Jitter
	}
	switch transfer.Error {
	case "":
		j.Goodput, j.Seconds, j.RoundTrip, j.Retransmits = transfer.Goodput, transfer.Seconds, transfer.RoundTrip, transfer.Retransmits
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
		bytes += float64(*t.Goodput) / 8 * (t.Seconds + *t.RoundTrip + queueTime)
	}
	if t.UDP != nil {
		bytes += float64(t.UDP.Lost) * float64(t.Length)
	}
	if t.Retransmits != nil {
		bytes += segment * float64(*t.Retransmits)
	}
	return uint64(bytes)
}
