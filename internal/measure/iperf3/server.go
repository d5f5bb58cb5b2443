package iperf3

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

const (
	// Connections that have not sent their cookie yet: in all, and from one address.
	maxPending, maxPendingEach = 4096, 2*MaxStreams + 16
	// maxAllStreams bounds the threads, of which each stream has one.
	maxAllStreams = 4096
)

// Limits are what a server allows.
type Limits struct {
	Clients, Streams int
	Duration         time.Duration
	// Rate is that of one test, all streams together. Zero is no limit.
	Rate fabric.Rate
	// Allow lists the clients' networks. With none, anyone is served.
	Allow []netip.Prefix
}

// DefaultLimits are far above what usual tests need.
var DefaultLimits = Limits{Clients: 16, Streams: MaxStreams, Duration: time.Hour}

// Server serves several tests at once, on one port.
type Server struct {
	limits    Limits
	log       *slog.Logger
	listener  *net.TCPListener
	datagrams *datagramPort

	mu sync.Mutex
	// sessions are keyed by cookie.
	sessions   map[string]*session
	allStreams int
	pending    map[netip.Addr]int
	allPending int
}

// Listen opens the port for TCP and UDP.
func Listen(address string, limits Limits, log *slog.Logger) (*Server, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_SAVE_SYN, 1) })
	}}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose an address of this host and a free port", err)
	}
	s := &Server{limits: limits, log: log, listener: listener.(*net.TCPListener), sessions: map[string]*session{}, pending: map[netip.Addr]int{}}
	if s.datagrams, err = listenDatagrams(listener.Addr().String()); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("%w; choose a port that is free for UDP too", err)
	}
	return s, nil
}

// Address is where the server listens.
func (s *Server) Address() netip.AddrPort { return addrPortOf(s.listener.Addr()) }

// Serve runs until the context ends, and tells the clients of running tests.
func (s *Server) Serve(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	context.AfterFunc(ctx, func() { _, _ = s.listener.Close(), s.datagrams.conn.Close() })
	serving.Go(s.datagrams.serve)
	// The order of accepting, not of the cookies' arrival, gives each stream its direction.
	for order := 0; ; order++ {
		switch conn, err := s.listener.AcceptTCP(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // Out of descriptors, until some connection ends.
		case !s.countPending(addrPortOf(conn.RemoteAddr()).Addr(), +1):
			_ = conn.Close()
		default:
			serving.Go(func() { s.sort(ctx, conn, order) })
		}
	}
}

func (s *Server) countPending(from netip.Addr, change int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allPending+change > maxPending || s.pending[from]+change > maxPendingEach {
		return false
	}
	s.allPending += change
	if s.pending[from] += change; s.pending[from] == 0 {
		delete(s.pending, from)
	}
	return true
}

// sort tells a new test from a stream of one that is being set up.
func (s *Server) sort(ctx context.Context, conn *net.TCPConn, order int) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
	c, cookie, from := control{conn}, make([]byte, cookieSize), addrPortOf(conn.RemoteAddr()).Addr()
	err := c.read(cookie)
	if s.countPending(from, -1); err != nil {
		return
	}
	if len(s.limits.Allow) > 0 && !fabric.Covers(s.limits.Allow, from.WithZone("")) {
		s.log.Warn("client turned away: no --allow covers it", "client", from)
		_ = c.write(errorBytes(errorNotAllowed))
		return
	}
	fresh := &session{server: s, control: c, client: from, arrivals: make(chan arrival, 2*MaxStreams)}
	switch known := s.register(cookieText(cookie), fresh); known {
	case nil:
		s.log.Warn("client turned away: --max-clients is reached", "client", from)
		_ = c.say(accessDenied)
	case fresh:
		_ = conn.SetKeepAliveConfig(keepAlive)
		fresh.serve(ctx, sync.OnceFunc(func() { s.release(cookieText(cookie), fresh) }))
	default:
		if !known.offerStream(conn, order) {
			_ = c.say(accessDenied)
		}
	}
}

// register returns the session that has a cookie, which is the fresh one if there was none. Nil means that there is no room.
func (s *Server) register(cookie string, fresh *session) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[cookie] == nil && len(s.sessions) < s.limits.Clients {
		s.sessions[cookie] = fresh
	}
	return s.sessions[cookie]
}

func (s *Server) release(cookie string, ended *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, cookie)
	s.allStreams -= ended.reserved
}

// admit applies the limits to a test. It may hold the test's rate down, and then says to what.
func (s *Server) admit(session *session, test *Test) (heldTo fabric.Rate, err error) {
	streams, limit := len(test.clientRoles()), s.limits.Rate
	asked := test.Rate
	if !test.UDP {
		asked = fabric.Slower(test.Rate, test.KernelRate)
	}
	switch {
	case test.Parallel > s.limits.Streams:
		return 0, refusal{errorStreams, fmt.Sprintf("a test may have %d streams; lower --parallel", s.limits.Streams)}
	case test.Omit+test.Duration > s.limits.Duration:
		return 0, s.tooLong()
	case limit > 0 && (asked*fabric.Rate(streams) > limit || (asked == 0 && test.UDP)):
		return 0, s.tooFast()
	case limit > 0 && !test.UDP:
		// Reading is always held back, since a client need not keep to what it asked for.
		each := max(1, limit/fabric.Rate(streams))
		if test.ReadRate = each; asked == 0 {
			test.KernelRate, heldTo = each, each
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allStreams+streams > maxAllStreams {
		return 0, refusal{errorStreams, "other tests have taken all streams; try again later"}
	}
	s.allStreams, session.reserved = s.allStreams+streams, streams
	return heldTo, nil
}

func (s *Server) tooLong() refusal {
	return refusal{errorDuration, fmt.Sprintf("a test may last %s; lower --time or --bytes", fabric.FormatSeconds(s.limits.Duration.Seconds()))}
}

func (s *Server) tooFast() refusal {
	return refusal{errorRate, fmt.Sprintf("all streams of a test together may have %v; give a lower --bitrate", s.limits.Rate)}
}

// errorBytes has an errno of zero after iperf3's own number.
func errorBytes(number int32) []byte {
	failed := serverError
	return append(binary.BigEndian.AppendUint32([]byte{byte(failed)}, uint32(number)), 0, 0, 0, 0)
}

// turnAway tells a client why its test ends, and waits a moment for it to hang up. Closing first could reset the message away.
func (c control) turnAway(ctx context.Context, err error, lightpath bool) {
	reason, refused := errors.AsType[refusal](err)
	switch {
	case ctx.Err() != nil:
		_ = c.say(serverTerminate)
	case errors.Is(err, errClosed) || errors.Is(err, errClientQuit):
		return
	case lightpath:
		_ = cmp.Or(c.say(notice), c.send(noticeMessage{Version: extrasVersion, Refusal: err.Error()}))
	case refused:
		_ = c.write(errorBytes(reason.number))
	case errors.Is(err, stream.ErrStalled):
		_ = c.write(errorBytes(errorNoData))
	case errors.Is(err, errMalformed):
		_ = c.write(errorBytes(errorParameters))
	default:
		_ = c.write(errorBytes(errorStream))
	}
	_ = c.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = io.CopyN(io.Discard, c, maxResults)
}
