package iperf3

import (
	"context"
	"sync"
	"time"
)

// A test that has waited this long runs all the same, and is marked as shared.
const (
	// longestQueue is for the tests ahead of it that also want to run alone.
	longestQueue = 5 * time.Minute
	// longestCourtesy is for the others, which may run for hours.
	longestCourtesy = 15 * time.Second
)

// turns lets the tests that ask for it run one at a time, and counts for each test the others that it met.
type turns struct {
	// turn is held by one such test. Those that wait for it get it in order.
	turn chan struct{}

	mu      sync.Mutex
	running map[*company]bool
}

// company is a running test.
type company struct {
	party  string
	others int
}

func newTurns() *turns { return &turns{turn: make(chan struct{}, 1), running: map[*company]bool{}} }

// await returns when a test may run alone, or has waited long enough. It calls waiting each second, and fails if that does.
func (t *turns) await(ctx context.Context, waiting func() error) (release func(), err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var reminding sync.WaitGroup
	reminding.Go(func() { cancel(remind(ctx, waiting)) })
	defer reminding.Wait()
	defer cancel(nil)

	release = func() {}
	select {
	case t.turn <- struct{}{}:
		release = func() { <-t.turn }
	case <-time.After(longestQueue):
	case <-ctx.Done():
	}
	for deadline := time.Now().Add(longestCourtesy); t.busy() && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	return release, context.Cause(ctx)
}

func remind(ctx context.Context, waiting func() error) error {
	// A turn that is free at once needs no word.
	for pause := 50 * time.Millisecond; ; pause = time.Second {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		err := waiting()
		if err != nil {
			return err
		}
	}
}

func (t *turns) busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.running) > 0
}

// run notes that a test's payload flows, until end is called.
func (t *turns) run(party string) (end func() (others int)) {
	ours := &company{party: party}
	t.mu.Lock()
	defer t.mu.Unlock()
	for other := range t.running {
		if party == "" || other.party != party {
			other.others++
			ours.others++
		}
	}
	t.running[ours] = true
	return func() int {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.running, ours)
		return ours.others
	}
}
