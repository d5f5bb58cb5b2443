package peer

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

func (t *Table) greet(port *port, now time.Time) {
	interval := min(max(now.Sub(port.hopeful)/4, firstGreetingInterval), idleInterval)
	if slices.ContainsFunc(t.paths, func(p *path) bool { return p.port == port && p.answering() && !p.inDoubt() }) {
		interval = idleInterval
	}
	if now.Sub(port.greeted) >= interval {
		port.greeted = now
		frame := wire.Frame{Dst: fabric.Broadcast, Src: port.MAC, Version: wire.SpokenOnPorts.Min, Greeting: t.greeting(port)}
		t.out.Frames = append(t.out.Frames, Frame{Port: port.Name, Frame: frame})
		if port.onRoutes {
			t.sendBeacon(port)
		}
	}
	t.wakeAt(port.greeted.Add(interval))
}

func (t *Table) greeting(port *port) *wire.Greeting {
	return &wire.Greeting{
		Versions: wire.SpokenOnPorts, From: t.config.Instance, Revision: t.revision, Name: t.config.Name,
		Port: port.Name, PortMTU: port.MTU, PortSpeed: port.Speed, Primaries: t.primaries,
	}
}

// speak answers a path's probes, and sends its own when they are due or when there is news for the peer.
func (t *Table) speak(p *path, now time.Time) {
	_, compatible := wire.SpokenOnPorts.Shared(p.greeting.Versions)
	if !compatible {
		p.echoes = nil
		return
	}
	statement := t.statement(p, now)
	send := func(nonce, echoed uint64, size int) {
		probe := statement
		p.sequence++
		t.probesSent++
		probe.Sequence = p.sequence
		probe.Nonce = nonce
		probe.Echo = echoed
		t.out.Frames = append(t.out.Frames, p.address(wire.Frame{PadTo: size, Probe: &probe}))
	}
	// A question takes along an answer of its own size.
	ask := func(size int) {
		nonce, echoed := t.config.Nonce(), uint64(0)
		if len(p.echoes) > 0 && p.echoes[0].size == size {
			echoed, p.echoes = p.echoes[0].nonce, p.echoes[1:]
		}
		p.prober.ask(now, nonce, size, statement.SentPackets)
		send(nonce, echoed, size)
	}

	interval, count := p.pace(now)
	// Asking early, along with an answer, brings the two ends into step, and each then wakes less often.
	if len(p.echoes) > 0 && p.liveness.works() {
		interval /= 2
	}
	due := p.probeNow || !sameNews(statement, p.told) || now.Sub(p.probed) >= interval
	if due && (p.remote.Accepted != t.revision || !p.liveness.works()) {
		t.out.Frames = append(t.out.Frames, p.address(wire.Frame{Greeting: t.greeting(p.port)}))
	}
	if due {
		// A small probe beside the full one tells a link that drops large frames from a dead one.
		if p.prober.rounds > 0 && p.waiting(now) {
			ask(0)
		}
		for range count {
			ask(t.fullSize(p))
		}
		p.told = statement
		p.probed = now
		p.probeNow = false
		p.inquiry = max(0, p.inquiry-1)
	}
	for _, echo := range p.echoes {
		send(0, echo.nonce, echo.size)
	}
	p.echoes = nil
	interval, _ = p.pace(now)
	t.wakeAt(p.probed.Add(interval))
	if p.relayed() && p.prober.waiting() && !p.waiting(now) {
		t.wakeAt(p.prober.expected())
	}
}

// waiting says that an answer is missing. On a route, it may only be in a relay's queue.
func (p *path) waiting(now time.Time) bool {
	return p.prober.waiting() && (!p.relayed() || !now.Before(p.prober.expected()))
}

func (t *Table) statement(p *path, now time.Time) wire.Probe {
	counters := t.config.Counters(p.id)
	if counters != p.counters {
		p.counters, p.carried = counters, now
	}
	probe := wire.Probe{
		From: t.config.Instance, To: p.greeting.From, Revision: t.revision, Loaded: p.loaded, Stalled: p.stalled(),
		SentPackets: counters.SentPackets, ReceivedPackets: counters.ReceivedPackets,
		Load: p.load, Crowded: p.port.crowded(now),
	}
	objection := t.objectionTo(p, now)
	if objection != Up {
		probe.Objection = string(objection)
	}
	if p.proven() {
		probe.Accepted = t.revisions[probe.To]
	}
	return probe
}

func sameNews(a, b wire.Probe) bool {
	return a.Revision == b.Revision && a.Accepted == b.Accepted && a.Objection == b.Objection &&
		a.Loaded == b.Loaded && a.Stalled == b.Stalled
}

// hasLoadToTell leaves out an offer that the peer has no use for. It hears of that with the next probe.
func (p *path) hasLoadToTell() bool {
	wanted := p.remote.Load.Claim.Flows > 0
	return p.load.Claim != p.told.Load.Claim || (wanted && p.load.Offer != p.told.Load.Offer)
}

// measuring leaves out the further probes of a long delay on a route, where queues are the usual cause.
func (p *path) measuring() bool {
	return p.prober.measuring() && (!p.relayed() || p.prober.delay() == 0)
}

// pace says how often a path is probed, and with how many full-size probes.
func (p *path) pace(now time.Time) (interval time.Duration, count int) {
	switch {
	case p.liveness == unanswered:
		return idleInterval, 1
	case !p.liveness.works():
		return silentInterval, 1
	case p.inquiry > 0:
		return inquiryInterval, inquiryProbes
	case p.hasLoadToTell() && !p.relayed():
		return newsInterval, 1
	case p.wary():
		return inquiryInterval, 1
	case p.proven() && (p.record.standing(now) == onProbation || p.record.fault == health.Lossy):
		return loadedInterval, 2
	case p.inDoubt() || p.waiting(now) || p.measuring() || p.lossCounters.doubtful():
		return loadedInterval, 1
	case p.loaded || p.remote.Loaded || p.hasLoadToTell() || now.Sub(p.carried) < leaseTime:
		return steadyInterval, 1
	}
	return idleInterval, 1
}
