package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"lightpath/internal/lab/slow"
	"lightpath/internal/measure/diagnose"
)

func verdicts(b *bench) error {
	// No test uses these seeds, and the thresholds were not set on them.
	const firstSeed, seeds = 1000, 4
	counts := b.table("True cause, against the verdict", 0)
	var all, right, wrong float64
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(firstSeed+seed, 0))
		for _, c := range append(slow.Cases(random, "cubic"), slow.Cases(random, "bbr")...) {
			if !b.only.MatchString(c.Name) {
				continue
			}
			limit, err := c.Verdict(b.ctx, fmt.Sprintf("bench-%d", os.Getpid()), b.binary)
			if err != nil {
				return fmt.Errorf("%v: %w", c, err)
			}
			truth := c.TruthAt(limit.Rate)
			counts.count("`"+string(truth)+"`", "`"+string(limit.Cause)+"`")
			all++
			if limit.Cause == truth {
				right++
				continue
			}
			if limit.Cause != diagnose.Unknown {
				wrong++
			}
			fmt.Fprintf(os.Stderr, "%v: %+v\n", c, limit)
		}
	}
	b.atLeast(100, all, "Cases")
	b.atLeast(95, 100*right/all, "Right, %%")
	b.atMost(2, 100*wrong/all, "Wrong, %%")
	return nil
}
