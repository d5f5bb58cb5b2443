package campaign

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/daemon"
)

// series is the rounds of some tests that are due together.
type series struct {
	tests []string
	// visiting marks the sites whose last round is not over.
	visiting []atomic.Bool
}

func (r *runner) newSeries(tests []string) *series {
	return &series{tests: tests, visiting: make([]atomic.Bool, len(r.plan.Sites))}
}

func (s *series) testsOf(site *plan.Site) []plan.Test {
	return slices.DeleteFunc(slices.Clone(site.Tests), func(test plan.Test) bool {
		return !slices.Contains(s.tests, test.Name)
	})
}

// follow starts the rounds of one schedule. A round keeps the time at which it was due, whatever its jitter.
func (r *runner) follow(ctx context.Context, schedule plan.Schedule, s *series, last time.Time) {
	for due := schedule.Next(last, now()); ; due = schedule.Next(due, now()) {
		start := due
		jitter := r.plan.JitterOf(schedule)
		// The first round of all is the one that a user waits for.
		if jitter > 0 && due.After(now()) {
			start = due.Add(rand.N(jitter))
		}
		if !awaitClock(ctx, start) {
			return
		}
		r.startRound(ctx, s, due)
	}
}

// awaitClock goes by the wall clock, which timers do not follow across a suspend.
func awaitClock(ctx context.Context, due time.Time) bool {
	for time.Now().Before(due) && ctx.Err() == nil {
		daemon.Sleep(ctx, min(time.Until(due), time.Minute))
	}
	return ctx.Err() == nil
}

// startRound does not wait for the round, so that a site which is slow to fail cannot hold the next one up.
func (r *runner) startRound(ctx context.Context, s *series, round time.Time) {
	if r.plan.Keep > 0 {
		r.forget(ctx, round.Add(-time.Duration(r.plan.Keep)))
	}
	var free []int
	for i, site := range r.plan.Sites {
		switch {
		case len(s.testsOf(&site)) == 0:
		case s.visiting[i].CompareAndSwap(false, true):
			free = append(free, i)
		default:
			r.log.Warn("site left out of a round: its previous round is still running", "site", site.Name, "tests", s.tests)
		}
	}

	size := 1
	if r.plan.AtOnce {
		size = max(1, len(free))
	}
	for group := range slices.Chunk(free, size) {
		release := r.watcher.Hold(ctx)
		r.visits.Go(func() {
			defer release()
			r.visit(ctx, s, round, group)
			for _, i := range group {
				s.visiting[i].Store(false)
			}
		})
	}
}

func (r *runner) forget(ctx context.Context, before time.Time) {
	rows, err := r.history.Forget(ctx, r.plan.Owner, before)
	r.check(err)
	if rows > 0 {
		r.log.Info("removed results older than `keep`", "rows", rows, "before", before.Format(time.RFC3339))
	}
}

// visit tests some sites together. It finds out which answer before it takes its turn.
func (r *runner) visit(ctx context.Context, s *series, round time.Time, sites []int) {
	scouting := ctx
	cancel := func() {}
	if r.plan.AtOnce {
		scouting, cancel = context.WithTimeout(ctx, gatherTime)
	}
	defer cancel()
	jobs := make([][]*job, len(sites))
	together(sites, func(i, number int) {
		site := &r.plan.Sites[number]
		jobs[i] = scout(scouting, site, s.testsOf(site), round)
	})
	var live, dead []*job
	for _, j := range slices.Concat(jobs...) {
		if j.Status == history.Failed {
			dead = append(dead, j)
		} else {
			live = append(live, j)
		}
	}

	r.visits.Go(func() {
		traceRoutes(ctx, dead)
		together(dead, func(_ int, j *job) { r.keep(ctx, j) })
	})
	if len(live) == 0 {
		return
	}

	r.turn <- struct{}{}
	traceRoutes(ctx, live)
	<-r.turn
	for _, test := range r.plan.Tests {
		jobs := slices.DeleteFunc(slices.Clone(live), func(j *job) bool { return j.Test != test.Name })
		if len(jobs) > 0 {
			r.inTurn(ctx, func(t *turn) error { return r.perform(ctx, t, jobs) })
		}
	}
}
