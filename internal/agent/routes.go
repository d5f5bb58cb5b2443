package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/metrics"
)

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+daemon.StatusRoute, daemon.Reply(a.askStatus))
	mux.Handle("GET "+daemon.FlowsRoute, daemon.Reply(a.askFlows))
	mux.Handle("POST "+daemon.PauseRoute, daemon.Reply(func(ctx context.Context) (Status, error) { return a.setPaused(ctx, true) }))
	mux.Handle("POST "+daemon.ResumeRoute, daemon.Reply(func(ctx context.Context) (Status, error) { return a.setPaused(ctx, false) }))
	mux.Handle(metrics.Route, metrics.Handler(a.fillMetrics))
	return mux
}

func (a *agent) askStatus(ctx context.Context) (Status, error) {
	type answer struct {
		Status
		primaries []host.Primary
	}
	got, err := daemon.Ask(ctx, a.calls, func() answer { return answer{a.status(time.Now()), a.host.Primaries} })
	// The main loop must not wait for the kernel's lock.
	for _, primary := range got.primaries {
		got.Classes = append(got.Classes, shaper.Read(primary.Name, primary.Index)...)
	}
	return got.Status, err
}

func (a *agent) askFlows(ctx context.Context) (Flows, error) {
	arriving, err := a.datapath.Arriving(time.Now())
	if err != nil {
		return Flows{}, err
	}
	return daemon.Ask(ctx, a.calls, func() Flows { return Flows{a.elephantStatus(time.Now()), a.arrivingStatus(arriving)} })
}

// A pause is kept as a file, so that a restart during maintenance does not end it.
func (a *agent) pauseFile() string { return filepath.Join(a.config.StateDir, "paused") }

func (a *agent) wasPaused() bool {
	_, err := os.Stat(a.pauseFile())
	return err == nil
}

// setPaused returns, for a pause, once the ports are quiet and can be unplugged.
func (a *agent) setPaused(ctx context.Context, paused bool) (Status, error) {
	err := os.Remove(a.pauseFile())
	if paused {
		err = os.WriteFile(a.pauseFile(), nil, 0o600)
	}
	if err != nil && (paused || !errors.Is(err, fs.ErrNotExist)) {
		return Status{}, fmt.Errorf("%w; check the state directory", err)
	}
	a.calls.Post(ctx, func() { a.paused, a.reportDue = paused, true })
	for drained, deadline := !paused, time.Now().Add(5*time.Second); !drained; {
		if time.Now().After(deadline) {
			return Status{}, errors.New("this host is paused, but a peer has not confirmed that it left the ports; look at `lightpath status` before you unplug them")
		}
		daemon.Sleep(ctx, 10*time.Millisecond)
		if drained, err = daemon.Ask(ctx, a.calls, func() bool { return a.peers.Drained(time.Now()) }); err != nil {
			return Status{}, err
		}
	}
	return a.askStatus(ctx)
}
