package reconcile

import (
	"maps"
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
	newDemandAge = time.Second
)

// pairKey is two hosts, in order of name.
type pairKey [2]string

func pairOf(a, b string) pairKey { return pairKey{min(a, b), max(a, b)} }

// pair is kept for two hosts while they have demand, a circuit, or a past to remember.
type pair struct {
	schedule.Usage
	tally

	failures int
	retry    time.Time
	failure  health.Warning
	// noMoreUntil keeps them from another circuit after one too many.
	noMoreUntil time.Time
}

// tally is counted anew in each Advance.
type tally struct {
	// reported and streams are what the agents say, by direction.
	reported [2]fabric.Rate
	streams  [2]int
	posted   fabric.Rate
	// age is how long the demand has lasted, or is said to.
	age time.Duration
	// served says that a path carries it, whoever made that path.
	served, mentioned bool

	// circuits counts those that stand or are on their way, busy those in use, and full those in use to their speed.
	circuits, busy, full int
}

// want is one entry of an agent's demand.
type want struct {
	*wire.Demand
	pair      *pair
	direction int
	served    bool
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
	switch claims := f.hosts.claimants(demand.Dst); {
	case len(claims) > 1:
		return "", Reason(health.AddressConflict)
	case len(claims) == 0 || claims[0].host == from:
		return "", UnknownDestination
	case demand.NextHop != (fabric.MAC{}) && demand.NextHop != claims[0].mac:
		return claims[0].host, Reason(health.BehindRouter)
	default:
		return claims[0].host, ""
	}
}

func (f *Fabric) tallyDemand(now time.Time) {
	maps.DeleteFunc(f.pairs, func(_ pairKey, p *pair) bool {
		needed := p.mentioned || !p.Forgotten() || (p.failures > 0 && now.Sub(p.retry) <= failureTime)
		if p.tally = (tally{}); now.Sub(p.retry) > failureTime {
			p.failures = 0
		}
		return !needed
	})
	for _, s := range f.hosts.byName {
		if s == nil {
			continue
		} else if s.resolved != f.hosts.allClaims() {
			f.resolve(s)
		}
		for _, w := range s.wants {
			p := w.pair
			p.reported[w.direction] += w.Rate
			p.streams[w.direction] += w.Streams
			p.age, p.served, p.mentioned = max(p.age, time.Duration(min(w.Age, 1e6)*1e9)), p.served || w.served, true
		}
	}
	for _, posted := range f.posted {
		if now.Before(posted.End) {
			p := f.pair(pairOf(posted.Hosts[0], posted.Hosts[1]))
			p.posted, p.age, p.mentioned = p.posted+posted.Rate, max(p.age, posted.End.Sub(now)), true
		}
	}
}

// resolve is done once for a report, since most are unchanged at any one decision.
func (f *Fabric) resolve(s *session) {
	s.wants, s.resolved = s.wants[:0], f.hosts.allClaims()
	for i, demand := range s.report.Demand {
		if host, obstacle := f.destination(s.hello.Name, demand); obstacle == "" && demand.Rate > 0 {
			w := want{Demand: &s.report.Demand[i], pair: f.pair(pairOf(s.hello.Name, host)), served: f.hasPath(s, host, demand)}
			if host < s.hello.Name {
				w.direction = 1
			}
			s.wants = append(s.wants, w)
		}
	}
}

func (p *pair) seen() fabric.Rate { return p.reported[0] + p.reported[1] }

func (f *Fabric) hasPath(from *session, to string, demand wire.Demand) bool {
	for _, port := range from.report.Ports {
		for _, path := range port.Paths {
			if path.Up && path.Peer.Host == to && (path.Rate >= f.settings.Policy.BusyRate() || demand.Age < newDemandAge.Seconds()) {
				return true
			}
		}
	}
	return false
}

func (f *Fabric) pair(key pairKey) *pair {
	p := f.pairs[key]
	if p == nil {
		p = &pair{}
		f.pairs[key] = p
	}
	return p
}

// backOff makes a circuit's pair wait, for longer each time, before it gets another. It returns the cause.
func (f *Fabric) backOff(c *circuit, now time.Time, code health.Code, detail string) string {
	ends := c.ends()
	failure := code.Warn(health.About{Peer: ends[0].String() + " and " + ends[1].String(), Detail: detail})
	if f.note(c, "failed", failure.Cause); !c.trial {
		p := f.pair(c.pair())
		p.failures++
		p.retry, p.failure = now.Add(fabric.Backoff(p.failures, firstBackoff, f.settings.MaxBackoff)), failure
	}
	return failure.Cause
}
