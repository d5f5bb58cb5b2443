package agent

import (
	"context"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const counterInterval = 500 * time.Millisecond

// portMeter tells the traffic on a port that is none of the agent's, such as RDMA. A circuit that carries it is not idle.
type portMeter struct {
	// counted is the port's own count, as of read. moved and own are the bytes of flows and of probes since.
	counted    uint64
	read       time.Time
	moved, own uint64
	// movedBefore is kept since moved flows are counted at other moments than the port.
	movedBefore uint64
	other       fabric.Rate
}

// update reports whether the rate has changed.
func (m *portMeter) update(now time.Time, counted, movedUnsampled uint64) bool {
	const noise = fabric.Mbit
	// A card counts headers that the kernel's large packets lack.
	explained := (m.moved+m.movedBefore+movedUnsampled)*9/8 + m.own
	other := fabric.Rate(0)
	if !m.read.IsZero() && counted > m.counted+explained {
		other = fabric.RateOf(counted-m.counted-explained, now.Sub(m.read)) / noise * noise
	}
	changed := other != m.other
	*m = portMeter{counted: counted, read: now, movedBefore: m.moved, other: other}
	return changed
}

// watchCounters reads outside the main loop, since netlink may wait for a lock that others hold for long.
func (a *agent) watchCounters(ctx context.Context) {
	for ; ctx.Err() == nil; daemon.Sleep(ctx, counterInterval) {
		for _, port := range a.config.Ports {
			counted, now := host.CountBytes(port), time.Now()
			a.calls.Post(ctx, func() { a.reportDue = a.portMeters[port].update(now, counted, a.movedUnsampled(port)) || a.reportDue })
		}
	}
}

func (a *agent) movedUnsampled(port string) (bytes uint64) {
	for _, path := range a.paths {
		if path.Port.Name == port {
			sent, received := a.sinceSample(path.ID, a.datapath.Counters(path.ID))
			bytes += sent + received
		}
	}
	return bytes
}
