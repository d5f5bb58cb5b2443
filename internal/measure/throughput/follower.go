package throughput

import (
	"context"
	"slices"
	"strings"
	"sync"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
)

// follower runs the test against one server, fills its transfers in, and keeps the caller's observer informed.
type follower struct {
	iperf3.Observer
	options   Options
	transfers []Transfer
	progress  *sync.Mutex
	links     *Links
	sockets   []stream.Socket
	// sent and received count the payload, the warm-up's too.
	sent, received uint64
}

// run takes a client, or the reason that there is none.
func (f *follower) run(ctx context.Context, client *iperf3.Client, err error) {
	var outcome iperf3.Outcome
	if err == nil {
		defer client.Close()
		outcome, err = client.Run(ctx, f.options.Test, f)
	}
	f.Ended(outcome, err)
	for i := range f.transfers {
		t := &f.transfers[i]
		if client != nil {
			t.Address = client.Address().String()
		}
		if outcome.Ours != nil {
			first := i * f.options.Parallel
			f.noteMove(ctx, t, outcome, first)
			t.fill(outcome, first, f.options.File != "")
		}
		t.fail(err)
	}
}

func (f *follower) Asked(setup iperf3.Setup) {
	for i := range f.transfers {
		f.transfers[i].Segment = setup.MSS
	}
	f.Observer.Asked(setup)
}

func (f *follower) Started(sockets []stream.Socket) {
	f.links = WatchLinks(sockets[0].Remote.Addr(), f.options.Device)
	f.sockets = sockets
	f.Observer.Started(sockets)
}

func (f *follower) Passed(seen stream.Interval) {
	f.Observer.Passed(seen)
	f.sent += uint64(seen.Sent)
	f.received += uint64(seen.Received)
	length := seen.To - seen.From
	// A last interval that is very short would be only noise.
	if f.options.Interval == 0 || (seen.Cut && length < f.options.Interval/2) {
		return
	}

	f.progress.Lock()
	defer f.progress.Unlock()
	for i := range f.transfers {
		t := &f.transfers[i]
		interval := Interval{
			seen.From.Seconds(), seen.To.Seconds(), fabric.RateOf(uint64(seen.Sent), length), seen.Retransmits,
		}
		if t.Direction == Receive {
			interval.Rate = fabric.RateOf(uint64(seen.Received), length)
			interval.Retransmits = 0
		}
		t.Intervals = append(t.Intervals, interval)
		if f.options.Progress != nil {
			f.options.Progress(t.Host, t.Direction, interval)
		}
	}
}

func (f *follower) noteMove(ctx context.Context, t *Transfer, outcome iperf3.Outcome, first int) {
	if t.Direction == Exchange {
		return
	}
	payload := f.sent
	last := first + t.Streams
	if t.Direction == Receive {
		payload = f.received
	}

	t.MovedTo = append(f.links.MovedTo(t.Direction, payload), f.links.askAgent(ctx, f.sockets[first:last])...)
	slices.Sort(t.MovedTo)
	t.MovedTo = slices.Compact(t.MovedTo)
	if len(t.MovedTo) == 0 {
		return
	}

	t.note("an agent moved the test to %s; the result does not describe the LAN alone",
		strings.Join(t.MovedTo, " and "))
	var theirs []stream.Report
	if outcome.Theirs != nil {
		theirs = outcome.Theirs[first:last]
	}

	rebase(outcome.Ours[first:last], theirs, t.MovedTo)
	for _, report := range outcome.Ours[first:last] {
		if report.Details.Sender != nil {
			t.MovedRoundTrip = max(t.MovedRoundTrip, report.Details.Sender.RoundTrip)
		}
	}
}
