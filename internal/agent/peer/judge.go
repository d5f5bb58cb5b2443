package peer

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// record is the history of a path. It outlives the path, so that a flapping carrier,
// a restart or a new circuit does not wipe it.
type record struct {
	// fault is why the path is kept off, if it is.
	fault     health.Code
	failures  int
	heldUntil time.Time
	// streak counts the probes that were answered in a row on probation.
	streak int
	// clean counts those answered in a row since it failed.
	clean     int
	recovered time.Time
	used      time.Time
}

type recordKey struct {
	port  string
	peer  fabric.HostPort
	route fabric.Label
}

// repaired says that a path which is still kept off seems to work again. Only traffic can show that of a filter.
func (p *path) repaired() bool {
	switch p.record.fault {
	case "", health.DataLost:
		return false
	case health.Lossy:
		return p.liveness.works() && p.record.clean >= repairedProbes
	}
	return p.liveness.works() && !p.prober.newest.sent.IsZero()
}

// strike keeps a path off, for longer each time.
func (t *Table) strike(p *path, now time.Time, fault health.Code) {
	r := p.record
	if r.fault == "" && now.Sub(r.recovered) > backoffResetTime {
		r.failures = 0
	}
	r.failures++
	r.fault = fault
	r.streak = 0
	r.clean = 0
	r.heldUntil = now.Add(fabric.Backoff(r.failures, firstBackoff, t.config.MaxBackoff))
	p.inquiry, p.stall = 0, time.Time{}
	p.prober.forgive()
}

// interrupt notes that a path has stopped working. That counts against it only if traffic or a probation suffered.
// A route stops because one of its paths has, which is held against that path.
func (t *Table) interrupt(p *path, now time.Time, fault health.Code) {
	if !p.proven() || p.relayed() || p.inDoubt() || !p.liveness.works() {
		return
	}
	if p.record.streak > 0 || (p.record.fault == "" && now.Sub(p.carried) < harmTime) {
		t.strike(p, now, fault)
	}
}

func (t *Table) noteAnswer(p *path, now time.Time, asked question, received uint64) {
	if asked.size == 0 {
		return
	}
	if p.liveness == late && p.prober.skipped() >= lossLimit && !p.congested(now) {
		t.interrupt(p, now, health.Silent)
	}
	if !p.loaded && !p.remote.Loaded && now.Sub(p.carried) > harmTime {
		p.prober.noteIdle()
	}
	// What went unanswered during an outage, or before the path existed, is no news about it now.
	if !p.liveness.works() || !asked.sent.After(p.released.Add(silenceTime)) || p.prober.outcomes == 1 {
		p.prober.forgive()
	}
	t.out.Changed = t.out.Changed || !p.liveness.works()
	p.liveness = alive
	r := p.record
	r.clean++
	if r.standing(asked.sent) == onProbation {
		r.streak++
		if r.streak >= probationProbes && !now.Before(r.heldUntil) {
			r.fault = ""
			r.streak = 0
			r.recovered = now
			p.prober.forgive()
		}
	}
	found := p.lossCounters.check(asked.sent, asked.sentPackets, received, t.config.Counters(p.id).SentPackets)
	switch {
	case p.inDoubt() || p.record.fault != "":
	case found == noneArrives:
		t.strike(p, now, health.DataLost)
	case found == someLost && !p.congested(now):
		p.inquiry, p.stall = inquiryRounds, asked.sent
	}
}

// judge applies the passing of time to a path, and reports whether it is worth keeping. A route is, while it is open.
func (t *Table) judge(p *path, now time.Time) bool {
	if now.Before(p.leaveUntil) || p.peerLeaving() {
		p.released = now
	} else if p.inDoubt() && !p.probed.After(p.released) {
		p.probeNow = true
	}
	if p.prober.overdue(now) {
		if p.inDoubt() && !p.relayed() {
			return false
		}
		t.noteOverdue(p, now)
	}
	lost := p.prober.expire(now)
	if !p.proven() {
		return p.relayed() || now.Sub(p.created) < forgetTime
	}
	p.record.used = now
	if lost > 0 {
		p.record.clean = 0
	}
	sendsAgain := t.config.Counters(p.id).SentPackets != p.lossCounters.settledSent
	if p.stalled() && (sendsAgain || now.Sub(p.stall) >= stallTime+p.prober.lag()) {
		p.stall = time.Time{}
	}
	switch {
	case p.stalledByGap() && !p.congested(now) && !p.inDoubt():
		t.strike(p, now, health.Lossy)
	case lost == 0 || p.inDoubt():
	case p.congested(now):
		p.inquiry = 0
		p.prober.forgive()
	case p.record.streak > 0 || (p.record.fault == "" && p.prober.lossy()):
		t.strike(p, now, health.Lossy)
	case p.record.fault == "":
		p.inquiry = inquiryRounds
	}
	return p.relayed() || now.Sub(p.prober.answered) < forgetTime
}

// noteOverdue takes a path whose full-size probes are overdue.
func (t *Table) noteOverdue(p *path, now time.Time) {
	next := silent
	switch {
	case !p.proven():
		next = unanswered
	case p.prober.smallOnesPass():
		next = smallOnly
	case p.liveness.works() && !p.prober.givenUp(now):
		next = late
	}
	if next != p.liveness && !next.works() {
		t.interrupt(p, now, next.outage())
		p.inquiry = 0
		t.out.Changed = t.out.Changed || p.proven() || p.relayed()
	}
	p.liveness = next
}
