package history

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"lightpath/internal/agent/tally"
	"lightpath/internal/health"
)

const (
	// WriteInterval is the most that a crash loses, but for the time of a write.
	WriteInterval = 55 * time.Second
	// faultInterval is how often a fault that lasts is written, if nothing else is.
	faultInterval = time.Hour
	// While the file cannot be written, up to so many rows and transfers wait in memory.
	mostWaitingRows, mostWaitingTransfers = 10_000, 1_000
)

// Recorder gathers an agent's records, and writes them in batches. Its methods may be called on any goroutine,
// and only Write waits for the disk.
type Recorder struct {
	path string

	mu sync.Mutex
	// writing is the batch on its way to the file, and open the next.
	writing, open Batch
	// lasting are the faults that go on. due says that open has more news than that.
	lasting []tally.Fault
	due     bool
	written time.Time
	// failure is that of the last write, and setAside says that a damaged file lies beside the new one.
	failure  error
	setAside bool
}

// NewRecorder touches no file.
func NewRecorder(path string) *Recorder { return &Recorder{path: path, open: newBatch()} }

// Its ID passes through JSON, whose readers may have only 53 bits.
func newBatch() Batch { return Batch{ID: 1 + rand.Int64N(1<<52)} }

// Add takes what has happened up to now. Its rows need no times.
func (r *Recorder) Add(now time.Time, records Records) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range records.Rows {
		records.Rows[i].Start = now.Unix()
		records.Rows[i].Span = tiers[0].seconds()
	}
	isNews := func(fault tally.Fault) bool {
		return !slices.ContainsFunc(r.lasting, func(known tally.Fault) bool {
			known.End = fault.End
			known.Down = fault.Down
			return known == fault
		})
	}
	r.due = r.due || len(records.Rows)+len(records.Transfers) > 0 || slices.ContainsFunc(records.Faults, isNews)
	r.lasting = slices.DeleteFunc(slices.Clone(records.Faults), func(fault tally.Fault) bool { return !fault.Lasts })
	r.open.add(records)
	r.open.shrink()
}

// shrink bounds a batch. One that has waited for long gets longer periods, as it would in the file.
func (b *Batch) shrink() {
	span := tiers[0].seconds()
	for _, row := range b.Rows {
		span = max(span, row.Span)
	}
	for _, tier := range tiers {
		if tier.seconds() == span || (tier.seconds() > span && len(b.Rows) > mostWaitingRows) {
			b.Rows = tier.gather(b.Rows)
		}
	}
	b.Rows = b.Rows[max(0, len(b.Rows)-mostWaitingRows):]
	if len(b.Transfers) > mostWaitingTransfers {
		slices.SortFunc(b.Transfers, largerFirst)
		b.Transfers = b.Transfers[:mostWaitingTransfers]
	}
	b.Faults = b.Faults[max(0, len(b.Faults)-mostFaults):]
}

func largerFirst(a, b Transfer) int {
	return cmp.Or(cmp.Compare(b.Moved+b.Stayed, a.Moved+a.Stayed), a.Start.Compare(b.Start))
}

// Unwritten returns what the file may lack, oldest first.
func (r *Recorder) Unwritten() []Batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	var batches []Batch
	for _, batch := range []Batch{r.writing, r.open} {
		if batch.ID != 0 {
			copied := Batch{ID: batch.ID}
			copied.add(batch.Records)
			batches = append(batches, copied)
		}
	}
	return batches
}

// Write puts the news into the file, if there is any. What it cannot write is kept for the next call.
// Calls must not overlap.
func (r *Recorder) Write(ctx context.Context, now time.Time) {
	r.mu.Lock()
	due := r.due || (len(r.lasting) > 0 && now.Sub(r.written) >= faultInterval)
	batch := r.open
	if due {
		r.writing = batch
		r.open = newBatch()
		r.due = false
	}
	r.mu.Unlock()

	var err error
	if due {
		err = write(ctx, r.path, now, batch)
	}
	if errors.Is(err, errDamaged) {
		err = r.startAnew(ctx, now, batch)
	}
	_, absent := os.Stat(r.damagedPath())

	r.mu.Lock()
	defer r.mu.Unlock()
	r.writing = Batch{}
	r.failure = err
	r.setAside = absent == nil
	if err != nil {
		// The open batch keeps its ID, which a reader may have seen.
		batch.add(r.open.Records)
		r.open.Records = batch.Records
		r.due = true
	} else if due {
		r.written = now
	}
}

func (r *Recorder) damagedPath() string { return r.path + ".damaged" }

// startAnew keeps a damaged file, from which `sqlite3 .recover` can save much.
func (r *Recorder) startAnew(ctx context.Context, now time.Time, batch Batch) error {
	err := os.Rename(r.path, r.damagedPath())
	if err != nil {
		return err
	}
	_ = os.Remove(r.path + "-journal") // There may be none.
	return write(ctx, r.path, now, batch)
}

// Warnings lists what is wrong with the file.
func (r *Recorder) Warnings() (warnings []health.Warning) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil {
		warnings = append(warnings, health.HistoryFailed.Warn(health.About{Detail: r.path + ": " + r.failure.Error()}))
	}
	if r.setAside {
		warnings = append(warnings, health.HistoryDamaged.Warn(health.About{Detail: r.damagedPath()}))
	}
	return warnings
}
