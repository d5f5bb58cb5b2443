package store

import (
	"context"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Check tries each member, and changes no key. It fails if none would let a controller lead, or if they are not one
// cluster.
func (e Etcd) Check(ctx context.Context) (outages []Outage, _ error) {
	members := make([]*member, len(e.Endpoints))
	failures := make([]error, len(e.Endpoints))
	var checks sync.WaitGroup
	for i, endpoint := range e.Endpoints {
		members[i] = newMember(ctx, e, endpoint)
		defer members[i].close()
		checks.Go(func() { failures[i] = members[i].checkRights(ctx) })
	}
	checks.Wait()

	var working []*member
	for i, err := range failures {
		if err == nil {
			working = append(working, members[i])
		} else {
			outages = append(outages, Outage{e.Endpoints[i], describe(err)})
		}
	}
	if len(working) == 0 {
		return outages, e.unusable(failures)
	}
	return outages, working[0].checkJoined(ctx, working[1:])
}

// checkRights relies on etcd checking the rights for both branches of a transaction, whichever it takes.
func (m *member) checkRights(ctx context.Context) error {
	if m.broken != nil {
		return m.broken
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), m.settings.timeout())
	defer cancel()
	never := clientv3.Compare(clientv3.Version(m.settings.versionKey()), "<", 0)
	write := clientv3.OpPut(m.settings.Prefix+"/receipt/check", "")
	read := clientv3.OpGet(m.settings.Prefix+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	_, err := m.client.Txn(ctx).If(never).Then(write).Else(read).Commit()
	return err
}

// checkJoined takes a lease, and looks for it through the others. The lease runs out by itself.
func (m *member) checkJoined(ctx context.Context, others []*member) error {
	if len(others) == 0 {
		return nil
	}
	timeout := m.settings.timeout()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lease, err := m.client.Grant(ctx, 2*int64(timeout.Seconds()))
	if err != nil {
		return fmt.Errorf("etcd at %s %s", m.endpoint, describe(err))
	}
	for _, other := range others {
		found, err := other.client.TimeToLive(ctx, lease.ID)
		if err != nil {
			return fmt.Errorf("etcd at %s %s", other.endpoint, describe(err))
		}
		if found.TTL < 0 {
			return fmt.Errorf("%s and %s are not members of one etcd cluster", m.endpoint, other.endpoint)
		}
	}
	return nil
}
