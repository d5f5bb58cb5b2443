package iperf3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

var (
	errTestEnded  = errors.New("the client ended the test")
	errClientQuit = errors.New("the client gave up")
)

// session is one client's test, on the server.
type session struct {
	server   *Server
	control  control
	client   netip.Addr
	asked    parameters
	test     Test
	reserved int

	mu sync.Mutex
	// wanted is the number of TCP streams that may still arrive.
	wanted   int
	arrivals chan arrival
}

// arrival is a stream's socket.
type arrival struct{ fd, order int }

// serve calls release as soon as the next test may start.
func (s *session) serve(ctx context.Context, release func()) {
	defer release()
	group := &stream.Group{}
	defer group.Close()
	reports, err := s.run(ctx, group)
	if err != nil {
		s.server.log.Warn("test failed", "client", s.client, "error", err)
		s.control.turnAway(ctx, err, s.asked.Lightpath != nil)
		return
	}
	s.server.log.Info("test done", "client", s.client, "result", s.summary(reports))
	release()
	if s.control.say(displayResults) == nil {
		_, _ = s.control.hear() // A stock client fails if its streams close before it is done.
	}
}

func (s *session) run(ctx context.Context, group *stream.Group) ([]stream.Report, error) {
	if err := s.negotiate(); err != nil {
		return nil, err
	}
	egress, _ := kernel.EgressTo(s.client)
	group.Options, group.LinkSpeed = s.test.Options, egress.Speed
	if err := s.gather(ctx, group); err != nil {
		return nil, err
	}
	started := usageNow()
	reports, err := s.transfer(ctx, group)
	if err != nil {
		return nil, err
	}
	group.EndSending() // A stock client may be waiting for the rest of a block, and hears nothing until then.
	ours := newResults(s.test, reports, started, s.asked.Lightpath != nil)
	if s.asked.WantsOutput {
		ours.Output = s.summary(reports) + "\n"
	}
	if err := s.control.say(exchangeResults); err != nil {
		return nil, err
	} else if err := s.control.receive(&struct{}{}, maxResults); err != nil {
		return nil, err
	}
	return reports, s.control.send(ours)
}

func (s *session) negotiate() (err error) {
	if err := s.control.say(paramExchange); err != nil {
		return err
	} else if err := s.control.receive(&s.asked, maxParameters); err != nil {
		return err
	} else if s.test, err = s.asked.test(); err != nil {
		return err
	}
	heldTo, err := s.server.admit(s, &s.test)
	if err != nil || s.asked.Lightpath == nil {
		return err
	}
	return cmp.Or(s.control.say(notice), s.control.send(noticeMessage{Version: extrasVersion, HeldTo: heldTo}))
}

func (s *session) offerStream(conn *net.TCPConn, order int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted == 0 {
		return false
	}
	fd, err := stream.Detach(conn)
	if err == nil {
		s.wanted--
		s.arrivals <- arrival{fd, order}
	}
	return err == nil
}

// admitStreams lets the client's streams arrive, until the function that it returns is called.
func (s *session) admitStreams(ctx context.Context, count int) (stop func(), err error) {
	if s.test.UDP {
		return s.server.datagrams.expect(ctx, s, count)
	}
	want := func(count int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.wanted = count
	}
	want(count)
	return func() { want(0) }, nil
}

// gather collects the streams. The group gets all that have come, even with an error, and so closes them.
func (s *session) gather(ctx context.Context, group *stream.Group) error {
	roles := s.test.clientRoles()
	stop, err := s.admitStreams(ctx, len(roles))
	if err != nil {
		return err
	}
	var arrived []arrival
	err = s.control.say(createStreams)
	for last := time.Now(); err == nil && len(arrived) < len(roles); {
		select {
		case next := <-s.arrivals:
			arrived, last = append(arrived, next), time.Now()
		case <-time.After(100 * time.Millisecond):
			if err = ctx.Err(); s.control.info().State != unix.BPF_TCP_ESTABLISHED {
				err = errClosed
			} else if time.Since(last) > stream.Patience {
				err = refusal{errorStream, "the streams did not arrive; check the firewalls between"}
			}
		}
	}
	for stop(); len(s.arrivals) > 0; {
		arrived = append(arrived, <-s.arrivals)
	}
	slices.SortFunc(arrived, func(a, b arrival) int { return cmp.Compare(a.order, b.order) })
	for i, next := range arrived {
		err = cmp.Or(err, s.tune(next.fd), group.Add(next.fd, opposite[roles[i]]))
	}
	return err
}

// tune sets the options only now, since all tests share one listener.
func (s *session) tune(fd int) error {
	// As in iperf3, the results say which congestion control was used.
	if err := s.test.Tune(fd); err != nil && !errors.Is(err, stream.ErrCongestion) {
		return err
	}
	if s.test.UDP || s.test.Window == 0 {
		return nil
	}
	// Many kernels keep the window within the buffer that the handshake saw, unless they are told.
	granted, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return cmp.Or(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, granted))
}

func (s *session) transfer(ctx context.Context, group *stream.Group) ([]stream.Report, error) {
	if err := s.control.write([]byte{byte(testStart), byte(testRunning)}); err != nil {
		return nil, err
	}
	running, end := context.WithCancelCause(ctx)
	_ = s.control.SetReadDeadline(time.Time{})
	var listening sync.WaitGroup
	listening.Go(func() {
		got, err := s.control.await()
		end(cmp.Or(err, map[state]error{testEnd: errTestEnded, clientTerminate: errClientQuit}[got], errMalformed))
	})
	defer listening.Wait()
	defer func() { _ = s.control.SetReadDeadline(time.Now()) }()

	// The client ends the test. This is only for one that does not.
	limits := s.server.limits
	longest := limits.Duration - s.test.Omit
	if s.test.Duration > 0 {
		longest = s.test.Duration + stream.Patience
	}
	reports, err := group.Run(running, stream.Plan{
		Omit: s.test.Omit, Duration: max(longest, time.Millisecond), Interval: time.Second, Silence: s.control.silence,
		Watch: func(interval stream.Interval) error {
			if rate := fabric.RateOf(uint64(interval.Received), interval.To-interval.From); s.test.UDP && limits.Rate > 0 && rate > limits.Rate*3/2 {
				return s.server.tooFast()
			}
			return nil
		},
	})
	switch {
	case errors.Is(err, errTestEnded):
		return reports, nil
	case err == nil && s.test.Duration > 0:
		return nil, errSilent
	}
	return nil, cmp.Or[error](err, s.server.tooLong())
}

func (s *session) summary(reports []stream.Report) string {
	var sent, received uint64
	for _, report := range reports {
		switch {
		case report.Role != stream.Send:
			received += uint64(report.Bytes)
		case s.test.UDP:
			sent += uint64(report.Bytes)
		default:
			sent += uint64(report.Delivered)
		}
	}
	protocol, elapsed := fabric.TCP, fabric.Seconds(reports[0].Seconds)
	if s.test.UDP {
		protocol = fabric.UDP
	}
	return fmt.Sprintf("%d x %v for %s: received %v, sent %v",
		s.test.Parallel, protocol, fabric.FormatSeconds(elapsed.Seconds()), fabric.RateOf(received, elapsed), fabric.RateOf(sent, elapsed))
}
