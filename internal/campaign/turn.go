package campaign

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/measure/iperf3"
)

// A test that has waited this long runs all the same, and is marked as shared.
const (
	// longestQueue is for the tests of other campaigns.
	longestQueue = 5 * time.Minute
	// longestCourtesy is for a server's other clients, which may run for hours.
	longestCourtesy = 15 * time.Second
)

// turn is a test's right to this host's link: the campaign's own turn,
// and that of the host, which its server takes too.
type turn struct {
	campaign    chan struct{}
	releaseHost func()
	// polite says that the test gives way to others. Without it, shared says that it has met one.
	polite, shared bool
}

// take waits for the campaign's other tests, but not for the host's.
func (t *turn) take() error {
	t.campaign <- struct{}{}
	release, err := iperf3.TakeHostTurn()
	t.releaseHost = release
	return t.meet(err)
}

// meet takes what came of asking for a turn, and returns an error if the test is to try again later.
func (t *turn) meet(err error) error {
	if !errors.Is(err, iperf3.ErrTurnTaken) && !errors.Is(err, iperf3.ErrInUse) {
		return nil
	}
	if t.polite {
		return err
	}
	t.shared = true
	return nil
}

func (t *turn) release() {
	if t.releaseHost != nil {
		t.releaseHost()
	}
	<-t.campaign
}

// inTurn tries some work until it has had its turn at both ends.
// Between the tries it holds nothing, so other sites go on.
func (r *runner) inTurn(ctx context.Context, work func(*turn) error) {
	started := time.Now()
	// Sites that are tested at once must not wait for anything.
	for polite := !r.plan.AtOnce; ctx.Err() == nil; {
		t := &turn{campaign: r.turn, polite: polite}
		err := t.take()
		if err == nil && ctx.Err() == nil {
			err = work(t)
		}
		t.release()
		if err == nil {
			return
		}
		timeout := longestQueue
		if errors.Is(err, iperf3.ErrInUse) {
			timeout = longestCourtesy
		}
		polite = time.Since(started) < timeout
		// Two sites that have turned each other away must not do so again.
		daemon.Sleep(ctx, 100*time.Millisecond+rand.N(2*time.Second))
	}
}

// stepAsideIfLate gives the turn up while a server does not greet. An open port does not show that it is stuck.
// The function that it returns is for the greeting's end, and reports whether the turn was given up.
func (t *turn) stepAsideIfLate() (greeted func() (steppedAside bool)) {
	const greetingTime = time.Second
	released := make(chan struct{})
	timer := time.AfterFunc(greetingTime, func() {
		t.release()
		close(released)
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		<-released
		// The server waits now, so there is no trying again.
		t.polite = false
		_ = t.take()
		return true
	}
}

// holdSiteTurn keeps the other sites of a mesh from loading a site while it is probed.
func (r *runner) holdSiteTurn(ctx context.Context, t *turn, j *job) (release func(), _ error) {
	if r.plan.Mesh == nil || r.plan.AtOnce || j.site.Passive || j.test.Kind.GivesRate() {
		return func() {}, nil
	}
	client, err := iperf3.Dial(ctx, j.server().Address(), iperf3.ClientOptions{ConnectTime: time.Second})
	if err != nil {
		return func() {}, nil // A probe needs no server.
	}
	return client.Close, t.meet(client.HoldTurn(ctx, j.test.Time))
}
