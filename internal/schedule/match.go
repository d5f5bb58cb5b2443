package schedule

import (
	"math"
	"slices"
)

// edge is a circuit that could join two nodes.
// The edges of one claim are next to each other, and at most one is chosen.
type edge struct {
	u, v, claim int32
	weight      float32
}

// arm is an edge as one of its nodes sees it.
type arm struct {
	edge, to int32
	weight   float32
}

const none = -1

var noArm = arm{edge: none, to: none}

// matcher chooses edges of high total weight, within each node's room.
type matcher struct {
	edges []edge
	// slots holds the chosen edges of node i from slotsAt[i] on,
	// and arms all of them from armsAt[i] on, the heaviest first.
	slots, slotsAt, armsAt []int32
	arms                   []arm
	// cheapest is what an edge at a node would push out, and cost its weight.
	cheapest []int32
	cost     []float32
	chosen   []int32 // By claim.
	// The rest is scratch.
	others  []arm
	journal []step
	keys    []uint64
}

type step struct {
	edge  int32
	added bool
}

// match starts from the first edges, those that are held, adds others greedily, and then replaces single edges with up
// to two others while that gains.
// This is the 2-augmentation of Pettie and Sanders, with room for several edges at a node.
func (m *matcher) match(room []int32, edges []edge, held, claims int) (matching []edge) {
	m.reset(room, edges, claims)
	for _, key := range m.byWeight(edges[:held]) {
		m.addIfFits(int32(key))
	}
	order := m.byWeight(edges)
	m.listArms(order)
	for _, key := range order {
		m.addIfFits(int32(key))
	}

	// Each pass gains about a quarter of the one before, so a large graph gets few.
	passes := 2
	if len(edges) < 2000 {
		passes = 6
	}
	for pass, gained := 0, true; pass < passes && gained; pass++ {
		gained = false
		for node := range int32(len(room)) {
			gained = m.improveAt(node, pass > 0 || passes > 2) || gained
		}
	}

	matching = make([]edge, 0, len(m.slots)/2)
	for node := range int32(len(room)) {
		for _, a := range m.armsOf(node) {
			if m.cost[node] != 0 {
				break
			}
			m.addIfFits(a.edge)
		}
	}

	for _, i := range m.chosen {
		if i != none {
			matching = append(matching, edges[i])
		}
	}
	return matching
}

// byWeight returns the places of edges by falling weight, as the low halves of its keys.
// Positive floats sort as their bits do.
func (m *matcher) byWeight(edges []edge) []uint64 {
	m.keys = resized(m.keys, 2*len(edges))
	keys := m.keys[:len(edges)]
	sorted := m.keys[len(edges):]
	for i, e := range edges {
		keys[i] = uint64(^math.Float32bits(e.weight))<<32 | uint64(i)
	}
	if len(keys) < 1000 {
		slices.Sort(keys)
		return keys
	}

	// A radix sort of the 22 bits after the sign is several times as fast,
	// and weights that agree in those are as good as equal.
	const digit, mask = 11, 1<<11 - 1
	for _, shift := range []int{63 - 2*digit, 63 - digit} {
		var next [mask + 2]int32
		for _, key := range keys {
			next[key>>shift&mask+1]++
		}
		for i := range mask {
			next[i+1] += next[i]
		}
		for _, key := range keys {
			sorted[next[key>>shift&mask]] = key
			next[key>>shift&mask]++
		}
		keys, sorted = sorted, keys
	}
	return keys
}

// resized keeps what memory it can, and clears nothing.
func resized[T any](list []T, length int) []T { return slices.Grow(list[:0], length)[:length] }

func filled[T any](list []T, length int, value T) []T {
	list = resized(list, length)
	for i := range list {
		list[i] = value
	}
	return list
}

func (m *matcher) reset(room []int32, edges []edge, claims int) {
	m.edges = edges
	m.arms = resized(m.arms, 2*len(edges))
	m.chosen = filled(m.chosen, claims, none)
	m.slotsAt = filled(m.slotsAt, len(room)+1, 0)
	m.armsAt = filled(m.armsAt, len(room)+1, 0)
	m.cheapest = resized(m.cheapest, len(room))
	m.cost = resized(m.cost, len(room))
	for node, count := range room {
		m.slotsAt[node+1] = m.slotsAt[node] + count
	}
	m.slots = filled(m.slots, int(m.slotsAt[len(room)]), none)
	for node := range room {
		m.price(int32(node))
	}
}

func (m *matcher) listArms(order []uint64) {
	for _, e := range m.edges {
		m.armsAt[e.u+1]++
		m.armsAt[e.v+1]++
	}
	for node := range m.cost {
		m.armsAt[node+1] += m.armsAt[node]
	}
	next := slices.Clone(m.armsAt)
	for _, key := range order {
		i := int32(key)
		e := &m.edges[i]
		m.arms[next[e.u]] = arm{i, e.v, e.weight}
		m.arms[next[e.v]] = arm{i, e.u, e.weight}
		next[e.u]++
		next[e.v]++
	}
}

func (m *matcher) slotsOf(node int32) []int32 { return m.slots[m.slotsAt[node]:m.slotsAt[node+1]] }
func (m *matcher) armsOf(node int32) []arm    { return m.arms[m.armsAt[node]:m.armsAt[node+1]] }
func (m *matcher) unmet(edge int32) bool      { return m.chosen[m.edges[edge].claim] == none }

