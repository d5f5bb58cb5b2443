// Package campaign tests many sites on a schedule, and stores what it finds.
package campaign

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// gatherTime is how long sites get to answer, when all are tested at once.
const gatherTime = 2 * time.Second

type runner struct {
	plan    *plan.Plan
	history *history.History
	log     *slog.Logger
	watcher counters.Watcher
	// stop ends the campaign, with the error that kept something from being stored.
	stop context.CancelCauseFunc

	visits sync.WaitGroup
	// visiting marks the sites whose last round is not over.
	visiting []atomic.Bool
	// turn is held by whoever tests. Those who wait for it get it in order.
	turn chan struct{}
	// problems holds the last that was logged of each port.
	problems sync.Map
}

// Run tests on schedule until the context ends, or a result cannot be stored. It calls ready once it has the history.
func Run(ctx context.Context, p *plan.Plan, log *slog.Logger, ready func()) error {
	return run(ctx, p, log, func(ctx context.Context, r *runner) error {
		rounds, err := r.history.Rounds(ctx, history.Span{})
		if err != nil {
			return err
		}
		due := p.Next(rounds.To, now())
		log.Info("campaign started", "sites", len(p.Sites), "history", p.History, "next_round", due.Format(time.RFC3339))
		ready()
		for awaitClock(ctx, due) {
			r.startRound(ctx, due)
			due = p.Next(due, now())
		}
		return nil
	})
}

// Once runs one round now, and returns its time.
func Once(ctx context.Context, p *plan.Plan, log *slog.Logger) (round time.Time, _ error) {
	round = time.Now()
	return round, run(ctx, p, log, func(ctx context.Context, r *runner) error { r.startRound(ctx, round); return nil })
}

func run(ctx context.Context, p *plan.Plan, log *slog.Logger, start func(context.Context, *runner) error) error {
	devices, err := p.Counters.Devices()
	if err := cmp.Or(err, checkCopies(p)); err != nil {
		return err
	}
	r := &runner{plan: p, log: log, visiting: make([]atomic.Bool, len(p.Sites)), turn: make(chan struct{}, 1)}
	if r.history, err = history.Take(ctx, p.History); err != nil {
		return err
	}
	defer r.history.Close()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.watcher.Devices, r.watcher.Every, r.watcher.Keep = devices, p.Counters.Every, func(samples []counters.Sample) { r.keepSamples(ctx, samples) }
	r.check(start(ctx, r))
	r.visits.Wait()
	r.watcher.Wait()
	return context.Cause(ctx)
}

func (r *runner) check(err error) {
	if err != nil {
		r.stop(err)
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
func (r *runner) startRound(ctx context.Context, round time.Time) {
	if r.plan.Keep > 0 {
		r.forget(ctx, round.Add(-time.Duration(r.plan.Keep)))
	}
	var free []int
	for i, site := range r.plan.Sites {
		if r.visiting[i].CompareAndSwap(false, true) {
			free = append(free, i)
		} else {
			r.log.Warn("left out of a round, since its last is not over", "site", site.Name)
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
			r.visit(ctx, round, group)
			for _, i := range group {
				r.visiting[i].Store(false)
			}
		})
	}
}

func (r *runner) forget(ctx context.Context, before time.Time) {
	rows, err := r.history.Forget(ctx, before)
	r.check(err)
	if rows > 0 {
		r.log.Info("removed what is older than `keep`", "rows", rows, "before", before.Format(time.RFC3339))
	}
}

// visit tests some sites together. It finds out which answer before it takes its turn.
func (r *runner) visit(ctx context.Context, round time.Time, sites []int) {
	scouting, cancel := ctx, func() {}
	if r.plan.AtOnce {
		scouting, cancel = context.WithTimeout(ctx, gatherTime)
	}
	defer cancel()
	jobs := make([][]*job, len(sites))
	together(sites, func(i, site int) { jobs[i] = scout(scouting, &r.plan.Sites[site], round) })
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
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return
	}
	traceRoutes(ctx, live)
	for _, test := range r.plan.Tests {
		r.perform(ctx, slices.DeleteFunc(slices.Clone(live), func(j *job) bool { return j.Test != test.Name }))
	}
}

func together[T any](items []T, work func(int, T)) {
	var working sync.WaitGroup
	for i, item := range items {
		working.Go(func() { work(i, item) })
	}
	working.Wait()
}

// keep judges a result, stores it, and only then logs it. A failure during the campaign's own end is none of the site's.
func (r *runner) keep(ctx context.Context, j *job) {
	if ctx.Err() != nil && j.Value() == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	j.Settings, j.AtOnce = j.site.Server.String()+": "+j.test.Settings(), r.plan.AtOnce
	earlier, err := r.history.Latest(ctx, j.Series, history.Span{}, history.Remembered)
	if err == nil {
		j.Judge(earlier, r.plan.Drop)
		err = r.history.Add(ctx, j.Result)
	}
	level, message, attributes := slog.LevelInfo, "result", []any{"site", j.Site, "test", j.Test, "status", j.Status}
	if j.Goodput != nil {
		attributes = append(attributes, "goodput", *j.Goodput, "limit", j.Limit.Cause)
	} else if j.RoundTrip != nil {
		attributes = append(attributes, "rtt", fabric.FormatSeconds(*j.RoundTrip))
	}
	if j.Reason != "" {
		attributes = append(attributes, "reason", j.Reason)
	}
	if err != nil {
		r.stop(err)
		level, message = slog.LevelError, "not stored"
	} else if j.Status == history.Failed || j.Status == history.Dropped {
		level = slog.LevelWarn
	}
	r.log.Log(ctx, level, message, attributes...)
}

func (r *runner) keepSamples(ctx context.Context, samples []counters.Sample) {
	for _, s := range samples {
		if before, _ := r.problems.Swap([2]string{s.Device, s.Port}, s.Problem); s.Problem != "" && before != s.Problem {
			r.log.Warn("no counters", "device", s.Device, "port", s.Port, "reason", s.Problem)
		}
	}
	r.check(r.history.AddSamples(ctx, samples))
}
