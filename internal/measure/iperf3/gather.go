package iperf3

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/stream"
)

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

// gather collects the streams. It gives add all that have come, even with an error, so that they get closed.
func (s *session) gather(ctx context.Context, add func(fd int, role stream.Role) error) error {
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
			arrived = append(arrived, next)
			last = time.Now()
		case <-time.After(100 * time.Millisecond):
			err = ctx.Err()
			if s.control.info().State != unix.BPF_TCP_ESTABLISHED {
				err = errClosed
			} else if time.Since(last) > stream.StallTimeout {
				err = errorf(ErrorStream, "the streams did not arrive; check the firewalls between")
			}
		}
	}

	for stop(); len(s.arrivals) > 0; {
		arrived = append(arrived, <-s.arrivals)
	}
	slices.SortFunc(arrived, func(a, b arrival) int { return cmp.Compare(a.order, b.order) })
	for i, next := range arrived {
		err = cmp.Or(err, add(next.fd, opposite[roles[i]]))
	}
	return err
}

// tune sets the options only now, since all tests share one listener.
func (s *session) tune(fd int) error {
	multipath := stream.IsMultipath(fd)
	if s.test.MPTCP && !multipath {
		return errorf(ErrorNotImplemented,
			"mptcp fell back to plain TCP; check net.mptcp.enabled at both ends, and the firewalls between")
	}
	// As in iperf3, the results say which congestion control was used.
	err := s.test.Tune(fd)
	if err != nil && !errors.Is(err, stream.ErrCongestion) {
		return err
	}
	if s.test.UDP || multipath || s.test.Window == 0 {
		return nil
	}
	// Many kernels keep the window within the buffer that the handshake saw, unless they are told.
	granted, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return cmp.Or(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, granted))
}
