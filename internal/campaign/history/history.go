// Package history keeps a campaign's results in SQLite, and holds each new one against the earlier.
package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/database"
)

// Times are milliseconds since 1970. The index holds all that a chart needs.
var schema = database.Schema{
	ID: 0x4c504348,
	Migrations: []string{`
		CREATE TABLE series (id INTEGER PRIMARY KEY, site TEXT NOT NULL, test TEXT NOT NULL, UNIQUE (site, test)) STRICT;
		CREATE TABLE results (series INTEGER NOT NULL, round_ms INTEGER NOT NULL, status TEXT NOT NULL,
			value REAL, details TEXT NOT NULL) STRICT;
		CREATE INDEX results_by_round ON results (series, round_ms, status, value);
		CREATE TABLE ports (id INTEGER PRIMARY KEY, device TEXT NOT NULL, port TEXT NOT NULL, UNIQUE (device, port)) STRICT;
		CREATE TABLE samples (port INTEGER NOT NULL, time_ms INTEGER NOT NULL, duration_s REAL NOT NULL,
			in_bps INTEGER, out_bps INTEGER, problem TEXT NOT NULL, PRIMARY KEY (port, time_ms)) STRICT, WITHOUT ROWID`,
	},
	// With a write-ahead log, readers would need room on the disk, and leave to write beside the file.
	Options: "_pragma=busy_timeout(30000)&_pragma=synchronous(EXTRA)",
}

// History is safe for concurrent use.
type History struct {
	path string
	db   *sql.DB
	lock *os.File
}

// ErrNone means that the campaign has never run.
var ErrNone = errors.New("does not exist")

// Open is for reading, which may go on while another process writes.
func Open(ctx context.Context, path string) (*History, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the history %s %w; `lightpath campaign run FILE --once` creates it", path, ErrNone)
	}
	return (&History{path: path}).open(ctx)
}

// Empty is a history in memory, for a host that has none.
func Empty(ctx context.Context) (*History, error) {
	inMemory := schema
	inMemory.Options = "mode=memory"
	db, err := inMemory.Open(ctx, "empty")
	return &History{db: db}, err
}

// Take is for the one process that writes. It makes the file if need be.
func Take(ctx context.Context, path string) (*History, error) {
	target, _ := filepath.EvalSymlinks(path)
	// SQLite loses its own locks when any descriptor of its file is closed, so this one is on another.
	lock, err := os.OpenFile(cmp.Or(target, path)+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, fmt.Errorf("history: %w; give `history` a path that this user can write to, on a disk with room", err)
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf(
			"another process runs the campaign of %s; stop it first, since their tests would disturb each other", path)
	}
	return (&History{path: path, lock: lock}).open(ctx)
}

func (h *History) open(ctx context.Context) (_ *History, err error) {
	h.db, err = schema.OpenLasting(ctx, h.path)
	if err != nil {
		_ = h.lock.Close()
		return nil, h.explain(err)
	}
	return h, nil
}

// Close ends its use.
func (h *History) Close() {
	_ = h.db.Close()
	_ = h.lock.Close()
}

func (h *History) explain(err error) error {
	code := 0
	failure, is := errors.AsType[*sqlite.Error](err)
	if is {
		code = failure.Code() & 0xff
	}
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case code == sqlite3.SQLITE_FULL:
		const remedy = "free some space, and set `keep`"
		return fmt.Errorf("the disk of %s is full, and what was stored before is intact; %s", h.path, remedy)
	case code == sqlite3.SQLITE_BUSY:
		return fmt.Errorf("another program keeps %s locked; end its transaction", h.path)
	case errors.Is(err, database.ErrTooNew):
		return fmt.Errorf("%s: %w; run that release, or give `history` another path", h.path, err)
	case errors.Is(err, database.ErrCut):
		return fmt.Errorf("%s: %w, and has lost its results; restore it, or remove it to start anew", h.path, err)
	case errors.Is(err, database.ErrForeign) || code == sqlite3.SQLITE_NOTADB || code == sqlite3.SQLITE_CORRUPT:
		return fmt.Errorf("%s: %w; restore it, or give `history` another path", h.path, err)
	}
	return fmt.Errorf("%s: %w; check that this user may write to it and its directory, and that the disk has room",
		h.path, err)
}

