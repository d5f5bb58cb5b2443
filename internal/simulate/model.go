package simulate

import (
	"context"
	"math"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

const (
	// With up to exactLanes in use, each event takes effect at once. With more, flows are slow and events many,
	// so rates are worked out anew only after a grain of time for each lane. A flow's end is timed exactly either way.
	exactLanes = 500
	grain      = 10e-6
)

// unknown is before any time.
var never, unknown = math.Inf(1), math.Inf(-1)

// policy decides which flows may use circuits, and which circuits there are.
type policy interface {
	// start returns what a flow must send within the window to become an elephant:
	// zero if all are, and never if the policy tells.
	start(*model) (threshold float64)
	// step is called after each event, and returns when it must be at the latest.
	step(*model) float64
}

// lane is the flows from one host to another that take the same way, and so have the same rate.
type lane struct {
	src, dst int32
	pair     *pair
	count    int
	// rate is each flow's, in bytes a second. served is what each has got since the lane was last empty.
	rate, served float64
	// marks holds the values of served at which something happens to a flow.
	marks             queue
	elephants, listed bool
	// way is its place in its pair's arrays, and sent all that its flows have.
	way  int
	sent float64
	// oldest and youngest are when its first and its last flow started. oldest is unknown once that flow has left.
	oldest, youngest float64
	// bulk is when its elephants last met a rule, and announced when one last met the threshold alone.
	bulk, announced float64
}

// pair is two hosts, the lower number first.
type pair struct {
	hosts           [2]int32
	mice, elephants [2]lane
	services        [2]service
	// A circuit carries its elephants from the time proof on.
	ordered, connected bool
	proof              float64
	scheduled
}

func (p *pair) elephantCount() int { return p.elephants[0].count + p.elephants[1].count }

func (l *lane) totalRate() float64 { return float64(l.count) * l.rate }

func (l *lane) onCircuit() bool { return l.elephants && l.pair.connected }

// progress is a flow in progress. left is what it has to send after its next mark.
type progress struct {
	lane             *lane
	mark, left, when float64
	// expected says that it is of a remembered service, and that its next mark makes it an elephant.
	expected bool
}

type model struct {
	Trace
	Network
	now       float64
	threshold float64
	arrived   int
	flows     []progress
	pairs     map[[2]int32]*pair
	lanes     []*lane
	// connecting are the pairs whose circuit is being set up, and promoted those that got an elephant since the last step.
	connecting, promoted []*pair
	// announced are the lanes in which a flow has met the threshold alone since then.
	announced []*lane
	// uplinks is nil unless the agents' detection is at work.
	uplinks   []uplink
	stale     bool
	sharer    sharer
	scheduler schedule.Scheduler

	took       []float64
	onCircuits float64
	made       int
}

func newModel(trace Trace, network Network) *model {
	return &model{
		Trace: trace, Network: network, flows: make([]progress, len(trace.Flows)), pairs: map[[2]int32]*pair{},
		scheduler: schedule.Scheduler{Policy: network.Policy},
		took:      make([]float64, 0, len(trace.Flows)),
		sharer:    sharer{links: make([]link, 2*len(trace.Hosts))},
	}
}

func (m *model) run(ctx context.Context, p policy) error {
	for m.threshold = p.start(m); len(m.took) < len(m.Flows) && ctx.Err() == nil; {
		for ; m.arrived < len(m.Flows) && m.Flows[m.arrived].Start <= m.now; m.arrived++ {
			m.admit(int32(m.arrived))
		}
		m.connect()
		m.share()
		next := p.step(m)
		m.promoted = m.promoted[:0]
		m.announced = m.announced[:0]
		m.share()
		m.advance(m.nextEvent(next))
	}
	return ctx.Err()
}

func (m *model) pair(a, b int32) *pair {
	key := [2]int32{min(a, b), max(a, b)}
	p := m.pairs[key]
	if p == nil {
		p = &pair{hosts: key}
		for way := range 2 {
			p.mice[way] = lane{src: key[way], dst: key[1-way], pair: p, way: way, oldest: unknown, announced: unknown}
			p.elephants[way] = p.mice[way]
			p.elephants[way].elephants = true
		}
		m.pairs[key] = p
	}
	return p
}

func (m *model) admit(id int32) {
	flow := m.Flows[id]
	p := m.pair(flow.Src, flow.Dst)
	way := 0
	if flow.Src > flow.Dst {
		way = 1
	}
	switch {
	case m.threshold == 0:
		m.enter(id, &p.elephants[way], flow.Bytes, never)
	case m.now < p.services[way].until:
		m.enter(id, &p.mice[way], flow.Bytes, serviceBytes)
		m.flows[id].expected = true
	default:
		m.enter(id, &p.mice[way], flow.Bytes, m.threshold)
	}
}

// enter puts a flow that has some bytes to send into a lane, with a mark after toMark of them or at its end.
func (m *model) enter(id int32, l *lane, bytes, toMark float64) {
	toMark = min(toMark, bytes)
	if !l.listed {
		l.listed = true
		l.served = 0
		l.marks = l.marks[:0]
		m.lanes = append(m.lanes, l)
	}
	l.oldest = min(l.oldest, m.Flows[id].Start)
	l.count++
	l.youngest = max(l.youngest, m.Flows[id].Start)
	m.flows[id] = progress{lane: l, mark: l.served + toMark, left: bytes - toMark, when: m.now}
	m.stale = true
	l.marks.push(entry{l.served + toMark, id})
}

func (m *model) leave(id int32) {
	l := m.flows[id].lane
	l.count--
	if l.oldest == m.Flows[id].Start {
		l.oldest = unknown
	}
	m.flows[id].lane = nil
	m.stale = true
}

// unsent is what a flow in progress has left.
func (m *model) unsent(id int32) float64 {
	flow := &m.flows[id]
	return flow.mark + flow.left - flow.lane.served
}

// move takes a flow to another lane. Its old mark stays behind, to be skipped.
func (m *model) move(id int32, to *lane, toMark float64) {
	bytes := m.unsent(id)
	m.leave(id)
	m.enter(id, to, bytes, toMark)
}

// current says that a mark is not one that has stayed behind.
func (m *model) current(l *lane, mark entry) bool {
	return m.flows[mark.id].lane == l && m.flows[mark.id].mark == mark.key
}

// promote makes an elephant of a flow in progress, and returns its lane.
func (m *model) promote(id int32, toMark float64) *lane {
	from := m.flows[id].lane
	to := &from.pair.elephants[from.way]
	m.move(id, to, toMark)
	to.bulk = m.now
	m.promoted = append(m.promoted, from.pair)
	return to
}

// age is that of a lane's oldest flow.
func (m *model) age(l *lane) float64 {
	if l.count == 0 {
		return 0
	}
	if l.oldest == unknown {
		l.oldest = never
		for _, mark := range l.marks {
			if m.current(l, mark) {
				l.oldest = min(l.oldest, m.Flows[mark.id].Start)
			}
		}
	}
	return m.now - l.oldest
}

func (m *model) order(p *pair, setUp float64) {
	p.ordered = true
	p.proof = m.now + setUp
	m.connecting = append(m.connecting, p)
	m.made++
}

func (m *model) release(p *pair) {
	m.stale = m.stale || (p.connected && p.elephantCount() > 0)
	p.ordered = false
	p.connected = false
}

func (m *model) connect() {
	m.connecting = slices.DeleteFunc(m.connecting, func(p *pair) bool {
		if p.ordered && p.proof <= m.now {
			p.connected = true
			m.stale = true
		}
		return p.connected || !p.ordered
	})
}

func (m *model) share() {
	if !m.stale {
		return
	}
	m.stale = false
	m.lanes = slices.DeleteFunc(m.lanes, func(l *lane) bool {
		l.listed = l.count > 0
		return !l.listed
	})
	m.sharer.share(m.lanes, bytesPerSecond(m.PacketRate), bytesPerSecond(m.CircuitRate))
}

func bytesPerSecond(rate fabric.Rate) float64 { return float64(rate) / 8 }

func (m *model) nextEvent(next float64) float64 {
	if len(m.lanes) > exactLanes {
		return m.now + float64(len(m.lanes))*grain
	}
	if m.arrived < len(m.Flows) {
		next = min(next, m.Flows[m.arrived].Start)
	}
	for _, p := range m.connecting {
		next = min(next, p.proof)
	}
	for _, l := range m.lanes {
		next = min(next, m.now+(l.marks[0].key-l.served)/l.rate)
	}
	return max(next, m.now)
}

func (m *model) advance(until float64) {
	// Rounding must not leave a mark ahead by less than the clock can tell.
	const tolerance = 1e-8
	elapsed := until - m.now
	var detected []int32
	for _, l := range m.lanes {
		l.served += l.rate * elapsed
		sent := float64(l.count) * l.rate * elapsed
		for len(l.marks) > 0 && l.marks[0].key <= l.served+l.rate*tolerance {
			mark := l.marks.pop()
			if !m.current(l, mark) {
				continue
			}
			id := mark.id
			flow := &m.flows[id]
			beyond := l.served - flow.mark
			passed := until - beyond/l.rate
			switch {
			case flow.left <= max(0, beyond):
				sent -= beyond - flow.left
				m.took = append(m.took, max(0, passed+flow.left/l.rate-m.Flows[id].Start))
				m.leave(id)
			case flow.expected || passed-flow.when <= m.Detection.Window.Seconds():
				detected = append(detected, id)
			default:
				step := min(flow.left, m.threshold)
				flow.mark += step
				flow.left -= step
				flow.when = passed
				l.marks.push(entry{flow.mark, id})
			}
		}
		l.sent += sent
		if m.uplinks != nil {
			m.count(l, sent, until)
		}
		if l.onCircuit() {
			m.onCircuits += sent
		}
	}
	m.now = until
	for _, id := range detected {
		m.detected(id)
	}
}
