package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"lightpath/internal/controller/record"
	"lightpath/internal/database"
)

const (
	etcdVersion = "1"
	// etcd takes 128 operations in a transaction, counted along any one path of nested ones.
	nestedSize = 64
)

// ErrDeposed means that another controller may lead by now.
var ErrDeposed = errors.New("this controller has lost its lease")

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

// Lead is the Store of a controller that has been elected. Each of its operations holds only while the lease does.
type Lead struct {
	// Term is higher than that of any earlier leader.
	Term int64
	// Fresh says that no controller has stored anything yet. It is set by Load.
	Fresh bool

	etcd   Etcd
	client *clientv3.Client
	held   context.Context
	fence  clientv3.Cmp
	// Resign gives the lead up at once, and frees all that it holds.
	Resign func()
}

func (e Etcd) connect() (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: e.Endpoints, TLS: e.TLS, Username: e.User, Password: e.Password, DialTimeout: e.Lease, Logger: zap.NewNop(),
	})
}

func (e Etcd) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("etcd at %s does not answer", strings.Join(e.Endpoints, ", "))
	} else if err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	return nil
}

// Check reads from etcd, and changes nothing.
func (e Etcd) Check(ctx context.Context) error {
	client, err := e.connect()
	if err != nil {
		return e.explain(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, e.Lease)
	defer cancel()
	_, err = client.Get(ctx, e.Prefix+"/version")
	return e.explain(err)
}

// AwaitLead waits until this controller leads. Meanwhile it tells follow the name of each leader.
func (e Etcd) AwaitLead(ctx context.Context, name string, follow func(leader string)) (_ *Lead, err error) {
	lead := &Lead{etcd: e}
	if lead.client, err = e.connect(); err != nil {
		return nil, e.explain(err)
	}
	bounded, cancel := context.WithTimeout(ctx, e.Lease)
	defer cancel()
	lease, err := lead.client.Grant(bounded, int64(e.Lease.Seconds()))
	var session *concurrency.Session
	if err == nil {
		session, err = concurrency.NewSession(lead.client, concurrency.WithLease(lease.ID), concurrency.WithTTL(1))
	}
	if err != nil {
		_ = lead.client.Close()
		return nil, e.explain(err)
	}
	// Closing the client is the only sure way to end a campaign while etcd is out of reach.
	lead.Resign = sync.OnceFunc(func() { _, _ = session.Close(), lead.client.Close() })
	lead.held = session.Ctx()
	context.AfterFunc(lead.held, lead.Resign)
	defer context.AfterFunc(ctx, lead.Resign)()

	election := concurrency.NewElection(session, e.Prefix+"/leader")
	watching, stopWatching := context.WithCancel(lead.client.Ctx())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for leader := range election.Observe(watching) {
			if leader.Kvs[0].Lease != int64(lease.ID) {
				follow(string(leader.Kvs[0].Value))
			}
		}
	})
	err = election.Campaign(lead.client.Ctx(), name)
	stopWatching()
	if watcher.Wait(); err != nil {
		lead.Resign()
		return nil, fmt.Errorf("the connection to etcd at %s was lost", strings.Join(e.Endpoints, ", "))
	}
	lead.Term, lead.fence = election.Rev(), clientv3.Compare(clientv3.CreateRevision(election.Key()), "=", election.Rev())
	return lead, nil
}

// Context ends when the lead does.
func (l *Lead) Context() context.Context { return l.held }

// commit resigns when it cannot tell what became of a transaction. The next leader reads the truth.
func (l *Lead) commit(ctx context.Context, operations ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, l.etcd.Lease)
	defer cancel()
	response, err := l.client.Txn(ctx).If(l.fence).Then(operations...).Commit()
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return nil, l.etcd.explain(err)
	} else if err != nil || !response.Succeeded {
		l.Resign()
		return nil, cmp.Or(l.etcd.explain(err), ErrDeposed)
	}
	return response, nil
}

// Confirm implements Store.
func (l *Lead) Confirm(ctx context.Context) error {
	_, err := l.commit(ctx)
	return err
}

// Load implements Store.
func (l *Lead) Load(ctx context.Context) (records []record.Record, _ error) {
	prefix := l.etcd.Prefix + "/records/"
	response, err := l.commit(ctx, clientv3.OpGet(l.etcd.Prefix+"/version"), clientv3.OpGet(prefix, clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	version := response.Responses[0].GetResponseRange().Kvs
	if l.Fresh = len(version) == 0; !l.Fresh && string(version[0].Value) != etcdVersion {
		return nil, fmt.Errorf("what etcd has under %s was %w; run that release, or give this one another prefix", l.etcd.Prefix, database.ErrTooNew)
	}
	for _, pair := range response.Responses[1].GetResponseRange().Kvs {
		if records, err = record.Decode(records, strings.TrimPrefix(string(pair.Key), prefix), pair.Value); err != nil {
			return nil, fmt.Errorf("%w; remove %s with etcdctl", err, pair.Key)
		}
	}
	return records, nil
}

// Seed fills a Fresh store. If it is cut short, the store stays Fresh.
func (l *Lead) Seed(ctx context.Context, records []record.Record) error {
	for chunk := range slices.Chunk(records, record.MaxChange) {
		if err := l.Write(ctx, record.Change{Put: chunk}); err != nil {
			return err
		}
	}
	_, err := l.commit(ctx, clientv3.OpPut(l.etcd.Prefix+"/version", etcdVersion))
	return err
}

// Write implements Store.
func (l *Lead) Write(ctx context.Context, change record.Change) error {
	values, err := change.Encode()
	if err != nil || len(values) == 0 {
		return err
	}
	var operations, nested []clientv3.Op
	for key, value := range values {
		if key = l.etcd.Prefix + "/records/" + key; value == nil {
			operations = append(operations, clientv3.OpDelete(key))
		} else {
			operations = append(operations, clientv3.OpPut(key, string(value)))
		}
	}
	for chunk := range slices.Chunk(operations, nestedSize) {
		nested = append(nested, clientv3.OpTxn(nil, chunk, nil))
	}
	_, err = l.commit(ctx, nested...)
	return err
}