// Add returns once the result would outlast a power cut.
func (h *History) Add(ctx context.Context, r Result) error {
	details, err := json.Marshal(r.Details)
	if err != nil {
		return err
	}
	return h.explain(database.InTransaction(ctx, h.db, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT OR IGNORE INTO series (site, test) VALUES (?1, ?2);
			INSERT INTO results SELECT id, ?3, ?4, ?5, ?6 FROM series WHERE site = ?1 AND test = ?2`,
			r.Site, r.Test, r.Round.UnixMilli(), r.Status, r.Value(), string(details))
		return err
	}))
}

// AddSamples stores readings of counters.
func (h *History) AddSamples(ctx context.Context, samples []counters.Sample) error {
	return h.explain(database.InTransaction(ctx, h.db, func(tx *sql.Tx) error {
		for _, s := range samples {
			_, err := tx.ExecContext(ctx, `INSERT OR IGNORE INTO ports (device, port) VALUES (?1, ?2);
				REPLACE INTO samples SELECT id, ?3, ?4, ?5, ?6, ?7 FROM ports WHERE device = ?1 AND port = ?2`,
				s.Device, s.Port, s.Time.UnixMilli(), s.Seconds, s.In, s.Out, s.Problem)
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

// Owner is a campaign, as it signs its results.
type Owner struct {
	Name string
	// Unsigned are the series whose results are its own even if they name no campaign.
	Unsigned []Series
}

// expired is a campaign's results from before some time, but for the last of a drop, which remembers what is usual.
const expired = `SELECT results.rowid FROM series CROSS JOIN results ON series = series.id
	WHERE round_ms < ?1
	AND ifnull(details ->> 'campaign' = ?2, EXISTS (SELECT 1 FROM json_each(?3) AS own
		WHERE own.value ->> 'site' = site AND own.value ->> 'test' = test))
	AND (status NOT IN ('low', 'dropped') OR EXISTS (SELECT 1 FROM results AS later
		WHERE later.series = results.series AND later.round_ms > results.round_ms
		AND later.status IN ('ok', 'low', 'dropped')))`

// Forget removes what a campaign has stored before some time.
// It takes small steps, each of which needs little room on the disk.
func (h *History) Forget(ctx context.Context, owner Owner, before time.Time) (rows int64, _ error) {
	unsigned, err := json.Marshal(owner.Unsigned)
	if err != nil {
		return 0, err
	}
	rows, err = h.repeat(ctx, "DELETE FROM results WHERE rowid IN ("+expired+" LIMIT 2000)",
		before.UnixMilli(), owner.Name, string(unsigned))
	if err != nil {
		return rows, err
	}
	// Samples name no campaign. Those that may belong to a round which is left stay too.
	const longestRound = 6 * time.Hour
	left, err := h.Rounds(ctx, Span{To: before.Add(-time.Millisecond)})
	if err != nil {
		return rows, err
	}
	samples, err := h.repeat(ctx, `DELETE FROM samples WHERE (port, time_ms) IN (SELECT port, time_ms FROM samples
		WHERE port IN (SELECT id FROM ports) AND time_ms < ? AND time_ms NOT BETWEEN ? AND ? LIMIT 20000)`,
		before.UnixMilli(), left.From.UnixMilli(), left.To.Add(longestRound).UnixMilli())
	return rows + samples, err
}

// repeat runs a statement until it changes nothing more.
func (h *History) repeat(ctx context.Context, statement string, args ...any) (rows int64, _ error) {
	for {
		done, err := h.db.ExecContext(ctx, statement, args...)
		if err != nil {
			return rows, h.explain(err)
		}
		changed, _ := done.RowsAffected()
		if changed == 0 {
			return rows, nil
		}
		rows += changed
	}
}
