package placement

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// declined is a flow's finding that it had a path, and was better off without. It asks for no circuit while that holds.
type declined struct {
	why  Reason
	when time.Time
	// lapses counts its earlier findings.
	lapses int
}

// note takes where a flow that has a path has been put, and why.
func (d *declined) note(reason Reason, now time.Time) {
	if d.why = ""; reason == Balanced || reason == PathLonger || reason == PathWorse {
		d.why, d.when = reason, now
	}
}

func (d *declined) decline(reason Reason, now time.Time) {
	d.why = reason
	d.when = now
}

// age lets a finding lapse, since it may have rested on late probes, or on flows that have ended.
func (d *declined) age(now time.Time) {
	if d.why != "" && now.Sub(d.when) > fabric.Backoff(d.lapses+1, firstRest, longestRest) {
		d.why, d.lapses = "", d.lapses+1
	}
}

// Demand sums up, by destination, the elephants that a circuit could carry. The fastest come first.
func (t *Table) Demand(now time.Time) []wire.Demand {
	type destination struct {
		addr    netip.Addr
		nextHop fabric.MAC
	}
	demand, places := []wire.Demand{}, map[destination]int{}
	for _, e := range t.ordered {
		if !e.retired.IsZero() || t.obstacle(e) != "" || e.declined.why != "" {
			continue
		}
		key := destination{e.Flow.Dst.Addr(), e.Header.Dst}
		if t.settings.Routed {
			key.nextHop = fabric.MAC{}
		}
		if _, listed := places[key]; !listed {
			places[key], demand = len(demand), append(demand, wire.Demand{Dst: key.addr, NextHop: key.nextHop})
		}
		sum := &demand[places[key]]
		sum.Bytes += e.Bytes
		if sum.Rate += e.Rate; e.Reason == Striped {
			sum.Streams += fabric.MaxLinks
		} else if e.Rate > 0 {
			sum.Streams++
		}
		sum.Age = max(sum.Age, now.Sub(e.Started).Seconds())
	}
	slices.SortStableFunc(demand, func(a, b wire.Demand) int { return cmp.Compare(b.Rate, a.Rate) })
	return demand[:min(len(demand), wire.MaxDemand)]
}
