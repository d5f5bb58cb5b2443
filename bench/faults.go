package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

const faultTime = 1500 * time.Millisecond

func pauses(b *bench) error {
	l, err := b.up(agentArgs("--max-backoff", "1s"), func(o *lab.Options) { o.ControllerConfig = "max_backoff: 1s\n" })
	if err != nil {
		return err
	}
	gaps := b.table("Longest wait between two reads, ms", 0)
	longest := 0.0
	for _, congestion := range congestions {
		transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b", Congestion: strings.ToLower(congestion)})
		if err != nil {
			return err
		}
		for _, fault := range slices.DeleteFunc(singleFaults(b.runs), func(fault string) bool {
			return !b.only.MatchString(fault)
		}) {
			gap, err := b.strike(l, transfer, fault)
			if err != nil {
				return errors.Join(fmt.Errorf("%s: %w", fault, err), transfer.Finish())
			}
			gaps.add("`"+fault+"`", congestion, milliseconds(gap))
			longest = max(longest, milliseconds(gap))
		}
		err = transfer.Finish()
		if err != nil {
			return err
		}
	}
	b.atMost(50, longest, "The longest of all, ms")
	return cmp.Or(b.closeLabs(), b.filteredFlow(), b.closeLabs(), b.plannedTeardown())
}

// silentCut takes the cable away from a moved transfer, and from one that MPTCP spreads over both links.
func silentCut(b *bench) error {
	const row = "A silent cut of one cable"
	gaps := b.table("Longest wait between two reads, ms", 0)
	gigabit := lab.Link{Rate: fabric.Gbit}
	for _, contender := range []string{multipath, ours} {
		// Each cut gets a new lab, since both hold one against the cable for a while.
		for range b.runs {
			l, err := b.contender(contender, linkCase{mode: "offload", primary: gigabit, port: gigabit})
			if err != nil {
				return err
			}
			transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b", Multipath: contender == multipath})
			if err != nil {
				return err
			}
			err = b.awaitMoved(l)
			b.sleep(faultTime / 3)
			transfer.LongestGap()
			err = cmp.Or(err, l.Fault(b.ctx, "silent", "a"))
			b.sleep(faultTime)
			gaps.add(row, contender, milliseconds(transfer.LongestGap()))
			err = cmp.Or(err, l.Repair(), transfer.Finish(), b.closeLabs())
			if err != nil {
				return fmt.Errorf("%s: %w", contender, err)
			}
		}
	}
	b.atMost(30, gaps.median(row, ours), "The pause on a silent cut, ms")
	return nil
}

// filteredFlow drops one flow between the ports while probes and another flow pass, so that only its stall can show it.
func (b *bench) filteredFlow() error {
	l, err := b.build(func(o *lab.Options) {
		o.Hosts = 2
		o.Wiring = lab.SecondSwitch
	})
	if err != nil {
		return err
	}

	other, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b", Pacing: 20 * fabric.Mbit})
	if err != nil {
		return err
	}
	gaps := b.table("Longest wait between two reads, ms", 0)
	longest := 0.0
	for run := range b.runs {
		port := 7000 + run
		transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: "b", Port: uint16(port)})
		if err != nil {
			return errors.Join(err, other.Finish())
		}
		err = b.awaitMoved(l)
		transfer.LongestGap()
		const filter = "nft 'table bridge t { chain c { type filter hook forward priority 0; tcp dport %d drop; }; }'"
		err = cmp.Or(err, b.sh(l, lab.Switch, filter, port))
		b.sleep(faultTime)
		gap := milliseconds(transfer.LongestGap())
		err = cmp.Or(err, transfer.Finish())
		if err != nil {
			return errors.Join(err, other.Finish())
		}
		gaps.add("A filter between the ports drops one flow", ours, gap)
		longest = max(longest, gap)
	}
	b.atMost(500, longest, "The longest under that filter, ms")
	return other.Finish()
}

// singleFaults repeats those of the cable, whose effect depends on the moment.
func singleFaults(runs int) (faults []string) {
	for _, kind := range lab.FaultKinds() {
		switch kind.Target {
		case lab.APort:
			faults = append(faults, slices.Repeat([]string{kind.Name + " a"}, runs)...)
		case lab.ANode:
			for _, node := range []string{"a", "b", lab.Controller, lab.Switch} {
				faults = append(faults, kind.Name+" "+node)
			}
		case lab.TheSwitch:
			faults = append(faults, kind.Name)
		}
	}
	return faults
}

// strike returns the longest gap from the fault until the transfer is back on its circuit.
func (b *bench) strike(l *lab.Lab, transfer *lab.Transfer, fault string) (time.Duration, error) {
	err := cmp.Or(l.AwaitFabric(b.ctx), b.awaitMoved(l))
	if err != nil {
		return 0, err
	}
	transfer.LongestGap()
	err = l.Fault(b.ctx, strings.Fields(fault)...)
	if err != nil {
		return 0, err
	}
	b.sleep(faultTime)
	err = cmp.Or(l.Repair(), b.awaitMoved(l))
	return transfer.LongestGap(), err
}

// plannedTeardown keeps datagrams flowing that are too few to hold a circuit,
// while other traffic makes circuits come and go.
func (b *bench) plannedTeardown() error {
	l, err := b.up(unshaped, func(o *lab.Options) { o.ControllerConfig = "min_rate: 500mbit\n" })
	if err != nil {
		return err
	}
	_, err = l.Start("b", nil, nil, "iperf3", "-s", "-p", "5202")
	if err != nil {
		return err
	}

	datagrams := b.table("Circuits removed under 50 Mb/s of UDP", 0)
	lost := 0.0
	for range b.runs {
		var report iperf3Report
		stream := make(chan error, 1)
		go func() {
			var err error
			report, err = b.iperf3(l, "-u", "-b", "50M", "-w", "2M", "-t", "5")
			stream <- err
		}()
		b.sleep(300 * time.Millisecond)
		_, err := b.iperf3(l, "-p", "5202", "-b", "1G", "-t", "1")
		err = errors.Join(err, demo.Prepare(b.ctx, l, demo.Automatic), <-stream)
		if err != nil {
			return err
		}
		datagrams.add("Datagrams", "Sent", report.Sent.Packets)
		datagrams.add("Datagrams", "Lost", report.Received.Lost)
		lost += report.Received.Lost
	}
	b.atMost(0, lost, "Datagrams lost in planned teardowns")
	return nil
}
