package store

import (
	"context"
	"crypto/rand"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Endpoints that were never joined into one cluster would give a fabric two leaders. etcd's own cluster id does not
// tell them apart: all that are started with the default settings have the same. So each cluster gets a random key.
var errApart = errors.New("is not in one cluster with the other endpoints")

func (e Etcd) identityKey() string { return e.Prefix + "/cluster" }

// identify succeeds only through a member that is in touch with most others.
func (m *member) identify(ctx context.Context) error {
	if m.broken != nil {
		return m.broken
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), electionTime)
	defer cancel()
	key := m.settings.identityKey()
	for {
		found, err := m.client.Get(ctx, key)
		if err != nil {
			return err
		}
		if len(found.Kvs) > 0 {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.identity = string(found.Kvs[0].Value)
			return nil
		}
		absent := clientv3.Compare(clientv3.Version(key), "=", 0)
		_, err = m.client.Txn(ctx).If(absent).Then(clientv3.OpPut(key, rand.Text())).Commit()
		if err != nil {
			return err
		}
	}
}

func (m *member) knownIdentity() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.identity
}

// isApart says that another cluster has at least as many of the endpoints as this member's has.
func (c *Cluster) isApart(m *member) bool {
	own := m.knownIdentity()
	if own == "" {
		return false
	}
	counts := map[string]int{own: 1}
	for _, other := range c.members {
		if other != m {
			counts[other.knownIdentity()]++
		}
	}
	for identity, count := range counts {
		if identity != "" && identity != own && count >= counts[own] {
			return true
		}
	}
	return false
}

// admit fails for a member whose answers must not be believed.
func (c *Cluster) admit(ctx context.Context, m *member) error {
	if m.knownIdentity() == "" {
		err := m.identify(ctx)
		if err != nil {
			return err
		}
	}
	if c.isApart(m) {
		return errApart
	}
	return nil
}
