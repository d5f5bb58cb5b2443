package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/controller/record"
	"lightpath/internal/database"
)

const (
	etcdVersion = "1"
	// etcd takes 128 operations in a transaction. Of nested ones it adds up those along any one path, so three
	// levels of this size hold the largest change with room to spare.
	nestedSize = 32
	// seedSize keeps a write of records with the longest notes within etcd's 1.5 MiB.
	seedSize = 512
	// slowTime is how much longer than timeout a transaction may take, while etcd answers polls.
	slowTime = 10 * time.Second
)

func (e Etcd) versionKey() string    { return e.Prefix + "/version" }
func (e Etcd) recordsPrefix() string { return e.Prefix + "/records/" }

// Lead is the Store of a controller that has been elected. Each of its operations holds only while the lease does.
type Lead struct {
	// Term is higher than that of any earlier leader.
	Term int64
	// Fresh says that no controller has stored anything yet. It is set by Load.
	Fresh bool

	cluster *Cluster
	lease   clientv3.LeaseID
	// key is its place in the election.
	key      string
	held     context.Context
	end      context.CancelCauseFunc
	running  sync.WaitGroup
	resigned sync.Once

	// seen is what the last poll found.
	seen atomic.Pointer[candidate]

	writes struct {
		sync.Mutex
		// begun numbers the writes, and stored counts those that took effect.
		begun, stored int64
	}
}

func ops(operations ...clientv3.Op) []clientv3.Op { return operations }

func (l *Lead) transact(
	ctx context.Context, limit time.Duration, conditions []clientv3.Cmp, then, otherwise []clientv3.Op,
) (*clientv3.TxnResponse, error) {
	ctx, cancel := l.whileHeld(ctx)
	defer cancel()
	return ask(ctx, l.cluster, limit, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
	})
}

// fence holds while this controller leads.
func (l *Lead) fence() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(l.key), "=", l.Term)
}

func (l *Lead) limit() time.Duration { return l.cluster.settings.timeout() + slowTime }

// commit carries some operations out once, however many members are sent them. Each write also puts its number into
// a receipt, and holds only if the receipt is as the last write left it. So a copy finds that the work is done, and
// one that turns up late can undo nothing.
func (l *Lead) commit(ctx context.Context, operations ...clientv3.Op) error {
	l.writes.Lock()
	defer l.writes.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	l.writes.begun++
	number := strconv.FormatInt(l.writes.begun, 10)
	receipt := fmt.Sprintf("%s/receipt/%x", l.cluster.settings.Prefix, l.lease)
	conditions := []clientv3.Cmp{l.fence(), clientv3.Compare(clientv3.Version(receipt), "=", l.writes.stored)}
	write := append(ops(clientv3.OpPut(receipt, number, clientv3.WithLease(l.lease))), nest(operations)...)
	read := ops(clientv3.OpGet(receipt))

	response, err := l.transact(ctx, l.limit(), conditions, write, read)
	if err == nil && response.Succeeded {
		l.writes.stored++
		return nil
	}
	no, refused := errors.AsType[refusal](err)
	if refused {
		// etcd stores the write that fills its quota, and refuses it too.
		response, err = l.transact(ctx, l.limit(), nil, read, nil)
	}
	if err != nil {
		// What became of the write is not known. The next leader reads the truth.
		l.end(err)
		return err
	}
	if slices.ContainsFunc(pairsOf(response, 0), func(pair *mvccpb.KeyValue) bool {
		return string(pair.Value) == number
	}) {
		l.writes.stored++
		return nil
	}
	if refused {
		return no
	}
	l.end(ErrDeposed)
	return ErrDeposed
}

func pairsOf(response *clientv3.TxnResponse, operation int) []*mvccpb.KeyValue {
	return response.Responses[operation].GetResponseRange().Kvs
}

// nest makes any number of operations into a few.
func nest(operations []clientv3.Op) []clientv3.Op {
	for len(operations) > nestedSize {
		var groups []clientv3.Op
		for group := range slices.Chunk(operations, nestedSize) {
			groups = append(groups, clientv3.OpTxn(nil, group, nil))
		}
		operations = groups
	}
	return operations
}

// Load implements Store.
func (l *Lead) Load(ctx context.Context) (records []record.Record, _ error) {
	settings := l.cluster.settings
	read := ops(clientv3.OpGet(settings.versionKey()), clientv3.OpGet(settings.recordsPrefix(), clientv3.WithPrefix()))
	response, err := l.transact(ctx, l.limit(), []clientv3.Cmp{l.fence()}, read, nil)
	if err != nil {
		return nil, err
	}
	if !response.Succeeded {
		return nil, ErrDeposed
	}
	version := pairsOf(response, 0)
	l.Fresh = len(version) == 0
	if !l.Fresh && string(version[0].Value) != etcdVersion {
		const remedy = "run that release, or give this one another prefix"
		return nil, fmt.Errorf("what etcd has under %s was %w; %s", settings.Prefix, database.ErrTooNew, remedy)
	}
	for _, pair := range pairsOf(response, 1) {
		records, err = record.Decode(records, strings.TrimPrefix(string(pair.Key), settings.recordsPrefix()), pair.Value)
		if err != nil {
			return nil, fmt.Errorf("%w; remove %s with etcdctl", err, pair.Key)
		}
	}
	return records, nil
}

// HasRecords says that a leader is known to have stored some under the prefix.
func (c *Cluster) HasRecords(ctx context.Context) bool {
	read := func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
		return client.Get(ctx, c.settings.versionKey())
	}
	version, err := ask(ctx, c, 2*hedgeTime, read)
	return err == nil && len(version.Kvs) > 0
}

// Seed fills a Fresh store. If it is cut short, the store stays Fresh.
func (l *Lead) Seed(ctx context.Context, records []record.Record) error {
	for chunk := range slices.Chunk(records, seedSize) {
		err := l.Write(ctx, record.Change{Put: chunk})
		if err != nil {
			return err
		}
	}
	return l.commit(ctx, clientv3.OpPut(l.cluster.settings.versionKey(), etcdVersion))
}

// Write implements Store.
func (l *Lead) Write(ctx context.Context, change record.Change) error {
	values, err := change.Encode()
	if err != nil || len(values) == 0 {
		return err
	}
	var operations []clientv3.Op
	for key, value := range values {
		key = l.cluster.settings.recordsPrefix() + key
		if value == nil {
			operations = append(operations, clientv3.OpDelete(key))
		} else {
			operations = append(operations, clientv3.OpPut(key, string(value)))
		}
	}
	return l.commit(ctx, operations...)
}

// Probe implements Store.
func (l *Lead) Probe(ctx context.Context) error { return l.commit(ctx) }
