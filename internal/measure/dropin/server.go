package dropin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// ServerReport prints a server's side of one test.
type ServerReport struct {
	*Report
	output iperf3.Output
}

// NewServerReport makes an observer for a server.
func NewServerReport(style Style) *ServerReport {
	style.server = true
	return &ServerReport{Report: NewReport(style, "")}
}

// Ended prints all that is left.
func (r *ServerReport) Ended(outcome iperf3.Outcome, err error) {
	r.Report.Ended(outcome, err)
	if r.setup.Test.WantsOutput {
		r.output = r.forClient()
	}
	r.Finish(throughput.OfServer(r.setup, outcome, err), nil)
}

// Output implements iperf3.ServerObserver.
func (r *ServerReport) Output() iperf3.Output { return r.output }

// Closed implements iperf3.ServerObserver.
func (r *ServerReport) Closed() {}

var (
	errOneOff = errors.New("the one test is over")
	errIdle   = errors.New("no client has come")
)

// server has one test at a time, as stock iperf3 does.
type server struct {
	*command
	ctx   context.Context
	stop  context.CancelCauseFunc
	tests atomic.Int64
	// interrupted says that a test has reported the signal.
	interrupted atomic.Bool
}

func (c *command) serve(ctx context.Context, started daemonStart) (succeeded bool) {
	c.Style.server = true
	s := &server{command: c}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	listening, err := s.listen()
	if err != nil {
		started.fail(err)
		return NewReport(c.Style, "").Finish(throughput.Result{}, err)
	}
	started.done()
	s.announce(1)
	// Without -1, stock iperf3 only reopens its port after that time, which this server never needs.
	if c.oneOff && c.idleTimeout > 0 {
		defer time.AfterFunc(c.idleTimeout, s.stopIfIdle).Stop()
	}
	listening.Serve(s.ctx)
	if interruption(s.ctx) != nil && !s.interrupted.Load() {
		NewReport(c.Style, "").Finish(throughput.Result{}, interruption(s.ctx))
	}
	return true
}

func (s *server) listen() (*iperf3.Server, error) {
	addr, err := s.localAddress(s.ctx, iperf3.ErrorListen)
	if err != nil {
		return nil, err
	}
	host := ""
	if addr.IsValid() {
		host = addr.String()
	}
	const forEver = 100 * 365 * 24 * time.Hour
	options := iperf3.ServerOptions{
		Limits: iperf3.Limits{
			Clients: 1, Streams: iperf3.MaxStreams, Duration: cmp.Or(s.maxDuration, forEver), Rate: s.maxRate,
		},
		Local: s.Local, Family: s.Family, CPU: s.CPU, SendTimeout: s.SendTimeout, NoReflector: true,
		Observe: func() iperf3.ServerObserver {
			return &serverTest{NewServerReport(s.Style), s, s.tests.Add(1)}
		},
	}
	return iperf3.Listen(net.JoinHostPort(host, strconv.Itoa(int(s.port))), options, slog.New(slog.DiscardHandler))
}

func (s *server) stopIfIdle() {
	if s.tests.Load() == 0 {
		s.stop(errIdle)
	}
}

func (s *server) announce(test int64) {
	const rule = "-----------------------------------------------------------"
	if !s.JSON {
		out := &printer{Style: s.Style}
		out.line(rule)
		out.line("Server listening on %d (test #%d)", s.port, test)
		out.line(rule)
	}
}

// serverTest adds to a report what comes between two tests.
type serverTest struct {
	*ServerReport
	server *server
	number int64
}

func (t *serverTest) Ended(outcome iperf3.Outcome, err error) {
	signal := interruption(t.server.ctx)
	if signal != nil && err != nil {
		err = signal
		t.server.interrupted.Store(true)
	}
	t.ServerReport.Ended(outcome, err)
	if !t.server.oneOff && signal == nil {
		t.server.announce(t.number + 1)
	}
}

func (t *serverTest) Closed() {
	if t.server.oneOff {
		t.server.stop(errOneOff)
	}
}
