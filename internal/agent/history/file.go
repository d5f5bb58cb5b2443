package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"lightpath/internal/agent/tally"
	"lightpath/internal/daemon"
	"lightpath/internal/database"
)

// The file has a rollback journal. With a write-ahead log SQLite maps a file into memory, and a full disk would then
// kill the agent with SIGBUS. Times of transfers and faults are in milliseconds.
var schema = database.Schema{
	ID: 0x4c504148, // LPAH
	Options: "_pragma=busy_timeout(3000)&_pragma=journal_mode(truncate)" +
		"&_pragma=cache_size(-512)&_pragma=temp_store(memory)",
	Migrations: []string{`
		CREATE TABLE traffic (
			span INT, start INT, peer TEXT, guest TEXT, service TEXT, reason TEXT,
			moved INT, stayed INT, received INT, saved REAL, relayed INT, waited INT, primary_full REAL,
			PRIMARY KEY (span, start, peer, guest, service, reason)) STRICT, WITHOUT ROWID;
		CREATE TABLE transfers (
			start INT, flow TEXT, until INT, peer TEXT, guest TEXT, service TEXT,
			moved INT, stayed INT, route TEXT, reason TEXT,
			PRIMARY KEY (start, flow)) STRICT, WITHOUT ROWID;
		CREATE TABLE faults (
			start INT, port TEXT, peer TEXT, until INT, code TEXT, times INT, down REAL,
			PRIMARY KEY (start, port, peer)) STRICT, WITHOUT ROWID;
		CREATE TABLE last_batch (id INT) STRICT;
		INSERT INTO last_batch VALUES (0)`},
}

// Path is the file of the agent that has a state directory.
func Path(stateDir string) string { return filepath.Join(daemon.LastingDir(stateDir), "history.db") }

var errDamaged = errors.New("the file is damaged")

// withFile does some work in one transaction. The file is open only meanwhile, so users may move or remove it.
func withFile(ctx context.Context, path string, work func(*sql.Tx) error) (err error) {
	// SQLite is translated from C, and a file that leads it astray must not take the agent down.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		fault := recover()
		if fault != nil {
			err = fmt.Errorf("%w: %v", errDamaged, fault)
		}
	}()
	db, err := schema.Open(ctx, path)
	if err == nil {
		err = errors.Join(database.InTransaction(ctx, db, work), db.Close())
	}
	failure, ofSQLite := errors.AsType[*sqlite.Error](err)
	const primaryCode = 0xff
	// The plain error is that for a table or a column that is missing.
	damages := []int{sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}
	if errors.Is(err, database.ErrForeign) || (ofSQLite && slices.Contains(damages, failure.Code()&primaryCode)) {
		return errDamaged
	}
	return err
}

// Read returns the records that reach into some time: those of the file, and those that its agent has yet to write.
// The agent must have been asked first, so that no batch slips between the two. If the file cannot be read,
// the error comes with the unwritten records.
func Read(ctx context.Context, path string, unwritten []Batch, from, to time.Time) (Records, error) {
	var records Records
	var lastBatch int64
	info, err := os.Stat(path)
	// A full disk leaves a new file empty.
	if err == nil && info.Size() > 0 {
		err = withFile(ctx, path, func(tx *sql.Tx) (err error) {
			records, err = readRecords(ctx, tx, from, to)
			return errors.Join(err, tx.QueryRowContext(ctx, "SELECT id FROM last_batch").Scan(&lastBatch))
		})
	}
	if err != nil {
		records = Records{}
	}
	for i, batch := range unwritten {
		if batch.ID == lastBatch {
			unwritten = unwritten[i+1:]
			break
		}
	}
	for _, batch := range unwritten {
		records.add(batch.within(from, to))
	}
	return records, explain(path, err)
}

func explain(path string, err error) error {
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not read %s; use sudo", path)
	case errors.Is(err, errDamaged):
		return fmt.Errorf("%s is damaged; the agent sets it aside at its next write, and starts a new one", path)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func (r Records) within(from, to time.Time) (some Records) {
	for _, row := range r.Rows {
		if row.Start+row.Span > from.Unix() && time.Unix(row.Start, 0).Before(to) {
			some.Rows = append(some.Rows, row)
		}
	}
	for _, transfer := range r.Transfers {
		if !transfer.End.Before(from) && transfer.Start.Before(to) {
			some.Transfers = append(some.Transfers, transfer)
		}
	}
	for _, fault := range r.Faults {
		if !fault.End.Before(from) && fault.Start.Before(to) {
			some.Faults = append(some.Faults, fault)
		}
	}
	return some
}

func readRecords(ctx context.Context, tx *sql.Tx, from, to time.Time) (records Records, err error) {
	for _, tier := range tiers {
		rows, err := readRows(ctx, tx, tier, tier.startOf(from.Unix()), to.Add(time.Second-1).Unix())
		if err != nil {
			return records, err
		}
		records.Rows = append(records.Rows, rows...)
	}
	var start, end int64
	var t Transfer
	columns := []any{&start, &t.Flow, &end, &t.Peer, &t.Guest, &t.Service, &t.Moved, &t.Stayed, &t.Route, &t.Reason}
	err = database.Each(ctx, tx, columns, func() error {
		t.Start = time.UnixMilli(start)
		t.End = time.UnixMilli(end)
		records.Transfers = append(records.Transfers, t)
		return nil
	}, "SELECT * FROM transfers WHERE until >= ? AND start < ?", from.UnixMilli(), to.UnixMilli())
	if err != nil {
		return records, err
	}
	var f tally.Fault
	err = database.Each(ctx, tx, []any{&start, &f.Port, &f.Peer, &end, &f.Code, &f.Times, &f.Down}, func() error {
		f.Start = time.UnixMilli(start)
		f.End = time.UnixMilli(end)
		records.Faults = append(records.Faults, f)
		return nil
	}, "SELECT * FROM faults WHERE until >= ? AND start < ?", from.UnixMilli(), to.UnixMilli())
	return records, err
}

// readRows takes those of a tier that start from one time on, and before another.
func readRows(ctx context.Context, tx *sql.Tx, tier tier, from, before int64) (rows []Row, err error) {
	var r Row
	columns := []any{
		&r.Span, &r.Start, &r.Peer, &r.Guest, &r.Service, &r.Reason,
		&r.Moved, &r.Stayed, &r.Received, &r.Saved, &r.Relayed, &r.Waited, &r.Full,
	}
	err = database.Each(ctx, tx, columns, func() error {
		rows = append(rows, r)
		return nil
	}, "SELECT * FROM traffic WHERE span = ? AND start >= ? AND start < ?", tier.seconds(), from, before)
	return rows, err
}
