package stream

import (
	"context"
	"errors"
	"fmt"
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

	// zero is the end of the warm-up, and shown the counters at the end of the last interval.
	zero       time.Time
	shown      []counts
	progress   int64
	progressed time.Time
}

func newSupervisor(g *Group, plan Plan) *supervisor {
	v := &supervisor{Group: g, Plan: plan, ended: make(chan error, len(g.streams)), running: len(g.streams)}
	v.restart(g.count())
	v.progressed = v.shown[0].At
	v.zero = v.progressed.Add(plan.Omit)
	g.counting.Store(plan.Omit == 0)
	return v
}

func (v *supervisor) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for sampled := time.Now(); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-v.ended:
			v.running--
			if err != nil {
				return explained(ctx, err)
			}
		case <-timer.C:
		}
		now := time.Now()
		elapsed := now.Sub(v.zero)
		// A server whose file has ended still waits for the client's word.
		finishing := !v.Server && (v.running == 0 || v.spent())
		var err error
		switch {
		case (v.Duration > 0 && elapsed >= v.Duration) || (finishing && v.delivered()):
			return nil
		case elapsed >= 0 && !v.counting.Load():
			err = v.endWarmUp()
		case v.Interval > 0 && elapsed >= v.nextInterval():
			err = v.show(v.count(), false)
		case now.Sub(sampled) >= diagnose.SampleInterval:
			sampled = now
			err = v.sample(now)
		}
		if err != nil {
			return err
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

func (v *supervisor) nextInterval() time.Duration {
	return (v.shown[0].At.Sub(v.zero) + v.Interval).Round(v.Interval)
}

func (v *supervisor) restart(now []counts) {
	v.shown = now
	for i, s := range v.streams {
		s.history.restart(s, now[i])
	}
}

func (v *supervisor) endWarmUp() (err error) {
	now := v.count()
	if v.Interval > 0 {
		err = v.show(now, true)
	}
	v.restart(now)
	v.counting.Store(true)
	return err
}

// delivered reports whether the last of a budget or a file has been acknowledged, or answered.
func (v *supervisor) delivered() bool {
	return !slices.ContainsFunc(v.streams, func(s *stream) bool {
		unacknowledged, _ := unix.IoctlGetInt(s.FD, unix.SIOCOUTQ)
		return s.Role != Receive && (unacknowledged > 0 || !s.ended.Load())
	})
}

// show passes on what has happened since it was last called.
func (v *supervisor) show(now []counts, cut bool) error {
	interval := v.between(v.shown, now)
	interval.From = v.shown[0].At.Sub(v.zero)
	interval.To = now[0].At.Sub(v.zero)
	interval.WarmUp = !v.counting.Load()
	interval.Cut = cut
	v.shown = now
	return v.Watch(interval)
}

func (v *supervisor) sample(now time.Time) error {
	var progress int64
	hearsData := false
	for _, s := range v.streams {
		if s.Role == Send && s.UDP {
			continue
		}
		hearsData = true
		if s.UDP || s.Multipath {
			progress += s.bytes.Load()
		} else {
			sample := s.history.add(s)
			progress += int64(sample.Bytes_acked + sample.Bytes_received)
		}
	}
	if progress != v.progress {
		v.progress = progress
		v.progressed = now
	}

	// A slow rate leaves long gaps between two writes.
	var gap float64
	rate := fabric.Slower(v.Rate, v.ReadRate)
	if rate > 0 {
		gap = 8 * float64(max(1, v.Burst)*v.Length) / float64(rate)
	}

	idle := now.Sub(v.progressed)
	// The control connection's signs of life come only once a second.
	longest := max(v.StallTimeout, StallTimeout)
	peerGone := idle > longest && v.Silence() > longest-time.Second
	finished := v.running == 0 && v.delivered()
	starved := hearsData && !finished && (idle-v.StallTimeout).Seconds() > gap
	if peerGone || starved {
		return fmt.Errorf("%w for %v", ErrStalled, v.StallTimeout)
	}
	return nil
}
