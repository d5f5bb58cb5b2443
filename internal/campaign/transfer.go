package campaign

import (
	"context"
	"errors"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

func (r *runner) measureTransfer(ctx context.Context, t *turn, j *job, party string, traffic *traffic) error {
	options := j.transferOptions()
	options.Party = party
	options.Alone = t.polite
	if !r.plan.AtOnce {
		greeted := t.stepAsideIfLate()
		options.Connected = func() {
			if greeted() {
				traffic.restart()
				j.Time = now()
			}
		}
	}

	transfer := j.transfer(ctx, options)
	if deferralOf(transfer) != nil {
		return deferralOf(transfer)
	}
	j.takeTransfer(transfer)
	traffic.claim(j, payloadOf(transfer))

	// TCP loses packets in a queue that it has filled itself, too. At a gentle rate, only the path's own loss is left.
	retransmitted := retransmitShare(transfer)
	if retransmitted != nil && *retransmitted >= float64(r.plan.Loss) && !j.Shared {
		const mostGentle = 100 * fabric.Mbit
		options.Connected = nil
		options.Omit = 0
		options.Duration = time.Second
		options.Parallel = 1
		options.Length = 8 << 10
		options.Rate = min(*transfer.Goodput/2, mostGentle)
		gentle := j.transfer(ctx, options)
		traffic.claim(j, payloadOf(gentle))
		// If this fails, the path's loss is unknown. The first test's retransmits would blame a sound path.
		j.LossShare = retransmitShare(gentle)
		return deferralOf(gentle)
	}
	return nil
}

// deferralOf is the server's word that a test must wait, if it has said so.
func deferralOf(t throughput.Transfer) error {
	for _, err := range []error{iperf3.ErrTurnTaken, iperf3.ErrInUse} {
		if t.Error == err.Error() {
			return err
		}
	}
	return nil
}

func (j *job) transferOptions() (options throughput.Options) {
	test := j.test
	options.Interval = time.Second
	options.Duration = test.Time
	options.Omit = test.WarmUp
	options.UDP = test.Kind == plan.UDP
	options.Rate = test.Rate
	options.Parallel = test.Streams
	options.Reverse = test.Direction == throughput.Receive
	options.Window = int(test.Window)
	options.TOS = int(test.DSCP) << 2
	options.Congestion = test.Congestion
	return options
}

func (j *job) transfer(ctx context.Context, options throughput.Options) throughput.Transfer {
	return throughput.Run(ctx, []throughput.Target{j.server()}, options).Transfers[0]
}

func (j *job) takeTransfer(t throughput.Transfer) {
	j.Moved = len(t.MovedTo) > 0
	j.Shared = t.Shared
	j.LossShare = nil
	if t.Seconds > 0 {
		// The remedies name the flags of `measure throughput`.
		keys := strings.NewReplacer("--bitrate", "the test's `rate`", "--window", "the test's `window`")
		j.Limit = &t.Limit
		j.Limit.Remedy = keys.Replace(j.Limit.Remedy)
		if j.test.Kind == plan.UDP && j.Limit.Cause == diagnose.ReceiveBuffer {
			// A UDP test takes no `window`.
			j.Limit.Remedy = "raise net.core.rmem_default on the receiver, or lower the test's `rate`"
		}
	}
	if t.UDP != nil {
		j.LossShare = &t.UDP.LossShare
		j.Jitter = t.UDP.Jitter
	}

	switch t.Error {
	case "":
		j.Goodput = t.Goodput
		j.Seconds = t.Seconds
		j.RoundTrip = t.RoundTrip
		j.Retransmits = t.Retransmits
	case iperf3.ErrBusy.Error():
		j.Status = history.Skipped
		j.Reason = "the server was busy with another client's test"
	default:
		j.fail(errors.New(strings.ReplaceAll(t.Error, "--window", "the test's `window`")))
	}
}

// retransmitShare is nil unless a TCP test has ended well.
func retransmitShare(t throughput.Transfer) *float64 {
	if t.Error != "" || t.Retransmits == nil {
		return nil
	}
	delivered := float64(*t.Received) / float64(max(1, t.Segment))
	retransmitted := float64(*t.Retransmits)
	return new(retransmitted / (delivered + retransmitted))
}

// payloadOf is what a test put on the wire: its result, its warm-up, its retransmits,
// and what was in flight at the end.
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
