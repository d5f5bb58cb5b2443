package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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

	routeChanged = "; the route has changed"
	onTheWayBack = " on the way back"
)

// Limits are the least fall and the least loss that count.
type Limits struct{ Drop, Loss fabric.Share }

// score is higher for a better result.
func (r Result) score() float64 {
	if r.Goodput != nil {
		return float64(*r.Goodput)
	}
	return 1 / (*r.RoundTrip + slack)
}

// comparable leaves out what says nothing of the path.
func (r Result) comparable() bool { return r.Value() != nil && r.Status != Competed }

// alike picks the earlier results that were measured in the same way.
func (r Result) alike(earlier []Result) []Result {
	return slices.DeleteFunc(slices.Clone(earlier), func(e Result) bool {
		return !e.comparable() || e.Settings != r.Settings || e.AtOnce != r.AtOnce || e.Kind != r.Kind
	})
}

// usualResults picks the earlier results that show what is usual, and counts the bad ones since.
func usualResults(earlier []Result) (usual []Result, streak int) {
	inDrop := false
	for _, e := range earlier {
		// The low results that led to a drop are part of it.
		inDrop = e.Status == Dropped || (inDrop && e.Status == Low)
		if e.Status != OK && len(usual) == 0 {
			streak++
		} else if !inDrop {
			// A dip that passed belongs to what is usual at the site.
			usual = append(usual, e)
		}
	}
	return usual, streak
}

// inherited stands in for the usual results where a drop has outlasted them, or `keep` has removed them.
func inherited(earlier []Result) []Result {
	if len(earlier) == 0 {
		return nil
	}
	last := earlier[0]
	if last.UsualGoodput == nil && last.UsualRoundTrip == nil {
		return nil
	}
	last.Goodput = last.UsualGoodput
	last.RoundTrip = last.UsualRoundTrip
	last.MTU = last.UsualMTU
	last.OtherTraffic = fabric.Rate(median(earlier, func(e Result) float64 { return float64(e.OtherTraffic) }))
	return []Result{last}
}

// shortfall words how a result is clearly worse than the usual ones, if it is,
// and says whether other traffic explains that.
func (r *Result) shortfall(usual []Result, drop fabric.Share) (problem string, explained bool) {
	scores := sorted(usual, Result.score)
	middle := scores[len(scores)/2]
	quartile := scores[len(scores)/4]
	extra := float64(r.OtherTraffic) - median(usual, func(e Result) float64 { return float64(e.OtherTraffic) })
	if r.Goodput != nil {
		r.UsualGoodput = new(fabric.Rate(middle))
		explained = extra > (middle-r.score())/2
		problem = fmt.Sprintf("%v against a usual %v", *r.Goodput, *r.UsualGoodput)
	} else {
		r.UsualRoundTrip = new(max(0, 1/middle-slack))
		explained = extra > float64(crowdingTraffic)
		problem = fmt.Sprintf("%s against a usual %s",
			fabric.FormatSeconds(*r.RoundTrip), fabric.FormatSeconds(*r.UsualRoundTrip))
	}

	r.UsualMTU = int(median(usual, func(e Result) float64 { return float64(e.MTU) }))
	// A site that varies much must fall further, but a tenth is low anywhere.
	least := max(middle/10, min(middle*float64(1-drop), middle-3*(middle-quartile)))
	if r.score() < least {
		return problem, explained
	}
	if r.MTU < r.UsualMTU {
		return fmt.Sprintf("the path MTU is %d bytes against a usual %d", r.MTU, r.UsualMTU), false
	}
	return "", false
}

// pathProblem describes what is bad at any site, whatever is usual there.
func (r Result) pathProblem(least fabric.Share) string {
	lost := func(share *float64) bool { return share != nil && *share >= float64(least) }
	switch {
	case r.Forward != nil && lost(r.Forward.LossShare) && r.Backward.LossShare != nil,
		r.Backward != nil && lost(r.Backward.LossShare) && r.Forward.LossShare != nil:
		const text = "%v of the packets were lost on the way there, and %v" + onTheWayBack
		return fmt.Sprintf(text, fabric.Share(*r.Forward.LossShare), fabric.Share(*r.Backward.LossShare))
	case lost(r.LossShare):
		return fmt.Sprintf("%v of the packets were lost", fabric.Share(*r.LossShare))
	case r.BlackHole:
		return fmt.Sprintf("packets of more than %d bytes are dropped with no ICMP error (an MTU black hole)", r.MTU)
	}
	return ""
}

// BadOnlyOnTheWayBack is true of a one-way test whose way there is sound.
func (r Result) BadOnlyOnTheWayBack(least fabric.Share) bool {
	return strings.Contains(r.Reason, onTheWayBack) && *r.Forward.LossShare < float64(least)
}

// Judge holds a result against the earlier ones of its series, the latest first.
func (r *Result) Judge(earlier []Result, limits Limits) {
	if r.Value() != nil && r.Shared {
		r.Status = Competed
		r.Reason = "other tests ran at the same time, here or at the site"
	}
	if !r.comparable() {
		return
	}

	earlier = r.alike(earlier)
	usual, streak := usualResults(earlier)
	if len(usual) < lasting {
		usual = inherited(earlier)
	}
	problem := ""
	explained := false
	if len(usual) > 0 {
		problem, explained = r.shortfall(usual, limits.Drop)
	}

	problem = cmp.Or(problem, r.pathProblem(limits.Loss))
	switch {
	case problem == "":
		return
	case explained:
		r.Status = Competed
		r.Reason = fmt.Sprintf("%s, while this host had %v of other traffic", problem, r.OtherTraffic)
	case streak+1 < lasting:
		r.Status = Low
		r.Reason = problem
	case streak >= Remembered:
		r.Status = Dropped
		r.Reason = fmt.Sprintf("%s, for more than %d rounds", problem, Remembered)
	default:
		r.Status = Dropped
		r.Reason = fmt.Sprintf("%s, for %d rounds", problem, streak+1)
	}
	if len(usual) > 0 && usual[0].Moved && !r.Moved {
		r.Reason += "; earlier tests were moved to a port by an agent, and this one was not"
	}
	if len(usual) > 0 && differ(r.Route, usual[0].Route) {
		r.Reason += routeChanged
	}
}

func median(results []Result, of func(Result) float64) float64 {
	return sorted(results, of)[len(results)/2]
}

func sorted(results []Result, of func(Result) float64) (values []float64) {
	for _, result := range results {
		values = append(values, of(result))
	}
	slices.Sort(values)
	return values
}
