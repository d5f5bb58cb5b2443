package controller

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

const (
	// housekeepingInterval is how soon found cabling is stored.
	housekeepingInterval = 250 * time.Millisecond
	// probeInterval is how often a store that has failed is tried.
	probeInterval = 3 * time.Second
	// checkInterval is how often one that works is tried, so that a full disk shows before a booking fails.
	checkInterval = time.Minute
)

// watchedStore remembers a write that failed, until a probe shows that the store works again.
type watchedStore struct {
	store.Store
	failure atomic.Pointer[storeFailure]
	// probed belongs to the goroutine that keeps house.
	probed time.Time
}

type storeFailure struct {
	err error
	at  time.Time
}

// Write implements store.Store.
func (s *watchedStore) Write(ctx context.Context, change record.Change) error {
	err := s.Store.Write(ctx, change)
	if err != nil {
		s.failure.Store(&storeFailure{err, time.Now()})
	}
	return err
}

func (s *watchedStore) probeIfDue(ctx context.Context) {
	last := s.failure.Load()
	if last == nil && time.Since(s.probed) < checkInterval {
		return
	}
	if last != nil && time.Since(last.at) < probeInterval {
		return
	}
	s.probed = time.Now()
	var next *storeFailure
	err := s.Probe(ctx)
	if err != nil {
		next = &storeFailure{err, time.Now()}
	}
	s.failure.CompareAndSwap(last, next)
}

func (s *watchedStore) warnings() []health.Warning {
	failure := s.failure.Load()
	if failure == nil {
		return nil
	}
	return []health.Warning{health.StoreFailed.Warn(health.About{Detail: failure.err.Error()})}
}

func (l *leader) keepHouse(ctx context.Context) {
	for daemon.Sleep(ctx, housekeepingInterval); ctx.Err() == nil; daemon.Sleep(ctx, housekeepingInterval) {
		// A failure shows among the warnings.
		_, _ = l.edit(ctx, "", nil)
		l.store.probeIfDue(ctx)
	}
}

// tidy is for after run, when the controller stops. If it fails, the next start is only slower to use some ports.
func (l *leader) tidy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.store.Write(ctx, l.fabric.Leftovers())
}

// edit stores a change before the fabric acts on it. Without a plan it only keeps house.
func (l *leader) edit(ctx context.Context, author string, plan api.Plan) (record.Change, error) {
	select {
	case l.editing <- struct{}{}:
	case <-ctx.Done():
		return record.Change{}, ctx.Err()
	}
	defer func() { <-l.editing }()
	// A booking rests on the cabling, so what has been found is stored first.
	_, err := l.carryThrough(ctx, "", housekeeping)
	if err != nil || plan == nil {
		return record.Change{}, err
	}
	return l.carryThrough(ctx, author, plan)
}

func housekeeping(f *reconcile.Fabric, now time.Time) (record.Change, error) {
	return f.Housekeeping(now), nil
}

func (l *leader) carryThrough(ctx context.Context, author string, plan api.Plan) (change record.Change, refusal error) {
	err := l.read(ctx, func(f *reconcile.Fabric, now time.Time) { change, refusal = plan(f, now) })
	if err != nil {
		return change, err
	}
	if refusal != nil || change.Empty() {
		return change, refusal
	}
	err = l.store.Write(ctx, change)
	if err != nil {
		return change, l.explainUnstored(err)
	}
	// If the lead ends here, the next leader loads it.
	_ = l.read(ctx, func(f *reconcile.Fabric, _ time.Time) {
		f.Commit(change, author)
		l.due = true
	})
	return change, nil
}

// explainUnstored keeps only the error's text, so that nobody takes it for a request that never began.
func (l *leader) explainUnstored(err error) error {
	switch {
	case store.IsFull(err) && l.etcd == nil:
		return fmt.Errorf("the change was not stored: %v; free some space on that disk, and try again", err.Error())
	case store.IsFull(err):
		const remedy = "compact and defragment it, run `etcdctl alarm disarm`, and try again"
		return fmt.Errorf("the change was not stored: %v; %s", err.Error(), remedy)
	}
	const remedy = "look at `lightpath circuit list` before you try again"
	return fmt.Errorf("the change may not have been stored: %v; %s", err.Error(), remedy)
}
