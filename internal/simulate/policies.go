package simulate

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

type packetOnly struct{}

func (packetOnly) start(*model) float64 { return 0 }
func (packetOnly) step(*model) float64  { return never }

// oneSwitch has all hosts' ports, those of host h from h*Ports on.
func (m *model) oneSwitch(setUp time.Duration) schedule.Input {
	in := schedule.Input{Hosts: len(m.Hosts), SetUps: []time.Duration{setUp}}
	for port := range len(m.Hosts) * m.Ports {
		in.Ports = append(in.Ports, schedule.Port{Host: port / m.Ports})
	}
	return in
}

// bestStatic knows the whole trace, and cables the pairs that send most. A static route takes all of their flows.
type bestStatic struct{ packetOnly }

func (bestStatic) start(m *model) float64 {
	in := m.oneSwitch(0)
	places := map[*pair]int{}
	for _, flow := range m.Flows {
		p := m.pair(flow.Src, flow.Dst)
		_, listed := places[p]
		if !listed {
			places[p] = len(in.Demand)
			in.Demand = append(in.Demand, schedule.Demand{A: int(p.hosts[0]), B: int(p.hosts[1])})
		}
		in.Demand[places[p]].Rate += fabric.Rate(flow.Bytes)
	}
	for _, grant := range m.scheduler.Decide(in).Add {
		m.pair(int32(in.Demand[grant.Demand].A), int32(in.Demand[grant.Demand].B)).connected = true
	}
	return 0
}

// accelerator has the original's delays.
// It serves pairs as they come, and frees a circuit when their last such flow ends.
type accelerator struct {
	examined int
	// pairs are those that have elephants, in order of the first.
	pairs []*pair
	used  []int
}

const acceleratorDetect, acceleratorConnect = 4.0, 2.0

func (a *accelerator) start(m *model) float64 {
	a.used = make([]int, len(m.Hosts))
	return never
}

func (a *accelerator) step(m *model) float64 {
	for ; a.examined < m.arrived && m.Flows[a.examined].Start+acceleratorDetect <= m.now; a.examined++ {
		if m.flows[a.examined].lane != nil {
			m.promote(int32(a.examined), never)
		}
	}
	a.pairs = slices.DeleteFunc(track(a.pairs, m.promoted), func(p *pair) bool {
		p.tracked = p.elephantCount() > 0
		if !p.tracked && p.ordered {
			m.release(p)
			a.used[p.hosts[0]]--
			a.used[p.hosts[1]]--
		}
		return !p.tracked
	})
	for _, p := range a.pairs {
		if !p.ordered && a.used[p.hosts[0]] < m.Ports && a.used[p.hosts[1]] < m.Ports {
			m.order(p, acceleratorConnect)
			a.used[p.hosts[0]]++
			a.used[p.hosts[1]]++
		}
	}

	for a.examined < m.arrived && m.flows[a.examined].lane == nil {
		a.examined++
	}
	if a.examined == m.arrived {
		return never
	}
	return m.Flows[a.examined].Start + acceleratorDetect
}

func track(pairs, promoted []*pair) []*pair {
	for _, p := range promoted {
		if !p.tracked {
			p.tracked = true
			pairs = append(pairs, p)
		}
	}
	return pairs
}
