// Package history keeps what an agent has moved, and what stayed, in a file. It answers questions about that.
package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

// Others stands for the smallest peers, guests or services of a period that has too many.
const Others = "(others)"

// Subject is what traffic is added up by. Guest is empty for the host itself, and Reason for all that has not stayed.
type Subject struct{ Peer, Guest, Service, Reason string }

// Row is the traffic of one subject in one period, which has its Start and its Span in seconds of Unix time.
type Row struct {
	Start, Span int64
	Subject
	tally.Amount
}

// Transfer is a large one.
type Transfer struct {
	Start   time.Time   `json:"start"`
	End     time.Time   `json:"end"`
	Flow    string      `json:"flow"`
	Peer    string      `json:"peer"`
	Guest   string      `json:"guest"`
	Service string      `json:"service"`
	Moved   fabric.Size `json:"moved_bytes"`
	Stayed  fabric.Size `json:"stayed_bytes"`
	// Route is the one that took the most. Reason is why the most stayed. A report says both in words, as Way.
	Route  string `json:"route"`
	Reason string `json:"reason"`
	Way    string `json:"way"`
}

// Records are all that is known of some time. A transfer or a fault may be there twice, and then the later holds.
type Records struct {
	Rows      []Row
	Transfers []Transfer
	Faults    []tally.Fault
}

// Batch is records that are written together. The file has the ID of the last.
type Batch struct {
	ID int64
	Records
}

func (r *Records) add(more Records) {
	r.Rows = append(r.Rows, more.Rows...)
	r.Transfers = latest(append(r.Transfers, more.Transfers...), func(t Transfer) [2]any {
		return [2]any{t.Start.UnixMilli(), t.Flow}
	})
	r.Faults = latest(append(r.Faults, more.Faults...), func(f tally.Fault) [2]any {
		return [2]any{f.Start.UnixMilli(), f.Port + " " + f.Peer}
	})
}

// latest keeps the last of the items that have one key.
func latest[T any](items []T, key func(T) [2]any) (kept []T) {
	places := map[[2]any]int{}
	for _, item := range items {
		place, known := places[key(item)]
		if known {
			kept[place] = item
			continue
		}
		places[key(item)] = len(kept)
		kept = append(kept, item)
	}
	return kept
}

// tier is a length of period. Its rows join those of the next once they are older than keep.
type tier struct {
	span, keep time.Duration
	// rows is about the most that a period has.
	rows int
}

const day = 24 * time.Hour

var tiers = []tier{{time.Minute, 3 * time.Hour, 96}, {time.Hour, 14 * day, 256}, {day, 90 * day, 512}}

func (t tier) seconds() int64 { return int64(t.span.Seconds()) }

func (t tier) startOf(moment int64) int64 { return moment - moment%t.seconds() }

// gather adds rows up by this tier's periods.
func (t tier) gather(rows []Row) (gathered []Row) {
	periods := map[int64]map[Subject]tally.Amount{}
	for _, row := range rows {
		start := t.startOf(row.Start)
		if periods[start] == nil {
			periods[start] = map[Subject]tally.Amount{}
		}
		periods[start][row.Subject] = periods[start][row.Subject].Plus(row.Amount)
	}
	for _, start := range slices.Sorted(maps.Keys(periods)) {
		for subject, amount := range fold(periods[start], t.rows) {
			gathered = append(gathered, Row{start, t.seconds(), subject, amount})
		}
	}
	return gathered
}

// fold makes subjects fewer, and loses no byte and no reason. The smallest lose their guest and service first,
// and then their peer.
func fold(amounts map[Subject]tally.Amount, most int) map[Subject]tally.Amount {
	if len(amounts) <= most {
		return amounts
	}
	folded := map[Subject]tally.Amount{}
	coarser := []func(Subject) Subject{
		func(s Subject) Subject { return Subject{s.Peer, Others, Others, s.Reason} },
		func(s Subject) Subject { return Subject{Others, Others, Others, s.Reason} },
	}
	for _, coarsen := range coarser {
		rest := map[Subject]tally.Amount{}
		for place, subject := range largestFirst(amounts) {
			if place < most/2 {
				folded[subject] = folded[subject].Plus(amounts[subject])
			} else {
				rest[coarsen(subject)] = rest[coarsen(subject)].Plus(amounts[subject])
			}
		}
		amounts = rest
	}
	for subject, amount := range amounts {
		folded[subject] = folded[subject].Plus(amount)
	}
	return folded
}

func largestFirst(amounts map[Subject]tally.Amount) []Subject {
	return slices.SortedFunc(maps.Keys(amounts), func(a, b Subject) int {
		bySize := cmp.Compare(amounts[b].Bytes(), amounts[a].Bytes())
		if bySize != 0 {
			return bySize
		}
		return slices.Compare([]string{a.Peer, a.Guest, a.Service, a.Reason}, []string{b.Peer, b.Guest, b.Service, b.Reason})
	})
}
