package iperf3

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

const (
	connectTime = 5 * time.Second
	// A stock server closes its listener between tests, and is busy a moment longer than they last.
	refusedTime, busyTime = 500 * time.Millisecond, 2 * time.Second
)

// ErrBusy is the answer of a stock server that has another client.
var ErrBusy = errors.New("the server is busy with another test; try again later")

// Client is a connection to a server that is ready for one test.
type Client struct {
	control control
	cookie  []byte
	dialer  net.Dialer
	// notice is nil unless the server is Lightpath's.
	notice *noticeMessage
}

// Knock finds out whether a server is there, busy or not, and runs no test.
func Knock(ctx context.Context, address string) error {
	c, err := Dial(ctx, "tcp", address, netip.Addr{})
	if err == nil {
		c.Close()
	} else if errors.Is(err, ErrBusy) {
		return nil
	}
	return err
}

// Dial connects to HOST:PORT over tcp, tcp4 or tcp6, from a local address if one is given.
func Dial(ctx context.Context, network, address string, local netip.Addr) (*Client, error) {
	c := &Client{cookie: newCookie(), dialer: net.Dialer{Timeout: connectTime, KeepAliveConfig: keepAlive}}
	if local.IsValid() {
		c.dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, 0))
	}
	for started := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		err := c.greet(ctx, network, address)
		refused, busy := errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, ErrBusy) || errors.Is(err, errClosed)
		if err == nil {
			return c, nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if waited := time.Since(started); (!refused || waited > refusedTime) && (!busy || waited > busyTime) {
			return nil, dialError(err)
		}
	}
}

func dialError(err error) error {
	_, unresolved := errors.AsType[*net.DNSError](err)
	failed, unconnected := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("the connection was refused; start `lightpath measure serve` or `iperf3 -s` there, and check the port")
	case unresolved:
		return errors.New("the name cannot be resolved; check its spelling, or give an address")
	case unconnected:
		return fmt.Errorf("cannot connect: %w; check the address, the route and the firewalls between", failed.Err)
	case errors.Is(err, errSilent) || errors.Is(err, errMalformed) || errors.Is(err, errClosed):
		return fmt.Errorf("%w; check that it is an iperf3 server, and is not stuck", err)
	}
	return err
}

func (c *Client) greet(ctx context.Context, network, address string) error {
	conn, err := c.dialer.DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c.control = control{conn}
	_ = c.control.write(c.cookie) // A server that turns us away may have said why.
	if err := c.expect(paramExchange); err != nil {
		_ = conn.Close()
		return err
	}
	return nil
}

// Close ends the connection.
func (c *Client) Close() { _ = c.control.Close() }

// Address is the server's.
func (c *Client) Address() netip.AddrPort { return addrPortOf(c.control.RemoteAddr()) }

