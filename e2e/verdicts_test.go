package e2e

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"lightpath/internal/lab/slow"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/testenv"
)

// Each case is judged once. A busy machine may leave a few without a verdict, and none with a wrong one.
func TestEachCauseGetsItsVerdict(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "ip", "tc")
	var unknown atomic.Int64
	t.Cleanup(func() {
		if unknown.Load() > 3 {
			t.Errorf("%d cases got no verdict", unknown.Load())
		}
	})
	random := rand.New(rand.NewPCG(1, 2))
	for _, congestion := range []string{"cubic", "bbr"} {
		for _, c := range slow.Cases(random, congestion) {
			t.Run(congestion+"/"+c.Name, func(t *testing.T) {
				if c.Truth != diagnose.CPU {
					t.Parallel() // Only with the other cases, which mostly wait.
				}
				limit, err := c.Verdict(bounded(t), uniqueName(), program)
				must(t, err)
				switch {
				case limit.Cause == diagnose.Unknown:
					unknown.Add(1)
					t.Logf("%v: got %+v", c, limit)
				case limit.Cause != c.Truth || limit.SetBy != c.SetBy || limit.Evidence == "" || limit.Remedy == "":
					t.Errorf("%v: got %+v", c, limit)
				}
			})
		}
	}
}
