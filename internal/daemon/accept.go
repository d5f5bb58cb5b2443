package daemon

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

// Accept serves up to limit connections at a time, each in a goroutine, until the context ends.
// It then closes them and waits.
func Accept(ctx context.Context, listener net.Listener, limit int, serve func(context.Context, net.Conn)) {
	listener = netutil.LimitListener(listener, limit)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors, until some connection ends.
			continue
		}
		serving.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			serve(ctx, conn)
		})
	}
}
