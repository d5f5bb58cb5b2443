package simulate

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// reportInterval is how often agents work out their elephants' rates. They report a new one at once.
const reportInterval = 0.2

// scheduled is what a policy keeps of a pair.
type scheduled struct {
	tracked bool
	usage   schedule.Usage
	ports   [2]int
	// active is when its circuit was last busy or wanted.
	active float64
	// recent is its rate between the last two reports, the later of which found sampled bytes.
	recent  fabric.Rate
	sampled float64
}

// lightpath stands in for the agents and the controller round the real scheduler.
type lightpath struct {
	input    schedule.Input
	pairs    []*pair
	reported float64
}

func (l *lightpath) start(m *model) float64 {
	if l.input = m.oneSwitch(m.SetUp); m.CircuitRate < m.PacketRate {
		return never // Agents move nothing onto a slower link.
	}
	return float64(m.Detection.Bytes)
}

func (l *lightpath) step(m *model) float64 {
	due := m.now >= l.reported+reportInterval
	if due {
		for _, p := range l.pairs {
			p.recent, p.sampled = fabric.Rate(8*(p.sent-p.sampled)/(m.now-l.reported)), p.sent
		}
		l.reported = m.now
	}
	if l.pairs = track(l.pairs, m.promoted); len(l.pairs) == 0 {
		return never
	} else if due || slices.ContainsFunc(m.promoted, func(p *pair) bool { return !p.ordered }) {
		l.decide(m)
	}
	return l.reported + reportInterval
}

func duration(seconds float64) time.Duration { return fabric.Seconds(max(0, seconds)) }

func (l *lightpath) decide(m *model) {
	now, in := time.Unix(0, 0).Add(duration(m.now)), &l.input
	var standing, waiting []*pair
	in.Standing, in.Demand = in.Standing[:0], in.Demand[:0]
	l.pairs = slices.DeleteFunc(l.pairs, func(p *pair) bool {
		there, back := &p.elephants[0], &p.elephants[1]
		rate := max(p.recent, fabric.Rate(8*(float64(there.count)*there.rate+float64(back.count)*back.rate)))
		// The controller believes a report until the next one comes.
		if max(rate, p.usage.Rate) >= m.Policy.BusyRate() {
			p.active = m.now
		}
		m.Policy.Observe(&p.usage, now, rate, p.ordered)
		if p.ordered {
			standing, in.Standing = append(standing, p), append(in.Standing, schedule.Standing{
				Ports: p.ports, Rate: p.usage.Worth(), Pause: p.usage.Pause, Age: duration(m.now - p.proof), Idle: duration(m.now - max(p.proof, p.active)),
			})
		} else if rate >= m.Policy.MinRate {
			waiting, in.Demand = append(waiting, p), append(in.Demand, p.usage.Demand(int(p.hosts[0]), int(p.hosts[1])))
		}
		p.tracked = p.ordered || p.elephantCount() > 0 || !p.usage.Forgotten()
		return !p.tracked
	})
	if len(standing)+len(waiting) == 0 {
		return
	}
	decision := m.scheduler.Decide(*in)
	for _, i := range slices.Concat(decision.Expired, decision.Displaced) {
		m.release(standing[i])
	}
	for _, grant := range decision.Add {
		waiting[grant.Demand].ports = grant.Ports
		m.order(waiting[grant.Demand], m.SetUp.Seconds())
	}
}
