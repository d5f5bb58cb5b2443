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

	"lightpath/internal/fabric"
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

// ServerOptions say how a server goes about its tests.
type ServerOptions struct {
	Limits
	Local
	// Family is "4", "6" or empty.
	Family string
	// CPU is the streams' core unless a client names one. SendTimeout is as in stream.Options.
	CPU         *int
	SendTimeout time.Duration
	// NoReflector refuses one-way tests.
	NoReflector bool
	// Observe, if set, gives each test its observer.
	Observe func() ServerObserver
}

// Server serves several tests at once, on one port.
type Server struct {
	options   ServerOptions
	log       *slog.Logger
	turns     *turns
	listener  *net.TCPListener
	datagrams *datagramPort

	mu sync.Mutex
	// sessions are keyed by cookie.
	sessions   map[string]*session
	allStreams int
	pending    map[netip.Addr]int
	allPending int
}

// Listen opens the port for TCP, MPTCP and UDP.
func Listen(address string, options ServerOptions, log *slog.Logger) (*Server, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: prepare(options.bindToDevice)}
	config.SetMultipathTCP(true)
	listener, err := config.Listen(context.Background(), "tcp"+options.Family, address)
	if err != nil {
		remedy := "choose an address of this host and a free port"
		if errors.Is(err, syscall.EADDRINUSE) {
			remedy = "stop the program that has the port, such as `iperf3 -s`, or choose another port"
		}
		return nil, Error{Number: ErrorListen, Text: fmt.Sprintf("%v; %s", err, remedy), Cause: err}
	}
	s := &Server{
		options: options, log: log, turns: &turns{running: map[*runningTest]bool{}}, listener: listener.(*net.TCPListener),
		sessions: map[string]*session{}, pending: map[netip.Addr]int{},
	}
	s.datagrams, err = listenDatagrams("udp"+options.Family, listener.Addr().String(), options.Local)
	if err != nil {
		_ = listener.Close()
		return nil, Error{
			Number: ErrorListen, Text: fmt.Sprintf("%v; choose a port that is free for UDP too", err), Cause: err,
		}
	}
	return s, nil
}

// Address is where the server listens.
func (s *Server) Address() netip.AddrPort { return addrPortOf(s.listener.Addr()) }

// Serve runs until the context ends, and tells the clients of running tests.
func (s *Server) Serve(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	context.AfterFunc(ctx, func() {
		_ = s.listener.Close()
		_ = s.datagrams.conn.Close()
	})
	serving.Go(s.datagrams.serve)
	// The order of accepting, not of the cookies' arrival, gives each stream its direction.
	for order := 0; ; order++ {
		conn, err := s.listener.AcceptTCP()
		switch {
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
	s.pending[from] += change
	if s.pending[from] == 0 {
		delete(s.pending, from)
	}
	return true
}

// sort tells a new test from a stream of one that is being set up.
func (s *Server) sort(ctx context.Context, conn *net.TCPConn, order int) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
	c := control{conn}
	cookie := make([]byte, cookieSize)
	from := addrPortOf(conn.RemoteAddr()).Addr()
	err := c.read(cookie)
	s.countPending(from, -1)
	if err != nil {
		return
	}
	if len(s.options.Allow) > 0 && !fabric.Covers(s.options.Allow, from.WithZone("")) {
		s.log.Warn("client turned away: no --allow covers it", "client", from)
		_ = c.write(errorBytes(ErrorNotAllowed))
		return
	}

	fresh := &session{
		server: s, control: c, cookie: cookieText(cookie), client: from, arrivals: make(chan arrival, 2*MaxStreams),
	}
	known := s.register(cookieText(cookie), fresh)
	switch known {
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

// register returns the session that has a cookie, which is the fresh one if there was none.
// Nil means that there is no room.
func (s *Server) register(cookie string, fresh *session) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[cookie] == nil && len(s.sessions) < s.options.Clients {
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
	streams := len(test.clientRoles())
	limit := s.options.Rate
	asked := test.Rate
	if !test.UDP {
		asked = fabric.Slower(test.Rate, test.KernelRate)
	}

	switch {
	case test.Parallel > s.options.Streams:
		return 0, errorf(ErrorStreams, "a test may have %d streams; lower --parallel", s.options.Streams)
	case test.Omit+test.Duration > s.options.Duration:
		return 0, s.tooLong()
	case s.options.File != "" && (test.Bidirectional || test.UDP):
		return 0, errorf(ErrorNotImplemented,
			"the server has a --file, which takes TCP in one direction; leave -u and --bidir out")
	case test.reflect:
		// A reflector sends no more than it gets.
	case limit > 0 && (asked*fabric.Rate(streams) > limit || (asked == 0 && test.UDP)):
		return 0, s.tooFast()
	case limit > 0 && !test.UDP:
		// Reading is always held back, since a client need not keep to what it asked for.
		each := max(1, limit/fabric.Rate(streams))
		test.ReadRate = each
		if asked == 0 && test.MPTCP {
			test.Rate = each
			heldTo = each // The kernel does not pace MPTCP.
		} else if asked == 0 {
			test.KernelRate = each
			heldTo = each
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allStreams+streams > maxAllStreams {
		return 0, errorf(ErrorStreams, "other tests have taken all streams; try again later")
	}
	s.allStreams += streams
	session.reserved = streams
	return heldTo, nil
}

func (s *Server) tooLong() Error {
	return errorf(ErrorTimeLimit, "a test may last %s; lower --time or --bytes",
		fabric.FormatSeconds(s.options.Duration.Seconds()))
}

func (s *Server) tooFast() Error {
	return errorf(ErrorRate, "all streams of a test together may have %v; give a lower --bitrate", s.options.Rate)
}

// errorBytes has an errno of zero after iperf3's own number.
func errorBytes(number int32) []byte {
	failed := serverError
	return append(binary.BigEndian.AppendUint32([]byte{byte(failed)}, uint32(number)), 0, 0, 0, 0)
}

// turnAway tells a client why its test ends, and waits a moment for it to hang up.
// Closing first could reset the message away.
func (c control) turnAway(ctx context.Context, err error, lightpath bool) {
	number := NumberOf(err)
	switch {
	case ctx.Err() != nil:
		_ = c.say(serverTerminate)
	case number == ErrorClosed || number == ErrorClientQuit:
		return
	case lightpath:
		_ = c.notify(noticeMessage{Refusal: err.Error(), Number: number})
	case number == ErrorMessage:
		_ = c.write(errorBytes(ErrorParameters))
	case number == ErrorTimeLimit:
		// Stock clients before 3.20 have no text for that number.
		_ = c.write(errorBytes(ErrorDuration))
	default:
		_ = c.write(errorBytes(number))
	}
	_ = c.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = io.CopyN(io.Discard, c, maxResults)
}

// notify is only for clients that have said they are Lightpath's.
func (c control) notify(message noticeMessage) error {
	message.Version = extrasVersion
	return cmp.Or(c.say(notice), c.send(message))
}
