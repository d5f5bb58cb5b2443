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
				// Thin evidence may be gathered again. A wrong verdict fails at once.
				limit := diagnose.Common(nil)
				for tries := 0; limit.Cause == diagnose.Unknown && tries < 3; tries++ {
					var err error
					limit, err = c.Verdict(bounded(t), uniqueName(), program)
					must(t, err)
				}
				if limit.Cause != c.Truth || limit.SetBy != c.SetBy || limit.Evidence == "" || limit.Remedy == "" {
					t.Errorf("%v: got %+v", c, limit)
				}
			})
		}
	}
}
