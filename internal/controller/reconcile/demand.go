package reconcile

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

const (
	firstBackoff = time.Second
	// failureTime is how long after its back-off a pair's failure is remembered, and shown.
	failureTime = 2 * time.Minute
	// newDemandAge is how long a path that is up gets to show that it takes a pair's elephants.
	newDemandAge  = time.Second
	sweepInterval = 200 * time.Millisecond
)

// pairKey is two hosts, in order of name.
type pairKey [2]string

func pairOf(a, b string) pairKey { return pairKey{min(a, b), max(a, b)} }

// pair is kept for two hosts while they have demand, a circuit, or a past to remember.
type pair struct {
	key pairKey
	schedule.Usage
	// wants counts the entries of agents' reports that are for it, and served those that a path carries, whoever made it.
	wants, served int
	// ended counts the entries whose transfers are over, and crowded those from a host whose primary is full.
	ended, crowded int
	// reported and streams are their sums, by direction, and age the greatest of their ages.
	reported [2]fabric.Rate
	streams  [2]int
	age      time.Duration

	// A pair is hot while it has or might get a circuit. The others are looked at only now and then, since they can be many.
	hot bool
	tally

	failures int
	retry    time.Time
	failure  health.Warning
	// noMoreUntil keeps them from another circuit after one too many.
	noMoreUntil time.Time
}

// tally is counted anew in each Advance.
type tally struct {
	// posted is demand from the API, and promised how long it is said to last.
	posted   fabric.Rate
	promised time.Duration
	// circuits counts those that stand or are on their way, busy those in use, and full those in use to their speed.
	circuits, busy, full int
}

// want is one entry of an agent's demand.
type want struct {
	*wire.Demand
	pair      *pair
	direction int
	// wanted says that the pair had enough demand before this report.
	served, wanted bool
	// crowded says that its host's primary is full.
	crowded bool
}

// Reason says why demand has or lacks a circuit: one of those below, or a health.Code.
type Reason string

// The reasons that are no trouble.
const (
	OnCircuit          Reason = "on_circuit"
	OnOtherPath        Reason = "on_other_path"
	Connecting         Reason = "connecting"
	BelowMinRate       Reason = "below_min_rate"
	UnknownDestination Reason = "unknown_destination"
	NoCommonSwitch     Reason = "no_common_switch"
	PortUnavailable    Reason = "port_unavailable"
	WaitingForPort     Reason = "waiting_for_port"
	PortBooked         Reason = "port_booked"
	TooBrief           Reason = "too_brief"
)

// destination finds the host that some demand is for. If no circuit could take it, it gives the reason.
func (f *Fabric) destination(from string, demand wire.Demand) (host string, obstacle Reason) {
	claims := f.hosts.claimants(demand.Dst)
	// As on the agents, the frame decides, unless the flow may skip its router and the address has an owner.
	skipsRouter := demand.NextHop == fabric.MAC{} && len(claims) == 1 && claims[0].host != from
	byMAC := f.hosts.behind(demand.Receiver)
	switch {
	case byMAC != "" && byMAC != from && !skipsRouter:
		return byMAC, ""
	case len(claims) > 1:
		return "", Reason(health.AddressConflict)
	case len(claims) == 0 || claims[0].host == from:
		return "", UnknownDestination
	case demand.NextHop != (fabric.MAC{}) && !slices.Contains(claims[0].macs, demand.NextHop):
		return claims[0].host, Reason(health.BehindRouter)
	default:
		return claims[0].host, ""
	}
}

func (f *Fabric) tallyDemand(now time.Time) {
	f.reviewClaims(now)
	if now.Sub(f.swept) >= sweepInterval {
		f.sweep(now)
	}
	for _, p := range f.hot {
		p.tally = tally{}
	}
	for _, posted := range f.posted {
		if now.Before(posted.End) {
			p := f.pair(pairOf(posted.Hosts[0], posted.Hosts[1]))
			p.posted, p.promised = p.posted+posted.Rate, max(p.promised, posted.End.Sub(now))
		}
	}
}

// sweep lets pairs cool, follows those that are cold, and forgets those that have nothing left.
func (f *Fabric) sweep(now time.Time) {
	f.swept, f.hot = now, f.hot[:0]
	maps.DeleteFunc(f.pairs, func(_ pairKey, p *pair) bool {
		if now.Sub(p.retry) > failureTime {
			p.failures = 0
		}
		if p.hot = p.circuits > 0 || p.posted > 0 || f.earns(p, p.seen()); p.hot {
			f.hot = append(f.hot, p)
			return false
		}
		p.tally = tally{}
		f.settings.Policy.Observe(&p.Usage, now, p.seen(), p.served > 0)
		return p.wants+p.ended == 0 && p.failures == 0 && p.Forgotten()
	})
}

