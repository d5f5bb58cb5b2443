package stream

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Patience is how long a peer may give no sign of life.
const Patience = 8 * time.Second

// ErrStalled ends a test in which nothing arrives any more.
var ErrStalled = fmt.Errorf("no data has got through for %v", Patience)

// Group is all streams of one end of a test.
type Group struct {
	Options
	// File, if set, is sent by each stream, or takes what all receive.
	File *os.File
	// Budget, if above zero, ends the test once the streams together have sent or received so much.
	Budget int64
	// LinkSpeed is that of the interface toward the peer, if it is known.
	LinkSpeed fabric.Rate

	streams  []*stream
	working  sync.WaitGroup
	stopped  atomic.Bool
	counting atomic.Bool
	used     atomic.Int64

	payload  *os.File
	sourceFD int
	fileSize int64
}

// Add takes over a socket that is connected and tuned.
func (g *Group) Add(fd int, role Role) error {
	s := &stream{Group: g, fd: fd, role: role, opened: time.Now(), tos: unknownTOS}
	if role == Ask {
		s.times = hdrhistogram.New(100, longestRequest.Nanoseconds(), 3)
	} else if role != Send && !g.UDP {
		s.tos = firstTOS(fd)
	}
	g.streams = append(g.streams, s)
	return g.block(fd)
}

// Close ends the streams, and discards what they have not delivered.
func (g *Group) Close() {
	g.stopped.Store(true)
	for _, s := range g.streams {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // Wakes its thread.
	}
	g.working.Wait()
	for _, s := range g.streams {
		_ = unix.Close(s.fd)
	}
	if g.streams = nil; g.payload != nil {
		_ = g.payload.Close()
	}
}

// EndSending lets the peer read each TCP stream that we send to its end.
func (g *Group) EndSending() {
	for _, s := range g.streams {
		if s.role == Send && !g.UDP {
			_ = unix.Shutdown(s.fd, unix.SHUT_WR)
		}
	}
}

// claim takes some bytes from the budget, and returns how many of them it had.
func (g *Group) claim(size int) int {
	if g.Budget == 0 || !g.counting.Load() {
		return size
	}
	return int(max(0, min(int64(size), g.Budget-g.used.Add(int64(size))+int64(size))))
}

func (g *Group) spent() bool { return g.Budget > 0 && g.used.Load() >= g.Budget }

// Plan says how long a test runs, and who watches it.
type Plan struct {
	// Omit is a warm-up that does not count. Duration follows it; zero is no limit.
	Omit, Duration time.Duration
	// Watch, if set, is called at each Interval, and ends the test with an error.
	Interval time.Duration
	Watch    func(Interval) error
	// Silence says how long the peer's host has given no sign of life on the control connection.
	Silence func() time.Duration
}

// Interval is what this end saw in one part of a test. Times count from the end of the warm-up.
type Interval struct {
	From, To time.Duration
	// Sent is what the peer has acknowledged, or for UDP what was offered.
	Sent, Received, Retransmits int64
}

// Run works the streams until the plan, the budget or the context ends, or one fails. The reports hold even then.
func (g *Group) Run(ctx context.Context, plan Plan) ([]Report, error) {
	if g.ZeroCopy {
		if err := g.openSource(); err != nil {
			return nil, err
		}
	}
	for _, s := range g.streams {
		s.history.restart(s)
	}
	g.counting.Store(plan.Omit == 0)
	ended := make(chan error, len(g.streams))
	for _, s := range g.streams {
		g.working.Go(func() { ended <- s.work() })
	}
	err := (&supervisor{Group: g, Plan: plan, ended: ended, running: len(g.streams)}).run(ctx)
	if ctx.Err() != nil {
		g.settle()
	}
	reports := g.reports()
	g.stopped.Store(true)
	return reports, err
}

// settle gives receivers a moment for what reached this host before the test's end did.
func (g *Group) settle() {
	deadline := time.Now().Add(20 * time.Millisecond)
	unread := func(s *stream) bool {
		size, _ := unix.IoctlGetInt(s.fd, unix.SIOCINQ)
		return s.role == Receive && size > 0
	}
	for slices.ContainsFunc(g.streams, unread) && time.Now().Before(deadline) {
		time.Sleep(100 * time.Microsecond)
	}
}