func addrPortOf(addr net.Addr) netip.AddrPort {
	both := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

func (c *Client) expect(want state) error {
	got, err := c.control.hear()
	if err == nil && got == notice && c.notice == nil && want == createStreams {
		if err = c.readNotice(); err == nil {
			got, err = c.control.hear()
		}
	}
	if err != nil || got == want {
		return err
	}
	return c.unexpected(got)
}

func (c *Client) readNotice() error {
	var message noticeMessage
	if err := c.control.receive(&message, maxParameters); err != nil {
		return err
	} else if message.Refusal != "" {
		return fmt.Errorf("the server says: %w", refusal{text: printable(message.Refusal)})
	}
	c.notice = &message
	return nil
}

func (c *Client) unexpected(got state) error {
	switch got {
	case accessDenied:
		return ErrBusy
	case serverTerminate:
		return errors.New("the server was stopped")
	case notice:
		return cmp.Or(c.readNotice(), errMalformed)
	case serverError:
		var numbers [8]byte
		if err := c.control.read(numbers[:]); err != nil {
			return err
		}
		return fmt.Errorf("the server refused: %w", stockRefusal(int32(binary.BigEndian.Uint32(numbers[:]))))
	}
	return errMalformed
}

// Outcome is both ends' reports of a test, stream by stream.
type Outcome struct {
	// Test has the defaults filled in.
	Test Test
	// Ours is nil if the test never ran, and Theirs if it did not end well.
	Ours, Theirs []stream.Report
	// Lightpath says that the server is one, and HeldTo that it limited each stream's rate.
	Lightpath bool
	HeldTo    fabric.Rate
	// ServerCPU is the share of a core that the server's process used.
	ServerCPU float64
	RoundTrip time.Duration
}

// Local is the part of a test that the server is not told.
type Local struct {
	File     *os.File
	Interval time.Duration
	Watch    func(stream.Interval)
}

// Run performs the test. With an error, the outcome still holds what was measured.
func (c *Client) Run(ctx context.Context, test Test, local Local) (outcome Outcome, err error) {
	if test.Length == 0 {
		if test.Length = DefaultLength; test.UDP {
			test.Length = min(MaxDatagram, int(c.control.info().Snd_mss))
		}
	}
	egress, _ := kernel.EgressTo(c.Address().Addr())
	group := &stream.Group{Options: test.Options, File: local.File, Budget: test.Bytes, LinkSpeed: egress.Speed}
	if test.Bidirectional {
		group.Budget *= 2
	}
	defer group.Close()
	outcome.Test = test
	defer func() {
		if err != nil {
			_ = c.control.say(clientTerminate)
			err = cmp.Or(ctx.Err(), err)
		}
	}()
	// Only reading is cut short, so that the server can still be told.
	defer context.AfterFunc(ctx, func() { _ = c.control.Conn.(*net.TCPConn).CloseRead() })()

	if err := c.prepare(ctx, test, group); err != nil {
		return outcome, err
	}
	if outcome.Lightpath = c.notice != nil; outcome.Lightpath {
		outcome.HeldTo = c.notice.HeldTo
	}
	if test.Reverse && local.File != nil {
		_ = local.File.Truncate(0) // Only now, since a refused test must cost nothing. A device has no length.
	}
	outcome.RoundTrip = time.Duration(c.control.info().Min_rtt) * time.Microsecond
	started := usageNow()
	if outcome.Ours, err = c.transfer(ctx, group, test, local); err != nil {
		return outcome, err
	}
	var theirs results
	if err := c.control.send(newResults(test, outcome.Ours, started, false)); err != nil {
		return outcome, err
	} else if err := c.control.receive(&theirs, maxResults); err != nil {
		return outcome, err
	}
	if c.expect(displayResults) == nil {
		_ = c.control.say(done)
	}
	outcome.ServerCPU = theirs.CPU / 100
	outcome.Theirs, err = theirs.reports(outcome.Ours)
	return outcome, err
}

// ErrStockServer means that a test needs Lightpath's additions.
var ErrStockServer = errors.New("a stock iperf3 server cannot answer requests; run `lightpath measure serve` there")

func (c *Client) prepare(ctx context.Context, test Test, group *stream.Group) error {
	if err := c.control.send(test.parameters()); err != nil {
		return err
	} else if err := c.expect(createStreams); err != nil {
		return err
	} else if test.Response > 0 && c.notice == nil {
		return ErrStockServer
	}
	for _, role := range test.clientRoles() {
		fd, err := c.openStream(ctx, test)
		if err != nil {
			return err
		} else if err := group.Add(fd, role); err != nil {
			return err
		}
	}
	if err := c.expect(testStart); err != nil {
		return err
	}
	return c.expect(testRunning)
}

func (c *Client) openStream(ctx context.Context, test Test) (int, error) {
	var tuning error
	from := netip.AddrPortFrom(addrPortOf(c.control.LocalAddr()).Addr(), 0)
	network, dialer := "tcp", net.Dialer{Timeout: connectTime, KeepAlive: -1, LocalAddr: net.TCPAddrFromAddrPort(from)}
	if test.UDP {
		network, dialer.LocalAddr = "udp", net.UDPAddrFromAddrPort(from)
	}
	dialer.Control = func(_, _ string, raw syscall.RawConn) error {
		return cmp.Or(raw.Control(func(fd uintptr) { tuning = test.Tune(int(fd)) }), tuning)
	}
	conn, err := dialer.DialContext(ctx, network, c.Address().String())
	if err != nil {
		return 0, cmp.Or(tuning, fmt.Errorf("open a stream: %w", dialError(err)))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if test.UDP {
		err = c.introduce(conn)
	} else {
		err = control{conn}.write(c.cookie)
	}
	if err != nil {
		return 0, err
	}
	return stream.Detach(conn.(syscall.Conn))
}

// introduce shows the server a UDP stream's address. A hello that is repeated, its answer having been lost, goes to
// that stream's own socket and gets none. The stream is there, though, so the server's next word settles it.
func (c *Client) introduce(conn net.Conn) error {
	reply := make([]byte, 64)
	for attempt := 1; attempt <= 4; attempt++ {
		_ = conn.SetDeadline(time.Now().Add(time.Duration(attempt) * (250*time.Millisecond + 2*time.Duration(c.control.info().Rtt)*time.Microsecond)))
		_, _ = conn.Write(hello)
		size, err := conn.Read(reply)
		if err == nil && (isHelloReply(reply[:size]) || size >= stream.MinDatagram) {
			return nil
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			time.Sleep(50 * time.Millisecond) // A stock server is between two sockets.
		}
	}
	return fmt.Errorf("no UDP comes back from the server; open UDP port %d in the firewalls between", c.Address().Port())
}

// transfer runs the streams, and returns once the server is ready for the results.
func (c *Client) transfer(ctx context.Context, group *stream.Group, test Test, local Local) ([]stream.Report, error) {
	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	var listening sync.WaitGroup
	var heard error
	_ = c.control.SetReadDeadline(time.Time{})
	listening.Go(func() {
		got, err := c.control.await()
		if err == nil && got != exchangeResults {
			err = c.unexpected(got)
		}
		interrupt(cmp.Or(err, errMalformed))
		heard = err
	})
	reports, err := group.Run(running, stream.Plan{
		Omit: test.Omit, Duration: test.Duration, Interval: local.Interval, Silence: c.control.silence,
		Watch: func(interval stream.Interval) error { local.Watch(interval); return nil },
	})
	if err == nil {
		err = c.control.say(testEnd)
	}
	if err != nil {
		_ = c.control.SetReadDeadline(time.Now())
		listening.Wait()
		if !strings.Contains(err.Error(), "; ") {
			err = fmt.Errorf("%w; check the server and the path to it", err)
		}
		return reports, err
	}
	_ = c.control.SetReadDeadline(time.Now().Add(stream.Patience))
	listening.Wait()
	return reports, heard
}
