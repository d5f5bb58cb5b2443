package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/controller/reconcile"
	"lightpath/internal/lab"
)

func failover(b *bench) error {
	table := b.table("The leader is", 1)
	var slowest, lost, strayed float64
	for _, fault := range [][2]string{{"kill", "killed"}, {"isolate", "cut off"}, {"freeze", "frozen"}} {
		for range min(3, b.runs) {
			record := func(column string, value float64) { table.add(fault[1], column, value) }
			err := errors.Join(b.failOver(fault[0], record), b.closeLabs())
			if err != nil {
				return err
			}
		}
		most := func(column string) float64 { return slices.Max(table.find(fault[1], column).Samples) }
		slowest = max(slowest, most(untilNewCircuit))
		lost = max(lost, most(bookingsLost))
		strayed = max(strayed, most(onPrimary))
	}
	b.atMost(5, slowest, "Seconds until a new circuit carries data, at most")
	b.atMost(0, lost, "Bookings lost")
	b.atMost(0, strayed, "Whole MB of a moved flow that took the primary")
	return nil
}

const untilNewCircuit, bookingsLost, onPrimary = "s to a new circuit", "Bookings lost", "MB back on the primary"

func (b *bench) failOver(fault string, record func(column string, value float64)) error {
	l, err := b.build(func(o *lab.Options) {
		o.Hosts = 4
		o.Standby = true
	})
	if err != nil {
		return err
	}

	moved, finish, err := l.StartTransfers(b.ctx, lab.Route{From: "a", To: "b"})
	if err != nil {
		return err
	}
	defer func() { _ = finish() }()
	leader, _, err := l.Leader(b.ctx)
	err = errors.Join(err, b.awaitMoved(l), b.sh(l, leader, "lightpath circuit add a c --at +1h"))
	if err != nil {
		return err
	}

	wire, err := l.SetTripwire(lab.Switch, "c-eth1")
	if err != nil {
		return err
	}
	defer wire.Close()
	before, _ := l.Traffic("a", "eth0")
	moved[0].LongestGap()
	struck := time.Now()
	err = l.Fault(b.ctx, fault, leader)
	if err != nil {
		return err
	}

	_, finishNew, err := l.StartTransfers(b.ctx, lab.Route{From: "c", To: "d"})
	if err != nil {
		return err
	}
	err = b.await(func() error {
		_, tripped := wire.Tripped()
		if !tripped {
			return errors.New("no new circuit")
		}
		return nil
	})
	b.sleep(3 * time.Second)
	first, _ := wire.Tripped()
	after, _ := l.Traffic("a", "eth0")
	record(untilNewCircuit, first.Sub(struck).Seconds())
	record("The moved flow's longest gap, ms", milliseconds(moved[0].LongestGap()))
	record(onPrimary, float64((after.SentBytes-before.SentBytes)/1e6))
	status, statusErr := l.ControllerStatus(b.ctx)
	record(bookingsLost, float64(1-len(status.Bookings)))
	return errors.Join(err, statusErr, finishNew(), finish())
}

func cabling(b *bench) error {
	table := b.table("Seconds to find the cabling", 1)
	for _, dark := range []int{0, 16} {
		row := fmt.Sprintf("32 hosts, %d dark ports", dark)
		for range min(3, b.runs) {
			took, err := b.findCabling(dark)
			err = errors.Join(err, b.closeLabs())
			if err != nil {
				return err
			}
			table.add(row, "Switch delay of 25 ms", took.Seconds())
		}
		b.atMost(10, slices.Max(table.find(row, "Switch delay of 25 ms").Samples), "%s: seconds, at most", row)
	}
	return nil
}

// findCabling counts from the start of the controller, which the agents are already waiting for.
func (b *bench) findCabling(dark int) (time.Duration, error) {
	l, err := b.build(func(o *lab.Options) {
		o.Hosts = 32 + dark
		o.FindCabling = true
		o.SwitchDelay = 25 * time.Millisecond
		o.Idle = []string{lab.Controller}
		for i := range dark {
			o.Idle = append(o.Idle, o.HostNames()[3*i])
		}
	})
	if err != nil {
		return 0, err
	}

	started := time.Now()
	names := l.HostNames()
	err = errors.Join(l.StartDaemon(b.ctx, lab.Controller), b.await(func() error {
		ports, err := l.Cabling(b.ctx, lab.Controller)
		if slices.ContainsFunc(ports, func(c reconcile.CableStatus) bool {
			host := names[c.Port-1]
			return (c.End == host+"/eth1" && c.Source == "found") == slices.Contains(l.Idle, host)
		}) {
			return fmt.Errorf("the cabling so far is %v", ports)
		}
		return err
	}))
	return time.Since(started), err
}
