package history

import (
	"fmt"
	"slices"

	"lightpath/internal/fabric"
)

const (
	// Remembered is how many earlier results a new one is held against.
	Remembered = 200
	// lasting results in a row make a drop, and as many are needed to know what is usual.
	lasting = 3
	// slack keeps the jitter of a short path from counting as a rise.
	slack = 0.002
	// crowdingTraffic is enough to fill a queue.
	crowdingTraffic = 5 * fabric.Mbit
)

// score is higher for a better result.
func (r Result) score() float64 {
	if r.Goodput != nil {
		return float64(*r.Goodput)
	}
	return 1 / (*r.RoundTrip + slack)
}

// comparable leaves out what says nothing of the path. A result that is OK and has a reason is in doubt.
func (r Result) comparable() bool {
	return r.Value() != nil && (r.Status == Low || r.Status == Dropped || (r.Status == OK && r.Reason == ""))
}

// Judge holds a result against the earlier ones of its series, the latest first. Drop is the least fall that counts.
func (r *Result) Judge(earlier []Result, drop fabric.Share) {
	if !r.comparable() {
		return
	}
	streak, usual := 0, []Result{}
	for _, e := range earlier {
		switch {
		case !e.comparable() || e.Settings != r.Settings || e.Kind != r.Kind:
		case e.Status != OK && len(usual) == 0:
			streak++
		case e.Status != Dropped:
			// A dip that passed belongs to the site's habits.
			usual = append(usual, e)
		}
	}
	if len(usual) < lasting {
		return
	}
	scores := sorted(usual, Result.score)
	median, quartile := scores[len(scores)/2], scores[len(scores)/4]
	extra := float64(r.OtherTraffic) - sorted(usual, func(e Result) float64 { return float64(e.OtherTraffic) })[len(usual)/2]
	var comparison string
	explained := extra > float64(crowdingTraffic)
	if r.Goodput != nil {
		r.UsualGoodput, explained = new(fabric.Rate(median)), extra > (median-r.score())/2
		comparison = fmt.Sprintf("%v against a usual %v", *r.Goodput, *r.UsualGoodput)
	} else {
		r.UsualRoundTrip = new(max(0, 1/median-slack))
		comparison = fmt.Sprintf("%s against a usual %s", fabric.FormatSeconds(*r.RoundTrip), fabric.FormatSeconds(*r.UsualRoundTrip))
	}
	switch {
	// A site that varies much must fall further.
	case r.score() >= min(median*float64(1-drop), median-3*(median-quartile)) && r.score() > median/10:
	case explained:
		r.Status, r.Reason = Competed, fmt.Sprintf("%s, while this host had %v of other traffic", comparison, r.OtherTraffic)
	case streak+1 < lasting:
		r.Status, r.Reason = Low, comparison
	default:
		r.Status, r.Reason = Dropped, fmt.Sprintf("%s, for %d rounds", comparison, streak+1)
	}
	if last := usual[0].Route; r.Status != OK && differ(r.Route, last) {
		r.Reason += "; the route has changed"
	}
}

func sorted(results []Result, of func(Result) float64) (values []float64) {
	for _, result := range results {
		values = append(values, of(result))
	}
	slices.Sort(values)
	return values
}

// differ takes a hop that says nothing for any.
func differ(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && !slices.EqualFunc(a, b, func(x, y string) bool { return x == y || x == "*" || y == "*" })
}
