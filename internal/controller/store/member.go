package store

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"lightpath/internal/daemon"
)

const (
	// keepaliveTime is the shortest that gRPC allows. A connection is made anew once a ping, or any data, has gone
	// without an answer for keepaliveTimeout.
	keepaliveTime    = 10 * time.Second
	keepaliveTimeout = 3 * time.Second

	monitorInterval = time.Second
	// outageTime is longer than the working members are at a loss when etcd's own leader fails.
	outageTime = electionTime + 2*monitorInterval
	// RefusalPause spares etcd the work of checking a wrong password every second.
	RefusalPause = 5 * time.Second
)

// member is the connection to one member of etcd.
type member struct {
	settings Etcd
	endpoint string
	// ctx ends the connection.
	ctx context.Context

	// client is nil if it could not even be set up, and broken then says why.
	client *clientv3.Client
	broken error

	mu sync.Mutex
	// worked is when the monitor last had an answer, and failure what it has had since.
	worked  time.Time
	failure error
	// identity tells its cluster from others. It is empty until the member has answered.
	identity string
}

// newMember returns at once. The connection is made, and made anew, as requests need it.
func newMember(ctx context.Context, settings Etcd, endpoint string) *member {
	// By default gRPC would come to wait two minutes between attempts.
	reconnect := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: hedgeTime, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
		MinConnectTimeout: keepaliveTimeout,
	}
	options := []grpc.DialOption{grpc.WithConnectParams(reconnect), grpc.WithChainUnaryInterceptor(failFast)}
	if settings.User != "" {
		l := newLogin(settings.User, settings.Password)
		options = append(options, grpc.WithPerRPCCredentials(l), grpc.WithChainUnaryInterceptor(l.intercept))
	}
	m := &member{settings: settings, endpoint: endpoint, ctx: ctx}
	m.client, m.broken = clientv3.New(clientv3.Config{
		Context:              ctx,
		Endpoints:            []string{endpoint},
		TLS:                  settings.TLS,
		DialKeepAliveTime:    keepaliveTime,
		DialKeepAliveTimeout: keepaliveTimeout,
		// The library counts the first try too.
		MaxUnaryRetries: 1,
		DialOptions:     options,
		Logger:          zap.NewNop(),
	})
	return m
}

// failFast has a request fail with the reason that there is no connection. The library would have it wait for one.
func failFast(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

func (m *member) close() {
	if m.client != nil {
		_ = m.client.Close()
	}
}

// monitor keeps the connection ready, and finds a member that has failed before a second one does.
func (m *member) monitor() {
	for m.ctx.Err() == nil {
		err := m.identify(m.ctx)
		m.mu.Lock()
		m.failure = err
		if err == nil {
			m.worked = time.Now()
		}
		m.mu.Unlock()
		if IsRefusal(err) {
			daemon.Sleep(m.ctx, RefusalPause)
		}
		daemon.Sleep(m.ctx, monitorInterval)
	}
}

// outage is empty unless the member cannot be used.
func (m *member) outage(now time.Time) (reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure == nil || now.Sub(m.worked) < outageTime {
		return ""
	}
	return describe(m.failure)
}
