// Package route lists the hops to a host,
// and finds the one at which packets are lost and the one that large packets do not reach.
package route

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/kernel"
	"lightpath/internal/measure/echo"
)

const (
	maxHops = 40
	// The search for hops ends after this many in a row that say nothing.
	mostSilent = 6
	payload    = 56
	// politeInterval is a little longer than routers wait between two errors to one host.
	politeInterval = 1050 * time.Millisecond
)

// Hop is a router, or last, the host itself.
type Hop struct {
	Number int `json:"hop"`
	// Addresses has several where routers share the load, and none for a hop that says nothing.
	Addresses []string `json:"addresses"`
	Sent      int      `json:"sent_packets"`
	Received  int      `json:"received_packets"`
	// LossShare is nil for a hop that says nothing.
	LossShare *float64 `json:"loss_ratio"`
	// RateLimited says that the hop answers only now and then, so that only slow probes were counted.
	RateLimited bool     `json:"rate_limited"`
	Min         *float64 `json:"min_s"`
	P50         *float64 `json:"p50_s"`
	Max         *float64 `json:"max_s"`

	trips []float64
}

// Result is a path.
type Result struct {
	Host    string `json:"host"`
	Address string `json:"address"`
	Reached bool   `json:"reached"`
	Hops    []Hop  `json:"hops"`
	// Loss is nil unless packets to the host are lost, and MTU if the host does not answer.
	Loss    *Loss `json:"loss"`
	MTU     *MTU  `json:"mtu"`
	Partial bool  `json:"partial"`
}

// Options bound the work.
type Options struct {
	// Count probes go to each hop, Interval apart. SlowProbeTime bounds the slow probing of routers that rate-limit ICMP.
	Count                   int
	Interval, SlowProbeTime time.Duration
	TOS                     int
	Progress                func(step string)
}

type tracer struct {
	Options
	ctx    context.Context
	socket *echo.Socket
	hops   []Hop
	// wait is how long an answer may take.
	wait time.Duration
	err  error
}

// Trace measures the path. If the context ends, the result is partial.
func Trace(ctx context.Context, host string, to netip.Addr, options Options) (Result, error) {
	egress, err := kernel.EgressTo(to)
	if err != nil {
		return Result{}, err
	}
	socket, err := echo.Open(to, echo.Options{TOS: options.TOS, Whole: true})
	if err != nil {
		return Result{}, err
	}
	defer socket.Close()
	t := &tracer{Options: options, ctx: ctx, socket: socket, wait: time.Second}
	result := Result{Host: host, Address: to.String()}
	t.Progress("finding the hops")
	result.Reached = t.discover(to)
	if result.Reached {
		t.Progress("finding the path MTU")
		result.MTU = t.findMTU(min(egress.MTU, 65535))
	}

	t.Progress("probing each hop")
	result.Loss = t.findLoss(result.Reached)
	for i := range t.hops {
		t.hops[i].finish()
	}
	result.Hops = t.hops
	result.Partial = ctx.Err() != nil || !result.Reached
	if len(t.hops) == 0 && t.err == nil {
		t.err = ctx.Err()
	}
	return result, t.err
}

// probe is a request to send.
type probe struct{ ttl, payload int }

// exchange sends probes some time apart, and returns the answer to each, or nil.
// It waits no longer once enough says so.
func (t *tracer) exchange(probes []probe, gap time.Duration, enough func(echo.Answer) bool) []*echo.Answer {
	answers := make([]*echo.Answer, len(probes))
	positions := map[uint16]int{}
	done := false
	listen := func(deadline time.Time, toTheEnd bool) {
		for !done && (toTheEnd || len(positions) > 0) {
			answer, ok := t.socket.Next(t.ctx, deadline)
			if !ok {
				return
			}
			position, ours := positions[answer.Sequence]
			if ours {
				delete(positions, answer.Sequence)
				answers[position] = &answer
				done = enough != nil && enough(answer)
			}
		}
	}
	for i := 0; i < len(probes) && !done && t.ctx.Err() == nil && t.err == nil; i++ {
		var sequence uint16
		sequence, t.err = t.socket.Send(probes[i].payload, probes[i].ttl)
		positions[sequence] = i
		if i < len(probes)-1 {
			listen(time.Now().Add(gap), true)
		}
	}
	listen(time.Now().Add(t.wait), false)
	return answers
}

func anyAnswer(echo.Answer) bool { return true }

// discover asks one hop at a time, and each only until it answers, to stay within the routers' ICMP rate limits.
func (t *tracer) discover(to netip.Addr) (reached bool) {
	const tries = 6
	first := t.firstAnswer(probe{0, payload}, tries, 200*time.Millisecond)
	if first != nil && first.Kind == echo.Reply {
		// The first round trip may include the search for a neighbour, which only makes this generous.
		t.wait = min(t.wait, 200*time.Millisecond) + 3*first.RoundTrip
	}

	for silent := 0; len(t.hops) < maxHops && silent < mostSilent && t.ctx.Err() == nil; silent++ {
		t.hops = append(t.hops, Hop{Number: len(t.hops) + 1, Addresses: []string{}})
		answer := t.firstAnswer(probe{len(t.hops), payload}, tries, t.wait/4)
		if answer == nil {
			// An earlier run may have reached the router's rate limit.
			answer = t.firstAnswer(probe{len(t.hops), payload}, 2, politeInterval/2)
		}
		hop := &t.hops[len(t.hops)-1]
		switch {
		case answer == nil:
		case answer.Kind == echo.Reply:
			hop.Addresses = []string{to.String()}
			return true
		case answer.Kind == echo.Expired:
			silent = -1
			hop.Addresses = []string{answer.From.String()}
		default:
			silent = mostSilent
		}
	}
	for len(t.hops) > 0 && t.hops[len(t.hops)-1].silent() {
		t.hops = t.hops[:len(t.hops)-1]
	}
	return false
}

func (t *tracer) firstAnswer(p probe, tries int, gap time.Duration) *echo.Answer {
	answers := t.exchange(slices.Repeat([]probe{p}, tries), gap, anyAnswer)
	i := slices.IndexFunc(answers, func(a *echo.Answer) bool { return a != nil })
	if i >= 0 {
		return answers[i]
	}
	return nil
}

func (h *Hop) silent() bool { return len(h.Addresses) == 0 }

func (h *Hop) count(answer *echo.Answer) {
	h.Sent++
	if answer == nil || answer.Kind > echo.Expired {
		return
	}
	h.Received++
	h.trips = append(h.trips, answer.RoundTrip.Seconds())
	if answer.Kind == echo.Expired && !slices.Contains(h.Addresses, answer.From.String()) {
		h.Addresses = append(h.Addresses, answer.From.String())
	}
}

func (h *Hop) finish() {
	slices.Sort(h.trips)
	if len(h.trips) > 0 {
		h.Min = &h.trips[0]
		h.P50 = &h.trips[len(h.trips)/2]
		h.Max = &h.trips[len(h.trips)-1]
	}
	if !h.silent() && h.Sent > 0 {
		h.LossShare = new(h.lossShare())
	}
}

func (h *Hop) lossShare() float64 { return float64(h.Sent-h.Received) / float64(max(1, h.Sent)) }
