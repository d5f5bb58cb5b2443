package schedule

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/fabric"
)

// Input is a fabric at one moment. Hosts, switches and ports are numbered from zero.
type Input struct {
	Hosts int
	// SetUps holds, for each switch, the time from an order to a proven path.
	SetUps []time.Duration
	// Ports are those that the scheduler has a say in.
	Ports    []Port
	Standing []Standing
	Demand   []Demand
}

// Port joins a host to a switch.
type Port struct {
	Host, Switch int
	// Closed says that it may keep its circuit, but gets no new one.
	Closed bool
}

// Standing is a circuit that exists, or is being made.
type Standing struct {
	Ports [2]int
	// Rate and Pause are those of its pair's Usage.
	Rate  fabric.Rate
	Pause time.Duration
	// Age is the time since its proof, and Idle how long it has carried next to nothing. Both are zero until the proof.
	Age, Idle time.Duration
	// Ended says that its pair's transfers are over, and do not merely pause. It is false until the proof.
	Ended bool
}

// Demand is the wish of two hosts for one circuit.
type Demand struct {
	A, B        int
	Rate        fabric.Rate
	Age, Waited time.Duration
}

// Decision is what should change. With it, no two circuits share a port.
type Decision struct {
	// Expired have idled for too long, and Displaced make way. Both are places in Input.Standing.
	Expired, Displaced []int
	Add                []Grant
}

// Grant gives ports to one of Input.Demand, A's first.
type Grant struct {
	Demand int
	Ports  [2]int
	// Overdue says that it is the pair's turn, whatever that costs.
	Overdue bool
}

// idleWeight keeps an idle circuit from being broken where free ports would do.
const idleWeight = 0.01

// round is the making of one Decision. A claim is a place in Standing, or one in Demand counted on from there.
type round struct {
	Policy
	Input
	Decision
	nodes *nodes
	// crowd counts the pairs that wait at each host.
	crowd []int32
	// edges starts with the held ones, of the busy circuits.
	edges []edge
	held  int
	// granted are the new circuits, before they have ports.
	granted []edge
}

// Scheduler keeps nothing from one decision to the next but its memory, which takes longer to get than to fill.
type Scheduler struct {
	Policy
	edges   []edge
	matcher matcher
	nodes   nodes
	crowd   []int32
}

// Decide weighs all demand against the standing circuits. Apart from the turns of overdue pairs,
// it changes something only if that carries more.
func (s *Scheduler) Decide(in Input) Decision {
	s.edges = resized(s.edges, 2*len(in.Standing)+len(in.Demand))
	s.crowd = filled(s.crowd, in.Hosts, 0)
	s.nodes.reset(in)
	r := &round{Policy: s.Policy, Input: in, nodes: &s.nodes, crowd: s.crowd, edges: s.edges[:0]}
	for i := range in.Demand {
		r.crowd[in.Demand[i].A]++
		r.crowd[in.Demand[i].B]++
	}

	r.weighStanding()
	if len(in.Demand) == 0 {
		return r.Decision
	}
	contested := slices.Clone(r.edges)
	turns := r.giveTurns()
	r.weighDemand(turns)

	r.granted = slices.Grow(r.granted, min(len(in.Demand), len(in.Ports)/2))
	kept := make([]bool, len(in.Standing))
	for _, e := range s.matcher.match(r.nodes.room, r.edges, r.held, len(in.Standing)+len(in.Demand)) {
		if int(e.claim) < len(kept) {
			kept[e.claim] = true
		} else {
			r.granted = append(r.granted, e)
		}
	}

	for _, e := range contested {
		if !kept[e.claim] {
			r.Displaced = append(r.Displaced, int(e.claim))
		}
	}
	r.grantPorts(turns)
	return r.Decision
}

func (r *round) weighStanding() {
	// Idle circuits are gathered at the far end, since the held ones come first.
	idle := r.edges[len(r.Standing):len(r.Standing)]
	for i, s := range r.Standing {
		a := r.Ports[s.Ports[0]]
		b := r.Ports[s.Ports[1]]
		e := edge{u: r.nodes.ofPort[s.Ports[0]], v: r.nodes.ofPort[s.Ports[1]], claim: int32(i), weight: idleWeight}
		setUp := r.SetUps[a.Switch]
		switch {
		case s.Idle >= r.expiry(setUp, s.Pause) && !r.KeepIdle:
			r.Expired = append(r.Expired, i)
		case e.u == e.v: // Recabling has joined a host to itself.
			r.nodes.take(e)
		case s.Idle >= idleLimit(setUp, s.Pause, s.Ended):
			idle = append(idle, e)
		case s.Age < r.turn(setUp, max(r.crowd[a.Host], r.crowd[b.Host])):
			r.nodes.take(e)
		default:
			e.weight = max(idleWeight, margin*float32(s.Rate))
			r.edges = append(r.edges, e)
			r.nodes.busy[e.u]++
			r.nodes.busy[e.v]++
		}
	}
	r.held = len(r.edges)
	r.edges = append(r.edges, idle...)
}

