package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"lightpath/internal/lab"
	"lightpath/internal/lab/stock"
)

var pathFault = regexp.MustCompile(`state=(path_silent|path_lossy|full_size_lost|data_lost) by_peer=false`)

func nics(b *bench) error { return b.underStockKernel("nics", stock.Drivers, b.nicsInGuest) }

func (b *bench) nicsInGuest() error {
	rates := b.table("Mb/s", 0)
	shares := b.table("Bytes moved, %", 0)
	faults := 0
	for _, driver := range stock.Drivers {
		if !b.only.MatchString(driver) {
			continue
		}
		l, err := b.nicLab(driver)
		if err != nil {
			return err
		}
		for _, streams := range []int{1, 8} {
			err := b.takeTurns(l, fmt.Sprintf("%s, -P %d", driver, streams), streams, rates, shares)
			if err != nil {
				return err
			}
		}
		err = b.withBusyCores(l, driver+", -P 1, both cores busy", shares)
		if err != nil {
			return err
		}
		faults += len(pathFault.FindAllString(l.Log("a")+l.Log("b"), -1))
		err = b.closeLabs()
		if err != nil {
			return err
		}
	}
	b.atMost(0, float64(faults), "Faults that were found in healthy paths")
	return nil
}

func (b *bench) nicLab(driver string) (*lab.Lab, error) {
	l, err := b.build(cable, unshaped, noAgents)
	if err != nil {
		return nil, err
	}
	return l, cmp.Or(l.UseNICs(stock.Cables(driver)), l.StartDaemon(b.ctx, "a"), l.StartDaemon(b.ctx, "b"),
		l.AwaitFabric(b.ctx), l.ServeIperf3(b.ctx, "b"))
}

func (b *bench) takeTurns(l *lab.Lab, row string, streams int, rates, shares *Table) error {
	const paused, running = "Paused", "Running"
	turn := func(column, command string) func() error {
		return func() error {
			err := b.sh(l, "a", "lightpath %s", command)
			if err != nil {
				return err
			}
			report, share, err := b.movedShare(l, "-P", strconv.Itoa(streams))
			rates.add(row, column, report.megabits())
			if column == running {
				shares.add(row, running, share)
			}
			return err
		}
	}
	err := interleave(2*b.runs, turn(paused, "pause"), turn(running, "resume"))
	if err != nil {
		return err
	}
	b.atLeast(0.9, rates.median(row, running)/rates.median(row, paused), "%s: moved against unmoved", row)
	return b.sh(l, "a", "lightpath resume")
}

func (b *bench) withBusyCores(l *lab.Lab, row string, shares *Table) error {
	for range 4 {
		hog, err := l.Start("a", nil, nil, "sh", "-c", "while :; do :; done")
		if err != nil {
			return err
		}
		defer hog.Stop() //nolint:errcheck // It ends by a signal.
	}
	for range b.runs {
		_, share, err := b.movedShare(l)
		if err != nil {
			return err
		}
		shares.add(row, "Running", share)
	}
	return nil
}

// movedShare runs iperf3, and says what part of a's bytes left by its port.
func (b *bench) movedShare(l *lab.Lab, args ...string) (report iperf3Report, percent float64, err error) {
	sent := func(name string) float64 {
		traffic, _ := l.Traffic("a", name)
		return float64(traffic.SentBytes)
	}
	portBefore := sent("eth1")
	primaryBefore := sent("eth0")
	report, err = b.iperf3(l, args...)
	port := sent("eth1") - portBefore
	primary := sent("eth0") - primaryBefore
	return report, 100 * port / (port + primary), err
}
