package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// gainCase is some work of a. It returns how long that took.
type gainCase struct {
	name    string
	options []option
	work    func(*bench, *lab.Lab) (time.Duration, error)
}

func linkRates(primary, port fabric.Rate) option {
	return func(o *lab.Options) {
		o.Primary.Rate = primary
		o.Ports[0].Rate = port
	}
}

// atOnce is work that lasts until the transfers from a have ended.
func atOnce(routes ...lab.Route) func(*bench, *lab.Lab) (time.Duration, error) {
	return func(b *bench, l *lab.Lab) (took time.Duration, err error) {
		started := time.Now()
		transfers, _, err := l.StartTransfers(b.ctx, routes...)
		for i, transfer := range transfers {
			err = errors.Join(err, transfer.Wait())
			if routes[i].From == "a" {
				took = time.Since(started)
			}
		}
		return took, err
	}
}

// inBursts is work that sends objects of 4 MiB, with a pause after each.
func inBursts(pause time.Duration) func(*bench, *lab.Lab) (time.Duration, error) {
	return func(b *bench, l *lab.Lab) (took time.Duration, err error) {
		started := time.Now()
		for range 12 {
			_, failure := atOnce(lab.Route{From: "a", To: "b", Port: 6800, Bytes: 4 << 20})(b, l)
			err = cmp.Or(err, failure)
			b.sleep(pause)
		}
		return time.Since(started), err
	}
}

func gainCases() []gainCase {
	const mb, mbit = 1_000_000, fabric.Mbit
	tenfold := []option{cable, linkRates(100*mbit, fabric.Gbit)}
	toB := func(bytes uint64) lab.Route { return lab.Route{From: "a", To: "b", Bytes: bytes} }
	objects := func(b *bench, l *lab.Lab) (time.Duration, error) { return b.transferObjects(l, mb, 60) }
	return []gainCase{
		{"One transfer", tenfold, atOnce(toB(60 * mb))},
		{"Four at once", tenfold, atOnce(slices.Repeat([]lab.Route{toB(15 * mb)}, 4)...)},
		{"Objects of 1 MB", tenfold, objects},
		{"Bursts of 4 MiB, 0.2 s apart", tenfold, inBursts(200 * time.Millisecond)},
		{
			"The same 0.1 s apart, on 300 Mb/s",
			[]option{cable, linkRates(100*mbit, 300*mbit)}, inBursts(100 * time.Millisecond),
		},
		{"The same on 100 Mb/s", []option{cable, linkRates(100*mbit, 100*mbit)}, inBursts(100 * time.Millisecond)},
		{"A sender of 200 Mb/s", tenfold, atOnce(lab.Route{From: "a", To: "b", Bytes: 60 * mb, Pacing: 200 * mbit})},
		{"Through a relay", []option{wired(lab.Ring, 4)}, atOnce(lab.Route{From: "a", To: "c", Bytes: 60 * mb})},
		{
			"Two hosts to one", []option{wired(lab.Ring, 3)},
			atOnce(toB(40*mb), lab.Route{From: "c", To: "b", Bytes: 40 * mb}),
		},
		{
			"Stripe, 1 + 1 Gb/s", []option{cable, linkRates(fabric.Gbit, fabric.Gbit), agentArgs("--mode", "stripe")},
			atOnce(toB(600 * mb)),
		},
		{"Offload, 1 + 1 Gb/s", []option{cable, linkRates(fabric.Gbit, fabric.Gbit)}, atOnce(toB(400 * mb))},
	}
}

const (
	pausedTime, runningTime = "paused", "running"
	trulySaved, estimated   = "saved", "estimate"
)

func gain(b *bench) error {
	table := b.table("The same work with agents paused and running, s", 2)
	for _, c := range gainCases() {
		if !b.only.MatchString(c.name) {
			continue
		}
		l, err := b.build(c.options...)
		for range b.runs {
			if err == nil {
				err = b.compareGain(table, l, c)
			}
		}
		err = errors.Join(err, b.closeLabs())
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		saved := table.median(c.name, trulySaved)
		off := 100 * math.Abs(table.median(c.name, estimated)-saved)
		// A share of nothing means nothing.
		if saved < table.median(c.name, pausedTime)/20 {
			b.atMost(2, off/table.median(c.name, pausedTime), "%s: nothing is saved; error in %% of the run", c.name)
			continue
		}
		b.atMost(15, off/saved, "%s: the estimate's error, %%", c.name)
	}
	return nil
}

func (b *bench) compareGain(table *Table, l *lab.Lab, c gainCase) error {
	paused, _, err := b.workAfter("pause", l, c)
	if err != nil {
		return err
	}
	running, estimate, err := b.workAfter("resume", l, c)
	table.add(c.name, pausedTime, paused)
	table.add(c.name, runningTime, running)
	table.add(c.name, trulySaved, paused-running)
	table.add(c.name, estimated, estimate)
	return err
}

// workAfter gives all agents a command.
// It returns the time that the work then takes, and what the history of a says that it saved.
func (b *bench) workAfter(command string, l *lab.Lab, c gainCase) (seconds, estimate float64, err error) {
	for _, host := range l.HostNames() {
		err = cmp.Or(err, b.sh(l, host, "lightpath %s", command))
	}
	b.sleep(time.Second)
	before, beforeErr := l.History(b.ctx, "a")
	took, workErr := c.work(b, l)
	// The agent reads the kernel's counters five times a second.
	b.sleep(time.Second)
	after, afterErr := l.History(b.ctx, "a")
	return took.Seconds(), after.Saved - before.Saved, errors.Join(err, beforeErr, workErr, afterErr)
}
