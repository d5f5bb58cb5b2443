package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// refusal remembers why a flow had a route and did not take it.
// Its circuit then goes, and it asks for no other for a while.
type refusal struct {
	why  Reason
	when time.Time
	// lapses counts its earlier ones.
	lapses int
}

func (r *refusal) note(now time.Time, why Reason) {
	// A trial is over in a moment.
	if why != Comparing {
		r.why = why
		r.when = now
	}
}

func (r *refusal) clear() { r.why = "" }

// without says why a flow has no route. A refusal lapses, since it may have rested on flows that have ended.
func (r *refusal) without(now time.Time, reason Reason) Reason {
	if reason == PathLonger {
		r.note(now, reason)
	}
	if r.why != "" && now.Sub(r.when) > fabric.Backoff(r.lapses+1, firstRest, longestRest) {
		r.clear()
		r.lapses++
	}
	if reason == NoPath {
		return cmp.Or(r.why, NoPath)
	}
	return reason
}

// servedByRelays reports whether a flow has a route through relays that is as fast as a circuit could be, and
// that no other host uses. One that is still being opened counts, or the circuit would be ordered meanwhile.
func (t *Table) servedByRelays(e *Elephant) bool {
	routes := t.view.routesTo[e.Peer.Instance]
	// A circuit that exists is kept by its demand.
	if slices.ContainsFunc(routes, func(route mesh.Route) bool { return route.Hops() == 1 }) {
		return false
	}
	return slices.ContainsFunc(routes, func(route mesh.Route) bool {
		usable := route.State == peer.Probing || t.unusable(e, route) == ""
		return usable && !route.Shared() && t.Speed(route.Speed) >= t.Speed(t.view.FastestPort)
	})
}

// destination is what demand is summed by.
type destination struct {
	addr     netip.Addr
	receiver fabric.Station
}

func (e *Elephant) destination() destination {
	return destination{e.Flow.Dst.Addr(), e.Header.Receiver()}
}

// goesOn says that more is to be expected of a flow's sender. A short connection may well be one of a series.
func (e *Elephant) goesOn(now time.Time) bool {
	return e.busy(now) || now.Sub(e.Started) < SampleInterval
}

// NoteEnds finds the moved flows that have closed since the last Sample, if others wait for a path.
// Their circuit can then make way at once. One open flow settles a destination, so this reads few.
func (t *Table) NoteEnds(now time.Time, read func(fabric.Flow) (fabric.Sample, bool)) {
	if !slices.ContainsFunc(t.ordered, func(e *Elephant) bool { return e.Reason == NoPath && e.busy(now) }) {
		return
	}
	open := map[destination]bool{}
	for _, e := range t.ordered {
		if !e.Moved() || !e.busy(now) || open[e.destination()] {
			continue
		}
		sample, found := read(e.Flow)
		e.Closed = !found || sample.Closed || sample.Generation != e.Generation
		open[e.destination()] = !e.Closed
	}
}

// Demand sums up, by destination, the elephants that a circuit could carry. The fastest come first.
func (t *Table) Demand(now time.Time) []wire.Demand {
	demand := []wire.Demand{}
	places := map[destination]int{}
	goesOn := map[destination]bool{}
	estimates := map[destination]fabric.Rate{}
	for _, e := range t.ordered {
		if e.State == Retiring || t.obstacle(e) != "" || e.refusal.why != "" || t.servedByRelays(e) {
			continue
		}
		// A service that is only remembered must hold no circuit.
		if e.Flow.IsService() && !e.busy(now) {
			continue
		}
		key := e.destination()
		_, listed := places[key]
		if !listed {
			places[key] = len(demand)
			fresh := wire.Demand{Dst: key.addr, Receiver: key.receiver}
			if !t.settings.Routed {
				fresh.NextHop = key.receiver.MAC
			}
			demand = append(demand, fresh)
		}
		sum := &demand[places[key]]
		sum.Bytes += e.Bytes
		rate := e.Rate
		capacity := t.view.Uplinks[e.Header.Interface].Capacity
		// Streams that start together each seem to fill the uplink, which they share.
		if e.estimated && e.MovedPackets == 0 && capacity > 0 {
			rate = min(rate, max(0, capacity-estimates[key]))
			estimates[key] += rate
		}
		sum.Rate += rate
		sum.Age = max(sum.Age, now.Sub(e.Started).Seconds())
		if e.Reason == Striped {
			sum.Streams += fabric.MaxLinks
		} else if e.Rate > 0 {
			sum.Streams++
		}
		goesOn[key] = goesOn[key] || e.goesOn(now)
		sum.Ended = (sum.Ended || e.Closed) && !goesOn[key]
	}
	for i := range demand {
		if demand[i].Ended {
			demand[i].Rate = 0
			demand[i].Streams = 0
		}
	}
	slices.SortStableFunc(demand, func(a, b wire.Demand) int { return cmp.Compare(b.Rate, a.Rate) })
	return demand[:min(len(demand), wire.MaxDemand)]
}
