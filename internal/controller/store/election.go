package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/daemon"
)

// Each controller puts a key under PREFIX/leader/ that lasts as long as its lease, and the oldest key leads. All of
// them poll those keys. A watch would be silent both while nothing changes and while its member is frozen.
const (
	pollInterval = 200 * time.Millisecond
	// renewalTime is how long one renewal is waited for. A member passes it to etcd's own leader, and if that has
	// frozen, holds up all later ones of the same stream for longer than a lease.
	renewalTime = time.Second
	// resignTime bounds the wait for etcd of a controller that stops.
	resignTime = time.Second
)

func (e Etcd) electionPrefix() string { return e.Prefix + "/leader/" }

// AwaitLead waits until this controller leads. Meanwhile it tells follow the name of each leader.
// It fails if etcd is lost, or refuses this controller.
func (c *Cluster) AwaitLead(ctx context.Context, name string, follow func(leader string)) (*Lead, error) {
	for {
		lead, err := c.takeLease(ctx)
		if err != nil {
			return nil, err
		}
		err = lead.enter(ctx, name)
		if err == nil {
			err = lead.awaitTurn(ctx, follow)
		}
		if err == nil {
			lead.running.Go(lead.hold)
			return lead, nil
		}
		lead.Resign()
		// A standby that was only too slow for its lease joins the queue again.
		if !errors.Is(err, ErrDeposed) && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil, err
		}
	}
}

func (c *Cluster) takeLease(ctx context.Context) (*Lead, error) {
	// etcd starts all leases anew when it comes back, so the last one would keep everyone waiting.
	abandoned := clientv3.LeaseID(c.abandoned.Load())
	if abandoned != clientv3.NoLease {
		err := c.revoke(ctx, abandoned, c.settings.timeout())
		if err != nil {
			return nil, err
		}
	}
	grant := func(ctx context.Context, client *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return client.Grant(ctx, int64(c.settings.Lease.Seconds()))
	}
	granted, err := ask(ctx, c, c.settings.timeout(), grant)
	if err != nil {
		return nil, err
	}
	lead := &Lead{cluster: c, lease: granted.ID, key: fmt.Sprintf("%s%x", c.settings.electionPrefix(), granted.ID)}
	lead.held, lead.end = context.WithCancelCause(c.ctx)
	// Any one member that works is enough to keep it.
	for _, m := range c.members {
		lead.running.Go(func() { lead.keepAlive(m) })
	}
	return lead, nil
}

// revoke remembers a lease that may be left.
func (c *Cluster) revoke(ctx context.Context, lease clientv3.LeaseID, limit time.Duration) error {
	c.abandoned.Store(int64(lease))
	_, err := ask(ctx, c, limit, func(ctx context.Context, client *clientv3.Client) (any, error) {
		return client.Revoke(ctx, lease)
	})
	_, refused := errors.AsType[refusal](err)
	if err != nil && !refused {
		return err
	}
	c.abandoned.Store(int64(clientv3.NoLease))
	return nil
}

// keepAlive renews the lease through one member. Whether the lease still holds is for the poll to say.
func (l *Lead) keepAlive(m *member) {
	for l.held.Err() == nil && m.broken == nil {
		l.renewUntilFailure(m)
		daemon.Sleep(l.held, pollInterval)
	}
}

func (l *Lead) renewUntilFailure(m *member) {
	ctx, cancel := context.WithCancel(l.held)
	defer cancel()
	watchdog := time.AfterFunc(renewalTime, cancel)
	defer watchdog.Stop()
	stream, err := etcdserverpb.NewLeaseClient(m.client.ActiveConnection()).LeaseKeepAlive(ctx)
	for err == nil {
		watchdog.Reset(renewalTime)
		// A failure to send shows in what is received.
		_ = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(l.lease)})
		_, err = stream.Recv()
		watchdog.Stop()
		if err == nil {
			daemon.Sleep(ctx, m.settings.Lease/4)
		}
	}
}

