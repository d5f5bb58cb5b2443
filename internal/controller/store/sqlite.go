package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	"lightpath/internal/controller/record"
	"lightpath/internal/database"
)

// FileName is the database's name in the state directory.
const FileName = "controller.db"

var schema = database.Schema{
	ID:         0x4c504354,
	Migrations: []string{`CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID`},
	// A record must be on disk before its circuit is ordered, or a power cut would orphan the circuit.
	Options: "_pragma=busy_timeout(2000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)",
}

// SQLite is the Store of a controller that works alone.
type SQLite struct{ db *sql.DB }

// Open opens or creates the database, and brings its schema up to date.
func Open(ctx context.Context, stateDir string) (*SQLite, error) {
	path := filepath.Join(stateDir, FileName)
	db, err := schema.Open(ctx, path)
	if errors.Is(err, database.ErrTooNew) {
		return nil, fmt.Errorf("%s: %w; run that release, or give this one another state_dir", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it, or move it away and remove its circuits on the switch by hand", path, err)
	}
	return &SQLite{db}, nil
}

// Load implements Store.
func (s *SQLite) Load(ctx context.Context) (records []record.Record, _ error) {
	var key string
	var value []byte
	err := database.Each(ctx, s.db, []any{&key, &value}, func() (err error) {
		records, err = record.Decode(records, key, value)
		return err
	}, "SELECT key, value FROM records")
	return records, err
}

// Write implements Store.
func (s *SQLite) Write(ctx context.Context, change record.Change) error {
	values, err := change.Encode()
	if err != nil || len(values) == 0 {
		return err
	}
	return database.InTransaction(ctx, s.db, func(tx *sql.Tx) (err error) {
		for key, value := range values {
			if value == nil {
				_, err = tx.ExecContext(ctx, "DELETE FROM records WHERE key = ?", key)
			} else {
				_, err = tx.ExecContext(ctx, "REPLACE INTO records VALUES (?, ?)", key, string(value))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Confirm implements Store. The lock on the state directory keeps other controllers away.
func (*SQLite) Confirm(context.Context) error { return nil }

// Close closes the database.
func (s *SQLite) Close() error { return s.db.Close() }
