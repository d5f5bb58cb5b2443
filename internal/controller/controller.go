// Package controller makes circuits appear where agents report demand. It is the shell around package
// reconcile, which decides: it holds the connections to agents and switches, and the records.
package controller

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"lightpath/internal/config"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// controller's fields below calls belong to the main loop.
type controller struct {
	config  Config
	log     *slog.Logger
	started time.Time
	keys    atomic.Pointer[wire.Keys]
	store   *store.Store
	jobs    map[string]chan reconcile.Job
	calls   daemon.Calls

	fabric   *reconcile.Fabric
	outboxes map[reconcile.SessionID]chan<- wire.Message
	rejected map[string]rejection
	warnings health.Log
}

// Run serves until the context ends. It leaves its circuits standing, for the next run to adopt.
// A value on reload makes it read the key file again.
func Run(ctx context.Context, settings Config, reload <-chan os.Signal, log *slog.Logger) error {
	c := &controller{
		config: settings, log: log, started: time.Now(), jobs: map[string]chan reconcile.Job{}, calls: make(daemon.Calls, 1024),
		outboxes: map[reconcile.SessionID]chan<- wire.Message{}, rejected: map[string]rejection{},
	}
	keys, err := config.ReadKeys(settings.KeyFile)
	if err != nil {
		return settings.file.Errorf("key_file", "%w", err)
	}
	c.keys.Store(keys)
	agents, err := settings.Listen.Listen()
	if err != nil {
		return settings.file.Errorf("listen", "%w", err)
	}
	defer agents.Close()
	operators, err := settings.API.Listen.Listen()
	if err != nil {
		return settings.file.Errorf("api.listen", "api.listen: %w", err)
	}
	defer operators.Close()
	commands, err := daemon.Listen(daemon.Controller, settings.StateDir)
	if err != nil {
		return settings.file.Errorf("state_dir", "%w", err)
	}
	defer commands.Release()
	if c.store, err = store.Open(ctx, settings.StateDir); err != nil {
		return err
	}
	defer c.store.Close()
	recorded, err := c.store.Circuits(ctx)
	if err != nil {
		return fmt.Errorf("read the records in %s: %w", settings.StateDir, err)
	}
	c.fabric = reconcile.New(settings.settings(), recorded)
	return c.serve(ctx, agents, operators, commands, reload)
}

func (c *controller) serve(ctx context.Context, agents, operators, commands net.Listener, reload <-chan os.Signal) error {
	token, err := api.Token(c.config.StateDir)
	if err != nil {
		return err
	}
	c.log.Info("controller started", "agents", agents.Addr().String(), "api", "http://"+operators.Addr().String())
	group, ctx := errgroup.WithContext(ctx)
	for _, sw := range c.config.Switches {
		jobs := make(chan reconcile.Job, 1)
		c.jobs[sw.Name] = jobs
		group.Go(func() error { c.driveSwitch(ctx, sw, jobs); return nil })
	}
	routes := api.Routes(c.askStatus, c.askFlows)
	group.Go(func() error { return daemon.Serve(ctx, commands, routes) })
	group.Go(func() error { return daemon.Serve(ctx, operators, api.RequireToken(token, routes)) })
	group.Go(func() error { daemon.Accept(ctx, agents, maxAgents, c.serveAgent); return nil })
	group.Go(func() error {
		config.OnSignal(ctx, reload, func() { config.ReloadKeys(c.config.KeyFile, &c.keys, c.log) })
		return nil
	})
	group.Go(func() error { c.loop(ctx); return nil })
	return group.Wait()
}

func (c *controller) loop(ctx context.Context) {
	timer, review := time.NewTimer(0), time.NewTicker(time.Second)
	defer timer.Stop()
	defer review.Stop()
	for {
		select {
		case <-ctx.Done():
			c.log.Info("controller stopped")
			return
		case call := <-c.calls:
			call()
		case now := <-review.C:
			c.warnings.Update(c.log, c.currentWarnings(now))
		case <-timer.C:
		}
		// Under load, one decision covers all the reports that have piled up.
		for range len(c.calls) {
			(<-c.calls)()
		}
		work := c.fabric.Advance(time.Now())
		c.carryOut(work)
		if !work.Next.IsZero() {
			timer.Reset(time.Until(work.Next))
		}
	}
}

func (c *controller) carryOut(work reconcile.Work) {
	for _, job := range work.Jobs {
		c.jobs[job.Switch] <- job // A switch has one job at a time, so there is room.
	}
	for _, notice := range work.Notices {
		// An agent that reads nothing is about to be disconnected, and is not waited for.
		select {
		case c.outboxes[notice.Session] <- notice.Message:
		default:
		}
	}
	for _, event := range work.Events {
		c.log.Info("circuit "+event.What, "switch", event.Circuit.Switch, "ports", event.Circuit.String(),
			"ends", fmt.Sprint(event.Ends[0], " ", event.Ends[1]))
	}
}

func (c *controller) askStatus(ctx context.Context) (api.Status, error) {
	return daemon.Ask(ctx, c.calls, func() api.Status {
		now := time.Now()
		return api.Status{
			Role: daemon.Controller, Listen: string(c.config.Listen), Uptime: now.Sub(c.started).Seconds(),
			Hosts: c.fabric.Hosts(), Switches: c.fabric.Switches(), Circuits: c.fabric.Circuits(now), Warnings: c.currentWarnings(now),
		}
	})
}

func (c *controller) askFlows(ctx context.Context) (api.Flows, error) {
	return daemon.Ask(ctx, c.calls, func() api.Flows { return api.Flows{Demand: c.fabric.Demand(time.Now())} })
}
