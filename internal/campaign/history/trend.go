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
	// badLoss is bad at any site.
	badLoss = 0.1
)

// score is higher for a better result.
func (r Result) score() float64 {
	if r.Goodput != nil {
		return float64(*r.Goodput)
	}
	return 1 / (*r.RoundTrip + slack)
}

// comparable leaves out what says nothing of the path.
func (r Result) comparable() bool { return r.Value() != nil && r.Status != Competed }

// habits picks the earlier results that show what is usual, and counts the bad ones since.
func (r Result) habits(earlier []Result) (usual []Result, streak int) {
	for _, e := range earlier {
		if !e.comparable() || e.Settings != r.Settings || e.AtOnce != r.AtOnce || e.Kind != r.Kind {
			continue
		}
		if e.Status != OK && len(usual) == 0 {
			streak++
		} else if e.Status != Dropped {
			// A dip that passed belongs to the site's habits.
			usual = append(usual, e)
		}
	}
	return usual, streak
}

// shortfall words how a result is clearly worse than the usual ones, if it is, and says whether other traffic explains that.
func (r *Result) shortfall(usual []Result, drop fabric.Share) (complaint string, explained bool) {
	scores := sorted(usual, Result.score)
	median, quartile := scores[len(scores)/2], scores[len(scores)/4]
	extra := float64(r.OtherTraffic) - sorted(usual, func(e Result) float64 { return float64(e.OtherTraffic) })[len(usual)/2]
	if r.Goodput != nil {
		r.UsualGoodput, explained = new(fabric.Rate(median)), extra > (median-r.score())/2
		complaint = fmt.Sprintf("%v against a usual %v", *r.Goodput, *r.UsualGoodput)
	} else {
		r.UsualRoundTrip, explained = new(max(0, 1/median-slack)), extra > float64(crowdingTraffic)
		complaint = fmt.Sprintf("%s against a usual %s", fabric.FormatSeconds(*r.RoundTrip), fabric.FormatSeconds(*r.UsualRoundTrip))
	}
	// A site that varies much must fall further, but a tenth is low anywhere.
	least := max(median/10, min(median*float64(1-drop), median-3*(median-quartile)))
	if r.score() >= least {
		return "", explained
	}
	return complaint, explained
}

// Judge holds a result against the earlier ones of its series, the latest first. Drop is the least fall that counts.
func (r *Result) Judge(earlier []Result, drop fabric.Share) {
	if !r.comparable() {
		return
	}
	usual, streak := r.habits(earlier)
	complaint, explained := "", false
	if len(usual) >= lasting {
		complaint, explained = r.shortfall(usual, drop)
	}
	if complaint == "" && r.LossShare != nil && *r.LossShare >= badLoss {
		complaint = fmt.Sprintf("%v of the pings were lost", fabric.Share(*r.LossShare))
	}
	switch {
	case complaint == "":
		return
	case explained:
		r.Status, r.Reason = Competed, fmt.Sprintf("%s, while this host had %v of other traffic", complaint, r.OtherTraffic)
	case streak+1 < lasting:
		r.Status, r.Reason = Low, complaint
	default:
		r.Status, r.Reason = Dropped, fmt.Sprintf("%s, for %d rounds", complaint, streak+1)
	}
	if len(usual) > 0 && differ(r.Route, usual[0].Route) {
		r.Reason += "; the route has changed"
	}
	if len(usual) > 0 && usual[0].Moved && !r.Moved {
		r.Reason += "; it used to be moved to a port, and now was not"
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
