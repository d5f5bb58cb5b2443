// Package schedule picks the circuits that a fabric should have. It does no I/O and keeps no state.
package schedule

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/fabric"
)

// Pair is two hosts, in order of name.
type Pair struct{ A, B string }

// PairOf names the pair of two hosts, given in either order.
func PairOf(a, b string) Pair { return Pair{min(a, b), max(a, b)} }

func (p Pair) String() string { return p.A + " and " + p.B }

// Port is a port of a switch.
type Port struct {
	Switch string
	Number int
}

// Circuit is a circuit on a named switch.
type Circuit struct {
	Switch string
	fabric.Circuit
}

// Ports returns its two ends.
func (c Circuit) Ports() [2]Port { return [2]Port{{c.Switch, c.A}, {c.Switch, c.B}} }

// Standing is a circuit that exists, or is being made.
type Standing struct {
	Circuit
	// Idle is how long it has carried next to nothing. It is zero until the path is proven.
	Idle time.Duration
	// SetUp is how long its switch takes from an order to a proven path.
	SetUp time.Duration
}

// Demand is what two hosts without a circuit send each other.
type Demand struct {
	Pair
	Rate fabric.Rate
	// Waited is how long it has gone without.
	Waited time.Duration
}

// Policy holds the user's settings.
type Policy struct {
	// MinRate is the demand that earns a circuit.
	MinRate fabric.Rate
	// IdleTimeout is the least that an idle circuit is kept while nobody wants its ports.
	IdleTimeout time.Duration
	// KeepIdle keeps it until somebody does.
	KeepIdle bool
}

// DefaultPolicy is used unless settings say otherwise.
var DefaultPolicy = Policy{MinRate: 50 * fabric.Mbit, IdleTimeout: 2 * time.Second}

// BusyRate is the traffic at which a circuit is not idle. It is well below MinRate, so that a flow near that does not flap.
func (p Policy) BusyRate() fabric.Rate { return max(1, p.MinRate/5) }

// Expiry is how long a circuit may idle. A switch that is slow to make circuits gives them up slowly.
func (p Policy) Expiry(setUp time.Duration) time.Duration { return max(p.IdleTimeout, 20*setUp) }

// Patience is how long a circuit may idle while another pair waits: longer than a TCP timeout, or the gap between two files.
func (p Policy) Patience(setUp time.Duration) time.Duration {
	return min(max(500*time.Millisecond, setUp), p.Expiry(setUp))
}

// Input is a fabric at one moment.
type Input struct {
	// Ports lists, by host, the ports that may be given to a new circuit, those in standing circuits included.
	Ports    map[string][]Port
	Standing []Standing
	Demand   []Demand
}

// Wanted returns the circuits that should exist, no two of which share a port. A circuit in use is never
// broken for another, and the pair that has waited longest is served first.
func (p Policy) Wanted(in Input) []Circuit {
	holders := map[Port]*Standing{}
	for i, standing := range in.Standing {
		if p.KeepIdle || standing.Idle < p.Expiry(standing.SetUp) {
			hold(holders, &in.Standing[i])
		}
	}
	demand := slices.DeleteFunc(slices.Clone(in.Demand), func(d Demand) bool { return d.Rate < p.MinRate })
	slices.SortFunc(demand, func(x, y Demand) int {
		return cmp.Or(cmp.Compare(y.Waited, x.Waited), cmp.Compare(y.Rate, x.Rate), cmp.Compare(x.A, y.A), cmp.Compare(x.B, y.B))
	})
	var wanted []Circuit
	for _, d := range demand {
		if circuit, found := p.cheapest(in.Ports[d.A], in.Ports[d.B], holders); found {
			hold(holders, &Standing{Circuit: circuit})
			wanted = append(wanted, circuit)
		}
	}
	for i, standing := range in.Standing {
		if holders[standing.Ports()[0]] == &in.Standing[i] {
			wanted = append(wanted, standing.Circuit)
		}
	}
	return wanted
}

// hold gives a circuit its ports, and frees both ports of any circuit that had one of them.
func hold(holders map[Port]*Standing, circuit *Standing) {
	for _, port := range circuit.Ports() {
		if old := holders[port]; old != nil {
			delete(holders, old.Ports()[0])
			delete(holders, old.Ports()[1])
		}
		holders[port] = circuit
	}
}

// cheapest finds the circuit between two hosts that displaces the fewest idle ones.
func (p Policy) cheapest(ours, theirs []Port, holders map[Port]*Standing) (best Circuit, found bool) {
	const busy = 3
	cost := func(port Port) int {
		switch holder := holders[port]; {
		case holder == nil:
			return 0
		case holder.Idle > 0 && holder.Idle >= p.Patience(holder.SetUp):
			return 1
		}
		return busy
	}
	lowest := busy
	for _, a := range ours {
		for _, b := range theirs {
			if total := cost(a) + cost(b); a.Switch == b.Switch && total < lowest {
				best, lowest = Circuit{a.Switch, fabric.Join(a.Number, b.Number)}, total
			}
		}
	}
	return best, lowest < busy
}
