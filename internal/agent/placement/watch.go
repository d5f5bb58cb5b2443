package placement

import (
	"fmt"
	"time"

	"lightpath/internal/fabric"
)

const (
	// No single link delivers beyondOne of its speed as payload in standard frames, and one that delivers full is saturated.
	beyondOne = 0.995
	full      = 0.85
	// margin is how much better a result must be to count as better.
	margin = 1.1
)

// watch judges whether striping to one peer pays. More than the best link's speed proves that it does.
// Less may be the sender's doing or striping's, so then the single links are tried.
type watch struct {
	rounds
	links []fabric.Link
	used  time.Time
	// delivered counts the payload, without retransmissions, since the last sample.
	delivered uint64

	trial int
	// striped and measured are what the links delivered together and alone, and single is the best of those.
	striped, single fabric.Rate
	measured        map[fabric.PathID]fabric.Rate

	// harm and unequal say why striping was stopped, or not begun.
	harm, unequal string
}

// choose returns the links for now, and if they are not all, the reason.
func (w *watch) choose(links []fabric.Link) ([]fabric.Link, string) {
	switch w.links = links; {
	case w.phase == trying:
		return links[w.trial : w.trial+1], "one link is being tried, for comparison"
	case w.phase == resting && w.harm != "":
		return nil, w.harm
	case w.phase == resting:
		return nil, "one link delivers as much"
	}
	return links, ""
}

// advance takes one sample, and reports whether the watch is worth keeping.
func (w *watch) advance(now time.Time, elapsed time.Duration) bool {
	rate := fabric.RateOf(w.delivered, elapsed)
	w.delivered = 0
	switch {
	case w.phase == resting:
		if now.After(w.until) || (w.harm == "" && float64(rate) > margin*margin*float64(w.single)) {
			w.harm, w.until = "", now
			w.enter(spreading)
		}
	case rate == 0:
		w.enter(spreading)
	case w.phase != trying && float64(rate) > beyondOne*float64(w.links[0].Speed):
		w.verdicts = 0
		w.enter(spreading)
	default:
		if counted := w.add(rate); counted != nil {
			w.endRound(now, mean(counted))
		}
	}
	return now.Sub(w.used) < longestRest
}

func (w *watch) endRound(now time.Time, rate fabric.Rate) {
	switch w.phase {
	case spreading:
		if !now.Before(w.until) {
			w.striped, w.single, w.trial, w.measured = rate, 0, 0, map[fabric.PathID]fabric.Rate{}
			w.enter(trying)
		}
	case trying:
		w.measured[w.links[w.trial].Path], w.single = rate, max(w.single, rate)
		if w.trial++; w.trial < len(w.links) && float64(w.single) < full*float64(w.links[w.trial].Speed) {
			return
		} else if clearlyAbove(w.single, w.striped) {
			w.enter(confirming)
		} else {
			w.conclude(now)
		}
	default:
		w.striped = max(w.striped, rate)
		w.conclude(now)
	}
}

func (w *watch) conclude(now time.Time) {
	w.rest(now)
	if clearlyAbove(w.striped, w.single) {
		w.enter(spreading)
	} else if clearlyAbove(w.single, w.striped) {
		w.harm = fmt.Sprintf("the links delivered %v together, and one of them %v alone, as happens when another loses packets or lags", w.striped, w.single)
	}
}

func clearlyAbove(a, b fabric.Rate) bool { return float64(a) > margin*float64(b) }
