package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	_ "modernc.org/sqlite" // The driver.

	"lightpath/internal/controller/record"
)

// FileName is the database's name in the state directory.
const FileName = "controller.db"

// migrations[i] takes the schema from version i to i+1. Released entries never change.
var migrations = []string{
	`CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID`,
}

// SQLite is the Store of a controller that works alone.
type SQLite struct{ db *sql.DB }

// Open opens or creates the database, and brings its schema up to date.
func Open(ctx context.Context, stateDir string) (*SQLite, error) {
	path, err := filepath.Abs(filepath.Join(stateDir, FileName))
	if err != nil {
		return nil, err
	}
	// A record must be on disk before its circuit is ordered, or a power cut would orphan the circuit.
	source := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(2000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	store := &SQLite{db}
	if err := store.inTransaction(ctx, func(tx *sql.Tx) error { return migrate(ctx, tx) }); err != nil {
		_ = db.Close()
		if errors.Is(err, errTooNew) {
			return nil, fmt.Errorf("%s: %w; run that release, or give this one another state_dir", path, err)
		}
		return nil, fmt.Errorf("%s: %w; restore it, or move it away and remove its circuits on the switch by hand", path, err)
	}
	return store, nil
}

func migrate(ctx context.Context, tx *sql.Tx) error {
	var version int
	if err := tx.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) || version < 0 {
		return fmt.Errorf("schema %d was %w", version, errTooNew)
	}
	for i, migration := range migrations[version:] {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s; PRAGMA user_version = %d", migration, version+i+1)); err != nil {
			return err
		}
	}
	return nil
}

func (s *SQLite) inTransaction(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// Load implements Store.
func (s *SQLite) Load(ctx context.Context) (records []record.Record, _ error) {
	rows, err := s.db.QueryContext(ctx, "SELECT key, value FROM records")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var key, value string
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		} else if records, err = record.Decode(records, key, []byte(value)); err != nil {
			return nil, err
		}
	}
	return records, rows.Err()
}

// Write implements Store.
func (s *SQLite) Write(ctx context.Context, change record.Change) error {
	values, err := change.Encode()
	if err != nil || len(values) == 0 {
		return err
	}
	return s.inTransaction(ctx, func(tx *sql.Tx) (err error) {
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