// resolve replaces a session's part in the pairs' sums. It reports whether a pair has come to want a circuit.
func (f *Fabric) resolve(s *session) (news bool) {
	wants := f.spareWants[:0]
	var pathless fabric.Rate
	for i := 0; f.hosts.byName[s.hello.Name] == s && i < len(s.report.Demand); i++ {
		demand := &s.report.Demand[i]
		host, obstacle := f.destination(s.hello.Name, *demand)
		served := obstacle == "" && f.hasPath(s, host, *demand)
		if !served {
			pathless += demand.Rate
		}
		if obstacle != "" || (demand.Rate == 0 && !demand.Ended) {
			continue
		}
		p := f.coldPair(pairOf(s.hello.Name, host))
		w := want{Demand: demand, pair: p, served: served, wanted: f.earns(p, p.seen())}
		if host < s.hello.Name {
			w.direction = 1
		}
		wants = append(wants, w)
	}
	crowded := f.settings.Policy.Crowded(pathless, s.capacity())
	for i := range wants {
		wants[i].crowded = crowded
	}
	for _, w := range s.wants {
		w.count(-1)
	}
	for _, w := range wants {
		w.count(+1)
		if f.earns(w.pair, w.pair.seen()) {
			news = news || !w.wanted
			f.heat(w.pair)
		}
	}
	s.wants, f.spareWants = wants, s.wants
	return news
}

func (w want) count(sign int) {
	p := w.pair
	if w.Ended {
		p.ended += sign
		return
	}
	if w.crowded {
		p.crowded += sign
	}
	p.wants += sign
	p.reported[w.direction] += fabric.Rate(sign) * w.Rate
	p.streams[w.direction] += sign * w.Streams
	if w.served {
		p.served += sign
	}
	if p.age = max(p.age, fabric.Seconds(min(w.Age, 1e6))); p.wants == 0 {
		p.age = 0
	}
}

// lasts is how long the demand has gone on, or is said to.
func (p *pair) lasts() time.Duration { return max(p.Age(), p.age, p.promised) }

func (p *pair) seen() fabric.Rate { return p.reported[0] + p.reported[1] }

func (f *Fabric) earns(p *pair, rate fabric.Rate) bool {
	return f.settings.Policy.Earns(rate, p.crowded > 0)
}

// capacity is that of the host's fastest primary, or zero if none knows its speed.
func (s *session) capacity() (most fabric.Rate) {
	for _, primary := range s.report.Primaries {
		most = max(most, primary.Speed, primary.Capacity)
	}
	return most
}

func (f *Fabric) hasPath(from *session, to string, demand wire.Demand) bool {
	inUse := min(f.settings.Policy.BusyRate(), demand.Rate/2+1)
	for _, port := range from.report.Ports {
		for _, path := range port.Paths {
			if path.Up && path.Peer.Host == to && (path.Rate >= inUse || demand.Age < newDemandAge.Seconds()) {
				return true
			}
		}
	}
	return false
}

func (f *Fabric) coldPair(key pairKey) *pair {
	p := f.pairs[key]
	if p == nil {
		p = &pair{key: key}
		f.pairs[key] = p
	}
	return p
}

func (f *Fabric) pair(key pairKey) *pair { return f.heat(f.coldPair(key)) }

func (f *Fabric) heat(p *pair) *pair {
	if !p.hot {
		p.hot, f.hot = true, append(f.hot, p)
	}
	return p
}

// backOff makes a circuit's pair wait, for longer each time, before it gets another. It returns the cause.
func (f *Fabric) backOff(c *circuit, now time.Time, code health.Code, detail string) string {
	ends := c.ends()
	failure := code.Warn(health.About{Peer: ends[0].String() + " and " + ends[1].String(), Detail: detail})
	c.sw.failures++
	if f.note(c, "failed", failure.Cause); !c.trial {
		p := f.pair(c.pair())
		p.failures++
		p.retry, p.failure = now.Add(fabric.Backoff(p.failures, firstBackoff, f.settings.MaxBackoff)), failure
	}
	return failure.Cause
}
