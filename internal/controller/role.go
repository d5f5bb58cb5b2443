package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// role is a controller's part at one time: it leads, or it stands by.
type role struct {
	// ctx ends when the controller begins or ceases to lead. Agents then connect anew, and so hear of it.
	ctx    context.Context
	leader *leader
	// other names the controller that leads instead, and trouble says why none is known to.
	other   string
	trouble error
}

// takeRole gives the controller its first role, and returns the work that goes with it.
func (c *controller) takeRole(ctx context.Context) (work func() error, _ error) {
	if c.config.Etcd.shared != nil {
		standing, end := context.WithCancel(ctx)
		c.role.Store(&role{ctx: standing})
		return func() error { c.takeTurns(ctx, end); return nil }, nil
	}
	records, err := c.local.Load(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s in %s: %w; restore it, or move it away and remove its circuits on the switch by hand", store.FileName, c.config.StateDir, err)
	}
	l := c.newLeader(c.local, 0, records)
	c.role.Store(&role{ctx: ctx, leader: l})
	return func() error { l.run(ctx); l.tidy(ctx); return nil }, nil
}

// takeTurns stands by and leads, in turn, until the context ends.
func (c *controller) takeTurns(ctx context.Context, endRole context.CancelFunc) {
	become := func(l *leader) context.Context {
		next, end := context.WithCancel(ctx)
		c.role.Store(&role{ctx: next, leader: l})
		endRole()
		endRole = end
		return next
	}
	hostname, _ := os.Hostname()
	var warnings health.Log
	for ctx.Err() == nil {
		standing := c.role.Load().ctx
		lead, records, err := c.awaitLead(ctx, c.config.API.introduce(hostname), func(other string) {
			c.role.Store(&role{ctx: standing, other: other})
			c.journal.Add(reconcile.Event{Kind: "leader", What: "is " + other, Reason: "it holds the lease"})
			warnings.Update(c.log, nil)
		})
		if err != nil && ctx.Err() == nil {
			c.role.Store(&role{ctx: standing, trouble: err})
			warnings.Update(c.log, c.role.Load().warnings())
			daemon.Sleep(ctx, 500*time.Millisecond)
		}
		if err != nil {
			continue
		}
		warnings.Update(c.log, nil)
		c.journal.Add(reconcile.Event{Kind: "leader", What: "is this controller", Reason: fmt.Sprint("it won the term ", lead.Term)})
		l := c.newLeader(lead, lead.Term, records)
		leading := become(l)
		stop := context.AfterFunc(lead.Context(), endRole)
		if l.run(leading); ctx.Err() != nil {
			l.tidy(ctx)
		}
		stop()
		become(nil)
		if lead.Resign(); ctx.Err() == nil {
			c.journal.Add(reconcile.Event{Kind: "leader", What: "is no longer this controller", Reason: "it has lost its lease"})
		}
	}
}

// awaitLead waits until this controller leads. The first to do so brings along what it had recorded alone.
func (c *controller) awaitLead(ctx context.Context, name string, follow func(string)) (*store.Lead, []record.Record, error) {
	lead, err := c.config.Etcd.shared.AwaitLead(ctx, name, follow)
	if err != nil {
		return nil, nil, err
	}
	records, err := lead.Load(ctx)
	if err == nil && lead.Fresh {
		if records, err = c.local.Load(ctx); err == nil {
			err = lead.Seed(ctx, records)
		}
	}
	if err != nil {
		lead.Resign()
	}
	return lead, records, err
}

func (r *role) warnings() []health.Warning {
	if r.trouble == nil {
		return []health.Warning{}
	}
	return []health.Warning{health.NoLeader.Warn(health.About{Detail: r.trouble.Error()})}
}

func (r *role) refusal() error {
	switch {
	case r.other != "":
		return fmt.Errorf("this controller stands by; ask the leader, %s", r.other)
	case r.trouble != nil:
		return fmt.Errorf("no controller leads, since %w; check etcd with `etcdctl endpoint health`", r.trouble)
	}
	return errors.New("the lead is changing hands; ask again in a moment")
}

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
		Role: daemon.Controller, Version: daemon.Version(), Listen: string(c.config.Listen), Uptime: time.Since(c.started).Seconds(), Leads: r.leader != nil, Leader: r.other,
		Hosts: []reconcile.HostStatus{}, Switches: []reconcile.SwitchStatus{}, Circuits: []reconcile.CircuitStatus{},
		Bookings: []reconcile.BookingStatus{}, Warnings: r.warnings(), LeaderURL: pageOf(r.other),
	}
	var err error
	if r.leader != nil {
		err = c.asLeader(ctx, func(ctx context.Context, l *leader) (err error) {
			status, err = daemon.Ask(ctx, l.calls, l.describe(status))
			return err
		})
	}
	if trouble := c.campaignTrouble.Load(); trouble != nil {
		status.Warnings = append(status.Warnings, *trouble)
	}
	sites := c.siteTrouble.Load()
	if sites != nil {
		status.Warnings = append(status.Warnings, *sites)
	}
	return status, err
}
