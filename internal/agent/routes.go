package agent

import (
	"context"
	"net/http"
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
		uplinks []host.Uplink
	}
	got, err := daemon.Ask(ctx, a.calls, func() answer { return answer{a.status(time.Now()), a.host.Uplinks} })
	// The main loop must not wait for the kernel's lock.
	for _, uplink := range got.uplinks {
		got.Classes = append(got.Classes, shaper.Read(uplink.Name, uplink.Index)...)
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
