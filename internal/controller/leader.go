package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// housekeepingInterval is how soon found cabling is stored.
const housekeepingInterval = 250 * time.Millisecond

// leader runs the fabric for one term. Its fields below calls belong to its loop.
type leader struct {
	*controller
	store store.Store
	term  int64
	began time.Time
	jobs  map[string]chan reconcile.Job
	// editing is held from working a change out until the fabric has it.
	editing sync.Mutex
	calls   daemon.Calls

	fabric   *reconcile.Fabric
	outboxes map[reconcile.SessionID]chan<- wire.Message
	rejected map[string]rejection
	warned   []health.Warning
	// due says that something has happened which the fabric should act on now.
	due bool
	// unstored is why housekeeping fails, if it does.
	unstored error
}

func (c *controller) newLeader(records store.Store, term int64, loaded []record.Record) *leader {
	now := time.Now()
	return &leader{
		controller: c, store: records, term: term, began: now, jobs: map[string]chan reconcile.Job{}, calls: make(daemon.Calls, 1024),
		fabric:   reconcile.New(c.config.settings(), now, loaded),
		outboxes: map[reconcile.SessionID]chan<- wire.Message{}, rejected: map[string]rejection{},
	}
}

func (l *leader) run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, sw := range l.config.Switches {
		jobs := make(chan reconcile.Job, 1)
		l.jobs[sw.Name] = jobs
		helpers.Go(func() { l.driveSwitch(ctx, sw, jobs) })
	}
	helpers.Go(func() {
		for daemon.Sleep(ctx, housekeepingInterval); ctx.Err() == nil; daemon.Sleep(ctx, housekeepingInterval) {
			_, err := l.edit(ctx, "", nil)
			l.calls.Post(ctx, func() { l.unstored = err })
		}
	})
	l.loop(ctx)
}

// tidy is for after run, when the controller stops. If it fails, the next start is only slower to use some ports.
func (l *leader) tidy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.store.Write(ctx, l.fabric.Leftovers())
}

// loop decides when something calls for it. Under load, one decision covers all that has come since the last.
func (l *leader) loop(ctx context.Context) {
	timer, review := time.NewTimer(0), time.NewTicker(time.Second)
	defer timer.Stop()
	defer review.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case call := <-l.calls:
			call()
		case now := <-review.C:
			l.reviewWarnings(now)
			l.due = true
		case <-timer.C:
			l.due = true
		}
		for range len(l.calls) {
			(<-l.calls)()
		}
		if l.due {
			work := l.fabric.Advance(time.Now())
			if l.due = false; !work.Next.IsZero() {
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
		case l.outboxes[notice.Session] <- notice.Message:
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

// edit stores a change before the fabric acts on it. Without a plan it only keeps house.
func (l *leader) edit(ctx context.Context, author string, plan api.Plan) (change record.Change, _ error) {
	l.editing.Lock()
	defer l.editing.Unlock()
	// A booking rests on the cabling, so what has been found is stored first.
	if _, err := l.carryThrough(ctx, "", housekeeping); err != nil || plan == nil {
		return change, err
	}
	return l.carryThrough(ctx, author, plan)
}

func housekeeping(f *reconcile.Fabric, now time.Time) (record.Change, error) {
	return f.Housekeeping(now), nil
}

func (l *leader) carryThrough(ctx context.Context, author string, plan api.Plan) (change record.Change, refusal error) {
	if err := l.read(ctx, func(f *reconcile.Fabric, now time.Time) { change, refusal = plan(f, now) }); err != nil {
		return change, err
	} else if refusal != nil || change.Empty() {
		return change, refusal
	} else if err := l.store.Write(ctx, change); err != nil {
		return change, fmt.Errorf("the change may not have been stored: %v; check the warnings and the bookings", err.Error())
	}
	// If the lead ends here, the next leader loads it.
	_ = l.read(ctx, func(f *reconcile.Fabric, _ time.Time) { f.Commit(change, author); l.due = true })
	return change, nil
}

func (l *leader) describe(status api.Status) func() api.Status {
	return func() api.Status {
		now, f := time.Now(), l.fabric
		status.Term, status.Hosts, status.Switches, status.Circuits = l.term, f.Hosts(), f.Switches(), f.Circuits(now)
		status.Bookings, status.Warnings = f.Bookings(now), l.currentWarnings(now)
		return status
	}
}
