package store

import (
	"context"
	"errors"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// login keeps a token for one member. The library's own way does not work with etcd 3.4: it sends its stale token
// along with each new login, which etcd refuses for that, again and again.
type login struct {
	request *etcdserverpb.AuthenticateRequest
	// token is nil before the first login, and empty if etcd has logins turned off.
	token atomic.Pointer[string]
	// busy is full during a login. Each costs etcd a bcrypt.
	busy chan struct{}
}

func newLogin(user, password string) *login {
	return &login{
		request: &etcdserverpb.AuthenticateRequest{Name: user, Password: password},
		busy:    make(chan struct{}, 1),
	}
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (l *login) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	request, _ := credentials.RequestInfoFromContext(ctx)
	token := l.token.Load()
	if token == nil || *token == "" || request.Method == etcdserverpb.Auth_Authenticate_FullMethodName {
		return map[string]string{}, nil
	}
	return map[string]string{rpctypes.TokenFieldNameGRPC: *token}, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (*login) RequireTransportSecurity() bool { return false }

// intercept logs in before the first request, and for one that is refused for its token.
func (l *login) intercept(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if method == etcdserverpb.Auth_Authenticate_FullMethodName {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	token := l.token.Load()
	if token != nil {
		err := invoke(ctx, method, request, reply, conn, options...)
		if !isStale(*token, rpctypes.Error(err)) {
			return err
		}
	}
	err := l.replace(ctx, conn, token)
	if err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// isStale says that a token has expired, or that etcd has restarted, or changed its users, since the login.
func isStale(token string, err error) bool {
	if token == "" {
		// With a client certificate, etcd takes the name in that for the user.
		return errors.Is(err, rpctypes.ErrUserEmpty) || errors.Is(err, rpctypes.ErrPermissionDenied)
	}
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision)
}

// replace logs in, unless another request has done so meanwhile.
func (l *login) replace(ctx context.Context, conn *grpc.ClientConn, stale *string) error {
	select {
	case l.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-l.busy }()
	if l.token.Load() != stale {
		return nil
	}
	response, err := etcdserverpb.NewAuthClient(conn).Authenticate(ctx, l.request)
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		return err
	}
	l.token.Store(new(response.GetToken()))
	return nil
}
