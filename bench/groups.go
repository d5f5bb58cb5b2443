package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/workload"
)

// offloadContenders builds a lab for the LAN alone, a static route and Lightpath with its defaults.
func (b *bench) offloadContenders(primary, port fabric.Rate) (map[string]*lab.Lab, error) {
	c := linkCase{mode: "offload", primary: lab.Link{Rate: primary}, port: lab.Link{Rate: port}}
	labs := map[string]*lab.Lab{}
	for _, contender := range []string{noHelp, staticRoute, ours} {
		l, err := b.contender(contender, c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", contender, err)
		}
		labs[contender] = l
	}
	return labs, nil
}

// inTurns runs one measurement in each of those labs, again and again.
func (b *bench) inTurns(labs map[string]*lab.Lab, measure func(contender string, l *lab.Lab) error) error {
	var turns []func() error
	for _, contender := range []string{noHelp, staticRoute, ours} {
		turns = append(turns, func() error { return measure(contender, labs[contender]) })
	}
	return interleave(b.runs, turns...)
}

// objects gives each run a new server port, so that its time includes that of finding the service.
func objects(b *bench) error {
	rates := b.table("Mb/s", 0)
	for _, primary := range []fabric.Rate{100 * fabric.Mbit, fabric.Gbit} {
		labs, err := b.offloadContenders(primary, 10*primary)
		if err != nil {
			return err
		}
		for _, size := range []int{64 << 10, 256 << 10, 1e6, 4e6, 16e6} {
			row := fmt.Sprintf("%v + %v, %d kB each", primary, 10*primary, size/1000)
			if !b.only.MatchString(row) {
				continue
			}
			err := b.inTurns(labs, func(contender string, l *lab.Lab) error {
				// What the faster link carries in 0.8 s: 100 MB at 1 Gb/s.
				count := int(primary) / size
				if contender == noHelp {
					count = max(1, count/10)
				}
				took, err := b.transferObjects(l, size, count)
				rates.add(row, contender, float64(size*count)*8/1e6/took.Seconds())
				return err
			})
			if err != nil {
				return err
			}
			b.atLeast(0.9, rates.median(row, ours)/rates.median(row, staticRoute), "%s: against the static route", row)
		}
		err = b.closeLabs()
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) transferObjects(l *lab.Lab, size, count int) (time.Duration, error) {
	store, err := workload.Objects{From: "a", To: "b", Size: size}.Serve(l)
	if err != nil {
		return 0, err
	}
	defer store.Close()
	return store.Transfer(b.ctx, count)
}

// aggregate sends many flows, each to a port of its own and at a quarter of the threshold.
// Together they overfill the LAN.
func aggregate(b *bench) error {
	const (
		idle         = "Idle"
		share, trips = "Bytes on the port, %", "Median ping, ms"
	)
	labs, err := b.offloadContenders(100*fabric.Mbit, fabric.Gbit)
	if err != nil {
		return err
	}

	table := b.table("64 flows of 2 Mb/s", 2)
	quiet, err := b.ping(labs[ours])
	if err != nil {
		return err
	}
	table.add(idle, trips, median(quiet))
	routes := slices.Repeat([]lab.Route{{From: "a", To: "b", Congestion: "cubic", Pacing: 2 * fabric.Mbit}}, 64)
	err = b.inTurns(labs, func(contender string, l *lab.Lab) error {
		var pings []float64
		var failure error
		moved, err := l.ShareMoved("a", func() { pings, failure = b.pingBeside(l, routes) })
		if err != nil || failure != nil {
			return errors.Join(err, failure)
		}
		table.add(contender, share, 100*float64(moved))
		table.add(contender, trips, median(pings))
		return nil
	})
	if err != nil {
		return err
	}
	b.atLeast(90, table.median(ours, share), "Bytes moved, %%")
	b.atMost(1.5, table.median(ours, trips)/table.median(idle, trips), "Ping against idle")
	return nil
}

// pingBeside lets some transfers run for the usual time, and then pings while they go on.
func (b *bench) pingBeside(l *lab.Lab, routes []lab.Route) ([]float64, error) {
	transfers, _, err := l.StartTransfers(b.ctx, routes...)
	if err != nil {
		return nil, err
	}
	b.sleep(b.runTime)
	trips, err := b.ping(l)
	// Their full buffers would take long to drain.
	for _, transfer := range transfers {
		transfer.Abort()
	}
	return trips, err
}
