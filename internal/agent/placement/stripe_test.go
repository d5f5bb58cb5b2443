package placement

import (
	"strings"
	"testing"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
)

func TestLinksAreStripedIfTCPCanBeMadeToWaitForTheLonger(t *testing.T) {
	const (
		lan = 50 * time.Microsecond
		ms  = time.Millisecond
	)
	for _, test := range []struct {
		primary, port time.Duration
		striped       bool
	}{
		{lan, lan + 1200*time.Microsecond, true},
		{lan, 10 * ms, true},
		{lan, 20 * ms, false},
		{30 * ms, lan, true},
		{10 * ms, 20 * ms, true},
		{10 * ms, 30 * ms, false},
	} {
		r := newRig(Stripe, fabric.Gbit, fabric.Gbit)
		r.setPaths(func(path *mesh.Route) { path.Delay = test.port })
		flow := r.start(fabric.TCP, 1)
		r.elephants[flow].RoundTrip = test.primary
		r.place()
		striped := len(r.steered[flow]) == 2
		warnings := r.Warnings()
		warned := len(warnings) == 1 && strings.Contains(warnings[0].Cause, unequalDelays)
		if striped != test.striped || warned == striped {
			t.Errorf("primary %v, port %v: on %v, with %v", test.primary, test.port, r.steered[flow], warnings)
		}
	}
}
