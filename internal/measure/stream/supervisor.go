package stream

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
)

// supervisor is the one goroutine that watches a group.
type supervisor struct {
	*Group
	Plan
	ended   chan error
	running int

	// zero is the end of the warm-up, and shown the totals at the end of the last interval.
	zero       time.Time
	shown      Interval
	progress   int64
	progressed time.Time
}

func (v *supervisor) run(ctx context.Context) error {
	started := time.Now()
	v.zero, v.progressed, v.shown = started.Add(v.Omit), started, v.totals(-v.Omit)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for sampled := started; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-v.ended:
			if v.running--; err != nil {
				return explained(ctx, err)
			}
		case <-timer.C:
		}
		now := time.Now()
		elapsed := now.Sub(v.zero)
		warmedUp := elapsed >= 0 && !v.counting.Load()
		finishing := v.running == 0 || v.spent()
		over := (v.Duration > 0 && elapsed >= v.Duration) || (finishing && v.delivered())
		if err := v.show(elapsed, warmedUp || over); err != nil || over {
			return err
		}
		if warmedUp {
			v.restart()
		} else if now.Sub(sampled) >= diagnose.SampleInterval {
			sampled = now
			if err := v.sample(now); err != nil {
				return err
			}
		}
		timer.Reset(time.Until(v.nextWake(now, sampled, finishing)))
	}
}

// explained prefers the reason that a peer may be sending on the control connection, having closed its streams.
func explained(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(200 * time.Millisecond):
	}
	if errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return errors.New("the other end reset a stream")
	}
	return err
}

func (v *supervisor) nextWake(now, sampled time.Time, finishing bool) time.Time {
	next := sampled.Add(diagnose.SampleInterval)
	if finishing {
		next = now.Add(100 * time.Microsecond)
	}
	if !v.counting.Load() {
		next = fabric.Earliest(next, v.zero)
	} else if v.Duration > 0 {
		next = fabric.Earliest(next, v.zero.Add(v.Duration))
	}
	if v.Interval > 0 {
		next = fabric.Earliest(next, v.zero.Add(v.nextInterval()))
	}
	return next
}

func (v *supervisor) nextInterval() time.Duration { return (v.shown.To + v.Interval).Round(v.Interval) }

func (v *supervisor) restart() {
	for _, s := range v.streams {
		s.history.restart(s)
	}
	v.counting.Store(true)
}

// delivered reports whether the last of a budget or a file has been acknowledged, or answered.
func (v *supervisor) delivered() bool {
	return !slices.ContainsFunc(v.streams, func(s *stream) bool {
		unacknowledged, _ := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ)
		return s.role != Receive && (unacknowledged > 0 || v.running > 0)
	})
}

func (v *supervisor) totals(at time.Duration) Interval {
	total := Interval{To: at}
	for _, s := range v.streams {
		if s.role == Receive {
			total.Received += s.bytes.Load()
		} else if sample := look(s.fd); s.role == Send && !s.UDP {
			total.Sent, total.Retransmits = total.Sent+int64(sample.Arrived()), total.Retransmits+int64(sample.Total_retrans)
		} else {
			total.Sent += s.bytes.Load()
		}
	}
	return total
}

// show passes on an interval that is due. A last one that is very short would be only noise.
func (v *supervisor) show(elapsed time.Duration, last bool) error {
	if v.Interval == 0 || (elapsed < v.nextInterval() && (!last || elapsed-v.shown.To < v.Interval/2)) {
		return nil
	}
	before, now := v.shown, v.totals(elapsed)
	v.shown = now
	return v.Watch(Interval{before.To, now.To, max(0, now.Sent-before.Sent), now.Received - before.Received, now.Retransmits - before.Retransmits})
}

func (v *supervisor) sample(now time.Time) error {
	var progress int64
	hearsData := false
	for _, s := range v.streams {
		if s.role == Send && s.UDP {
			continue
		}
		if hearsData = true; s.UDP {
			progress += s.bytes.Load()
		} else {
			sample := s.history.add(s)
			progress += int64(sample.Bytes_acked + sample.Bytes_received)
		}
	}
	if progress != v.progress {
		v.progress, v.progressed = progress, now
	}
	// A slow rate leaves long gaps between two writes.
	var gap float64
	if rate := fabric.Slower(v.Rate, v.ReadRate); rate > 0 {
		gap = 8 * float64(max(1, v.Burst)*v.Length) / float64(rate)
	}
	if idle := now.Sub(v.progressed); idle > Patience && (v.Silence() > Patience-time.Second || (hearsData && (idle-Patience).Seconds() > gap)) {
		return ErrStalled
	}
	return nil
}
