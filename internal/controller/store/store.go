// Package store keeps the controller's records: in SQLite for one controller, or in etcd for several.
package store

import (
	"context"

	"lightpath/internal/controller/record"
)

// Store is safe for concurrent use.
type Store interface {
	Load(ctx context.Context) ([]record.Record, error)
	// Write returns once a change would outlast a power cut.
	Write(ctx context.Context, change record.Change) error
	// Probe fails if a Write would. It changes no record.
	Probe(ctx context.Context) error
	// Confirm fails unless this controller may still act on the records.
	Confirm(ctx context.Context) error
}
