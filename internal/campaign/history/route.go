package history

import (
	"fmt"
	"slices"
	"strings"
)

// Either parts the addresses of a hop at which routers share the load.
const Either = " or "

// sameHop takes a hop that says nothing for any.
func sameHop(a, b string) bool {
	inB := func(address string) bool { return slices.Contains(strings.Split(b, Either), address) }
	return a == "*" || b == "*" || slices.ContainsFunc(strings.Split(a, Either), inB)
}

func differ(a, b []string) bool { return len(a) > 0 && len(b) > 0 && !slices.EqualFunc(a, b, sameHop) }

// knownRoute is that of the latest result. Where a hop said nothing, it has what the results before saw there.
func knownRoute(earlier []Result) []string {
	known := slices.Clone(earlier[0].Route)
	for _, e := range earlier[1:] {
		if len(e.Route) != len(known) || differ(known, e.Route) {
			break
		}
		for i, hop := range known {
			if hop == "*" {
				known[i] = e.Route[i]
			}
		}
	}
	return known
}

// NoteRouteChange compares a path test's route with the earlier ones, the latest first. A change alone is no fault.
func (r *Result) NoteRouteChange(earlier []Result) {
	earlier = r.alike(earlier)
	if len(earlier) == 0 || r.Value() == nil {
		return
	}
	r.RouteChange = earlier[0].RouteChange
	before := knownRoute(earlier)
	if !differ(before, r.Route) {
		return
	}
	r.RouteChange = &RouteChange{Time: r.Time, Before: before}
	hop := 0
	for hop < min(len(before), len(r.Route))-1 && sameHop(before[hop], r.Route[hop]) {
		hop++
	}
	change := fmt.Sprintf("hop %d was %s, and is now %s", hop+1, before[hop], r.Route[hop])
	if sameHop(before[hop], r.Route[hop]) {
		change = fmt.Sprintf("it had %d hops, and now has %d", len(before), len(r.Route))
	}
	r.Reason = strings.TrimPrefix(strings.TrimSuffix(r.Reason, routeChanged)+routeChanged+": "+change, "; ")
}
