package controller

import (
	"context"
	"sync"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/wire"
)

// leader runs the fabric for one term. Its fields below calls belong to its loop.
type leader struct {
	*controller
	store *watchedStore
	term  int64
	began time.Time
	jobs  map[string]chan circuits.Job
	// editing is full from working a change out until the fabric has it.
	editing chan struct{}
	calls   daemon.Calls

	fabric   *reconcile.Fabric
	toAgents map[roster.SessionID]chan<- wire.Message
	rejected map[string]rejection
	// due says that something has happened which the fabric should act on now.
	due bool
}

func (c *controller) newLeader(records store.Store, term int64, loaded []record.Record) *leader {
	now := time.Now()
	return &leader{
		controller: c,
		store:      &watchedStore{Store: records},
		term:       term,
		began:      now,
		jobs:       map[string]chan circuits.Job{},
		editing:    make(chan struct{}, 1),
		calls:      make(daemon.Calls, 1024),
		fabric:     reconcile.New(c.config.settings(), now, loaded),
		toAgents:   map[roster.SessionID]chan<- wire.Message{},
		rejected:   map[string]rejection{},
	}
}

func (l *leader) run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, sw := range l.config.Switches {
		jobs := make(chan circuits.Job, 1)
		l.jobs[sw.Name] = jobs
		helpers.Go(func() { l.driveSwitch(ctx, sw, jobs) })
	}
	helpers.Go(func() { l.keepHouse(ctx) })
	l.loop(ctx)
}

// loop decides when something calls for it. Under load, one decision covers all that has come since the last.
func (l *leader) loop(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	review := time.NewTicker(reviewInterval)
	defer review.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case call := <-l.calls:
			call()
		case <-review.C:
			l.due = true
		case <-timer.C:
			l.due = true
		}
		for range len(l.calls) {
			(<-l.calls)()
		}
		if l.due {
			work := l.fabric.Advance(time.Now())
			l.due = false
			if !work.Next.IsZero() {
				timer.Reset(time.Until(work.Next))
			}
			l.carryOut(work)
		}
	}
}

func (l *leader) carryOut(work reconcile.Work) {
	for _, job := range work.Jobs {
		l.jobs[job.Switch] <- job // A switch has one job at a time, so there is room.
	}
	for _, notice := range work.Notices {
		// An agent that reads nothing is about to be disconnected, and is not waited for.
		select {
		case l.toAgents[notice.Session] <- notice.Message:
		default:
		}
	}
	for _, event := range work.Events {
		l.journal.Add(event)
	}
}

// read returns only when look has run, or never will.
func (l *leader) read(ctx context.Context, look func(*reconcile.Fabric, time.Time)) error {
	var running sync.Mutex
	abandoned := false
	_, err := daemon.Ask(ctx, l.calls, func() bool {
		running.Lock()
		defer running.Unlock()
		if !abandoned {
			look(l.fabric, time.Now())
		}
		return true
	})
	running.Lock()
	defer running.Unlock()
	abandoned = true
	return err
}

func (l *leader) describe(status *api.Status, now time.Time) {
	status.Term = l.term
	status.Hosts = l.fabric.Hosts()
	status.Switches = l.fabric.Switches()
	status.Circuits = l.fabric.Circuits(now)
	status.Bookings = l.fabric.Bookings(now)
	status.Warnings = l.warnings(now)
	status.Unchecked = l.fabric.Unchecked(now)
	if l.settling(now) {
		status.Unchecked = append(status.Unchecked,
			"the hosts and bookings, since this controller has only just begun to lead")
	}
}
