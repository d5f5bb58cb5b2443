package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"lightpath/internal/database"
)

// ErrDeposed means that another controller may lead by now.
var ErrDeposed = errors.New("this controller has lost its lease")

// refusals are the errors that every member would give, however often it were asked.
var refusals = map[error]string{
	rpctypes.ErrAuthFailed:       "refuses the user or the password",
	rpctypes.ErrUserEmpty:        "needs a login; set `user` and `password_file`",
	rpctypes.ErrPermissionDenied: "does not let this user read and write all keys under the `prefix`",
	rpctypes.ErrNoSpace:          "has used up its space quota",
	rpctypes.ErrTooManyOps:       "refuses so large a change, since its --max-txn-ops is below the default",
	rpctypes.ErrRequestTooLarge:  "refuses so large a change, because of its --max-request-bytes",
	rpctypes.ErrLeaseNotFound:    "has let this controller's lease run out",
}

// IsRefusal says that asking again soon, or asking another member, would not help.
func IsRefusal(err error) bool {
	known, ofEtcd := errors.AsType[rpctypes.EtcdError](err)
	return ofEtcd && refusals[known] != ""
}

// refusal is a definite no from etcd.
type refusal struct{ error }

func (r refusal) Error() string { return "etcd " + describe(r.error) }
func (r refusal) Unwrap() error { return r.error }

// describe completes a sentence that starts with a member's name. The words stay the same from one try to the next,
// so that a warning is logged once.
func describe(err error) string {
	known, ofEtcd := errors.AsType[rpctypes.EtcdError](err)
	switch {
	case IsRefusal(err):
		return refusals[known]
	case errors.Is(err, errApart):
		return errApart.Error()
	case errors.Is(err, rpctypes.ErrNoLeader):
		return "is cut off from most of its cluster"
	case ofEtcd:
		return "says: " + strings.TrimPrefix(known.Error(), "etcdserver: ")
	case err == nil || errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded:
		return "does not answer"
	}
	// gRPC keeps only the text of what went wrong with a connection.
	text := strings.TrimRight(status.Convert(err).Message(), `"`)
	_, untrusted, isUntrusted := strings.Cut(text, "x509: ")
	switch {
	case isUntrusted:
		untrusted, _, _ = strings.Cut(untrusted, ": current time")
		return "has a certificate that is not trusted (" + untrusted + ")"
	case strings.Contains(text, "remote error: tls:"):
		return "wants a client certificate that it trusts, as `cert_file`"
	case strings.Contains(text, "does not look like a TLS handshake"):
		return "does not speak https"
	case strings.Contains(text, "connection refused"):
		return "refuses the connection"
	case strings.Contains(text, "no such host") || strings.Contains(text, "lookup "):
		return "has a name that cannot be resolved"
	case strings.Contains(text, "EOF"), strings.Contains(text, "reset by peer"), strings.Contains(text, "broken pipe"):
		return "hangs up, as it does if only one side uses https, or if it wants a client certificate"
	case !slices.Contains([]codes.Code{codes.Unavailable, codes.Canceled, codes.Unknown}, status.Code(err)):
		return "says: " + text
	}
	return "does not answer"
}

// IsFull says that a write was refused for lack of space.
func IsFull(err error) bool { return database.IsFull(err) || errors.Is(err, rpctypes.ErrNoSpace) }
