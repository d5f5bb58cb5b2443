package stream

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

// StallTimeout is how long a peer may give no sign of life, unless a plan says otherwise.
const StallTimeout = 8 * time.Second

// ErrStalled ends a test in which nothing arrives any more.
var ErrStalled = errors.New("no data has got through")

// Group is all streams of one end of a test.
type Group struct {
	Options
	// File, if set, is sent by each stream, or takes what all receive.
	File *os.File
	// ToSend and ToReceive end the test once those that have a limit are spent.
	ToSend, ToReceive Budget
	// LinkSpeed is that of the interface toward the peer, if it is known.
	LinkSpeed fabric.Rate
	// Server says that the peer opened the streams, and ends the test.
	Server bool

	streams  []*stream
	working  sync.WaitGroup
	stopped  atomic.Bool
	counting atomic.Bool

	payload  *os.File
	sourceFD int
	fileSize int64
}

// Socket describes a stream before its payload flows. The buffers are in the kernel's count.
type Socket struct {
	FD                        int
	Role                      Role
	Local, Remote             netip.AddrPort
	SendBuffer, ReceiveBuffer int
	Multipath                 bool
}

// Add takes over a socket that is connected and tuned.
func (g *Group) Add(fd int, role Role) error {
	local, _ := unix.Getsockname(fd)
	remote, _ := unix.Getpeername(fd)
	socket := Socket{
		FD: fd, Role: role, Local: kernel.AddrPort(local), Remote: kernel.AddrPort(remote), Multipath: IsMultipath(fd),
	}
	socket.SendBuffer, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	socket.ReceiveBuffer, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	s := &stream{Group: g, Socket: socket, opened: time.Now(), tos: unknownTOS}
	if role == Ask {
		s.times = hdrhistogram.New(100, longestRequest.Nanoseconds(), 3)
	} else if g.Server && role != Send && !g.UDP {
		s.tos = firstTOS(fd, socket.Remote.Addr().Is4())
	}
	g.streams = append(g.streams, s)
	return g.block(fd)
}

// Sockets lists the streams in the order in which they were added.
func (g *Group) Sockets() (sockets []Socket) {
	for _, s := range g.streams {
		sockets = append(sockets, s.Socket)
	}
	return sockets
}

// Close ends the streams, discards what they have not delivered, and closes the file.
func (g *Group) Close() {
	g.stopped.Store(true)
	for _, s := range g.streams {
		_ = unix.Shutdown(s.FD, unix.SHUT_RDWR) // Wakes its thread.
	}
	g.working.Wait()
	for _, s := range g.streams {
		_ = unix.Close(s.FD)
	}
	g.streams = nil
	for _, file := range []*os.File{g.File, g.payload} {
		if file != nil {
			_ = file.Close()
		}
	}
}

// EndSending lets the peer read each TCP stream that we send to its end.
func (g *Group) EndSending() {
	for _, s := range g.streams {
		if s.Role == Send && !g.UDP {
			_ = unix.Shutdown(s.FD, unix.SHUT_WR)
		}
	}
}

// Budget is for all streams of one direction together. A Limit of zero is none.
type Budget struct {
	Limit int64
	used  atomic.Int64
	// kept follows used, once a receiver has counted and stored the bytes that it claimed.
	kept atomic.Int64
}

func (b *Budget) spent() bool { return b.Limit > 0 && b.used.Load() >= b.Limit }

// claim takes some bytes from a budget, and returns how many of them it had.
func (g *Group) claim(b *Budget, size int) int {
	if b.Limit == 0 || !g.counting.Load() {
		return size
	}
	left := b.Limit - (b.used.Add(int64(size)) - int64(size))
	return int(max(0, min(int64(size), left)))
}

func (g *Group) spent() bool {
	limited := g.ToSend.Limit > 0 || g.ToReceive.Limit > 0
	return limited && g.ToSend.used.Load() >= g.ToSend.Limit && g.ToReceive.kept.Load() >= g.ToReceive.Limit
}

// Plan says how long a test runs, and who watches it.
type Plan struct {
	// Omit is a warm-up that does not count. Duration follows it; zero is no limit.
	Omit, Duration time.Duration
	// Watch is called at each Interval and at the end. It ends the test with an error.
	Interval time.Duration
	Watch    func(Interval) error
	// StallTimeout is how long nothing may arrive.
	StallTimeout time.Duration
	// Silence says how long the peer's host has given no sign of life on the control connection.
	Silence func() time.Duration
}

// Run works the streams until the plan, the budget or the context ends, or one fails. The reports hold even then.
func (g *Group) Run(ctx context.Context, plan Plan) ([]Report, error) {
	if g.ZeroCopy {
		err := g.openSource()
		if err != nil {
			return nil, err
		}
	}

	supervisor := newSupervisor(g, plan)
	for _, s := range g.streams {
		g.working.Go(func() {
			err := s.work()
			s.ended.Store(true)
			supervisor.ended <- err
		})
	}

	err := supervisor.run(ctx)
	if ctx.Err() != nil {
		g.settle()
	}
	last := g.count()
	reports := g.reports(last)
	g.stopped.Store(true)
	_ = supervisor.show(last, true)
	return reports, err
}

// settle gives receivers a moment for what reached this host before the test's end did.
func (g *Group) settle() {
	deadline := time.Now().Add(20 * time.Millisecond)
	unread := func(s *stream) bool {
		size, _ := unix.IoctlGetInt(s.FD, unix.SIOCINQ)
		return s.Role == Receive && size > 0
	}
	for slices.ContainsFunc(g.streams, unread) && time.Now().Before(deadline) {
		time.Sleep(100 * time.Microsecond)
	}
}
