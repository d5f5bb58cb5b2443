package throughput

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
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
	if bare := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"); isAddress(bare) {
		host = bare
	} else if strings.Contains(text, ":") {
		var portText string
		host, portText, _ = net.SplitHostPort(text)
		number, _ := strconv.ParseUint(portText, 10, 32)
		if port = uint16(number); uint64(port) != number {
			port = 0
		}
	}
	if host == "" || port == 0 || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' }) {
		return Target{}, fmt.Errorf("%q is not HOST or HOST:PORT; write it like dtn1, 192.0.2.1:5201 or [2001:db8::1]:5201", text)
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
	// Family is "4", "6" or empty, and Bind an optional local address.
	Family string
	Bind   netip.Addr
	// File is sent, or in reverse, written.
	File     string
	Interval time.Duration
	// Progress, if set, gets each interval. Calls do not overlap.
	Progress func(host string, direction Direction, interval Interval)
}

// Run tests against all targets at once. What goes wrong with one is in its transfers.
func Run(ctx context.Context, targets []Target, options Options) Result {
	var connected, finished sync.WaitGroup
	var progress sync.Mutex
	transfers := make([][]Transfer, len(targets))
	connected.Add(len(targets))
	for i, target := range targets {
		finished.Go(func() {
			client, err := iperf3.Dial(ctx, "tcp"+options.Family, target.Address(), options.Bind)
			// A total means something only if the transfers ran at the same time.
			connected.Done()
			connected.Wait()
			transfers[i] = options.blank(target)
			if err == nil {
				defer client.Close()
				err = options.run(ctx, client, transfers[i], &progress)
			}
			for j := range transfers[i] {
				transfers[i][j].fail(err)
			}
		})
	}
	finished.Wait()
	return sum(slices.Concat(transfers...))
}

func (o Options) blank(target Target) (transfers []Transfer) {
	directions, protocol := []Direction{Send}, fabric.TCP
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
			Limit: diagnose.Common(nil), Notes: []string{}, Intervals: []Interval{},
		})
	}
	return transfers
}

func (o Options) run(ctx context.Context, client *iperf3.Client, transfers []Transfer, progress *sync.Mutex) (err error) {
	local := iperf3.Local{Interval: o.Interval, Watch: func(seen stream.Interval) {
		progress.Lock()
		defer progress.Unlock()
		for i, t := range transfers {
			interval := Interval{seen.From.Seconds(), seen.To.Seconds(), fabric.RateOf(uint64(seen.Sent), seen.To-seen.From), seen.Retransmits}
			if t.Direction == Receive {
				interval.Rate, interval.Retransmits = fabric.RateOf(uint64(seen.Received), seen.To-seen.From), 0
			}
			if transfers[i].Intervals = append(transfers[i].Intervals, interval); o.Progress != nil {
				o.Progress(t.Host, t.Direction, interval)
			}
		}
	}}
	if o.File != "" && o.Reverse {
		local.File, err = os.OpenFile(o.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	} else if o.File != "" {
		local.File, err = os.Open(o.File)
	}
	if err != nil {
		return fmt.Errorf("%w; check --file", err)
	} else if local.File != nil {
		defer local.File.Close()
	}
	outcome, err := client.Run(ctx, o.Test, local)
	for i := range transfers {
		if transfers[i].Address = client.Address().String(); outcome.Ours != nil {
			transfers[i].fill(outcome, i*o.Parallel, o.File != "")
		}
	}
	return err
}

func (t *Transfer) fail(err error) {
	switch {
	case errors.Is(err, context.Canceled):
		t.Error = "interrupted"
	case err != nil:
		t.Error = err.Error()
	case t.Goodput == nil:
		t.Error = "no data arrived; check the firewalls between, and the path's MTU with `lightpath measure path`"
	}
	t.Partial = t.Error != ""
}

func sum(transfers []Transfer) Result {
	result := Result{Transfers: transfers}
	var total fabric.Rate
	var limits []diagnose.Limit
	for _, t := range transfers {
		if result.Partial = result.Partial || t.Partial; t.Goodput != nil {
			total, result.Goodput = total+*t.Goodput, &total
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
