package api

import (
	"log/slog"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/controller/outbox"
)

func TestAFollowerGetsEachKeptEventOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		journal := NewJournal(slog.New(slog.DiscardHandler))
		var last int64
		told := 0
		bursts := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 50, keptEvents, keptEvents + 1}), 1, 3)
		for _, count := range bursts.Draw(t, "bursts") {
			_, grown := journal.After(last)
			for range count {
				told++
				journal.keep(outbox.Event{What: strconv.Itoa(told)})
			}
			entries, _ := journal.After(last)
			if len(entries) != min(count, keptEvents) || isClosed(grown) != (count > 0) {
				t.Fatalf("%d events gave %d entries; woken: %v", count, len(entries), isClosed(grown))
			}
			for i, entry := range entries {
				if entry.What != strconv.Itoa(told-len(entries)+i+1) || entry.ID <= last {
					t.Fatalf("entry %d is %+v, after %d", i, entry, last)
				}
				last = entry.ID
			}
		}
	})
}

func TestAFollowerFromAnotherControllerStartsAtTheBeginning(t *testing.T) {
	journal := NewJournal(slog.New(slog.DiscardHandler))
	journal.keep(outbox.Event{What: "first"})
	entries, _ := journal.After(journal.lastID + 1000)
	if len(entries) != 1 {
		t.Errorf("got %+v", entries)
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
