package controller

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/health"
)

// shelf is a store that fails, or waits, when it is told to.
type shelf struct {
	mu      sync.Mutex
	failure error
	delay   time.Duration
	records []record.Record
}

func (s *shelf) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

func (s *shelf) Load(context.Context) ([]record.Record, error) { return nil, nil }
func (s *shelf) Confirm(context.Context) error                 { return nil }
func (s *shelf) Probe(ctx context.Context) error               { return s.Write(ctx, record.Change{}) }

func (s *shelf) Write(ctx context.Context, change record.Change) error {
	select {
	case <-time.After(s.delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		s.records = append(s.records, change.Put...)
	}
	return s.failure
}

// lead runs a leader on a made-up clock. It drives no switch, so its circuits stay unmade.
func lead(t *testing.T, records *shelf, test func(t *testing.T, c *controller, depose func())) {
	settings, err := loadText(t, oneSwitch)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		c := &controller{config: settings, log: log, journal: api.NewJournal(log)}
		l := c.newLeader(records, 1, nil)
		l.jobs["ocs"] = make(chan circuits.Job, 1)
		ctx, depose := context.WithCancel(t.Context())
		defer depose()
		c.role.Store(&role{ctx: ctx, leader: l})
		go l.loop(ctx)
		go l.keepHouse(ctx)
		test(t, c, depose)
	})
}

func pin(ctx context.Context, c *controller, a, b string) error {
	_, err := c.Edit(ctx, "test", func(f *reconcile.Fabric, now time.Time) (record.Change, error) {
		return f.Book().Add(now, booking.Request{Between: [2]string{a, b}})
	})
	return err
}

func wantState(t *testing.T, c *controller, bookings int, storeFailed bool) {
	t.Helper()
	status, err := c.Status(t.Context())
	warned := slices.ContainsFunc(status.Warnings, func(w health.Warning) bool { return w.Code == health.StoreFailed })
	if err != nil || len(status.Bookings) != bookings || warned != storeFailed {
		t.Errorf("got %+v and %+v: %v", status.Bookings, status.Warnings, err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestAFailedWriteChangesNothingAndShowsUntilTheStoreWorks(t *testing.T) {
	records := &shelf{failure: errors.New("input/output error")}
	lead(t, records, func(t *testing.T, c *controller, _ func()) {
		wantError(t, pin(t.Context(), c, "a", "b"), "may not have been stored: input/output error")
		time.Sleep(time.Minute)
		wantState(t, c, 0, true)
		records.fail(nil)
		time.Sleep(probeInterval + time.Second)
		wantState(t, c, 0, false)
	})
}

func TestAStoreThatFailsIsFoundBeforeABookingNeedsIt(t *testing.T) {
	records := &shelf{}
	lead(t, records, func(t *testing.T, c *controller, _ func()) {
		time.Sleep(time.Second)
		wantState(t, c, 0, false)
		records.fail(errors.New("no space left on device"))
		time.Sleep(checkInterval)
		wantState(t, c, 0, true)
	})
}

func TestAClientThatHangsUpLeavesTheStoreAndTheFabricAlike(t *testing.T) {
	records := &shelf{delay: 2 * time.Second}
	lead(t, records, func(t *testing.T, c *controller, _ func()) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := pin(ctx, c, "a", "b")
		if err != nil || len(record.Only[record.Booking](records.records)) != 1 {
			t.Errorf("stored is %+v: %v", records.records, err)
		}
		wantState(t, c, 1, false)
	})
}

func TestOfTwoBookingsForOnePortOnlyOneIsStored(t *testing.T) {
	records := &shelf{delay: time.Second}
	lead(t, records, func(t *testing.T, c *controller, _ func()) {
		results := make(chan error)
		go func() { results <- pin(t.Context(), c, "a", "b") }()
		go func() { results <- pin(t.Context(), c, "a", "c") }()
		refusal, refused := errors.AsType[*booking.Refusal](errors.Join(<-results, <-results))
		if !refused || refusal.Kind != booking.Clash {
			t.Errorf("the refusal is %v", refusal)
		}
		wantState(t, c, 1, false)
	})
}

func TestAWriteThatIsCutShortIsNotCalledRefused(t *testing.T) {
	lead(t, &shelf{delay: 2 * time.Second}, func(t *testing.T, c *controller, depose func()) {
		time.AfterFunc(time.Second, depose)
		wantError(t, pin(t.Context(), c, "a", "b"), "may not have been stored")
		// The next one never began.
		wantError(t, pin(t.Context(), c, "a", "b"), "the lead is changing hands")
	})
}

func TestANewLeaderSaysWhatItHasNotCheckedYet(t *testing.T) {
	lead(t, &shelf{}, func(t *testing.T, c *controller, _ func()) {
		status, _ := c.Status(t.Context())
		if len(status.Warnings) != 0 || !strings.Contains(strings.Join(status.Unchecked, " "), "only just begun") {
			t.Errorf("at first: %+v", status)
		}
		time.Sleep(settleTime)
		status, _ = c.Status(t.Context())
		if !slices.ContainsFunc(status.Warnings, func(w health.Warning) bool { return w.Code == health.HostAbsent }) {
			t.Errorf("later: %+v", status)
		}
	})
}

func TestAControllerThatDoesNotLeadSaysWhy(t *testing.T) {
	for _, test := range []struct {
		role    role
		refusal string
	}{
		{role{other: "ctl2"}, "ask the leader, which is ctl2"},
		{role{trouble: errElection}, "changing hands"},
		{role{trouble: store.ErrDeposed}, "changing hands"},
		{role{trouble: errors.New("etcd does not answer")}, "knows of no leader, since etcd does not answer"},
	} {
		c := &controller{}
		test.role.ctx = t.Context()
		c.role.Store(&test.role)
		wantError(t, pin(t.Context(), c, "a", "b"), test.refusal)
		status, err := c.Status(t.Context())
		noLeader := len(status.Warnings) == 1 && status.Warnings[0].Code == health.NoLeader
		unready := c.Ready(t.Context()) != nil
		leaderless := test.role.other == ""
		if errors.Join(err, c.Healthy(t.Context())) != nil || noLeader != leaderless || unready != leaderless {
			t.Errorf("%+v gives %+v; unready: %v", test.role, status, unready)
		}
	}
}
