package main

import (
	"errors"
	"time"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func accelerator(b *bench) error {
	l, err := b.up(func(o *lab.Options) { o.Idle = []string{lab.Controller} })
	if err != nil {
		return err
	}
	rates := b.table("Mb/s", 0)
	megabits := func(rate fabric.Rate) float64 { return float64(rate) / 1e6 }
	for range b.runs {
		for _, c := range demo.Cases {
			err := demo.Prepare(b.ctx, l, c)
			if err != nil {
				return err
			}
			run, err := demo.Measure(b.ctx, l, b.runTime, func(demo.Rates) {})
			if err != nil {
				return err
			}
			rates.add(demo.Titles[c], "a to b", megabits(run.Flow1))
			rates.add(demo.Titles[c], "a to c", megabits(run.Flow2))
			rates.add(demo.Titles[c], "Total", megabits(run.Total))
		}
	}

	for _, c := range demo.Cases {
		rates.add(demo.Titles[c], "The Accelerator's total", megabits(demo.Published[c].Total))
	}
	total := func(c demo.Case) float64 { return rates.median(demo.Titles[c], "Total") }
	b.atLeast(1.9, total(demo.Automatic)/total(demo.NoCircuit), "Automatic circuit against none")
	b.atLeast(0.98, total(demo.Automatic)/total(demo.ByHand), "Automatic circuit against one made by hand")

	var times []float64
	for range 8 * b.runs {
		took, err := b.timeToCircuit(l)
		if err != nil {
			return err
		}
		times = append(times, milliseconds(took))
	}
	b.table("ms", 1).add("First byte to first byte on a new circuit", "Time", times...)
	b.atMost(20, median(times), "First byte to first byte on a new circuit, median, ms")
	b.atMost(40, percentile(95, times), "The same, 95th percentile, ms")
	return nil
}

func (b *bench) timeToCircuit(l *lab.Lab) (time.Duration, error) {
	err := demo.Prepare(b.ctx, l, demo.Automatic)
	if err != nil {
		return 0, err
	}
	tripwire, err := l.SetTripwire(lab.Switch, "a-eth1")
	if err != nil {
		return 0, err
	}
	defer tripwire.Close()
	transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b"})
	if err != nil {
		return 0, err
	}
	b.sleep(100 * time.Millisecond) // Polling would compete with what is being timed.
	err = errors.Join(b.awaitMoved(l), transfer.Finish())
	moved, _ := tripwire.Tripped()
	return moved.Sub(transfer.Started), err
}
