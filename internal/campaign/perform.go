package campaign

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/measure/throughput"
)

// perform runs one test against some sites at once, and keeps the results. With an error, it is to be tried again.
func (r *runner) perform(ctx context.Context, t *turn, jobs []*job) error {
	// Only a test of a single site asks for turns there.
	release, deferred := r.holdSiteTurn(ctx, t, jobs[0])
	defer release()
	if deferred != nil {
		return deferred
	}

	traffic := watchTraffic(ctx, jobs)
	party := rand.Text()
	// Copies end far apart, and one that is finished must not wait to be stored.
	storeAtOnce := jobs[0].test.Kind == plan.Copy && len(jobs) > 1
	together(jobs, func(_ int, j *job) {
		j.Time = now()
		j.OtherTraffic = traffic.before(j.egress)
		err := r.measure(ctx, t, j, party, traffic)
		if err != nil {
			deferred = err
			return
		}
		j.Shared = j.Shared || t.shared
		if j.Seconds == 0 && j.Status != history.Skipped {
			j.Seconds = now().Sub(j.Time).Seconds()
		}
		if storeAtOnce {
			r.keep(ctx, j)
		}
	})
	if storeAtOnce || deferred != nil {
		return deferred
	}

	for _, j := range jobs {
		j.OtherTraffic = max(j.OtherTraffic, traffic.during(j.egress))
	}
	for _, j := range jobs {
		r.keep(ctx, j)
	}
	return nil
}

// measure puts what goes wrong into the result. It returns only a server's word that the test must wait.
func (r *runner) measure(ctx context.Context, t *turn, j *job, party string, traffic *traffic) error {
	switch {
	case r.plan.SkipAbove > 0 && j.OtherTraffic > r.plan.SkipAbove:
		j.Status = history.Skipped
		j.Reason = fmt.Sprintf("this host carried %v, which is above skip_above", j.OtherTraffic)
	case j.test.Kind == plan.Latency:
		j.fail(j.measureLatency(ctx))
	case j.test.Kind == plan.OneWay:
		j.fail(j.measureOneWay(ctx))
	case j.test.Kind == plan.Path:
		j.fail(j.measurePath(ctx))
	case j.test.Kind == plan.Copy:
		links := throughput.WatchLinks(j.addr, "")
		payload := j.copy(ctx, filepath.Dir(r.plan.Path))
		j.Moved = len(links.MovedTo(j.test.Direction, payload)) > 0
		traffic.claim(j, payload)
	default:
		return r.measureTransfer(ctx, t, j, party, traffic)
	}
	return nil
}
