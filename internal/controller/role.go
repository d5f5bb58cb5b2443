package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/daemon"
)

// retryTime is the pause before a controller that etcd has failed or refused stands for election again.
const retryTime = 500 * time.Millisecond

// role is a controller's part at one time: it leads, it stands by for another, or it knows of no leader.
type role struct {
	// ctx ends when the controller begins or ceases to lead. Agents then connect anew, and so hear of it.
	ctx    context.Context
	leader *leader
	// lead is nil without etcd.
	lead *store.Lead
	// other names the controller that leads instead. Without either, trouble says why.
	other   string
	trouble error
}

var errElection = errors.New("an election is under way")

// takeRole gives the controller its first role, and returns the work that goes with it.
func (c *controller) takeRole(ctx context.Context) (work func(), _ error) {
	if c.etcd != nil {
		standing, end := context.WithCancel(ctx)
		c.role.Store(&role{ctx: standing, trouble: errElection})
		return func() { c.takeTurns(ctx, end) }, nil
	}
	records, err := c.local.Load(ctx)
	if err != nil {
		return nil, err
	}
	l := c.newLeader(c.local, 0, records)
	c.role.Store(&role{ctx: ctx, leader: l})
	return func() {
		l.run(ctx)
		l.tidy(ctx)
	}, nil
}

// takeTurns stands by and leads, in turn, until the context ends.
func (c *controller) takeTurns(ctx context.Context, endStandby context.CancelFunc) {
	for {
		lead, records := c.standBy(ctx)
		if lead == nil {
			endStandby()
			return
		}
		c.tellOfLeader("is this controller", fmt.Sprint("it won the term ", lead.Term))
		l := c.newLeader(lead, lead.Term, records)
		leading, endLead := context.WithCancel(ctx)
		c.role.Store(&role{ctx: leading, leader: l, lead: lead})
		endStandby()

		stop := context.AfterFunc(lead.Context(), endLead)
		l.run(leading)
		stop()
		endLead()
		if ctx.Err() != nil {
			l.tidy(ctx)
			lead.Resign()
			return
		}

		reason := context.Cause(lead.Context())
		var standing context.Context
		standing, endStandby = context.WithCancel(ctx)
		c.role.Store(&role{ctx: standing, trouble: reason})
		c.tellOfLeader("is no longer this controller", reason.Error())
		lead.Resign()
	}
}

func (c *controller) tellOfLeader(what, reason string) {
	c.journal.Add(outbox.Event{Kind: "leader", What: what, Reason: reason})
}

// standBy returns when this controller has been elected and has the records, or with nil when the context ends.
func (c *controller) standBy(ctx context.Context) (*store.Lead, []record.Record) {
	var noting sync.WaitGroup
	defer noting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	standing := c.role.Load().ctx
	follow := func(other string) {
		c.role.Store(&role{ctx: standing, other: other})
		c.hadPeer.Store(true)
		noting.Go(func() { c.awaitEtcdUsed(ctx) })
		c.tellOfLeader("is "+other, "it holds the lease")
	}
	hostname, _ := os.Hostname()
	for ; ctx.Err() == nil; daemon.Sleep(ctx, retryTime) {
		lead, err := c.etcd.AwaitLead(ctx, c.config.API.introduce(hostname), follow)
		if err == nil {
			var records []record.Record
			records, err = c.loadShared(ctx, lead)
			if err == nil {
				c.noteEtcdUsed()
				return lead, records
			}
			lead.Resign()
		}
		if ctx.Err() == nil {
			c.role.Store(&role{ctx: standing, trouble: err})
		}
		if store.IsRefusal(err) {
			daemon.Sleep(ctx, store.RefusalPause)
		}
	}
	return nil, nil
}

// refusal says why this controller takes no request that only a leader can.
func (r *role) refusal() error {
	switch {
	case errors.Is(r.trouble, errRecordsLost):
		return r.trouble
	case r.other != "":
		return fmt.Errorf("this controller stands by; ask the leader, which is %s", r.other)
	case r.trouble == nil || errors.Is(r.trouble, errElection) || errors.Is(r.trouble, store.ErrDeposed):
		return errors.New("the lead is changing hands; ask again in a moment")
	}
	const remedy = "try another controller, or run `lightpath controller check --config FILE` here"
	return fmt.Errorf("this controller knows of no leader, since %w; %s", r.trouble, remedy)
}
