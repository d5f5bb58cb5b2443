package iperf3

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/stream"
)

// Client is a connection to a server that is ready for one test.
type Client struct {
	options ClientOptions
	control control
	cookie  []byte
	// notice is nil unless the server is Lightpath's.
	notice *noticeMessage
	// unanswered counts the UDP streams in a row whose hello got no answer, and doubtful says that there has been one.
	unanswered int
	doubtful   bool
}

// Close ends the connection.
func (c *Client) Close() { _ = c.control.Close() }

// Gone reports whether the server has hung up.
func (c *Client) Gone() bool { return c.control.info().State != unix.BPF_TCP_ESTABLISHED }

// Address is the server's.
func (c *Client) Address() netip.AddrPort { return addrPortOf(c.control.RemoteAddr()) }

func addrPortOf(addr net.Addr) netip.AddrPort {
	both := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

func (c *Client) expect(want state) error {
	got, err := c.control.hear()
	if err == nil && got == notice && want == createStreams && c.notice == nil {
		err = c.readNotice()
		if err == nil {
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
	err := c.control.receive(&message, maxParameters)
	switch {
	case err != nil:
		return err
	case message.TurnTaken:
		return ErrTurnTaken
	case message.InUse:
		return ErrInUse
	case message.Refusal != "":
		return fmt.Errorf("the server says: %w", Error{Number: message.Number, Text: printable(message.Refusal)})
	}
	c.notice = &message
	return nil
}

func (c *Client) unexpected(got state) error {
	switch got {
	case accessDenied:
		return ErrBusy
	case serverTerminate:
		return errServerQuit
	case notice:
		return cmp.Or(c.readNotice(), errMalformed)
	case serverError:
		var numbers [8]byte
		err := c.control.read(numbers[:])
		if err != nil {
			return err
		}
		return fmt.Errorf("the server refused: %w", stockRefusal(int32(binary.BigEndian.Uint32(numbers[:]))))
	}
	return errMalformed
}

// Run performs the test, and tells the observer of all but its end.
// With an error, the outcome still holds what was measured.
func (c *Client) Run(ctx context.Context, test Test, observer Observer) (Outcome, error) {
	if test.Length == 0 && test.UDP {
		test.Length = min(MaxDatagram, int(c.control.info().Snd_mss))
	}
	test.Length = cmp.Or(test.Length, DefaultLength)
	observer.Asked(c.control.setup(test, cookieText(c.cookie)))
	group := &stream.Group{Options: test.Options, LinkSpeed: c.options.linkSpeed(c.Address().Addr())}
	if !test.Reverse {
		group.ToSend.Limit = test.budget()
	}
	// Datagrams may be lost, so of UDP both ways, what is sent ends the test.
	if test.Reverse || (test.Bidirectional && !test.UDP) {
		group.ToReceive.Limit = test.budget()
	}
	defer group.Close()
	// Only reading is cut short, so that the server can still be told.
	defer context.AfterFunc(ctx, func() { _ = c.control.Conn.(*net.TCPConn).CloseRead() })()

	outcome := Outcome{Test: test}
	err := c.run(ctx, group, observer, &outcome)
	if err != nil {
		_ = c.control.say(clientTerminate)
	}
	if c.doubtful && !outcome.anyArrived() && (err == nil || errors.Is(err, stream.ErrStalled)) {
		err = c.noAnswer()
	}
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return outcome, err
}

func (o Outcome) anyArrived() bool {
	arrived := func(r stream.Report) bool { return r.Role == stream.Receive && r.Bytes > 0 }
	return slices.ContainsFunc(o.Ours, arrived) || slices.ContainsFunc(o.Theirs, arrived)
}

func (c *Client) run(ctx context.Context, group *stream.Group, observer Observer, outcome *Outcome) error {
	test := outcome.Test
	err := c.options.openFile(group, test.Reverse)
	if err != nil {
		return err
	}
	err = c.prepare(ctx, test, group.Add)
	if err != nil {
		return err
	}

	err = c.options.checkWindow(test.Window, group.Sockets())
	if err != nil {
		return err
	}
	if c.notice != nil {
		outcome.Lightpath = true
		outcome.HeldTo = c.notice.HeldTo
	}

	emptyFile(group, test.Reverse)
	outcome.RoundTrip = c.control.roundTrip()
	observer.Started(group.Sockets())
	started := usageNow()
	outcome.Ours, err = c.transfer(ctx, group, test, observer)
	outcome.OurCPU = started.since()
	if err != nil {
		return err
	}
	return c.exchangeResults(outcome)
}

func (c *Client) exchangeResults(outcome *Outcome) error {
	err := c.control.send(newResults(outcome.Test, outcome.Ours, outcome.OurCPU, outcome.Lightpath))
	if err != nil {
		return err
	}
	limit := uint32(maxResults)
	if outcome.Test.WantsOutput {
		limit = maxOutput
	}

	var theirs results
	err = c.control.receive(&theirs, limit)
	if err != nil {
		return err
	}
	if c.expect(displayResults) == nil {
		_ = c.control.say(done)
	}

	outcome.TheirCPU = theirs.cpu()
	outcome.Others = max(0, theirs.Others)
	outcome.Output = theirs.Output
	outcome.Theirs, err = theirs.reports(outcome.Ours)
	return err
}

// The errors of a test that needs Lightpath's additions.
var (
	ErrStockServer = errors.New("a stock iperf3 server cannot answer requests; run `lightpath measure serve` there")
	ErrNoReflector = errors.New("the server there cannot reflect one-way tests")
)

// prepare agrees on the test, and gives each stream's socket to add.
func (c *Client) prepare(ctx context.Context, test Test, add func(fd int, role stream.Role) error) error {
	err := c.control.send(test.parameters())
	if err != nil {
		return err
	}
	err = c.expect(createStreams)
	switch {
	case test.reflect && NumberOf(err) == ErrorNotImplemented:
		return ErrNoReflector
	case err != nil:
		return err
	case test.Response > 0 && c.notice == nil:
		return ErrStockServer
	case test.reflect && (c.notice == nil || !c.notice.Reflecting):
		return ErrNoReflector
	}

	for i, role := range test.clientRoles() {
		fd, err := c.openStream(ctx, test, i)
		if err != nil {
			return err
		}
		err = add(fd, role)
		if err != nil {
			return err
		}
	}

	err = c.expect(testStart)
	if err != nil && c.doubtful {
		return c.noAnswer()
	}
	if err != nil {
		return err
	}
	return c.expect(testRunning)
}

// Reflector has one of our servers reflect STAMP for up to some time.
// The socket, which is connected to that, is the caller's.
func (c *Client) Reflector(ctx context.Context, duration time.Duration) (fd int, err error) {
	return c.reflector(ctx, Test{Duration: duration})
}

// HoldTurn takes the turn at one of our servers, for a measurement that goes past it. Close gives it back.
func (c *Client) HoldTurn(ctx context.Context, duration time.Duration) error {
	fd, err := c.reflector(ctx, Test{Duration: duration, Alone: true})
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func (c *Client) reflector(ctx context.Context, test Test) (fd int, err error) {
	defer context.AfterFunc(ctx, c.Close)()
	test.Parallel = 1
	test.reflect = true
	test.UDP = true
	test.Length = stream.MinDatagram
	fd = -1
	err = c.prepare(ctx, test, func(opened int, _ stream.Role) error {
		fd = opened
		return nil
	})
	if err != nil && fd >= 0 {
		_ = unix.Close(fd)
	}
	return fd, err
}

// transfer runs the streams, and returns once the server is ready for the results.
func (c *Client) transfer(
	ctx context.Context, group *stream.Group, test Test, observer Observer,
) ([]stream.Report, error) {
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
		Omit: test.Omit, Duration: test.Duration, Interval: c.options.Interval,
		StallTimeout: cmp.Or(c.options.StallTimeout, stream.StallTimeout), Silence: c.control.silence,
		Watch: func(interval stream.Interval) error {
			observer.Passed(interval)
			return nil
		},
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
	_ = c.control.SetReadDeadline(time.Now().Add(stream.StallTimeout))
	listening.Wait()
	return reports, heard
}
