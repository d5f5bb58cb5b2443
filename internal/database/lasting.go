package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// smallestFile is one page of the smallest size. SQLite takes some shorter files for a new database.
const smallestFile = 512

const header = "SQLite format 3\x00"

// The ways in which OpenLasting fails, and Open does not.
var (
	ErrCut     = errors.New("it has been cut")
	ErrNotMade = errors.New("it cannot be made")
)

// OpenLasting is Open for a file whose loss must be noticed. Only one process may call it while the file is missing.
func (s Schema) OpenLasting(ctx context.Context, path string) (*sql.DB, error) {
	err := CheckNotCut(path)
	if err != nil {
		return nil, err
	}
	// SQLite makes the file that a link points to.
	_, err = os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = s.create(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotMade, err)
		}
	}
	return s.Open(ctx, path)
}

// CheckNotCut fails only with ErrCut.
func CheckNotCut(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() >= smallestFile {
		return nil
	}
	// SQLite refuses a short file of some other kind by itself, unless it has a single byte.
	start, _ := os.ReadFile(path)
	size := min(len(start), len(header))
	if size > 1 && string(start[:size]) != header[:size] {
		return nil
	}
	return fmt.Errorf("%w to %d bytes", ErrCut, info.Size())
}

// create gives the file its name only when it is whole, so that an empty one always means a loss.
func (s Schema) create(ctx context.Context, path string) error {
	draft := path + "-draft"
	for _, stale := range []string{draft, draft + "-wal", draft + "-shm", draft + "-journal", path + "-shm"} {
		_ = os.Remove(stale)
	}
	// The log of a database that was moved away must not be played into this one.
	for _, log := range []string{path + "-wal", path + "-journal"} {
		err := os.Rename(log, log+".old")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	db, err := s.Open(ctx, draft)
	if err != nil {
		return err
	}
	// Closing moves the log into the file, and does not say if that fails.
	_, err = db.ExecContext(ctx, "PRAGMA journal_mode = DELETE")
	err = errors.Join(err, db.Close())
	if err != nil {
		return err
	}
	return os.Rename(draft, path)
}
