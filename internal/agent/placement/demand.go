package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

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

// Demand sums up, by destination, the elephants that a circuit could carry. The fastest come first.
func (t *Table) Demand(now time.Time) []wire.Demand {
	type destination struct {
		addr     netip.Addr
		receiver fabric.Station
	}
	demand := []wire.Demand{}
	places := map[destination]int{}
	for _, e := range t.ordered {
		if e.State == Retiring || t.obstacle(e) != "" || e.refusal.why != "" {
			continue
		}
		key := destination{e.Flow.Dst.Addr(), e.Header.Receiver()}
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
		sum.Rate += e.Rate
		sum.Age = max(sum.Age, now.Sub(e.Started).Seconds())
		if e.Reason == Striped {
			sum.Streams += fabric.MaxLinks
		} else if e.Rate > 0 {
			sum.Streams++
		}
	}
	slices.SortStableFunc(demand, func(a, b wire.Demand) int { return cmp.Compare(b.Rate, a.Rate) })
	return demand[:min(len(demand), wire.MaxDemand)]
}
