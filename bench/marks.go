package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/agent/overview"
	"lightpath/internal/lab"
)

// marks breaks the cable from b to c in a ring of four, and looks from a.
func marks(b *bench) error {
	table := b.table("From a fault on a cable to its mark on another host, and from the repair to its end, s", 2)
	for _, fault := range []string{"cut", "silent", "mute", "small-only", "loss"} {
		for _, load := range []string{"idle", "under a transfer"} {
			name := fault + ", " + load
			// The few probes of an idle cable take minutes to show a loss of 5%.
			if !b.only.MatchString(name) || name == "loss, idle" {
				continue
			}
			for run := range b.runs {
				// Each run strikes at another point between two probes.
				wait := 3*time.Second + time.Duration(run)*230*time.Millisecond
				err := errors.Join(b.timeMark(table, name, fault, load != "idle", wait), b.closeLabs())
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			b.atMost(2, slices.Max(table.find(name, "marked").Samples), "%s: s to the mark, at most", name)
			b.atMost(5, slices.Max(table.find(name, "cleared").Samples), "%s: s to its end, at most", name)
		}
	}
	return nil
}

func (b *bench) timeMark(table *Table, name, fault string, loaded bool, wait time.Duration) error {
	l, err := b.build(wired(lab.Ring, 4))
	if err != nil {
		return err
	}
	if loaded {
		transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "b", To: "c"})
		if err != nil {
			return err
		}
		defer transfer.Abort()
	}

	b.sleep(wait)
	port := "b/" + l.PortTo("b", "c")
	broken := time.Now()
	err = cmp.Or(l.Fault(b.ctx, fault, port), b.awaitMarks(l, port))
	if err != nil {
		return err
	}

	table.add(name, "marked", time.Since(broken).Seconds())
	b.sleep(wait)
	repaired := time.Now()
	err = cmp.Or(l.Repair(), b.awaitMarks(l))
	table.add(name, "cleared", time.Since(repaired).Seconds())
	return err
}

// awaitMarks waits until a shows just the cables at those ports as bad.
func (b *bench) awaitMarks(l *lab.Lab, want ...string) error {
	return b.await(func() error {
		view, err := l.Overview(b.ctx, "a")
		var marked []string
		for _, cable := range view.Cables {
			if cable.State == overview.Bad {
				marked = append(marked, cable.Ends[0].String())
			}
		}
		if err == nil && !slices.Equal(marked, want) {
			return fmt.Errorf("want marks at %v, got %+v", want, view.Cables)
		}
		return err
	})
}