// giveTurns serves overdue pairs, the longest wait first, and returns their claims. One that must still
// wait for a port reserves the other, or its two hosts might never be free at once.
func (r *round) giveTurns() map[int32]bool {
	var overdue []edge
	for i := range r.Demand {
		d := &r.Demand[i]
		if d.Waited < r.MaxWait/2 {
			continue
		}
		for e, setUp := range r.options(i) {
			if r.overdue(d.Waited, setUp, max(r.crowd[d.A], r.crowd[d.B])) {
				e.weight = float32(d.Waited.Seconds())
				overdue = append(overdue, e)
			}
		}
	}

	slices.SortStableFunc(overdue, func(x, y edge) int { return cmp.Compare(y.weight, x.weight) })
	turns := map[int32]bool{}
	n := r.nodes
	for len(overdue) > 0 {
		count := 1
		for count < len(overdue) && overdue[count].claim == overdue[0].claim {
			count++
		}
		options := slices.DeleteFunc(overdue[:count], func(e edge) bool { return n.reserved[e.u] || n.reserved[e.v] })
		overdue = overdue[count:]
		if len(options) == 0 {
			continue
		}
		e := slices.MaxFunc(options, func(x, y edge) int { return n.ease(x) - n.ease(y) })
		if n.room[e.u] > 0 && n.room[e.v] > 0 {
			n.take(e)
			turns[e.claim] = true
			r.granted = append(r.granted, e)
		}
		waiting := !turns[e.claim]
		n.reserved[e.u] = n.room[e.u] == 0 || (waiting && n.room[e.u] == 1)
		n.reserved[e.v] = n.room[e.v] == 0 || (waiting && n.room[e.v] == 1)
	}
	return turns
}

// options yields an edge for each switch that could serve a demand, with that switch's set-up time.
func (r *round) options(demand int) func(yield func(edge, time.Duration) bool) {
	return func(yield func(edge, time.Duration) bool) {
		d := &r.Demand[demand]
		n := r.nodes
		for u := n.first[d.A]; u >= 0; u = n.next[u] {
			setUp := r.SetUps[n.onSwitch[u]]
			v := n.find(d.B, n.onSwitch[u])
			if v >= 0 && v != u && Outlasts(d.Age, setUp) {
				// The part of the demand's life that the set-up leaves.
				useful := float32(d.Age+briefSetUp) / float32(d.Age+briefSetUp+setUp)
				if !yield(edge{u: u, v: v, claim: int32(len(r.Standing) + demand), weight: max(1, useful*float32(d.Rate))}, setUp) {
					return
				}
			}
		}
	}
}

// weighDemand lets no demand break a busy circuit before it has lasted as long as that one would have to.
func (r *round) weighDemand(turns map[int32]bool) {
	n := r.nodes
	for i := range r.Demand {
		for e, setUp := range r.options(i) {
			open := n.room[e.u] > 0 && n.room[e.v] > 0 && !n.reserved[e.u] && !n.reserved[e.v]
			if open && (r.Demand[i].Age >= max(fullTurn, 4*setUp) || n.spare(e)) && (len(turns) == 0 || !turns[e.claim]) {
				r.edges = append(r.edges, e)
			}
		}
	}
}

// grantPorts prefers ports that need not be cleared first.
func (r *round) grantPorts(turns map[int32]bool) {
	const free, cleared, taken = 0, 1, 2
	use := make([]uint8, len(r.Ports))
	for _, s := range r.Standing {
		use[s.Ports[0]] = taken
		use[s.Ports[1]] = taken
	}

	for _, i := range slices.Concat(r.Expired, r.Displaced) {
		use[r.Standing[i].Ports[0]] = cleared
		use[r.Standing[i].Ports[1]] = cleared
	}
	pick := func(node int32) int {
		best := r.nodes.firstPort[node]
		for port := best; port >= 0 && use[best] != free; port = r.nodes.nextPort[port] {
			if use[port] < use[best] {
				best = port
			}
		}
		use[best] = taken
		return int(best)
	}
	r.Add = make([]Grant, len(r.granted))
	for i, e := range r.granted {
		r.Add[i] = Grant{int(e.claim) - len(r.Standing), [2]int{pick(e.u), pick(e.v)}, turns[e.claim]}
	}
}
