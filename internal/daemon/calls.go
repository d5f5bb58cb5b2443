package daemon

import (
	"context"
	"time"
)

// Calls carries functions to a daemon's main loop, which alone may touch its state.
type Calls chan func()

// Post hands the loop a function, unless the context ends first.
func (c Calls) Post(ctx context.Context, function func()) {
	select {
	case c <- function:
	case <-ctx.Done():
	}
}

// Ask runs a function in the main loop, and waits for its result.
func Ask[T any](ctx context.Context, calls Calls, function func() T) (none T, err error) {
	result := make(chan T, 1)
	calls.Post(ctx, func() { result <- function() })
	select {
	case value := <-result:
		return value, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Sleep waits for some time, or until the context ends.
func Sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
