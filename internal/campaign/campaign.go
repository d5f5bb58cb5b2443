// Package campaign tests many sites on a schedule, and stores what it finds.
package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/mesh"
	"lightpath/internal/campaign/plan"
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
	// turn is held by whoever tests. Those who wait for it get it in order.
	turn chan struct{}
	// problems holds the last that was logged of each port.
	problems sync.Map
}

// Run tests on schedule until the context ends, or a result cannot be stored. It calls ready once it has the history.
func Run(ctx context.Context, p *plan.Plan, log *slog.Logger, ready func()) error {
	return run(ctx, p, log, func(ctx context.Context, r *runner) error {
		lastRounds := map[plan.Schedule]time.Time{}
		var next time.Time
		for schedule, tests := range p.Schedules() {
			last, err := r.history.LastRound(ctx, tests)
			if err != nil {
				return err
			}
			lastRounds[schedule] = last
			next = fabric.Earliest(next, schedule.Next(last, now()))
		}
		var running sync.WaitGroup
		defer running.Wait()
		if p.Mesh != nil {
			serve, err := mesh.Listen(p)
			if err != nil {
				return err
			}
			running.Go(func() { r.check(serve(ctx)) })
		}
		log.Info("campaign started", "sites", len(p.Sites), "history", p.History, "next_round", next.Format(time.RFC3339))
		ready()
		for schedule, tests := range p.Schedules() {
			running.Go(func() { r.follow(ctx, schedule, r.newSeries(tests), lastRounds[schedule]) })
		}
		return nil
	})
}

// Once runs one round of all tests now, and returns its time.
func Once(ctx context.Context, p *plan.Plan, log *slog.Logger) (round time.Time, _ error) {
	round = time.Now()
	return round, run(ctx, p, log, func(ctx context.Context, r *runner) error {
		r.startRound(ctx, r.newSeries(slices.Concat(slices.Collect(maps.Values(p.Schedules()))...)), round)
		return nil
	})
}

func run(ctx context.Context, p *plan.Plan, log *slog.Logger, start func(context.Context, *runner) error) error {
	err := checkMember(p)
	if err != nil {
		return err
	}
	devices, err := p.Counters.Devices()
	err = cmp.Or(err, checkCopies(p))
	if err != nil {
		return err
	}

	r := &runner{plan: p, log: log, turn: make(chan struct{}, 1)}
	r.history, err = history.Take(ctx, p.History)
	if err != nil {
		return err
	}
	defer r.history.Close()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.watcher.Devices = devices
	r.watcher.Every = p.Counters.Every
	r.watcher.Keep = func(samples []counters.Sample) { r.keepSamples(ctx, samples) }
	r.check(start(ctx, r))
	r.visits.Wait()
	r.watcher.Wait()
	return context.Cause(ctx)
}

func checkMember(p *plan.Plan) error {
	switch {
	case p.Mesh == nil:
	case p.Mesh.Self == "":
		return errors.New("no site of the mesh has an address of this host; " +
			"add this host to `sites`, or name its site with --as")
	case slices.ContainsFunc(p.Mesh.Members, func(s plan.Site) bool { return s.Name == p.Mesh.Self && s.Passive }):
		return fmt.Errorf("this host is the site %q, which is `passive`; remove that key to test from here", p.Mesh.Self)
	}
	return nil
}

func (r *runner) check(err error) {
	if err != nil {
		r.stop(err)
	}
}

func together[T any](items []T, work func(int, T)) {
	var working sync.WaitGroup
	for i, item := range items {
		working.Go(func() { work(i, item) })
	}
	working.Wait()
}

// keep judges a result, stores it, and only then logs it.
// A failure during the campaign's own end is none of the site's.
func (r *runner) keep(ctx context.Context, j *job) {
	if ctx.Err() != nil && j.Value() == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	j.Settings = j.site.Settings(j.test)
	j.AtOnce = r.plan.AtOnce
	j.Campaign = r.plan.Owner.Name
	earlier, err := r.history.Comparable(ctx, j.Series)
	j.Judge(earlier, history.Limits{Drop: r.plan.Drop, Loss: r.plan.Loss})
	if j.test.Kind == plan.Path {
		j.NoteRouteChange(earlier)
	}
	if err == nil {
		err = r.history.Add(ctx, j.Result)
	}

	level := slog.LevelInfo
	message := "result"
	attributes := []any{"site", j.Site, "test", j.Test, "status", j.Status}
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
		level = slog.LevelError
		message = "not stored"
	} else if j.Status == history.Failed || j.Status == history.Dropped {
		level = slog.LevelWarn
	}
	r.log.Log(ctx, level, message, attributes...)
}

func (r *runner) keepSamples(ctx context.Context, samples []counters.Sample) {
	for _, s := range samples {
		before, _ := r.problems.Swap([2]string{s.Device, s.Port}, s.Problem)
		if s.Problem != "" && before != s.Problem {
			r.log.Warn("no counters", "device", s.Device, "port", s.Port, "reason", s.Problem)
		}
	}
	r.check(r.history.AddSamples(ctx, samples))
}
