package placement

import (
	"fmt"
	"slices"
	"time"

	"lightpath/internal/fabric"
)

const (
	// Flows that get less than this part of the primary's speed might do better there.
	poorShare = 0.6
	// clearGain is by how much they must, since they then weigh on the small flows again.
	clearGain = 1.3
	// strainDelay is more than a burst of a slow sender waits.
	strainDelay = 4 * time.Millisecond
)

// audit judges whether moving the flows to one peer pays. Probes miss a light loss, a slow hop, and a delay that is too
// long for the sockets' buffers. So when TCP is slow and shows strain, the flows try the primary, and then the ports again.
type audit struct {
	rounds
	used time.Time
	// speed is the packet network's.
	speed fabric.Rate
	// Since the last sample: the payload without retransmissions, and whether a flow on a port met loss or delay.
	delivered uint64
	strained  bool
	// strains counts such samples in this round.
	strains int

	// moved is the best sample on the ports. A bad path gives no good one, while a host that stalls now and then does.
	moved, unmoved fabric.Rate
	harm           string
}

type auditKey struct {
	peer    string
	primary int
}

// vet puts a flow under its peer's audit, and says why it is to keep off the ports for now, if it is.
func (t *Table) vet(e *Elephant, now time.Time) Reason {
	if t.settings.Observe || t.verdict(e) == fabric.MoveAlways {
		return ""
	}
	key := auditKey{e.Peer, e.Header.Interface}
	if t.audits[key] == nil {
		t.audits[key] = &audit{}
	}
	e.audit = t.audits[key]
	e.audit.used, e.audit.speed = now, t.Speed(t.primaryOption(e).Speed)
	return e.audit.wantsPrimary()
}

// strain reports whether the network holds a flow back. One that its program holds back would gain nothing anywhere.
func strain(before, now fabric.Sample) bool {
	return now.ResentBytes > before.ResentBytes || (now.RoundTrip > 0 && now.SmoothedRoundTrip > 2*now.RoundTrip+strainDelay)
}

// wantsPrimary says why the flows are to keep off the ports for now, if they are.
func (a *audit) wantsPrimary() Reason {
	switch {
	case a.phase == trying:
		return Comparing
	case a.phase == resting && a.harm != "":
		return PathWorse
	}
	return ""
}

// advance takes one sample, and reports whether the audit is worth keeping.
func (a *audit) advance(now time.Time, elapsed time.Duration) bool {
	rate := fabric.RateOf(a.delivered, elapsed)
	if len(a.samples) == 0 {
		a.strains = 0
	}
	if a.strained {
		a.strains++
	}
	a.delivered, a.strained = 0, false
	switch {
	case a.phase == resting && now.After(a.until):
		a.harm = ""
		a.enter(spreading)
	case rate == 0 && a.phase == resting:
	case rate == 0:
		a.enter(spreading)
	default:
		if counted := a.add(rate); counted != nil {
			a.endRound(now, mean(counted), slices.Max(counted))
		}
	}
	return now.Sub(a.used) < longestRest
}

func (a *audit) endRound(now time.Time, rate, best fabric.Rate) {
	switch a.phase {
	case spreading:
		if float64(rate) >= poorShare*float64(a.speed) {
			a.verdicts = 0
		} else if a.strains >= roundSamples-1 {
			a.moved = best
			a.enter(trying)
		}
	case trying:
		if a.unmoved = rate; a.primaryWins() {
			a.enter(confirming)
		} else {
			a.rest(now)
		}
	case confirming:
		if a.moved = max(a.moved, best); a.primaryWins() {
			a.harm = fmt.Sprintf("they got at most %v with the ports and %v without, so a path loses packets, lags, or is slower than its port says", a.moved, a.unmoved)
		}
		a.rest(now)
	case resting:
		// The packet network has filled up since, or the sender has slowed down. Either way the ports are no worse.
		if rate < a.moved {
			a.harm = ""
		}
	}
}

func (a *audit) primaryWins() bool { return float64(a.unmoved) > clearGain*float64(a.moved) }
