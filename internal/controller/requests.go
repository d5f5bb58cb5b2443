package controller

import (
	"context"
	"errors"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// asLeader ends the work, with an error that says why, if the lead goes first.
func (c *controller) asLeader(ctx context.Context, work func(context.Context, *leader) error) error {
	r := c.role.Load()
	if r.leader == nil {
		return r.refusal()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	err := work(ctx, r.leader)
	if errors.Is(err, context.Canceled) {
		return r.refusal()
	}
	return err
}

// Read implements api.Controller.
func (c *controller) Read(ctx context.Context, look func(*reconcile.Fabric, time.Time)) error {
	return c.asLeader(ctx, func(ctx context.Context, l *leader) error { return l.read(ctx, look) })
}

// Edit implements api.Controller.
func (c *controller) Edit(ctx context.Context, author string, plan api.Plan) (change record.Change, _ error) {
	// A client that hangs up must not leave a change stored and unknown to the fabric.
	err := c.asLeader(context.WithoutCancel(ctx), func(ctx context.Context, l *leader) (err error) {
		change, err = l.edit(ctx, author, plan)
		return err
	})
	return change, err
}

// Healthy implements api.Controller. A standby has no main loop, and a restart would not help one that lacks etcd.
func (c *controller) Healthy(ctx context.Context) error {
	r := c.role.Load()
	err := c.Read(ctx, func(*reconcile.Fabric, time.Time) {})
	if r.leader == nil || r.ctx.Err() != nil {
		return nil
	}
	return err
}

// Ready implements api.Controller. A standby that knows the leader is ready, or a rolling update would hang on it.
func (c *controller) Ready(ctx context.Context) error {
	if c.role.Load().other != "" {
		return nil
	}
	return c.Read(ctx, func(*reconcile.Fabric, time.Time) {})
}

// Status implements api.Controller.
func (c *controller) Status(ctx context.Context) (api.Status, error) {
	r := c.role.Load()
	status := api.Status{
		Role:      daemon.Controller,
		Version:   daemon.Version(),
		Listen:    string(c.config.Listen),
		Uptime:    time.Since(c.started).Seconds(),
		Leads:     r.leader != nil,
		Leader:    r.other,
		LeaderURL: pageOf(r.other),
		Hosts:     []reconcile.HostStatus{},
		Switches:  []reconcile.SwitchStatus{},
		Circuits:  []reconcile.CircuitStatus{},
		Bookings:  []calendar.BookingStatus{},
	}
	if r.other != "" {
		status.Unchecked = []string{"the hosts, switches and circuits, which only the leader sees; it is " + r.other}
	}
	if r.leader != nil {
		err := c.asLeader(ctx, func(ctx context.Context, l *leader) error {
			return l.read(ctx, func(_ *reconcile.Fabric, now time.Time) { l.describe(&status, now) })
		})
		if err != nil {
			return status, err
		}
	}
	if r.lead != nil {
		status.Standbys = new(r.lead.Standbys())
		if r.lead.InDoubt() {
			status.Unchecked = append(status.Unchecked, "whether this controller still leads, since etcd does not answer")
		}
	}
	status.Warnings = health.Tidy(append(status.Warnings, c.ownWarnings(r)...))
	return status, nil
}
