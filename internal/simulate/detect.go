package simulate

// This is the agents' detection, for flows that have only a size. A trace names no ports,
// so all flows from one host to another count as one service.

const (
	// The flows of an aggregate have lasted aggregateAge, and each sends an aggregateShare of the threshold or more.
	aggregateAge   = 0.1
	aggregateShare = 1.0 / 64
	// A service is remembered for serviceMemory, and its connections are elephants after serviceBytes.
	serviceMemory = 30.0
	serviceBytes  = 4096.0
	// An uplink is full if it has sent a fullShare of its speed between two readings.
	fullShare       = 0.9
	readingInterval = 0.5
)

// service counts the bytes of a window that began at since. It is remembered until some time.
type service struct{ since, bytes, until float64 }

// uplink counts what a host has sent on the packet network since the last reading.
type uplink struct {
	sent float64
	full bool
}

// count takes what a lane sends from now until some time.
func (m *model) count(l *lane, sent, until float64) {
	if !l.onCircuit() {
		m.uplinks[l.src].sent += sent
	}
	window := m.Detection.Window.Seconds()
	s := &l.pair.services[l.way]
	if until-s.since > window {
		s.since = m.now
		s.bytes = 0
	}
	s.bytes += sent * window / max(window, until-m.now)
	if s.bytes >= m.threshold {
		s.until = until + serviceMemory
	}
}

// detected takes a flow that has passed its mark in time.
func (m *model) detected(id int32) {
	if m.flows[id].expected {
		m.promote(id, m.threshold-serviceBytes)
		return
	}
	l := m.promote(id, never)
	l.announced = m.now
	m.announced = append(m.announced, l)
}

func (m *model) readUplinks(elapsed float64) {
	for i, u := range m.uplinks {
		m.uplinks[i] = uplink{full: u.sent >= fullShare*bytesPerSecond(m.PacketRate)*elapsed}
	}
}

// reviewAggregates makes elephants of the flows that count together, and retires those that have long met no rule.
func (m *model) reviewAggregates() {
	window := m.Detection.Window.Seconds()
	var joining, retiring []int32
	for _, l := range m.lanes {
		each := l.rate * window
		switch {
		case !l.elephants:
			if each >= aggregateShare*m.threshold && m.isAggregate(l) {
				joining = m.appendFlows(joining, l, m.isMember)
			}
		case m.now-l.bulk < window:
			// It is far from retiring, and a look at each flow takes long.
		case each >= m.threshold || (each >= aggregateShare*m.threshold && m.isAggregate(l)):
			l.bulk = m.now
		case m.now-l.bulk > m.Detection.Lifetime().Seconds():
			retiring = m.appendFlows(retiring, l, func(int32) bool { return true })
		}
	}

	for _, id := range joining {
		m.promote(id, never)
	}
	for _, id := range retiring {
		from := m.flows[id].lane
		m.move(id, &from.pair.mice[from.way], m.threshold)
	}
}

// isAggregate says whether the flows that go a lane's way meet the threshold together. On a full uplink they need not.
func (m *model) isAggregate(l *lane) bool {
	if m.uplinks[l.src].full {
		return true
	}
	mice := &l.pair.mice[l.way]
	elephants := &l.pair.elephants[l.way]
	if (mice.totalRate()+elephants.totalRate())*m.Detection.Window.Seconds() < m.threshold {
		return false
	}
	var sum float64
	for _, part := range []*lane{mice, elephants} {
		for _, mark := range part.marks {
			if m.current(part, mark) && m.now-m.Flows[mark.id].Start >= aggregateAge && m.recent(mark.id) < m.threshold {
				sum += m.recent(mark.id)
			}
		}
	}
	return sum >= m.threshold
}

func (m *model) isMember(id int32) bool {
	return m.now-m.Flows[id].Start >= aggregateAge && m.recent(id) >= aggregateShare*m.threshold
}

// recent is what a flow has sent within the window, if its rate has been as it is now.
func (m *model) recent(id int32) float64 {
	return min(m.Flows[id].Bytes-m.unsent(id), m.flows[id].lane.rate*m.Detection.Window.Seconds())
}

func (m *model) appendFlows(list []int32, l *lane, match func(id int32) bool) []int32 {
	for _, mark := range l.marks {
		if m.current(l, mark) && match(mark.id) {
			list = append(list, mark.id)
		}
	}
	return list
}
