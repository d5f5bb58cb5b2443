package peer

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Path is what the rest of the agent knows of a path, or of a route through relays.
type Path struct {
	ID       fabric.PathID
	Port     Port
	Peer     wire.Instance
	PeerPort fabric.HostPort
	PeerMAC  fabric.MAC
	State    State
	// ByPeer says that State is the peer's objection, not ours.
	ByPeer bool
	// Late says that it is still Up, but has no lease since its answers are overdue.
	Late bool
	// Silent says that it has stopped answering.
	Silent bool
	// Repaired says that it works again, although State still keeps it off.
	Repaired bool
	// Route is zero for a path to a neighbour.
	Route Route
	// PeerSpeed is that of the peer's port.
	PeerSpeed fabric.Rate
	// Delay is the least round trip, or zero while that is unknown.
	Delay time.Duration
	// MTU is the size of the packets that have been proven.
	MTU int
}

// Speed is that of the slower port.
func (p Path) Speed() fabric.Rate { return fabric.Slower(p.Port.Speed, p.PeerSpeed) }

// Quality is what has been measured of a path.
type Quality struct {
	RoundTrip time.Duration
	// Counters start at the path's proof. DeliveredPackets is the peer's count of SentPackets.
	fabric.Counters
	DeliveredPackets uint64
	// HeldUntil is the earliest that a path which failed is used again.
	HeldUntil time.Time
}

// path is a port and an agent that was heard on it. Until that agent echoes a nonce it is
// only a candidate, which changes nothing on this host.
type path struct {
	id       fabric.PathID
	port     *port
	mac      fabric.MAC
	route    Route
	greeting wire.Greeting
	// record is nil for a candidate.
	record *record

	// remote is the newest probe of the peer, and told our last one.
	remote, told wire.Probe
	replays      replayWindow
	sequence     uint64
	// echoes are the probes that await our answer.
	echoes []echo

	prober       prober
	lossCounters lossCounters
	created      time.Time
	probed       time.Time
	probeNow     bool
	// inquiry counts the rounds of extra probes that are still to go.
	inquiry int
	// stall is when data was found lost, while none has been sent since. warySince is when either end's became known here.
	stall, warySince time.Time
	liveness         liveness

	loaded bool
	load   wire.Load
	// carried is when the counters last moved.
	carried         time.Time
	counters, first fabric.Counters

	// released is the last moment at which either end was leaving. The circuit may have gone
	// since, so nothing counts for or against the path until a later probe is answered.
	leaveUntil, released time.Time

	lease     time.Time
	published Path
}

type echo struct {
	nonce uint64
	size  int
}

func (p *path) proven() bool    { return p.record != nil }
func (p *path) answering() bool { return p.proven() && p.liveness != silent }
func (p *path) inDoubt() bool   { return !p.released.IsZero() && !p.prober.newest.sent.After(p.released) }

// congested says that losses are explained by a full queue on the way: in a switch, beneath a tunnel, or in a relay.
// If they harm a flow, placement notices that. A route's bad cable is found by the hosts at its ends.
func (p *path) congested(now time.Time) bool {
	inTunnel := p.port.Tunnel && now.Sub(p.carried) < harmTime && now.Sub(p.prober.queued) < harmTime
	return p.relayed() || inTunnel || p.port.crowded(now) || p.remote.Crowded
}

func (p *path) stalled() bool { return !p.stall.IsZero() }

// stalledByGap says that a probe was lost along with the data. Other losses count as ever, since among
// the many probes of a stall even a good path loses one now and then.
func (p *path) stalledByGap() bool {
	return p.stalled() && p.prober.lastLost.Before(p.stall) && p.stall.Sub(p.prober.lastLost) <= stallNotice
}

// wary says that TCP's next retransmission, or the answer to it, may be about to take the path.
func (p *path) wary() bool { return p.stalled() || p.remote.Stalled }

// leaseEnd gives a wary path time for its faster probes to come back.
func (p *path) leaseEnd() time.Time {
	sent := p.prober.newest.sent
	length := leaseTime
	if p.wary() {
		length = min(leaseTime, stallLease+max(0, p.warySince.Sub(sent)))
	}
	return sent.Add(length + p.prober.lag())
}

func (p *path) peerObjects() bool {
	return p.remote.Objection != "" && p.remote.Objection != string(Up)
}

func (p *path) peerLeaving() bool {
	return p.remote.Objection == string(Leaving) || p.remote.Objection == string(Stopping)
}

// objectionTo is this end's reason to keep data off a path, or Up. It never depends on the
// peer's objection, or the two could wait for each other.
func (t *Table) objectionTo(p *path, now time.Time) State {
	switch {
	case t.objection != "" && t.objection != Up:
		return t.objection
	case now.Before(p.leaveUntil):
		return Leaving
	case t.nameContested(p):
		return State(health.NameConflict)
	case !p.liveness.works():
		return State(p.liveness.outage())
	case p.proven() && p.record.fault != "":
		return State(p.record.fault)
	}
	return Up
}

// publish passes on a path's state and lease when they have changed.
func (t *Table) publish(p *path, now time.Time) {
	if !p.proven() {
		return
	}
	view := Path{
		ID: p.id, Port: p.port.Port, Peer: p.greeting.From, PeerMAC: p.mac,
		PeerPort: fabric.HostPort{Host: p.greeting.Name, Port: p.greeting.Port},
		State:    t.objectionTo(p, now), PeerSpeed: p.greeting.PortSpeed,
		MTU: min(p.prober.newest.size, t.fullSize(p)), Delay: p.prober.delay(),
		Late: p.liveness == late, Silent: !p.answering(), Repaired: p.repaired(), Route: p.route,
	}
	if view.State == Up && p.peerObjects() {
		view.State, view.ByPeer = State(p.remote.Objection), true
	} else if view.State == Up && (view.MTU == 0 || p.remote.Accepted == 0 || p.inDoubt()) {
		view.State = Probing
	}
	p.warySince = fabric.Earliest(p.warySince, now)
	if !p.wary() {
		p.warySince = time.Time{}
	}
	var lease time.Time
	if view.State == Up {
		lease = p.leaseEnd()
	}
	changed := view != p.published
	if changed || !lease.Equal(p.lease) {
		t.out.Leases = append(t.out.Leases, Lease{p.id, lease})
	}
	t.out.Changed = t.out.Changed || changed
	p.published, p.lease = view, lease
}

// fullSize is the largest packet that could be moved onto a path.
func (t *Table) fullSize(p *path) int {
	const ethernetMTU, largestMTU = 1500, 65535
	largest := ethernetMTU
	for _, primary := range t.primaries {
		largest = max(largest, primary.MTU)
	}
	if p.relayed() {
		largest = min(largest, p.route.MTU)
	}
	return max(1, min(largest, p.port.MTU, p.greeting.PortMTU, largestMTU))
}

// Paths lists those to proven neighbours, as of the last Advance.
func (t *Table) Paths() []Path {
	var paths []Path
	for _, p := range t.paths {
		if p.proven() && !p.relayed() {
			paths = append(paths, p.published)
		}
	}
	return paths
}

// Quality returns the measurements of one of Paths.
func (t *Table) Quality(id fabric.PathID) Quality {
	for _, p := range t.paths {
		if p.id != id || !p.proven() {
			continue
		}
		return Quality{
			RoundTrip:        p.prober.roundTrip(),
			HeldUntil:        p.record.heldUntil,
			DeliveredPackets: p.lossCounters.delivered,
			Counters:         t.config.Counters(id).Minus(p.first),
		}
	}
	return Quality{}
}
