package driver

import (
	"context"
	"time"

	"lightpath/internal/fabric"
)

// The states of a port that passes no light.
const (
	Disabled = "disabled"
	Failed   = "failed"
)

// A switch that does not know the query may log it as an error, or let it time out. So it is seldom asked again.
const (
	firstStatesPause   = 10 * time.Second
	longestStatesPause = time.Hour
)

// Inspector is a Device that reports the states of its ports.
type Inspector interface {
	// States gives Disabled or Failed for each end of a fibre that is either. Ingress and egress have distinct numbers.
	States(ctx context.Context) (map[int]string, error)
}

// portStates is what an Inspector last said.
type portStates struct {
	byEnd map[int]string
	// failures counts the queries that have failed in a row, and retry is the time for the next.
	failures int
	retry    time.Time
}

// Unfit gives Disabled or Failed for each port of the layout that has such a fibre, as of the last List or Apply.
// The caller may keep the map, which is nil if there are none or if the switch does not say.
func (s *Switch) Unfit() map[int]string {
	var unfit map[int]string
	for _, port := range s.layout.Ports {
		state := s.stateOf(port)
		if state == "" {
			continue
		}
		if unfit == nil {
			unfit = map[int]string{}
		}
		unfit[port] = state
	}
	return unfit
}

// stateOf is empty for a port that is fit. Failed comes first, since enabling the port would not help.
func (s *Switch) stateOf(port int) string {
	pair := s.pairing.of(port)
	ingress := s.states.byEnd[pair.Ingress]
	egress := s.states.byEnd[pair.Egress]
	if ingress == "" || egress == Failed {
		return egress
	}
	return ingress
}

// survey reads the table and the ports' states. A switch that gives only the table is still of use.
func (s *Switch) survey(ctx context.Context) error {
	err := s.refresh(ctx)
	inspector, inspects := s.device.(Inspector)
	if err != nil || !inspects || time.Now().Before(s.states.retry) {
		return err
	}
	byEnd, err := inspector.States(ctx)
	if err == nil {
		s.states = portStates{byEnd: byEnd}
		return nil
	}
	s.states.failures++
	s.states.retry = time.Now().Add(fabric.Backoff(s.states.failures, firstStatesPause, longestStatesPause))
	// One lost reply heals no port, but what cannot be checked must not bar one for good.
	if s.states.failures > 1 {
		s.states.byEnd = nil
	}
	// The failure may have taken long, and have ended the connection.
	s.identity = nil
	return s.refresh(ctx)
}
