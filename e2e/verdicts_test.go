package e2e

import (
	"math/rand/v2"
	"testing"

	"lightpath/internal/lab/slow"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/testenv"
)

// The cases run one at a time, since a busy machine would be a second limit.
func TestEachCauseGetsItsVerdict(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "ip", "tc")
	random := rand.New(rand.NewPCG(1, 2))
	for _, congestion := range []string{"cubic", "bbr"} {
		for _, c := range slow.Cases(random, congestion) {
			t.Run(congestion+"/"+c.Name, func(t *testing.T) {
				if c.Truth != diagnose.CPU {
					t.Parallel() // Only with the other cases, which mostly wait.
				}
				// A busy machine is a cause of its own, so the right verdicts must outnumber the wrong. The benchmark says how often one is wrong.
				var others []diagnose.Limit
				for lead := 0; lead < 1; {
					limit, err := c.Verdict(bounded(t), uniqueName(), program)
					must(t, err)
					if limit.Cause == c.Truth && limit.SetBy == c.SetBy && limit.Evidence != "" && limit.Remedy != "" {
						lead++
					} else if others = append(others, limit); len(others) == 5 {
						t.Fatalf("%v: got %+v", c, others)
					} else if limit.Cause != diagnose.Unknown {
						lead--
					}
				}
			})
		}
	}
}
