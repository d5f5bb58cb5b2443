package report

import (
	"context"
	"fmt"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
)

// OfRound reads all that has been stored since a round began.
func OfRound(ctx context.Context, p *plan.Plan, round time.Time) (Whole, error) {
	reader, err := Open(ctx, p, "", history.Span{From: round})
	if err != nil {
		return Whole{}, err
	}
	defer reader.Close()
	return reader.Whole(ctx, Parts{Results: true, Samples: true})
}

// Err counts the tests that failed, and names the first.
func (w Whole) Err() error {
	var failed []history.Result
	for _, result := range w.Results {
		if result.Status == history.Failed {
			failed = append(failed, result)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	const text = "%d of %d tests failed; the first was at %s: %s"
	return fmt.Errorf(text, len(failed), len(w.Results), failed[0].Site, failed[0].Reason)
}
