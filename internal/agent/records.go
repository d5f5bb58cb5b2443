package agent

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/tally"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const (
	// batchInterval is short enough that a guest is still there to be named.
	batchInterval = 5 * time.Second
	// lastWriteTime bounds the wait for a disk when the agent stops.
	lastWriteTime = 3 * time.Second
)

// keepHistory runs beside the main loop, and nothing waits for it but the function that it returns.
// That is for when the loop has ended, and every flow is back on the primary.
func (a *agent) keepHistory(ctx context.Context) (finish func()) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		ticker := time.NewTicker(history.WriteInterval)
		defer ticker.Stop()
		// This finds a damaged file that an earlier run has set aside.
		a.recorder.Write(ctx, time.Now())
		for last := false; !last; {
			select {
			case <-ticker.C:
				a.takeBatch(writing)
			case <-writing.Done():
				last = true
			}
			a.recorder.Write(context.WithoutCancel(ctx), time.Now())
		}
	}()
	return func() {
		a.record(a.core.TakeBatch(time.Now()))
		stop()
		select {
		case <-finished:
		case <-time.After(lastWriteTime):
		}
	}
}

// takeBatch moves the core's news to the recorder.
func (a *agent) takeBatch(ctx context.Context) {
	// Batches must reach the recorder in their order, and one that is taken must not be dropped.
	a.taking.Lock()
	defer a.taking.Unlock()
	taken := make(chan tally.Batch, 1)
	select {
	case a.calls <- func() { taken <- a.core.TakeBatch(time.Now()) }:
		a.record(<-taken)
	case <-ctx.Done():
	}
}

// record names what the core could not.
func (a *agent) record(batch tally.Batch) {
	near := map[[2]netip.Addr]bool{}
	name := func(ends tally.Ends, reason string) history.Subject {
		subject := history.Subject{Peer: ends.Peer, Guest: a.names.of(ends.Guest), Service: ends.Service, Reason: reason}
		if ends.Peer != "" {
			return subject
		}
		pair := [2]netip.Addr{ends.Src, ends.Dst}
		_, known := near[pair]
		if !known {
			near[pair] = a.config.Routed || onOneLAN(ends.Src, ends.Dst)
		}
		subject.Peer = ends.Dst.String()
		switch {
		case near[pair] && !a.config.Routed:
			subject.Peer = a.addresses.first(ends.NextHop, ends.Dst).String()
		case !near[pair] && (reason == string(placement.NoPath) || reason == tally.NoCircuit):
			subject.Reason = tally.OtherNetwork
		}
		return subject
	}
	records := history.Records{Faults: batch.Faults}
	for subject, amount := range batch.Traffic {
		records.Rows = append(records.Rows, history.Row{Subject: name(subject.Ends, subject.Reason), Amount: amount})
	}
	for _, t := range batch.Transfers {
		subject := name(t.Ends, t.Reason)
		records.Transfers = append(records.Transfers, history.Transfer{
			Start: t.Start, End: t.End, Flow: t.Flow, Moved: t.Moved, Stayed: t.Stayed, Route: t.Route,
			Peer: subject.Peer, Guest: subject.Guest, Service: subject.Service, Reason: subject.Reason,
		})
	}
	a.recorder.Add(time.Now(), records)
}

// addresses lets a host that has no agent go by one address, though it has several.
type addresses struct {
	mu    sync.Mutex
	byMAC map[fabric.MAC]netip.Addr
}

func (a *addresses) first(mac fabric.MAC, addr netip.Addr) netip.Addr {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byMAC == nil || len(a.byMAC) > fabric.MaxStations {
		a.byMAC = map[fabric.MAC]netip.Addr{}
	}
	a.byMAC[mac] = cmp.Or(a.byMAC[mac], addr)
	return a.byMAC[mac]
}

// onOneLAN reports whether no router lies between two addresses. The host may have no route for its guests' LAN,
// so two addresses of one /24 or /64 count too.
func onOneLAN(src, dst netip.Addr) bool {
	bits := 64
	if src.Is4() {
		bits = 24
	}
	if netip.PrefixFrom(src, bits).Contains(dst) {
		return true
	}
	routes, err := netlink.RouteGet(dst.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Gw == nil && routes[0].Via == nil
}

func (a *agent) askRecent(ctx context.Context) (history.Recent, error) {
	a.takeBatch(ctx)
	uplinks, err := daemon.Ask(ctx, a.calls, func() []host.Uplink { return a.host.Uplinks })
	return history.Recent{
		Batches:      a.recorder.Unwritten(),
		Warnings:     a.recorder.Warnings(),
		SpeedUnknown: !slices.ContainsFunc(uplinks, func(uplink host.Uplink) bool { return uplink.Capacity > 0 }),
	}, err
}