// enter joins the queue.
func (l *Lead) enter(ctx context.Context, name string) error {
	absent := clientv3.Compare(clientv3.CreateRevision(l.key), "=", 0)
	join := clientv3.OpPut(l.key, name, clientv3.WithLease(l.lease))
	read := clientv3.OpGet(l.key)
	response, err := l.transact(ctx, l.cluster.settings.timeout(), []clientv3.Cmp{absent}, ops(join, read), ops(read))
	if err != nil {
		return err
	}
	l.Term = response.Responses[len(response.Responses)-1].GetResponseRange().Kvs[0].CreateRevision
	return nil
}

func (l *Lead) awaitTurn(ctx context.Context, follow func(leader string)) error {
	for followed := int64(0); ; daemon.Sleep(ctx, pollInterval) {
		first, err := l.poll(ctx)
		if err != nil || first.term == l.Term {
			return err
		}
		if first.term != followed {
			followed = first.term
			follow(first.name)
		}
	}
}

// hold ends the lead when the lease has gone, or etcd has.
func (l *Lead) hold() {
	every(l.held, pollInterval, func() {
		_, err := l.poll(l.held)
		if err != nil {
			l.end(err)
		}
	})
}

// candidate is a controller in the queue.
type candidate struct {
	name string
	term int64
	// asked is when the request went out that found it first.
	asked time.Time
	// followers is how many wait behind it.
	followers int
}

// poll returns the controller that leads, or ErrDeposed if this one has lost its place. It is a linearizable read,
// which a member that is cut off cannot answer from what it last knew.
func (l *Lead) poll(ctx context.Context) (candidate, error) {
	settings := l.cluster.settings
	var none candidate
	read := func(ctx context.Context, client *clientv3.Client) (candidate, error) {
		asked := time.Now()
		oldestFirst := clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)
		queue, err := client.Get(ctx, settings.electionPrefix(), clientv3.WithPrefix(), oldestFirst)
		if err != nil {
			return none, err
		}
		for _, pair := range queue.Kvs {
			if string(pair.Key) == l.key && pair.CreateRevision == l.Term {
				first := queue.Kvs[0]
				return candidate{string(first.Value), first.CreateRevision, asked, len(queue.Kvs) - 1}, nil
			}
		}
		return none, nil
	}
	first, err := ask(ctx, l.cluster, settings.timeout(), read)
	if err != nil {
		return none, err
	}
	if first == none {
		return none, ErrDeposed
	}
	l.seen.Store(&first)
	return first, nil
}

// Standbys counts the other controllers that are ready to lead.
func (l *Lead) Standbys() int { return l.seen.Load().followers }

// InDoubt says that etcd has been silent for so long that another controller may lead by now.
func (l *Lead) InDoubt() bool { return time.Since(l.seen.Load().asked) > l.cluster.settings.Lease }

// Confirm implements Store. It asks again if the answer has aged on its way, as when this process was frozen.
func (l *Lead) Confirm(ctx context.Context) error {
	ctx, cancel := l.whileHeld(ctx)
	defer cancel()
	for {
		first, err := l.poll(ctx)
		if err != nil || time.Since(first.asked) < l.cluster.settings.Lease/2 {
			return err
		}
	}
}

// Context ends when the lead does, with the reason as its cause.
func (l *Lead) Context() context.Context { return l.held }

// Resign lets the next controller lead at once. Call it when no more orders can go out, even if the lead has ended.
func (l *Lead) Resign() {
	l.resigned.Do(func() {
		l.end(ErrDeposed)
		_ = l.cluster.revoke(l.cluster.ctx, l.lease, resignTime)
		l.running.Wait()
	})
}

// whileHeld ends with the lead, if not before.
func (l *Lead) whileHeld(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(l.held)
	stop := context.AfterFunc(parent, func() { cancel(context.Cause(parent)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
