package softswitch

import (
	"context"
	"crypto/subtle"
	"maps"
	"net/netip"
	"sync"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const (
	// The longest wait is under the driver's timeout, so that a wrong password is reported as one.
	firstLoginWait, longestLoginWait = time.Second, 4 * time.Second
	failureMemory                    = 10 * time.Minute
)

// gate slows guessing down. After a failure, it looks at no login from the same source for a while,
// however many connections that has. Other sources are not held up.
type gate struct {
	password string

	mu       sync.Mutex
	failures map[netip.Prefix]failure
}

type failure struct {
	count int
	until time.Time
}

// admit takes the zero address for the serial line.
func (g *gate) admit(ctx context.Context, from netip.Addr, user, password string) bool {
	source, _ := from.Prefix(min(from.BitLen(), 64)) // A host can use any address of its IPv6 network.
	for {
		admitted, judged, wait := g.try(time.Now(), source, user, password)
		if admitted {
			return true
		}
		daemon.Sleep(ctx, wait)
		if judged || ctx.Err() != nil {
			return false
		}
	}
}

func (g *gate) try(
	now time.Time, source netip.Prefix, user, password string,
) (admitted, judged bool, wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.failures, func(_ netip.Prefix, f failure) bool { return now.Sub(f.until) > failureMemory })
	last := g.failures[source]
	if now.Before(last.until) {
		return false, false, last.until.Sub(now)
	}
	if subtle.ConstantTimeCompare([]byte(user+"\n"+password), []byte("admin\n"+g.password)) == 1 {
		delete(g.failures, source)
		return true, true, 0
	}
	wait = fabric.Backoff(last.count+1, firstLoginWait, longestLoginWait)
	g.failures[source] = failure{last.count + 1, now.Add(wait)}
	return false, true, wait
}
