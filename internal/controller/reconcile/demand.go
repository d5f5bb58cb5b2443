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

// pairState is kept for two hosts while they have demand, or a failure to remember.
type pairState struct {
	// rate is the demand, both ways together.
	rate fabric.Rate
	// served says that a path carries it, whoever made that path.
	served  bool
	waiting time.Time

	failures int
	retry    time.Time
	failure  health.Warning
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
	for _, state := range f.pairs {
		state.rate, state.served = 0, false
	}
	for name, s := range f.hosts.byName {
		if s == nil {
			continue
		}
		for _, demand := range s.report.Demand {
			if host, obstacle := f.destination(name, demand); obstacle == "" && demand.Rate > 0 {
				state := f.pair(schedule.PairOf(name, host))
				state.rate += demand.Rate
				state.served = state.served || f.hasPath(s, host, demand)
			}
		}
	}
	maps.DeleteFunc(f.pairs, func(_ schedule.Pair, state *pairState) bool {
		return state.rate == 0 && (state.failures == 0 || now.Sub(state.retry) > failureTime)
	})
}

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

func (f *Fabric) pair(pair schedule.Pair) *pairState {
	if f.pairs[pair] == nil {
		f.pairs[pair] = &pairState{}
	}
	return f.pairs[pair]
}

// backOff makes a circuit's pair wait, for longer each time, before it gets another.
func (f *Fabric) backOff(c *circuit, now time.Time, code health.Code, detail string) {
	state, ends := f.pair(c.pair()), c.ends()
	state.failures++
	state.retry = now.Add(fabric.Backoff(state.failures, firstBackoff, f.settings.MaxBackoff))
	state.failure = code.Warn(health.About{Peer: ends[0].String() + " and " + ends[1].String(), Detail: detail})
	f.note(c, "failed: "+state.failure.Cause)
}
