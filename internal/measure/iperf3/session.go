package iperf3

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

var errTestEnded = errors.New("the client ended the test")

// session is one client's test, on the server.
type session struct {
	server  *Server
	control control
	cookie  string
	client  netip.Addr
	asked   parameters
	test    Test
	// refused is why the parameters cannot be honoured.
	refused  error
	reserved int
	observer ServerObserver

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
	err := s.readParameters()
	if err != nil {
		s.fail(ctx, err)
		return
	}

	end, err := s.takeTurn()
	if errors.Is(err, ErrTurnTaken) || errors.Is(err, ErrInUse) {
		_ = s.control.notify(noticeMessage{TurnTaken: errors.Is(err, ErrTurnTaken), InUse: errors.Is(err, ErrInUse)})
		return
	}
	if err != nil {
		s.fail(ctx, err)
		return
	}
	defer end()
	if s.asked.Lightpath != nil && s.asked.Lightpath.Reflect {
		s.fail(ctx, s.reflect(ctx))
		return
	}

	s.observer = Unobserved{}
	if s.server.options.Observe != nil {
		s.observer = s.server.options.Observe()
	}
	defer s.observer.Closed()
	group := &stream.Group{Server: true}
	defer group.Close()

	outcome := Outcome{Lightpath: true}
	err = s.run(ctx, group, &outcome)
	outcome.Others = end()
	if err != nil && ctx.Err() != nil {
		err = errServerQuit
	}

	s.observer.Ended(outcome, err)
	if err == nil {
		err = s.sendResults(outcome)
	}
	if err != nil {
		s.fail(ctx, err)
		return
	}

	s.server.log.Info("test done", "client", s.client, "result", summary(outcome))
	release()
	if s.control.say(displayResults) == nil {
		_, _ = s.control.hear() // A stock client fails if its streams close before it is done.
	}
}

// takeTurn leaves out what sends no payload, and holds no turn either.
func (s *session) takeTurn() (end func() (others int), _ error) {
	if s.refused != nil || (s.test.reflect && !s.test.Alone) {
		return func() int { return 0 }, nil
	}
	fromThisHost := s.client.IsLoopback() || s.client == addrPortOf(s.control.LocalAddr()).Addr()
	return s.server.turns.begin(s.test, fromThisHost)
}

func (s *session) fail(ctx context.Context, err error) {
	if err != nil {
		s.server.log.Warn("test failed", "client", s.client, "error", err)
		s.control.turnAway(ctx, err, s.asked.Lightpath != nil)
	}
}

// readParameters fails only if the client sends none. Those that cannot be honoured are a test's first error.
func (s *session) readParameters() error {
	err := s.control.say(paramExchange)
	if err != nil {
		return err
	}
	var text json.RawMessage
	err = s.control.receive(&text, maxParameters)
	if err != nil {
		return err
	}
	s.asked, s.refused = readParameters(text)
	if s.refused == nil {
		s.test, s.refused = s.asked.test()
	}
	if s.test.reflect && s.server.options.NoReflector {
		s.refused = notImplemented("reflect")
	}
	return nil
}

func (s *session) run(ctx context.Context, group *stream.Group, outcome *Outcome) (err error) {
	outcome.Test = s.test
	s.observer.Asked(s.control.setup(s.test, s.cookie))
	if s.refused != nil {
		return s.refused
	}
	options := s.server.options
	outcome.HeldTo, err = s.server.admit(s, &s.test)
	if err != nil {
		return err
	}
	if s.asked.Lightpath != nil {
		err = s.control.notify(noticeMessage{HeldTo: outcome.HeldTo})
	}

	s.test.MSS = 0 // The client's SYN has set it for both ends.
	s.test.CPU = cmp.Or(s.test.CPU, options.CPU)
	s.test.SendTimeout = options.SendTimeout
	group.Options = s.test.Options
	group.LinkSpeed = options.linkSpeed(s.client)
	// The client must get all that it waits for, although datagrams are lost, and the two warm-ups end apart.
	if !s.test.UDP && s.test.Omit == 0 && (s.test.Reverse || s.test.Bidirectional) {
		group.ToSend.Limit = s.test.budget()
	}

	err = cmp.Or(err, options.openFile(group, !s.test.Reverse))
	if err != nil {
		return err
	}
	err = s.gather(ctx, func(fd int, role stream.Role) error { return cmp.Or(s.tune(fd), group.Add(fd, role)) })
	if err != nil {
		return err
	}

	err = options.checkWindow(s.test.Window, group.Sockets())
	if err != nil {
		return err
	}
	emptyFile(group, !s.test.Reverse)
	outcome.RoundTrip = s.control.roundTrip()
	s.observer.Started(group.Sockets())

	started := usageNow()
	outcome.Ours, err = s.transfer(ctx, group)
	outcome.OurCPU = started.since()
	if err != nil {
		return err
	}
	group.EndSending() // A stock client may be waiting for the rest of a block, and hears nothing until then.
	return s.receiveResults(outcome)
}

