package throughput

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
)

// MaxHosts is the number of servers in one test.
const MaxHosts = 64

// Target is a server.
type Target struct {
	Host string
	Port uint16
}

// ParseTarget reads HOST, HOST:PORT, an IPv6 address, or one in brackets with or without a port.
func ParseTarget(text string, port uint16) (Target, error) {
	host := text
	bare := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	if isAddress(bare) {
		host = bare
	} else if strings.Contains(text, ":") {
		var portText string
		host, portText, _ = net.SplitHostPort(text)
		number, _ := strconv.ParseUint(portText, 10, 32)
		port = uint16(number)
		if uint64(port) != number {
			port = 0
		}
	}
	if host == "" || port == 0 || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' }) {
		const examples = "dtn1, 192.0.2.1:5201 or [2001:db8::1]:5201"
		return Target{}, fmt.Errorf("%q is not HOST or HOST:PORT; write it like %s", text, examples)
	}
	return Target{host, port}, nil
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// Address is HOST:PORT.
func (t Target) Address() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

func (t Target) String() string {
	if t.Port == iperf3.DefaultPort {
		return t.Host
	}
	return t.Address()
}

// Options are a test, and how the client goes about it.
type Options struct {
	iperf3.Test
	iperf3.ClientOptions
	// Progress, if set, gets each interval. Calls do not overlap.
	Progress func(host string, direction Direction, interval Interval)
	// Connected, if set, is called once all servers have answered or failed to.
	Connected func()
	// Observers, if set, has one for each target.
	Observers []iperf3.Observer
}

// Run tests against all targets at once. What goes wrong with one is in its transfers.
func Run(ctx context.Context, targets []Target, options Options) Result {
	options.Party = cmp.Or(options.Party, rand.Text())
	clients := make([]*iperf3.Client, len(targets))
	failures := make([]error, len(targets))
	var working sync.WaitGroup
	for i, target := range targets {
		working.Go(func() { clients[i], failures[i] = iperf3.Dial(ctx, target.Address(), options.ClientOptions) })
	}

	// A total means something only if the transfers run at the same time.
	working.Wait()
	if options.Connected != nil {
		options.Connected()
	}
	var progress sync.Mutex
	transfers := make([][]Transfer, len(targets))
	for i, target := range targets {
		transfers[i] = options.blank(target)
		f := &follower{Observer: iperf3.Unobserved{}, options: options, transfers: transfers[i], progress: &progress}
		if options.Observers != nil {
			f.Observer = options.Observers[i]
		}
		working.Go(func() { f.run(ctx, clients[i], failures[i]) })
	}
	working.Wait()
	return Sum(slices.Concat(transfers...))
}

// OfServer is the result of a test as one of our servers has seen it. Directions are still the client's.
func OfServer(setup iperf3.Setup, outcome iperf3.Outcome, err error) Result {
	transfers := Options{Test: setup.Test}.blank(Target{setup.Peer.Addr().String(), iperf3.DefaultPort})
	outcome.Ours, outcome.Theirs = outcome.Theirs, outcome.Ours
	for i := range transfers {
		transfers[i].Address = setup.Peer.String()
		// Only the client knows the times of its requests.
		if outcome.Ours != nil && transfers[i].Direction == Exchange {
			continue
		}
		if outcome.Ours != nil {
			transfers[i].fill(outcome, i*setup.Test.Parallel, false)
		}
		transfers[i].fail(err)
	}
	return Sum(transfers)
}

func (o Options) blank(target Target) (transfers []Transfer) {
	directions := []Direction{Send}
	protocol := fabric.TCP
	switch {
	case o.Response > 0:
		directions = []Direction{Exchange}
	case o.Bidirectional:
		directions = []Direction{Send, Receive}
	case o.Reverse:
		directions = []Direction{Receive}
	}
	if o.UDP {
		protocol = fabric.UDP
	}
	for _, direction := range directions {
		transfers = append(transfers, Transfer{
			Host: target.String(), Direction: direction, Protocol: protocol.String(), Streams: o.Parallel, Length: o.Length,
			Limit: diagnose.Common(nil), Notes: []string{}, Intervals: []Interval{}, MovedTo: []string{},
		})
	}
	return transfers
}

func (t *Transfer) fail(err error) {
	switch {
	case errors.Is(err, context.Canceled):
		t.Error = "interrupted"
	case err != nil:
		t.Error = err.Error()
	case t.Goodput == nil && t.empty:
		t.Error = "nothing was sent; check that --file is not empty"
	case t.Goodput == nil:
		t.Error = "no data arrived; check the firewalls, and the path MTU with `lightpath measure path HOST`"
	}
	t.Partial = t.Error != ""
}

// Sum makes one result of some transfers.
func Sum(transfers []Transfer) Result {
	result := Result{Transfers: transfers}
	var total fabric.Rate
	var limits []diagnose.Limit
	for _, t := range transfers {
		result.Partial = result.Partial || t.Partial
		if t.Goodput != nil {
			total += *t.Goodput
			result.Goodput = &total
		}
		if t.Seconds > 0 {
			limits = append(limits, t.Limit)
		}
	}
	result.Limit = diagnose.Common(limits)
	return result
}

// Err is the first transfer's failure, if any failed.
func (r Result) Err() error {
	for _, t := range r.Transfers {
		if t.Error != "" {
			return fmt.Errorf("%s: %s", t.Host, t.Error)
		}
	}
	return nil
}
