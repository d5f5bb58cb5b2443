package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/oneway"
	"lightpath/internal/measure/route"
	"lightpath/internal/measure/stamp"
	"lightpath/internal/measure/throughput"
)

// job is one test of one site, on its way to a result.
type job struct {
	history.Result
	site *plan.Site
	test plan.Test
	addr netip.Addr
	// egress is the interface toward the site.
	egress string
}

func (j *job) fail(err error) {
	if err != nil {
		j.Status = history.Failed
		j.Reason = err.Error()
	}
}

// scout makes a site's jobs, and fails those that would only wait in vain.
func scout(ctx context.Context, site *plan.Site, tests []plan.Test, round time.Time) (jobs []*job) {
	addr, unresolved := echo.Resolve(ctx, site.Server.Host, "")
	var egress kernel.Egress
	var unrouted error
	if unresolved == nil {
		egress, unrouted = kernel.EgressTo(addr)
	}

	for _, test := range tests {
		j := &job{site: site, test: test, addr: addr, egress: egress.Name}
		j.Site = site.Name
		j.Test = test.Name
		j.Kind = string(test.Kind)
		j.Round = round
		j.Time = now()
		j.Status = history.OK
		if unresolved == nil {
			j.Address = addr.String()
		}
		jobs = append(jobs, j)
	}

	knockAtServer := sync.OnceValue(func() error { return iperf3.Knock(ctx, jobs[0].server().Address()) })
	together(jobs, func(_ int, j *job) {
		err := cmp.Or(unresolved, unrouted)
		switch {
		// The command may know the name, or a way there, from elsewhere, as ssh does from its config.
		case j.test.Kind == plan.Copy && (j.test.Unchecked || (j.test.Port == 0 && unresolved != nil)):
			err = nil
		case err != nil:
		case j.test.Kind == plan.Latency || j.test.Kind == plan.Path:
			err = awaitPing(ctx, addr)
		case j.test.Kind == plan.OneWay:
			err = oneway.Check(ctx, j.reflector())
		case j.test.Kind == plan.Copy && j.test.Port == 0:
			err = awaitAnyAnswer(ctx, addr)
		case j.test.Kind == plan.Copy:
			err = knock(ctx, netip.AddrPortFrom(addr, uint16(j.test.Port)))
		default:
			err = knockAtServer()
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			const remedy = "check it with `lightpath measure path HOST`"
			err = fmt.Errorf("no answer within %v, so the round began without it; %s", gatherTime, remedy)
		}
		j.fail(err)
	})
	return jobs
}

// now goes by the wall clock alone, and is as fine as the history.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (j *job) server() throughput.Target {
	return throughput.Target{Host: j.Address, Port: j.site.Server.Port}
}

func (j *job) reflector() oneway.Target {
	port := cmp.Or(uint16(j.test.Port), stamp.Port)
	return oneway.Target{Host: j.site.Server.Host, Addr: j.addr, ReflectorPort: port, ServerPort: j.site.Server.Port}
}

func knock(ctx context.Context, to netip.AddrPort) error {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", to.String())
	if err != nil {
		return fmt.Errorf("%w; check the site, and the test's `port`", err)
	}
	return conn.Close()
}

// awaitAnyAnswer takes a ping's reply or the port of ssh, open or closed, for a sign of life.
func awaitAnyAnswer(ctx context.Context, addr netip.Addr) error {
	const ssh = 22
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan bool, 2)
	go func() { answered <- awaitPing(ctx, addr) == nil }()
	go func() {
		err := knock(ctx, netip.AddrPortFrom(addr, ssh))
		answered <- err == nil || errors.Is(err, syscall.ECONNREFUSED)
	}()
	for range cap(answered) {
		if <-answered {
			return nil
		}
	}
	return errors.New("it answers neither a ping nor on port 22; " +
		"check the site, or give the test the `port` that it uses, or `port: 0` to try it anyway")
}

var errNoPing = errors.New(
	"it answers no ping; check the site, or if a firewall drops ICMP, leave this test out of the site's `tests`")

func awaitPing(ctx context.Context, addr netip.Addr) error {
	socket, err := echo.Open(addr, echo.Options{})
	if err != nil {
		return err
	}
	defer socket.Close()
	for range 8 {
		_, err := socket.Send(pingSize, 0)
		if err != nil {
			return err
		}
		deadline := time.Now().Add(250 * time.Millisecond)
		for answer, ok := socket.Next(ctx, deadline); ok; answer, ok = socket.Next(ctx, deadline) {
			if answer.Kind == echo.Reply {
				return nil
			}
		}
	}
	return errNoPing
}

// traceRoutes traces each address once. A route that cannot be had is no reason to give a test up.
func traceRoutes(ctx context.Context, jobs []*job) {
	byAddr := map[netip.Addr][]*job{}
	addrs := []netip.Addr{}
	for _, j := range jobs {
		// A path test that is to run finds its own.
		if j.test.Kind == plan.Path && j.Status != history.Failed {
			continue
		}
		if byAddr[j.addr] == nil && j.addr.IsValid() {
			addrs = append(addrs, j.addr)
		}
		byAddr[j.addr] = append(byAddr[j.addr], j)
	}
	together(addrs, func(_ int, addr netip.Addr) {
		hops := route.Sketch(ctx, addr)
		for _, j := range byAddr[addr] {
			j.Route = hops
		}
	})
}
