package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/daemon"
)

const (
	// hedgeTime is how long one member has to answer before the next is asked too.
	hedgeTime = 250 * time.Millisecond
	// electionTime is how long etcd's members take to elect a leader of their own, with the default settings.
	electionTime = 2 * time.Second
)

// Etcd says where controllers meet.
type Etcd struct {
	Endpoints      []string
	TLS            *tls.Config
	User, Password string
	// Prefix starts all keys of one fabric.
	Prefix string
	// Lease is how long a leader may be silent, in whole seconds.
	Lease time.Duration
}

// timeout is how long etcd may give no answer at all before it counts as lost.
func (e Etcd) timeout() time.Duration { return e.Lease + electionTime }

// Cluster has a connection to each member of etcd. The library's client would deal requests out among them in turn,
// and so send every third one to a member that has gone silent.
type Cluster struct {
	settings Etcd
	members  []*member
	// preferred is the member that answered last.
	preferred atomic.Int32
	// abandoned is a lease of ours that could not be revoked. It may still hold the first place in the election.
	abandoned atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Connect returns at once. The members are reached, and watched, until Close.
func (e Etcd) Connect() *Cluster {
	c := &Cluster{settings: e}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, endpoint := range e.Endpoints {
		m := newMember(c.ctx, e, endpoint)
		c.members = append(c.members, m)
		c.running.Go(m.monitor)
	}
	return c
}

// Close must follow the Resign of any Lead.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
	for _, m := range c.members {
		m.close()
	}
}

// Outage is a member that cannot be used, and the reason.
type Outage struct {
	Endpoint string `json:"endpoint"`
	Reason   string `json:"reason"`
}

// Outages lists the members that have failed for some seconds, or have never worked.
func (c *Cluster) Outages() (outages []Outage) {
	for _, m := range c.members {
		reason := m.outage(time.Now())
		if c.isApart(m) {
			reason = describe(errApart)
		}
		if reason != "" {
			outages = append(outages, Outage{m.endpoint, reason})
		}
	}
	return outages
}

// unusable words what each member did in place of an answer. A failure is nil for one that was silent.
func (e Etcd) unusable(failures []error) error {
	reasons := make([]string, len(failures))
	for i, err := range failures {
		reasons[i] = describe(err)
	}
	if len(slices.Compact(slices.Clone(reasons))) == 1 {
		subject := "etcd at " + e.Endpoints[0]
		if len(e.Endpoints) > 1 {
			subject = "each member of etcd (" + strings.Join(e.Endpoints, ", ") + ")"
		}
		return fmt.Errorf("%s %s", subject, reasons[0])
	}
	for i, endpoint := range e.Endpoints {
		reasons[i] = endpoint + " " + reasons[i]
	}
	return errors.New("etcd at " + strings.Join(reasons, ", and "))
}

// request must do no harm if it is carried out several times, or long after it was given up.
type request[T any] func(context.Context, *clientv3.Client) (T, error)

// ask returns the first answer of any member, or a refusal. Until then it asks one more every hedgeTime, round and
// round, since etcd loses the requests that it has passed to a leader of its own that fails.
func ask[T any](ctx context.Context, c *Cluster, limit time.Duration, do request[T]) (none T, _ error) {
	type answer struct {
		member int
		value  T
		err    error
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers := make(chan answer)
	try := func(member int) {
		m := c.members[member]
		got := answer{member: member, err: c.admit(bounded, m)}
		if got.err == nil {
			got.value, got.err = do(clientv3.WithRequireLeader(bounded), m.client)
		}
		select {
		case answers <- got:
		case <-bounded.Done():
		}
	}

	began := time.Now()
	first := int(c.preferred.Load())
	failures := make([]error, len(c.members))
	next := time.NewTimer(0)
	defer next.Stop()
	for tries := 0; bounded.Err() == nil; {
		select {
		case <-bounded.Done():
		case <-next.C:
			member := (first + tries) % len(c.members)
			tries++
			go try(member)
			// An etcd that is only slow gets fewer copies as time goes on.
			next.Reset(max(hedgeTime, time.Since(began)/8))
		case got := <-answers:
			if got.err == nil {
				c.preferred.Store(int32(got.member))
				return got.value, nil
			}
			if IsRefusal(got.err) {
				return none, refusal{got.err}
			}
			failures[got.member] = got.err
			if tries < len(c.members) {
				next.Reset(0)
			}
		}
	}
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	return none, c.settings.unusable(failures)
}

// every calls a function at an interval, at first after one, until the context ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for daemon.Sleep(ctx, interval); ctx.Err() == nil; {
		began := time.Now()
		do()
		daemon.Sleep(ctx, interval-time.Since(began))
	}
}
