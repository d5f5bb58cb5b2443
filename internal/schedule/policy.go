// Package schedule picks the circuits that move the most bytes. It does no I/O and reads no clock.
// The controller and the simulator both run it.
package schedule

import (
	"time"

	"lightpath/internal/fabric"
)

// Policy holds the user's settings.
type Policy struct {
	// MinRate is the demand that earns a circuit.
	MinRate fabric.Rate
	// IdleTimeout is the least that an idle circuit is kept while nobody wants its ports.
	IdleTimeout time.Duration
	// KeepIdle keeps it until somebody does.
	KeepIdle bool
	// MaxWait is the longest that a pair waits for its turn, on a fast switch.
	MaxWait time.Duration
}

// DefaultPolicy is used unless settings say otherwise.
var DefaultPolicy = Policy{MinRate: 50 * fabric.Mbit, IdleTimeout: 2 * time.Second, MaxWait: 30 * time.Second}

const (
	// margin is how much more a change must carry than the busy circuits that it breaks.
	margin = 1.5
	// A switch with a briefSetUp is asked at once. Waiting to see a flow last would cost more than a wasted order.
	briefSetUp = 250 * time.Millisecond
	// fullTurn is how long a new circuit on a fast switch is left alone, and shortestTurn the same in a crowd.
	fullTurn     = time.Second
	shortestTurn = 200 * time.Millisecond
)

// BusyRate is the traffic at which a circuit is not idle.
// It is well below MinRate, so that a flow near that does not flap.
func (p Policy) BusyRate() fabric.Rate { return max(1, p.MinRate/5) }

// Crowded says whether a host's elephants that have no path fill its primary, and would earn a circuit together.
// Their rates leave out headers and small flows, so they never reach all of its capacity.
func (p Policy) Crowded(pathless, capacity fabric.Rate) bool {
	return capacity > 0 && pathless >= max(p.MinRate, capacity/4*3)
}

// Earns says whether a pair's rate is worth a circuit. From a crowded host far less is,
// since its rate then only tells how many share the primary.
func (p Policy) Earns(rate fabric.Rate, crowded bool) bool {
	return rate >= p.MinRate || (crowded && rate > p.MinRate/100)
}

// WaitLimit is MaxWait on a switch that takes some time to set a circuit up.
func (p Policy) WaitLimit(setUp time.Duration) time.Duration { return max(p.MaxWait, 20*setUp) }

// Outlasts says whether demand is likely to go on for longer than a set-up. Flow sizes have heavy tails,
// so the time that it has lasted is the guess for the time that is left.
func Outlasts(age, setUp time.Duration) bool { return setUp <= briefSetUp || age >= setUp }

// expiry is how long a circuit may idle. A switch that is slow to make circuits gives them up slowly.
func (p Policy) expiry(setUp, pause time.Duration) time.Duration {
	return max(p.IdleTimeout, 20*setUp, pause+pause/4)
}

// idleLimit is how long a circuit may idle and still count as busy. It sits out its pair's pauses only
// if they are too short for another pair to gain by the port, which takes two set-ups to lend and get back.
func idleLimit(setUp, pause time.Duration, ended bool) time.Duration {
	// An open connection may be waiting for TCP's timer.
	least := max(500*time.Millisecond, setUp)
	shortPause := max(fullTurn, 4*setUp)
	if ended {
		least = 0
		shortPause = 2 * setUp
	}
	if pause > shortPause {
		return least
	}
	return max(least, pause+pause/4)
}

// turn is how long a new circuit is left alone, while so many pairs wait at one of its hosts.
func (p Policy) turn(setUp time.Duration, crowd int32) time.Duration {
	share := p.WaitLimit(setUp)/4/time.Duration(crowd+1) - setUp
	return max(shortestTurn, 2*setUp, min(share, max(fullTurn, 4*setUp)))
}

// overdue leaves time for the turns of the others that wait, which may be ahead at either host.
func (p Policy) overdue(waited, setUp time.Duration, crowd int32) bool {
	limit := p.WaitLimit(setUp)
	return waited >= limit/2 && waited >= limit-2*time.Duration(crowd+1)*(p.turn(setUp, crowd)+setUp)
}
