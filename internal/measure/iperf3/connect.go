package iperf3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

// openStream connects one of the client's streams, and returns its socket.
func (c *Client) openStream(ctx context.Context, test Test, index int) (fd int, err error) {
	from := netip.AddrPortFrom(addrPortOf(c.control.LocalAddr()).Addr(), 0)
	if c.options.Port != 0 {
		from = netip.AddrPortFrom(from.Addr(), c.options.Port+uint16(index))
	}
	// Package net would bury this error's own words.
	var tuning error
	tune := func(fd int) error {
		tuning = test.Tune(fd)
		return tuning
	}
	if test.UDP {
		fd, err = c.openDatagrams(ctx, from, tune)
	} else {
		fd, err = c.openConnection(ctx, from, tune, test.MPTCP)
	}
	if err != nil {
		return 0, cmp.Or(tuning, fmt.Errorf("open a stream: %w", dialError(ErrorStreamConnect, err)))
	}
	return fd, nil
}

var errFellBack = errorf(ErrorNotImplemented,
	"--mptcp fell back to plain TCP; "+
		"it needs iperf3 3.19 or Lightpath as the server, and net.mptcp.enabled=1 at both ends")

func (c *Client) openConnection(
	ctx context.Context, from netip.AddrPort, tune socketSetter, multipath bool,
) (int, error) {
	dialer := net.Dialer{Timeout: c.options.ConnectTime, KeepAlive: -1, LocalAddr: net.TCPAddrFromAddrPort(from)}
	dialer.Control = prepare(tune, c.options.bindToDevice)
	if from.Port() != 0 {
		// The last test's connection may linger on that port.
		dialer.Control = prepare(tune, c.options.bindToDevice, reuseAddress)
	}

	dialer.SetMultipathTCP(multipath)
	conn, err := dialer.DialContext(ctx, "tcp", c.Address().String())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	agreed, _ := conn.(*net.TCPConn).MultipathTCP()
	if multipath && !agreed {
		return 0, errFellBack
	}

	err = control{conn}.write(c.cookie)
	if err != nil {
		return 0, err
	}
	return stream.Detach(conn.(syscall.Conn))
}

// openDatagrams connects the socket only after the hello, so as to see an answer from another address.
func (c *Client) openDatagrams(ctx context.Context, from netip.AddrPort, tune socketSetter) (int, error) {
	config := net.ListenConfig{Control: prepare(tune, c.options.bindToDevice)}
	conn, err := config.ListenPacket(ctx, "udp", from.String())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	fd, err := stream.Detach(conn.(syscall.Conn))
	if err != nil {
		return 0, err
	}
	err = cmp.Or(c.introduce(ctx, fd), unix.Connect(fd, kernel.Sockaddr(c.Address())))
	if err != nil {
		_ = unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// introduce shows the server a UDP stream's address. A server answers only once, and its answer may be lost.
// So one stream without an answer is taken to be there, and the server's next word settles it.
func (c *Client) introduce(ctx context.Context, fd int) error {
	const tries, glance = 3, 5 * time.Millisecond
	timeout := unix.NsecToTimeval(glance.Nanoseconds())
	err := errors.Join(unix.SetNonblock(fd, false),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout))
	if err != nil {
		return err
	}

	wait := 250*time.Millisecond + 2*time.Duration(c.control.info().Rtt)*time.Microsecond
	settled := false
	for try := 1; try <= tries && !settled; try++ {
		_ = unix.Sendto(fd, hello, 0, kernel.Sockaddr(c.Address()))
		for deadline := time.Now().Add(time.Duration(try) * wait); !settled && time.Now().Before(deadline); {
			// The answer leaves before that word, so one more look follows it.
			settled = c.control.hasNews() || ctx.Err() != nil
			answered, err := c.lookForAnswer(fd)
			if answered || err != nil {
				c.unanswered = 0
				return err
			}
		}
	}

	c.doubtful = true
	c.unanswered++
	if c.unanswered > 1 && !settled {
		return c.noAnswer()
	}
	return ctx.Err()
}

func (c *Client) lookForAnswer(fd int) (answered bool, _ error) {
	data := make([]byte, stream.MinDatagram)
	size, sockaddr, err := unix.Recvfrom(fd, data, unix.MSG_PEEK)
	if err != nil {
		return false, nil
	}
	from := kernel.AddrPort(sockaddr)
	server := c.Address()
	fromServer := from.Addr() == server.Addr().WithZone("") && from.Port() == server.Port()
	if fromServer && size == stream.MinDatagram {
		return true, nil // The payload has overtaken the answer, and stays to be counted.
	}
	_, _, _ = unix.Recvfrom(fd, data, 0)
	if !isHelloReply(data[:size]) || from.Port() != server.Port() {
		return false, nil
	}
	if !fromServer {
		const text = "the server answers UDP from its other address %v; test that one, or start it with `iperf3 -s -B %v`"
		return false, errorf(ErrorStreamConnect, text, from.Addr(), server.Addr())
	}
	return true, nil
}

func (c *Client) noAnswer() error {
	const text = "no UDP comes back from the server; open UDP port %d in the firewalls between, " +
		"or if the server has several addresses, start it with `iperf3 -s -B %v`"
	return errorf(ErrorStreamConnect, text, c.Address().Port(), c.Address().Addr())
}
