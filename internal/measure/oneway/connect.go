package oneway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stamp"
)

// Check finds out whether a reflector answers, or a server's port is open. A stock iperf3 there notices nothing.
func Check(ctx context.Context, target Target) error {
	s := &session{Options: Usual}
	var err error
	s.socket, err = stamp.Dial(netip.AddrPortFrom(target.Addr, target.ReflectorPort))
	if err != nil {
		return err
	}
	defer s.socket.Close()
	ctx, cancel := context.WithCancel(ctx)
	var knocking sync.WaitGroup
	var closed error
	knocking.Go(func() {
		closed = iperf3.Knock(ctx, netip.AddrPortFrom(target.Addr, target.ServerPort).String())
		if closed == nil {
			cancel()
		}
	})
	defer knocking.Wait()
	defer cancel()
	if s.open(ctx, openingTries) {
		return nil
	}

	knocking.Wait()
	if closed == nil {
		return nil
	}
	return noReflector(target, closed)
}

// noReflector takes what came of asking the server instead.
func noReflector(target Target, err error) error {
	const remedy = "start `lightpath measure serve` there, or a STAMP or TWAMP-Light reflector"
	if errors.Is(err, unix.ECONNREFUSED) {
		return fmt.Errorf("nothing reflects on UDP port %d; %s", target.ReflectorPort, remedy)
	}
	if errors.Is(err, iperf3.ErrNoReflector) {
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	const text = "nothing reflects on UDP port %d, and on TCP port %d: %w"
	return fmt.Errorf(text, target.ReflectorPort, target.ServerPort, err)
}

// openingTries take 5 s, and bear a loss of half the packets.
const openingTries = 8

func (s *session) connect(ctx context.Context, target Target) (_ netip.AddrPort, hangUp func(), err error) {
	reflector := netip.AddrPortFrom(target.Addr, target.ReflectorPort)
	s.socket, err = stamp.Dial(reflector)
	if err != nil {
		return reflector, nil, err
	}
	// A firewall that drops these must not hold the other way up for long.
	const firstTries = 3
	if s.open(ctx, firstTries) {
		return reflector, s.socket.Close, nil
	}

	direct := s.socket
	server := netip.AddrPortFrom(target.Addr, target.ServerPort)
	hangUp, err = s.askServer(ctx, server)
	if err == nil {
		direct.Close()
		if s.open(ctx, openingTries) {
			return server, hangUp, nil
		}
		hangUp()
		const text = "no packet of %d bytes comes back; check that the firewalls allow UDP port %d, and check the path MTU"
		return server, nil, cmp.Or(ctx.Err(), fmt.Errorf(text, s.Size, server.Port()))
	}

	s.socket = direct
	if s.open(ctx, openingTries) {
		return reflector, direct.Close, nil
	}
	direct.Close()
	return reflector, nil, cmp.Or(ctx.Err(), noReflector(target, err))
}

func (s *session) askServer(ctx context.Context, server netip.AddrPort) (hangUp func(), _ error) {
	client, err := iperf3.Dial(ctx, server.String(), iperf3.ClientOptions{})
	if err != nil {
		return nil, err
	}
	fd, err := client.Reflector(ctx, time.Duration(s.Count)*s.Interval)
	if err != nil {
		client.Close()
		return nil, err
	}
	socket, err := stamp.Adopt(fd)
	if err != nil {
		client.Close()
		return nil, err
	}
	s.socket = socket
	s.server = client
	return func() {
		socket.Close()
		client.Close()
	}, nil
}
