package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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
type SQLite struct {
	db   *sql.DB
	path string
}

// Open opens or creates the database, and brings its schema up to date. The caller holds the state directory.
func Open(ctx context.Context, stateDir string) (*SQLite, error) {
	s := &SQLite{path: filepath.Join(stateDir, FileName)}
	var err error
	s.db, err = schema.OpenLasting(ctx, s.path)
	switch {
	case errors.Is(err, database.ErrTooNew):
		return nil, fmt.Errorf("%s: %w; run that release, or give this one another state_dir", s.path, err)
	case errors.Is(err, database.ErrCut):
		return nil, s.cut(err)
	case errors.Is(err, database.ErrNotMade):
		return nil, fmt.Errorf("%s: %w; check the directory's permissions and free space", s.path, err)
	case database.IsFull(err):
		return nil, fmt.Errorf("%s: %w; free some space on that disk", s.path, err)
	case err != nil:
		return nil, s.damaged(err)
	}
	return s, nil
}

// CheckFile finds a database that has been cut, without opening it.
func CheckFile(stateDir string) error {
	s := &SQLite{path: filepath.Join(stateDir, FileName)}
	err := database.CheckNotCut(s.path)
	if err != nil {
		return s.cut(err)
	}
	return nil
}

func (s *SQLite) cut(cause error) error {
	return s.damaged(fmt.Errorf("%w, and has lost its pins and bookings", cause))
}

func (s *SQLite) damaged(cause error) error {
	const remedy = "restore it, or move it away and remove its circuits on the switch by hand"
	return fmt.Errorf("%s: %w; %s", s.path, cause, remedy)
}

// Load implements Store.
func (s *SQLite) Load(ctx context.Context) (records []record.Record, _ error) {
	var key string
	var value []byte
	take := func() (err error) {
		records, err = record.Decode(records, key, value)
		return err
	}
	err := database.Each(ctx, s.db, []any{&key, &value}, take, "SELECT key, value FROM records")
	if err != nil {
		return nil, s.damaged(err)
	}
	return records, nil
}

// Write implements Store.
func (s *SQLite) Write(ctx context.Context, change record.Change) error {
	values, err := change.Encode()
	if err != nil || len(values) == 0 {
		return err
	}
	err = s.write(ctx, values)
	if err == nil && len(record.Only[record.Booking](slices.Concat(change.Put, change.Drop))) > 0 {
		// SQLite cannot tell that its log has been lost, so bookings go on into the file itself.
		// If that fails, the log still has them.
		_, _ = s.db.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
	}
	return err
}

// write deletes the keys whose value is nil.
func (s *SQLite) write(ctx context.Context, values map[string][]byte) error {
	err := database.InTransaction(ctx, s.db, func(tx *sql.Tx) (err error) {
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
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

// Probe implements Store. It writes more than most changes do, under a kind that is no record's.
func (s *SQLite) Probe(ctx context.Context) error {
	// SQLite would go on writing to the log of a file that is lost.
	err := CheckFile(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	const key, size = "probe/space", 64 << 10
	err = s.write(ctx, map[string][]byte{key: []byte(strings.Repeat("0", size))})
	if err != nil {
		return err
	}
	return s.write(ctx, map[string][]byte{key: nil})
}

// Confirm implements Store. The lock on the state directory keeps other controllers away.
func (*SQLite) Confirm(context.Context) error { return nil }

// Close closes the database.
func (s *SQLite) Close() error { return s.db.Close() }
