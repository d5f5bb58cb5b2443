package simulate

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// reportInterval is how often agents work out their elephants' rates.
// A flow that meets the threshold alone has its agent report at once.
const reportInterval = 0.2

// scheduled is what a policy keeps of a pair.
type scheduled struct {
	tracked bool
	usage   schedule.Usage
	ports   [2]int
	// active is when its circuit was last busy or wanted.
	active  float64
	reports [2]report
}

// report is what an agent last said of its elephants to one peer.
type report struct {
	rate  fabric.Rate
	ended bool
	// recent is their rate between the last two samples, the later of which found sampled bytes.
	recent  fabric.Rate
	sampled float64
}

// lightpath stands in for the agents and the controller round the real scheduler.
type lightpath struct {
	input schedule.Input
	pairs []*pair
	// reported is when rates were last sampled, and read when the uplinks' counters were.
	reported, read float64
	// These are by host: whether it reports now, and the rate of its elephants that have no circuit.
	reporting []bool
	pathless  []fabric.Rate
}

func (l *lightpath) start(m *model) float64 {
	l.input = m.oneSwitch(m.SetUp)
	if m.CircuitRate < m.PacketRate {
		return never // Agents move nothing onto a slower link.
	}
	m.uplinks = make([]uplink, len(m.Hosts))
	l.reporting = make([]bool, len(m.Hosts))
	l.pathless = make([]fabric.Rate, len(m.Hosts))
	return float64(m.Detection.Bytes)
}

func (l *lightpath) step(m *model) float64 {
	if m.uplinks == nil {
		return never
	}
	if m.now >= l.read+readingInterval {
		m.readUplinks(m.now - l.read)
		l.read = m.now
	}

	due := m.now >= l.reported+reportInterval
	if due {
		l.sample(m)
		m.reviewAggregates()
		m.share()
	}

	l.pairs = track(l.pairs, m.promoted)
	if due || slices.ContainsFunc(m.announced, func(lane *lane) bool { return !lane.pair.ordered }) {
		l.report(m, due)
		l.decide(m)
	}
	if len(l.pairs)+len(m.lanes) == 0 {
		return never
	}
	return l.reported + reportInterval
}

func (l *lightpath) sample(m *model) {
	l.pairs = track(l.pairs, m.promoted)
	for _, p := range l.pairs {
		for way := range p.reports {
			r := &p.reports[way]
			r.recent = fabric.Rate(8 * (p.elephants[way].sent - r.sampled) / (m.now - l.reported))
			r.sampled = p.elephants[way].sent
		}
	}
	l.reported = m.now
}

// report renews what the controller has heard, from all hosts or from those that have a new elephant.
func (l *lightpath) report(m *model, all bool) {
	clear(l.reporting)
	clear(l.pathless)
	for _, lane := range m.announced {
		l.reporting[lane.src] = true
	}
	for _, p := range l.pairs {
		for way := range p.reports {
			lane := &p.elephants[way]
			if all || l.reporting[lane.src] {
				p.reports[way].renew(lane, m.now)
			}
			if !p.connected {
				l.pathless[lane.src] += p.reports[way].rate
			}
		}
	}
}

func (r *report) renew(l *lane, now float64) {
	// A short flow may be one of a series.
	r.ended = l.count == 0 && now-l.youngest >= reportInterval
	switch {
	case r.ended:
		r.rate = 0
	case now-l.announced < reportInterval:
		r.rate = max(r.recent, fabric.Rate(8*l.totalRate()))
	default:
		r.rate = r.recent
	}
}

func (l *lightpath) earns(m *model, p *pair, rate fabric.Rate) bool {
	crowded := false
	for way, r := range p.reports {
		crowded = crowded || (r.rate > 0 && m.Policy.Crowded(l.pathless[p.hosts[way]], m.PacketRate))
	}
	return m.Policy.Earns(rate, crowded)
}

func duration(seconds float64) time.Duration { return fabric.Seconds(max(0, seconds)) }

func (p *pair) standing(now float64) schedule.Standing {
	return schedule.Standing{
		Ports: p.ports,
		Rate:  p.usage.Worth(),
		Pause: p.usage.Pause,
		Age:   duration(now - p.proof),
		Idle:  duration(now - max(p.proof, p.active)),
		Ended: p.connected && p.reports[0].ended && p.reports[1].ended,
	}
}

func (m *model) demand(p *pair) schedule.Demand {
	demand := p.usage.Demand(int(p.hosts[0]), int(p.hosts[1]))
	demand.Age = max(demand.Age, duration(m.age(&p.elephants[0])), duration(m.age(&p.elephants[1])))
	return demand
}

func (l *lightpath) decide(m *model) {
	now := time.Unix(0, 0).Add(duration(m.now))
	in := &l.input
	var standing, waiting []*pair
	in.Standing = in.Standing[:0]
	in.Demand = in.Demand[:0]
	l.pairs = slices.DeleteFunc(l.pairs, func(p *pair) bool {
		rate := p.reports[0].rate + p.reports[1].rate
		earns := l.earns(m, p, rate)
		// The controller believes a report until the next one comes.
		if earns || max(rate, p.usage.Rate) >= m.Policy.BusyRate() {
			p.active = m.now
		}
		m.Policy.Observe(&p.usage, now, rate, p.ordered)
		if p.ordered {
			standing = append(standing, p)
			in.Standing = append(in.Standing, p.standing(m.now))
		} else if earns {
			waiting = append(waiting, p)
			in.Demand = append(in.Demand, m.demand(p))
		}
		p.tracked = p.ordered || p.elephantCount() > 0 || !p.usage.Forgotten() || p.unsampled()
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

func (p *pair) unsampled() bool {
	return p.elephants[0].sent != p.reports[0].sampled || p.elephants[1].sent != p.reports[1].sampled
}
