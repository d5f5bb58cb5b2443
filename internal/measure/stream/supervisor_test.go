package stream

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/fabric"
)

// idlePair has a receiver, and a sender that is never run.
func idlePair(t *testing.T, options Options) (sender, receiver *Group) {
	options.Length = 1000
	sender = &Group{Options: options}
	receiver = &Group{Options: options}
	join(t, sender, Send, receiver, Receive)
	return sender, receiver
}

func TestSilenceIsAStallOnlyBeyondTheStallTimeoutAndTheGapBetweenWrites(t *testing.T) {
	for _, test := range []struct {
		rate    fabric.Rate
		idle    time.Duration
		stalled bool
	}{
		{0, 7 * time.Second, false},
		{0, 9 * time.Second, true},
		// One write in 10 s.
		{800, 17 * time.Second, false},
		{800, 19 * time.Second, true},
	} {
		_, receiver := idlePair(t, Options{Rate: test.rate})
		plan := patient()
		plan.StallTimeout = 8 * time.Second
		v := newSupervisor(receiver, plan)
		check(t, v.sample(v.zero))
		err := v.sample(v.zero.Add(test.idle))
		if errors.Is(err, ErrStalled) != test.stalled {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestASenderOfUDPGoesByTheControlConnection(t *testing.T) {
	for silence, stalled := range map[time.Duration]bool{time.Second: false, time.Hour: true} {
		sender, _ := idlePair(t, Options{UDP: true})
		plan := patient()
		plan.Silence = func() time.Duration { return silence }
		v := newSupervisor(sender, plan)
		err := v.sample(v.zero.Add(time.Hour))
		if errors.Is(err, ErrStalled) != stalled {
			t.Errorf("after %v of silence: got %v", silence, err)
		}
	}
}

func TestALateIntervalDoesNotShiftTheNext(t *testing.T) {
	const ms = time.Millisecond
	v := supervisor{Plan: Plan{Interval: time.Second}, zero: time.Unix(1000, 0), shown: make([]counts, 1)}
	for shown, want := range map[time.Duration]time.Duration{-1990 * ms: -1000 * ms, 0: 1000 * ms, 1300 * ms: 2000 * ms} {
		v.shown[0].At = v.zero.Add(shown)
		got := v.nextInterval()
		if got != want {
			t.Errorf("after one at %v: got %v, want %v", shown, got, want)
		}
	}
}

func TestAResetStreamEndsTheTestWithAReport(t *testing.T) {
	sender, receiver := idlePair(t, Options{})
	receiver.Close()
	reports, err := sender.Run(t.Context(), patient())
	if fmt.Sprint(err) != "the other end reset a stream" || len(reports) != 1 {
		t.Errorf("got %d reports, %v", len(reports), err)
	}
}

func TestThePeersReasonGoesBeforeAStreamsError(t *testing.T) {
	reason := errors.New("the server is stopping")
	ctx, stop := context.WithCancelCause(t.Context())
	stop(reason)
	err := explained(ctx, syscall.ECONNRESET)
	if !errors.Is(err, reason) {
		t.Error(err)
	}
}

func TestAWatcherEndsTheTestAndSeesItsLastInterval(t *testing.T) {
	_, receiver := idlePair(t, Options{})
	enough := errors.New("enough")
	var seen []Interval
	plan := patient()
	plan.Interval = time.Millisecond
	plan.Watch = func(interval Interval) error {
		seen = append(seen, interval)
		return enough
	}
	_, err := receiver.Run(t.Context(), plan)
	if !errors.Is(err, enough) || len(seen) != 2 || seen[0].Cut || !seen[1].Cut || seen[0].To != seen[1].From {
		t.Errorf("got %v after %d intervals", err, len(seen))
	}
}
