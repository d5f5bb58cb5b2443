package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/host"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/metrics"
)

// listeners are where the agent is asked. Scrapes is nil unless metrics are served over the network.
type listeners struct {
	commands *daemon.Listener
	scrapes  net.Listener
}

func (c Config) listen() (l listeners, err error) {
	l.commands, err = daemon.Listen(daemon.Agent, c.StateDir)
	if err != nil {
		return l, err
	}
	l.scrapes, err = c.listenForScrapes()
	if err != nil {
		l.commands.Release()
	}
	return l, err
}

// listenForScrapes returns nil if no metrics are wanted.
func (c Config) listenForScrapes() (net.Listener, error) {
	if c.Metrics == "" {
		return nil, nil
	}
	listener, err := c.Metrics.Listen()
	if err != nil {
		return nil, c.origin.Errorf("metrics", "%w", err)
	}
	return listener, nil
}

func (l listeners) close() {
	l.commands.Release()
	if l.scrapes != nil {
		_ = l.scrapes.Close()
	}
}

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+daemon.StatusRoute, daemon.Reply(a.askStatus))
	mux.Handle("GET "+daemon.FlowsRoute, daemon.Reply(a.askFlows))
	mux.Handle("GET "+daemon.MeshRoute, daemon.Reply(a.askMesh))
	mux.Handle("GET "+daemon.ViewRoute, daemon.Reply(a.askView))
	mux.Handle("GET "+daemon.RecentRoute, daemon.Reply(a.askRecent))
	for route, paused := range map[string]bool{daemon.PauseRoute: true, daemon.ResumeRoute: false} {
		set := func(ctx context.Context) (Status, error) { return a.setPaused(ctx, paused) }
		mux.Handle("POST "+route, daemon.Reply(set))
	}
	a.metricsSource().Register(mux)
	return mux
}

func (a *agent) metricsSource() metrics.Source {
	return metrics.Source{Fill: a.fillMetrics, Healthy: a.askHealthy, Ready: a.askReady}
}

func (a *agent) askHealthy(ctx context.Context) error {
	_, err := daemon.Ask(ctx, a.calls, func() bool { return true })
	return err
}

// askReady looks at no port, peer or carrier. A rolling update would hang on a host whose neighbour is down.
func (a *agent) askReady(ctx context.Context) error {
	current, err := daemon.Ask(ctx, a.calls, func() snapshot { return a.host })
	if err != nil {
		return err
	}
	for _, uplink := range current.Uplinks {
		if !current.Attached[uplink.Index] {
			return fmt.Errorf("the agent has not attached to %s; `lightpath doctor` says why", uplink.Name)
		}
	}
	return nil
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
	nameGuestsInStatus(&got.Status.Status)
	return got.Status, err
}

func (a *agent) askFlows(ctx context.Context) (core.Flows, error) {
	arriving, err := a.datapath.Arriving(time.Now())
	if err != nil {
		return core.Flows{}, err
	}
	flows, err := daemon.Ask(ctx, a.calls, func() core.Flows { return a.core.Flows(time.Now(), arriving) })
	nameGuestsInFlows(&flows)
	return flows, err
}

func (a *agent) askMesh(ctx context.Context) (core.Mesh, error) {
	describe, err := daemon.Ask(ctx, a.calls, a.core.Mesh)
	if err != nil {
		return core.Mesh{}, err
	}
	return describe(), nil
}
