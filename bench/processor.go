package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// processor gives each end a core of its own, and links so fast that those cores are the limit.
func processor(b *bench) error {
	rates := b.table("Mb/s", 0)
	costs := b.table("Processor time for each kB, ns", 0)
	programs := b.table("Our programs on a moved flow", 0)
	for _, c := range []struct {
		name          string
		primary, port fabric.Rate
	}{{"Unshaped", 0, 0}, {"1 + 25 Gb/s", fabric.Gbit, 25 * fabric.Gbit}} {
		if !b.only.MatchString(c.name) {
			continue
		}
		labs, err := b.offloadContenders(c.primary, c.port)
		if err != nil {
			return err
		}
		for _, congestion := range congestions {
			row := c.name + ", " + congestion
			turn := func(contender string) func() error {
				return func() error {
					report, err := b.iperf3(labs[contender], "-C", strings.ToLower(congestion), "-A", "0,1")
					// A whole core, at 1 Mb/s, spends 8 ms on a kilobyte.
					perPercent := 8e4 / report.megabits()
					rates.add(row, contender, report.megabits())
					costs.add(row, contender+", sender", report.CPU.Sender*perPercent)
					costs.add(row, contender+", receiver", report.CPU.Receiver*perPercent)
					return err
				}
			}
			err := interleave(2*b.runs, turn(staticRoute), turn(ours))
			if err != nil {
				return err
			}
			b.atLeast(0.97, rates.median(row, ours)/rates.median(row, staticRoute), "%s: against the static route", row)
		}
		if c.port == 0 {
			err = b.timePrograms(labs[ours], programs)
		}
		err = errors.Join(err, b.closeLabs())
		if err != nil {
			return err
		}
	}
	return nil
}

// timePrograms has the kernel time each run of a program. That costs two clock readings, which count as the program's.
func (b *bench) timePrograms(l *lab.Lab, table *Table) error {
	timing, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	if err != nil {
		return err
	}
	defer timing.Close()
	report, err := b.iperf3(l, "-C", "cubic", "-A", "0,1")
	if err != nil {
		return err
	}

	for _, hook := range []struct {
		row, node, name string
		direction       ebpf.AttachType
	}{
		{"Sender, data", "a", lab.Primary, ebpf.AttachTCXEgress},
		{"Sender, acknowledgements", "a", "eth1", ebpf.AttachTCXIngress},
		{"Receiver, data", "b", "eth1", ebpf.AttachTCXIngress},
		{"Receiver, acknowledgements", "b", lab.Primary, ebpf.AttachTCXEgress},
	} {
		program, err := attached(l, hook.node, hook.name, hook.direction)
		if err != nil {
			return fmt.Errorf("%s: %w", hook.row, err)
		}
		stats, err := program.Stats()
		program.Close()
		if err != nil {
			return err
		}
		runs := float64(stats.RunCount)
		table.add(hook.row, "ns for each packet", float64(stats.Runtime)/runs)
		table.add(hook.row, "kB of data for each packet", report.Received.Bytes/1e3/runs)
		table.add(hook.row, "% of a core at 100 Gb/s", 100*stats.Runtime.Seconds()*12.5e9/report.Received.Bytes)
	}
	return nil
}
