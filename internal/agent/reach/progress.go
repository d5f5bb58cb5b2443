package reach

import (
	"time"

	"lightpath/internal/fabric"
)

// progress notices that a moved flow gets nowhere, although its path passes probes. The kernel reports TCP's
// timeouts. For any protocol, each answer also says how many of the flow's packets have come over paths.
type progress struct {
	// moved and received are the two ends' counts at the last answer.
	moved, received uint64
	// owedSince is when a check found that packets had been sent, and none had arrived.
	owedSince time.Time

	failures  int
	heldUntil time.Time
}

// note takes an answer. A check can overtake the port's queue, so a suspicion needs a second one, at recheck.
func (p *progress) note(check sentCheck, received uint64, timeout time.Duration) (recheck time.Time, stalled bool) {
	const fewestLost = 3 // One or two may be the tail of an overflowing queue.
	arrived := received != p.received
	sent := check.movedPackets >= p.moved+fewestLost
	p.moved = check.movedPackets
	p.received = received
	if arrived {
		p.owedSince = time.Time{}
	} else if sent && p.owedSince.IsZero() {
		p.owedSince = check.at
	}
	if p.owedSince.IsZero() {
		return time.Time{}, false
	}
	deadline := p.owedSince.Add(timeout)
	if check.at.Before(deadline) {
		return deadline, false
	}
	p.owedSince = time.Time{}
	return time.Time{}, true
}

// strike keeps the flow off its paths, for longer each time.
func (p *progress) strike(now time.Time) {
	if p.held(now) {
		return
	}
	if now.Sub(p.heldUntil) > holdResetTime {
		p.failures = 0
	}
	p.failures++
	p.heldUntil = now.Add(fabric.Backoff(2*p.failures-1, firstHold, longestHold))
}

func (p *progress) held(now time.Time) bool { return now.Before(p.heldUntil) }