func (m *matcher) addIfFits(i int32) {
	e := &m.edges[i]
	if m.cost[e.u] == 0 && m.cost[e.v] == 0 && m.chosen[e.claim] == none {
		m.set(i, true)
	}
}

func (m *matcher) price(node int32) {
	m.cheapest[node] = none
	m.cost[node] = math.MaxFloat32
	for _, i := range m.slotsOf(node) {
		if i == none {
			m.cheapest[node] = none
			m.cost[node] = 0
			return
		}
		if m.edges[i].weight < m.cost[node] {
			m.cheapest[node] = i
			m.cost[node] = m.edges[i].weight
		}
	}
}

func (m *matcher) set(i int32, chosen bool) {
	e := &m.edges[i]
	before := i
	after := int32(none)
	if chosen {
		before, after = after, before
	}
	m.chosen[e.claim] = after
	for _, node := range [2]int32{e.u, e.v} {
		slots := m.slotsOf(node)
		slots[slices.Index(slots, before)] = after
		m.price(node)
	}
}

// bestArm is the one that gains most by taking a free place at a node, after paying for one at its other end.
func (m *matcher) bestArm(node, avoid, avoidToo int32) (best arm, gain float32) {
	best = noArm
	for _, a := range m.armsOf(node) {
		if a.weight <= gain {
			break
		}
		net := a.weight - m.cost[a.to]
		if net > gain && a.to != avoid && a.to != avoidToo && m.unmet(a.edge) {
			best = a
			gain = net
		}
	}
	return best, gain
}

func (m *matcher) improveAt(node int32, swaps bool) (gained bool) {
	for slot := range m.slotsOf(node) {
		i := m.slotsOf(node)[slot]
		if i == none {
			a, gain := m.bestArm(node, none, none)
			gained = (gain > 0 && m.try(none, a.edge)) || gained
		} else if m.edges[i].u == node {
			gained = m.replace(i) || (swaps && m.swap(i)) || gained
		}
	}
	return gained
}

// replace tries the best arm at each end of a chosen edge in its place,
// while its claim moves to another switch if it can.
func (m *matcher) replace(centre int32) bool {
	e := m.edges[centre]
	left, leftGain := m.bestArm(e.u, e.v, none)
	right, rightGain := m.bestArm(e.v, e.u, none)
	if left.to == right.to && left != noArm {
		otherLeft, otherLeftGain := m.bestArm(e.u, e.v, right.to)
		otherRight, otherRightGain := m.bestArm(e.v, e.u, left.to)
		if otherLeftGain+rightGain > leftGain+otherRightGain {
			left = otherLeft
			leftGain = otherLeftGain
		} else {
			right = otherRight
			rightGain = otherRightGain
		}
	}
	moved, movedGain := m.elsewhere(centre)
	return leftGain+rightGain+movedGain > e.weight && m.try(centre, left.edge, right.edge, moved)
}

func (m *matcher) elsewhere(centre int32) (best int32, gain float32) {
	claim := m.edges[centre].claim
	first := centre
	for first > 0 && m.edges[first-1].claim == claim {
		first--
	}
	best = none
	for i := first; int(i) < len(m.edges) && m.edges[i].claim == claim; i++ {
		e := &m.edges[i]
		if i != centre && e.weight-m.cost[e.u]-m.cost[e.v] > gain {
			best = i
			gain = e.weight - m.cost[e.u] - m.cost[e.v]
		}
	}
	return best, gain
}

// swap tries to exchange partners with another chosen edge, which replace would charge for twice.
func (m *matcher) swap(centre int32) bool {
	e := m.edges[centre]
	left := noArm
	right := noArm
	best := e.weight
	others := slices.DeleteFunc(append(m.others[:0], m.armsOf(e.v)...), func(a arm) bool { return a.edge == centre })
	m.others = others
	if len(others) == 0 {
		return false
	}

	heaviest := others[0].weight
	for _, a := range m.armsOf(e.u) {
		if a.weight+heaviest <= best {
			break
		}
		i := m.cheapest[a.to]
		if i != none && i != centre && a.weight+heaviest-m.cost[a.to] > best {
			mate := m.edges[i].u + m.edges[i].v - a.to
			for _, b := range others {
				gain := a.weight + b.weight - m.cost[a.to]
				if gain <= best {
					break
				}
				if b.to == mate && m.unmet(a.edge) && m.unmet(b.edge) {
					left = a
					right = b
					best = gain
				}
			}
		}
	}
	return left != noArm && m.try(centre, left.edge, right.edge)
}

// try drops an edge and adds others, each of which pushes out what is cheapest at a full node.
// It undoes that unless it gains.
func (m *matcher) try(drop int32, add ...int32) bool {
	var gained, lost float32
	m.journal = m.journal[:0]
	remove := func(i int32) {
		if i != none {
			m.set(i, false)
			m.journal = append(m.journal, step{i, false})
			lost += m.edges[i].weight
		}
	}
	remove(drop)
	for _, i := range add {
		if i != none && m.unmet(i) {
			remove(m.cheapest[m.edges[i].u])
			remove(m.cheapest[m.edges[i].v])
			m.set(i, true)
			m.journal = append(m.journal, step{i, true})
			gained += m.edges[i].weight
		}
	}
	if gained > lost*(1+1e-6) {
		return true
	}
	for _, undone := range slices.Backward(m.journal) {
		m.set(undone.edge, !undone.added)
	}
	return false
}
