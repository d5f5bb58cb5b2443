// Package database opens Lightpath's SQLite files, and brings their schemas up to date.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// The files that are not ours to change.
var (
	ErrTooNew  = errors.New("written by a later release of Lightpath")
	ErrForeign = errors.New("it is a database of something else")
)

// IsFull says that an error is, or may well be, for lack of space. The file is as it was.
func IsFull(err error) bool {
	failure, ofSQLite := errors.AsType[*sqlite.Error](err)
	if !ofSQLite {
		return false
	}
	codes := []int{sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE}
	return slices.Contains(codes, failure.Code())
}

// Schema is one kind of file.
type Schema struct {
	// ID is its application_id.
	ID int
	// Migrations[i] takes it from version i to i+1. Released entries never change.
	Migrations []string
	// Options are the driver's, as a URL's query.
	Options string
}

// Open opens or creates a file. It writes nothing to one that is up to date.
func (s Schema) Open(ctx context.Context, path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: s.Options}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	err = InTransaction(ctx, db, func(tx *sql.Tx) error { return s.migrate(ctx, tx) })
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

func (s Schema) migrate(ctx context.Context, tx *sql.Tx) error {
	var version, id, tables int
	const query = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, " +
		"pragma_application_id"
	err := tx.QueryRowContext(ctx, query).Scan(&version, &id, &tables)
	switch {
	case err != nil:
		return err
	case tables > 0 && (id != s.ID || version < 1):
		return ErrForeign
	case version > len(s.Migrations) || version < 0:
		return fmt.Errorf("schema %d was %w", version, ErrTooNew)
	}
	for i, migration := range s.Migrations[version:] {
		_, err := tx.ExecContext(ctx,
			fmt.Sprintf("%s; PRAGMA application_id = %d; PRAGMA user_version = %d", migration, s.ID, version+i+1))
		if err != nil {
			return err
		}
	}
	return nil
}

// InTransaction keeps all of some work, or none.
func InTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	err = work(tx)
	if err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// Source is a database, or a transaction in one.
type Source interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Each calls take for each row of a query, once the row has been scanned into the columns.
func Each(ctx context.Context, db Source, columns []any, take func() error, query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		err := rows.Scan(columns...)
		if err != nil {
			return err
		}
		err = take()
		if err != nil {
			return err
		}
	}
	return rows.Err()
}
