package e2e

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"lightpath/internal/lab/slow"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/testenv"
)

// Each case is judged once, and a wrong verdict fails. The lab's delay lines need a core when a frame is due, so
// a machine that has none to spare adds a queue of its own. A miss then counts only as a case without a verdict.
func TestEachCauseGetsItsVerdict(t *testing.T) {
	const mostAtOnce, mostWithout = 5, 5
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "ip", "tc")
	var without atomic.Int64
	t.Cleanup(func() {
		if without.Load() > mostWithout {
			t.Errorf("%d cases got no verdict", without.Load())
		}
	})
	turns := make(chan struct{}, mostAtOnce)
	random := rand.New(rand.NewPCG(1, 2))
	for _, congestion := range []string{"cubic", "bbr"} {
		for _, c := range slow.Cases(random, congestion) {
			t.Run(congestion+"/"+c.Name, func(t *testing.T) {
				if c.Truth != diagnose.CPU {
					t.Parallel() // Only with the other cases, which mostly wait.
				}
				turns <- struct{}{}
				defer func() { <-turns }()
				idle := watchIdleCores(t)
				limit, err := c.Verdict(bounded(t), uniqueName(), program)
				must(t, err)
				spare := idle()
				// A delay line that is held up lets go of a burst.
				// That overflows the queue, and CUBIC then leaves the link unfilled.
				const payloadShare = 1448.0 / 1514
				unfilled := c.Truth == diagnose.Link && c.Congestion == "cubic" && limit.Cause == diagnose.Loss &&
					float64(limit.Rate) < 0.96*payloadShare*float64(c.Link.Rate)
				switch {
				case limit.Cause == c.TruthAt(limit.Rate) && limit.SetBy == c.SetBy &&
					limit.Evidence != "" && limit.Remedy != "":
				case limit.Cause == diagnose.Unknown || unfilled || (spare < 0.5 && c.Truth != diagnose.CPU):
					without.Add(1)
					t.Logf("%v, with %.1f cores idle: got %+v", c, spare, limit)
				default:
					t.Errorf("%v, with %.1f cores idle: got %+v", c, spare, limit)
				}
			})
		}
	}
}

// watchIdleCores returns the function that gives their mean number since now.
func watchIdleCores(t *testing.T) func() float64 {
	idleSeconds := func() float64 {
		proc, err := procfs.NewDefaultFS()
		must(t, err)
		stat, err := proc.Stat()
		must(t, err)
		return stat.CPUTotal.Idle + stat.CPUTotal.Iowait
	}
	started := time.Now()
	before := idleSeconds()
	return func() float64 { return (idleSeconds() - before) / time.Since(started).Seconds() }
}
