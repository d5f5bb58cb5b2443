package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/controller/faults"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/lab"
)

// cableCase is a fault on the cable of b, under a circuit from a. Host c is free for trials.
type cableCase struct {
	name, fault string
	// pinned leaves the circuit without traffic, so that agents probe it only once a second.
	pinned, findCabling bool
}

func badCable(b *bench) error {
	table := b.table("From a fault on a cable to the controller's warning, and from the repair to its end", 2)
	for _, c := range []cableCase{
		{name: "silent", fault: "silent"},
		{name: "cut", fault: "cut"},
		{name: "silent, found cabling", fault: "silent", findCabling: true},
		{name: "cut, found cabling", fault: "cut", findCabling: true},
		{name: "silent, idle pin", fault: "silent", pinned: true},
	} {
		if !b.only.MatchString(c.name) {
			continue
		}
		for run := range b.runs {
			// Each run repairs at another point of the controller's retries.
			err := b.timeBadCable(table, c, time.Duration(run)*2700*time.Millisecond)
			err = errors.Join(err, b.closeLabs())
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		b.atMost(2, slices.Max(table.find(c.name, "warned, s").Samples), "%s: s to the warning, at most", c.name)
		b.atMost(5, slices.Max(table.find(c.name, "cleared, s").Samples), "%s: s to its end, at most", c.name)
	}
	return nil
}

func (b *bench) timeBadCable(table *Table, c cableCase, outage time.Duration) error {
	l, err := b.build(func(o *lab.Options) { o.FindCabling = c.findCabling })
	if err != nil {
		return err
	}
	err = b.await(func() error {
		ports, err := l.Cabling(b.ctx, lab.Controller)
		unsure := func(port reconcile.CableStatus) bool { return port.Source == "unknown" || port.Source == "guessed" }
		if slices.ContainsFunc(ports, unsure) {
			return errors.New("the cabling is not found")
		}
		return err
	})
	if err != nil {
		return err
	}
	if c.pinned {
		err = b.sh(l, lab.Controller, "lightpath circuit add a b --wait")
		// A new path is probed faster than an idle one.
		b.sleep(2*time.Second + outage/10)
	} else {
		transfer, startErr := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b"})
		if startErr != nil {
			return startErr
		}
		defer transfer.Abort()
		err = b.awaitMoved(l)
	}
	if err != nil {
		return err
	}

	broken := time.Now()
	err = cmp.Or(l.Fault(b.ctx, c.fault, "b"), b.awaitMarkOnB(l, faults.Suspect))
	if err != nil {
		return err
	}

	table.add(c.name, "warned, s", time.Since(broken).Seconds())
	err = b.awaitMarkOnB(l, faults.Bad)
	if err != nil {
		return err
	}
	table.add(c.name, "named alone, s", time.Since(broken).Seconds())

	b.sleep(outage)
	repaired := time.Now()
	err = cmp.Or(l.Repair(), b.awaitMarkOnB(l, ""))
	table.add(c.name, "cleared, s", time.Since(repaired).Seconds())
	return err
}

// awaitMarkOnB waits until the API has that mark on the cable of b, and a warning just if there is a mark.
func (b *bench) awaitMarkOnB(l *lab.Lab, want faults.Verdict) error {
	return b.await(func() error {
		ports, err := l.Cabling(b.ctx, lab.Controller)
		status, statusErr := l.ControllerStatus(b.ctx)
		if err != nil || statusErr != nil {
			return cmp.Or(err, statusErr)
		}
		if ports[1].Fault != want || (len(status.Warnings) == 0) != (want == "") {
			return fmt.Errorf("want %q, got %+v and %v", want, ports, status.Warnings)
		}
		return nil
	})
}