func (s *session) receiveResults(outcome *Outcome) error {
	err := s.control.say(exchangeResults)
	if err != nil {
		return err
	}
	var theirs results
	err = s.control.receive(&theirs, maxResults)
	outcome.TheirCPU = theirs.cpu()
	// A client whose results make no sense still gets ours.
	outcome.Theirs, _ = theirs.reports(outcome.Ours)
	return err
}

func (s *session) sendResults(outcome Outcome) error {
	ours := newResults(s.test, outcome.Ours, outcome.OurCPU, s.asked.Lightpath != nil)
	ours.Others = outcome.Others
	if s.test.WantsOutput {
		ours.Output = s.observer.Output()
	}
	if s.test.WantsOutput && ours.Text == "" && ours.JSON == nil {
		ours.Text = summary(outcome) + "\n"
	}
	return s.control.send(ours)
}

// start tells the client to begin, and lifts the deadline for its next word.
func (s *session) start() error {
	_ = s.control.SetReadDeadline(time.Time{})
	return s.control.write([]byte{byte(testStart), byte(testRunning)})
}

func (s *session) transfer(ctx context.Context, group *stream.Group) ([]stream.Report, error) {
	err := s.start()
	if err != nil {
		return nil, err
	}
	running, end := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		got, err := s.control.await()
		end(cmp.Or(err, map[state]error{testEnd: errTestEnded, clientTerminate: errClientQuit}[got], errMalformed))
	})
	defer listening.Wait()
	defer func() { _ = s.control.SetReadDeadline(time.Now()) }()

	// The client ends the test. This is only for one that does not.
	const longestOverrun = 40 * time.Second
	options := s.server.options
	stallTimeout := cmp.Or(options.StallTimeout, stream.StallTimeout)
	longest := options.Duration - s.test.Omit
	if s.test.Duration > 0 {
		longest = s.test.Duration + min(max(stallTimeout, stream.StallTimeout), longestOverrun)
	}

	policer := policer{limit: options.Rate}
	if s.test.UDP && options.Rate > 0 {
		options.Interval = cmp.Or(options.Interval, time.Second)
	}
	reports, err := group.Run(running, stream.Plan{
		Omit: s.test.Omit, Duration: max(longest, time.Millisecond), Interval: options.Interval,
		StallTimeout: stallTimeout, Silence: s.control.silence,
		Watch: func(interval stream.Interval) error {
			s.observer.Passed(interval)
			if s.test.UDP && policer.exceeded(interval) {
				return s.server.tooFast()
			}
			return nil
		},
	})
	switch {
	case errors.Is(err, errTestEnded):
		return reports, nil
	case err == nil && s.test.Duration > 0:
		return reports, errSilent
	}
	return reports, cmp.Or[error](err, s.server.tooLong())
}

// policer notices UDP that arrives much faster than the server allows, over a second or more.
type policer struct {
	limit    fabric.Rate
	received int64
	elapsed  time.Duration
}

func (p *policer) exceeded(interval stream.Interval) bool {
	p.received += interval.Received
	p.elapsed += interval.To - interval.From
	if p.elapsed < 900*time.Millisecond {
		return false
	}
	rate := fabric.RateOf(uint64(p.received), p.elapsed)
	p.received = 0
	p.elapsed = 0
	return p.limit > 0 && rate > p.limit*3/2
}

func summary(outcome Outcome) string {
	test := outcome.Test
	reports := outcome.Ours
	var sent, received uint64
	for _, report := range reports {
		switch {
		case report.Role != stream.Send:
			received += uint64(report.Bytes)
		case test.UDP || test.MPTCP:
			sent += uint64(report.Bytes)
		default:
			sent += uint64(report.Delivered)
		}
	}

	protocol := fabric.TCP
	elapsed := fabric.Seconds(reports[0].Seconds)
	if test.UDP {
		protocol = fabric.UDP
	}
	text := fmt.Sprintf("%d x %v for %s: received %v, sent %v",
		test.Parallel, protocol, fabric.FormatSeconds(elapsed.Seconds()),
		fabric.RateOf(received, elapsed), fabric.RateOf(sent, elapsed))
	if outcome.Others > 0 {
		text += ", shared with other tests"
	}
	return text
}
