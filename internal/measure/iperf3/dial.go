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
)

const (
	connectTime = 5 * time.Second
	// A stock server closes its listener between tests, and is busy a moment longer than they last.
	refusedTime, busyTime = 500 * time.Millisecond, 2 * time.Second
)

// ClientOptions say how a client goes about a test.
type ClientOptions struct {
	Local
	// Family is "4", "6" or empty, and Bind an optional local address.
	Family string
	Bind   netip.Addr
	// Port, if set, is the local one of the first stream. The others count up from it.
	Port uint16
	// ConnectTime, if set, replaces the usual time that a connection may take.
	ConnectTime time.Duration
}

// Knock finds out whether a server's port is open. The server never sees a connection, which would end `iperf3 -s -1`.
func Knock(ctx context.Context, address string) error {
	// The kernel holds the handshake's last packet back, and the reset overtakes it.
	halfOpen := func(fd int) error {
		return errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1),
			unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
	}
	dialer := net.Dialer{Timeout: connectTime, KeepAlive: -1, Control: prepare(halfOpen)}
	return persist(ctx, func() error {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Dial connects to HOST:PORT.
func Dial(ctx context.Context, address string, options ClientOptions) (*Client, error) {
	options.ConnectTime = cmp.Or(options.ConnectTime, connectTime)
	c := &Client{options: options, cookie: newCookie()}
	err := persist(ctx, func() error { return c.greet(ctx, address) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

// persist outlasts the moment between two tests of a stock server.
func persist(ctx context.Context, connect func() error) error {
	for started := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		err := connect()
		waited := time.Since(started)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, syscall.ECONNREFUSED) && waited < refusedTime:
		case (errors.Is(err, ErrBusy) || errors.Is(err, errClosed)) && waited < busyTime:
		default:
			return dialError(ErrorConnect, err)
		}
	}
}

func dialError(number int32, err error) error {
	_, unresolved := errors.AsType[*net.DNSError](err)
	failed, unconnected := errors.AsType[*net.OpError](err)
	var text string
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		text = "the connection was refused; start `lightpath measure serve` or `iperf3 -s` there, and check the port"
	case unresolved:
		text = "the name cannot be resolved; check its spelling, or give an address"
	case unconnected &&
		(errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.ENODEV)):
		text = fmt.Sprintf("%v; check the local address, port and interface", failed.Err)
	case unconnected:
		text = fmt.Sprintf("cannot connect: %v; check the address, the route and the firewalls between", failed.Err)
	case errors.Is(err, errSilent) || errors.Is(err, errMalformed) || errors.Is(err, errClosed):
		return fmt.Errorf("%w; check that it is an iperf3 server, and is not stuck", err)
	default:
		return err
	}
	return Error{Number: number, Text: text, Cause: err}
}

func (c *Client) greet(ctx context.Context, address string) error {
	dialer := net.Dialer{
		Timeout: c.options.ConnectTime, KeepAliveConfig: keepAlive, Control: prepare(c.options.bindToDevice),
	}
	if c.options.Bind.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.options.Bind, 0))
	}
	conn, err := dialer.DialContext(ctx, "tcp"+c.options.Family, address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c.control = control{conn}
	_ = c.control.write(c.cookie) // A server that turns us away may have said why.
	err = c.expect(paramExchange)
	if err != nil {
		_ = conn.Close()
	}
	return err
}
