package history

import (
	"context"
	"database/sql"
	"math"
	"os"
	"path/filepath"
	"time"
)

const (
	mostTransfers = 10_000
	mostFaults    = 5_000
	// mostBytes leaves room below 50 MB for the journal and the next batch. Only long names make a file reach it.
	mostBytes = 46_000_000
)

// write adds a batch to the file, and makes room.
func write(ctx context.Context, path string, now time.Time, batch Batch) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err != nil {
		return err
	}
	return withFile(ctx, path, func(tx *sql.Tx) error {
		w := writer{ctx: ctx, tx: tx}
		w.insert(batch)
		w.age(now)
		w.trim(now)
		return w.err
	})
}

// writer does nothing after its first error.
type writer struct {
	ctx context.Context
	tx  *sql.Tx
	err error
}

func (w *writer) exec(query string, args ...any) {
	if w.err == nil {
		_, w.err = w.tx.ExecContext(w.ctx, query, args...)
	}
}

func (w *writer) number(query string, args ...any) (number int64) {
	if w.err == nil {
		w.err = w.tx.QueryRowContext(w.ctx, query, args...).Scan(&number)
	}
	return number
}

func (w *writer) insert(batch Batch) {
	w.addRows(batch.Rows)
	for _, t := range batch.Transfers {
		w.exec("REPLACE INTO transfers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			t.Start.UnixMilli(), t.Flow, t.End.UnixMilli(), t.Peer, t.Guest, t.Service, t.Moved, t.Stayed, t.Route, t.Reason)
	}
	for _, f := range batch.Faults {
		w.exec("REPLACE INTO faults VALUES (?, ?, ?, ?, ?, ?, ?)",
			f.Start.UnixMilli(), f.Port, f.Peer, f.End.UnixMilli(), f.Code, f.Times, f.Down)
	}
	w.exec("UPDATE last_batch SET id = ?", batch.ID)
}

func (w *writer) addRows(rows []Row) {
	if w.err != nil || len(rows) == 0 {
		return
	}
	var add *sql.Stmt
	add, w.err = w.tx.PrepareContext(w.ctx, `
		INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
			moved = moved + excluded.moved, stayed = stayed + excluded.stayed, received = received + excluded.received,
			saved = saved + excluded.saved, relayed = relayed + excluded.relayed, waited = waited + excluded.waited,
			primary_full = primary_full + excluded.primary_full`)
	if w.err != nil {
		return
	}
	defer add.Close()
	for _, r := range rows {
		if w.err == nil {
			_, w.err = add.ExecContext(w.ctx, r.Span, r.Start, r.Peer, r.Guest, r.Service, r.Reason,
				r.Moved, r.Stayed, r.Received, r.Saved, r.Relayed, r.Waited, r.Full)
		}
	}
}

// age joins old rows into longer periods, one period at a time, which bounds the memory.
func (w *writer) age(now time.Time) {
	for i, coarse := range tiers[1:] {
		fine := tiers[i]
		limit := coarse.startOf(now.Add(-fine.keep).Unix())
		for w.err == nil {
			oldest := w.number("SELECT coalesce(min(start), ?) FROM traffic WHERE span = ?", math.MaxInt64, fine.seconds())
			if oldest >= limit || w.err != nil {
				break
			}
			end := coarse.startOf(oldest) + coarse.seconds()
			var rows []Row
			rows, w.err = readRows(w.ctx, w.tx, fine, oldest, end)
			w.exec("DELETE FROM traffic WHERE span = ? AND start < ?", fine.seconds(), end)
			w.addRows(coarse.gather(rows))
		}
	}
}

// trim drops what is too old or too much.
func (w *writer) trim(now time.Time) {
	days := tiers[len(tiers)-1]
	// Counting the days that have records keeps a clock which is years ahead from erasing them.
	keptDays := int64((days.keep - tiers[len(tiers)-2].keep) / day)
	before := w.number(`SELECT coalesce((SELECT DISTINCT start FROM traffic WHERE span = ?
		ORDER BY start DESC LIMIT 1 OFFSET ?), 0)`, days.seconds(), keptDays)
	if before > 0 {
		w.dropBefore(before)
	}
	// Of two transfers, the older must be larger to be kept.
	w.exec(`DELETE FROM transfers WHERE (start, flow) IN (SELECT start, flow FROM transfers
		ORDER BY (moved + stayed) / (1 + abs(? - until) / 86400000.0) LIMIT ?)`,
		now.UnixMilli(), max(0, w.number("SELECT count(*) FROM transfers")-mostTransfers))
	w.exec("DELETE FROM faults WHERE start < (SELECT start FROM faults ORDER BY start DESC LIMIT 1 OFFSET ?)",
		mostFaults-1)

	const used = `SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
	for w.number(used) > mostBytes {
		oldest := w.number("SELECT coalesce(min(start), 0) FROM traffic")
		if oldest == 0 {
			break
		}
		w.dropBefore(days.startOf(oldest) + days.seconds())
	}
}

func (w *writer) dropBefore(moment int64) {
	for _, tier := range tiers {
		w.exec("DELETE FROM traffic WHERE span = ? AND start < ?", tier.seconds(), moment)
	}
	w.exec("DELETE FROM transfers WHERE start < ?1 AND until < ?1", 1000*moment)
	w.exec("DELETE FROM faults WHERE start < ?1 AND until < ?1", 1000*moment)
}
