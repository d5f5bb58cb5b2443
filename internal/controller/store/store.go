// Package store keeps the controller's records in SQLite, so that a restarted controller knows which circuits are its own.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // The driver.

	"lightpath/internal/schedule"
)

// FileName is the database's name in the state directory.
const FileName = "controller.db"

// migrations[i] takes the schema from version i to i+1. Released entries never change.
var migrations = []string{
	`CREATE TABLE circuits (
		switch     TEXT    NOT NULL,
		port_a     INTEGER NOT NULL,
		port_b     INTEGER NOT NULL,
		ordered_at TEXT    NOT NULL,
		PRIMARY KEY (switch, port_a, port_b),
		CHECK (port_a < port_b)
	) STRICT`,
}

// Store is the open database. It is safe for concurrent use.
type Store struct{ db *sql.DB }

// Open opens or creates the database, and brings its schema up to date.
func Open(ctx context.Context, stateDir string) (*Store, error) {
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
	store := &Store{db}
	if err := store.inTransaction(ctx, func(tx *sql.Tx) error { return migrate(ctx, tx) }); err != nil {
		_ = db.Close()
		if errors.Is(err, errTooNew) {
			return nil, fmt.Errorf("%s: %w; run that release, or give this one another state_dir", path, err)
		}
		return nil, fmt.Errorf("%s: %w; restore it, or move it away and remove its circuits on the switch by hand", path, err)
	}
	return store, nil
}

var errTooNew = errors.New("written by a later release of Lightpath")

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

func (s *Store) inTransaction(ctx context.Context, work func(*sql.Tx) error) error {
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

// Circuits lists the recorded circuits, with the time at which each was ordered.
func (s *Store) Circuits(ctx context.Context) (map[schedule.Circuit]time.Time, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT switch, port_a, port_b, ordered_at FROM circuits")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	circuits := map[schedule.Circuit]time.Time{}
	for rows.Next() {
		var circuit schedule.Circuit
		var ordered string
		if err := rows.Scan(&circuit.Switch, &circuit.A, &circuit.B, &ordered); err != nil {
			return nil, err
		}
		if circuits[circuit], err = time.Parse(time.RFC3339, ordered); err != nil {
			return nil, err
		}
	}
	return circuits, rows.Err()
}

// Update forgets some circuits and then records others, all or none.
func (s *Store) Update(ctx context.Context, forget, record []schedule.Circuit, now time.Time) error {
	if len(forget)+len(record) == 0 {
		return nil
	}
	return s.inTransaction(ctx, func(tx *sql.Tx) error {
		for _, c := range forget {
			if _, err := tx.ExecContext(ctx, "DELETE FROM circuits WHERE switch = ? AND port_a = ? AND port_b = ?", c.Switch, c.A, c.B); err != nil {
				return err
			}
		}
		for _, c := range record {
			if _, err := tx.ExecContext(ctx, "REPLACE INTO circuits VALUES (?, ?, ?, ?)", c.Switch, c.A, c.B, now.UTC().Format(time.RFC3339)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }
