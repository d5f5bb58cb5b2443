package placement

import (
	"math/bits"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// A flow's baseline is what it would get if no host moved anything. A port takes flows only as long as it has room
// for the sum of their baselines. That is what keeps the hosts together from being slower than without.

// estimateBaselines works out each elephant's, and returns the demand on each peer.
func (t *Table) estimateBaselines(now time.Time) map[wire.Instance]mesh.Demand {
	groups := map[int]map[wire.Instance][]*Elephant{}
	flowsTo := map[wire.Instance]int{}
	for _, e := range t.ordered {
		e.baseline = 0
		if !e.busy(now) {
			continue
		}
		uplink := e.Header.Interface
		if groups[uplink] == nil {
			groups[uplink] = map[wire.Instance][]*Elephant{}
		}
		groups[uplink][e.Peer.Instance] = append(groups[uplink][e.Peer.Instance], e)
		flowsTo[e.Peer.Instance]++
	}

	onPeers := map[wire.Instance]mesh.Demand{}
	for index, byPeer := range groups {
		uplink := t.view.Uplinks[index]
		demands := map[wire.Instance]mesh.Demand{}
		for peer, flows := range byPeer {
			demands[peer] = mesh.Demand{Flows: len(flows), Rate: t.farLimit(uplink, flows, flowsTo[peer])}
		}
		// The first round finds the flows that want less than their share, and the second gives the rest to the others.
		var shares map[wire.Instance]fabric.Rate
		for round := range 2 {
			shares = mesh.FairShares(t.Speed(uplink.Capacity), demands)
			for peer, flows := range byPeer {
				total := min(shares[peer], demands[peer].Rate)
				if round == 0 {
					findModest(now, total, flows)
				}
				wanted := divide(total, flows)
				if wanted > 0 {
					demands[peer] = mesh.Demand{Flows: len(flows), Rate: wanted}
					shares[peer] = wanted
				}
			}
		}
		for peer, flows := range byPeer {
			demand := min(shares[peer], t.Speed(uplink.Speed)*fabric.Rate(len(flows)))
			onPeers[peer] = mesh.Demand{Flows: flowsTo[peer], Rate: onPeers[peer].Rate + demand}
			for _, e := range flows {
				e.baseline = min(e.baseline, t.Speed(uplink.Speed))
			}
		}
	}
	return onPeers
}

// farLimit is the most that some flows to one host could get, were our own uplink free.
func (t *Table) farLimit(uplink Uplink, flows []*Elephant, allToPeer int) fabric.Rate {
	far := flows[0].Peer
	count := fabric.Rate(len(flows))
	limit := fabric.Slower(t.Speed(uplink.Speed), far.Primary.Speed) * count
	limit = fabric.Slower(limit, max(far.Primary.Capacity, far.Primary.Speed))
	for _, route := range t.view.routesTo[far.Instance] {
		limit = fabric.Slower(limit, route.Share*count/fabric.Rate(allToPeer))
	}
	return limit
}

// findModest marks the flows that take far less than their share. Something other than the network holds them back.
func findModest(now time.Time, total fabric.Rate, flows []*Elephant) {
	for _, e := range flows {
		// One that is modest stays so for longer, or a rate near the bound would move it to and fro.
		bound := total / fabric.Rate(4*len(flows))
		if e.modest {
			bound *= 2
		}
		e.modest = now.Sub(e.Started) >= dwellTime && e.Rate < bound
	}
}

// divide shares a rate out among flows. If all of them are modest, it returns what they want together.
func divide(total fabric.Rate, flows []*Elephant) (wanted fabric.Rate) {
	greedy := 0
	for _, e := range flows {
		if !e.modest {
			greedy++
			continue
		}
		// A power of two changes seldom, so peers need not hear of every sample.
		e.baseline = 1 << bits.Len64(uint64(e.Rate))
		wanted += e.baseline
	}
	if greedy == 0 {
		return wanted
	}
	for _, e := range flows {
		if !e.modest {
			e.baseline = max(total-wanted, total/4) / fabric.Rate(greedy)
		}
	}
	return 0
}
