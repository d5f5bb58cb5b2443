package peer

import (
	"time"

	"lightpath/internal/health"
)

// State is Up, or the reason why a path is not: one of those below, or a health.Code.
// It sums up the path's liveness, its standing, and either end's objection.
type State string

// The states that are no trouble.
const (
	Up       State = "up"
	Probing  State = "probing"
	Leaving  State = "leaving"
	Stopping State = "stopping"
)

// liveness is what a path's probes show now.
//
//	alive        -> late          no full-size probe is answered for silenceTime; the lease runs out
//	late         -> silent        none is for lateTime more
//	alive, late  -> smallOnly     small ones are answered meanwhile
//	smallOnly   <-> silent        small ones stop passing, or start to
//	alive        -> unanswered    as for late, but the path has never been proven
//	any          -> alive         a full-size probe is answered
type liveness int

const (
	alive liveness = iota
	late
	silent
	smallOnly
	unanswered
)

// outage is the warning for a path that does not work now, or nothing.
func (l liveness) outage() health.Code {
	switch l {
	case silent:
		return health.Silent
	case smallOnly:
		return health.FullSizeLost
	case unanswered:
		return health.NoAnswer
	}
	return ""
}

func (l liveness) works() bool { return l == alive || l == late }

// standing is what a path's past means for it.
//
//	trusted      -> heldOff       it fails under traffic, or loses probes
//	heldOff      -> onProbation   its back-off is nearly over
//	onProbation  -> heldOff       it loses a probe; the back-off doubles
//	onProbation  -> trusted       it answers probationProbes in a row
type standing int

const (
	trusted standing = iota
	heldOff
	onProbation
)

func (r *record) standing(now time.Time) standing {
	switch {
	case r.fault == "":
		return trusted
	case now.Before(r.heldUntil.Add(-probationTime)):
		return heldOff
	}
	return onProbation
}
