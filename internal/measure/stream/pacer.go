package stream

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

const (
	// Time that a stream has lost is made up, within limits, at no more than twice the rate.
	longestDebt = 200 * time.Millisecond
	// A thread that wakes late, on a busy host, may send this much of its time's worth at once.
	longestBurst = 2 * time.Millisecond
)

// pacer spaces one stream's writes evenly.
type pacer struct {
	rate          fabric.Rate
	due, earliest time.Time
	stopped       *atomic.Bool
}

// spend returns when the next write is due, after one of some bytes.
func (p *pacer) spend(bytes int) {
	if p.rate == 0 {
		return
	}
	now := time.Now()
	gap := time.Duration(8e9 * float64(bytes) / float64(p.rate))
	if p.due.IsZero() {
		p.due = now
		p.earliest = now
	}
	p.due = latest(p.due, now.Add(-longestDebt)).Add(gap)
	p.earliest = latest(p.earliest, now.Add(-longestBurst/2)).Add(gap / 2)
	// Go's own timers can be a millisecond late.
	for until := latest(p.due, p.earliest); until.After(now) && !p.stopped.Load(); now = time.Now() {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(min(until.Sub(now), wakeInterval).Nanoseconds())), nil)
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
