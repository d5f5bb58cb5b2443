package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"time"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/running"
)

func tuning(b *bench) error {
	const untuned, tuned, byHand = "Buffers of 2005", "After `tune --apply`", "64 MiB by hand"
	rates := b.table("One stream at 10 Gb/s and 20 ms, Mb/s", 0)
	var turns []func() error
	for _, column := range []string{untuned, tuned, byHand} {
		l, err := demo.KarlsruheLab(b.ctx, fmt.Sprintf("bench-%d-%d", os.Getpid(), len(b.labs)), b.binary)
		if err != nil {
			return err
		}
		b.labs = append(b.labs, l)
		switch column {
		case tuned:
			_, err = demo.TuneBothEnds(b.ctx, l)
		case byHand:
			err = cmp.Or(l.SetCeilings("a", 64*fabric.MiB, 64*fabric.MiB), l.SetCeilings("b", 64*fabric.MiB, 64*fabric.MiB))
		}
		if err != nil {
			return err
		}
		turns = append(turns, func() error {
			_, megabits, err := b.throughput(l, "-O", "1", "-C", "bbr")
			rates.add("BBR", column, megabits)
			return err
		})
	}

	err := cmp.Or(interleave(b.runs, turns...), b.closeLabs())
	if err != nil {
		return err
	}
	b.atLeast(50, rates.median("BBR", tuned)/rates.median("BBR", untuned), "Tuned against untuned")
	b.atLeast(0.95, rates.median("BBR", tuned)/rates.median("BBR", byHand), "Tuned against tuning by hand")
	return b.crowdedHost()
}

// holdConnections opens idle connections from a to b, in several processes,
// since one may have only so many descriptors.
// They wait in the backlog of listeners that never accept, and so take none at b.
func (b *bench) holdConnections(l *lab.Lab, count int) (listeners []net.Listener, err error) {
	const each = 1000
	for range count / each {
		var listener net.Listener
		err := l.Do("b", func() (err error) {
			listener, err = net.Listen("tcp4", ":0")
			return err
		})
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
		script := fmt.Sprintf("for i in $(seq %d); do exec {fd}<>/dev/tcp/%v/%d; done; sleep 600 &",
			each, l.Addr("b"), listener.Addr().(*net.TCPAddr).Port)
		holder, err := l.Start("a", nil, nil, "bash", "-ec", script)
		if err != nil {
			return listeners, err
		}
		err = holder.Wait()
		if err != nil {
			return listeners, err
		}
	}
	return listeners, nil
}

func (b *bench) crowdedHost() error {
	const connections = 50_000
	l, err := b.served(lab.Link{Rate: fabric.Gbit})
	if err != nil {
		return err
	}
	listeners, err := b.holdConnections(l, connections)
	for _, listener := range listeners {
		defer listener.Close()
	}
	if err != nil {
		return err
	}

	_, err = l.Start("a", nil, nil, "iperf3", "-c", "b", "-p", "5202", "-t", "600")
	if err != nil {
		return err
	}
	b.sleep(time.Second)
	times := b.table("Seconds", 2)
	const row = "`why`, with 50,000 connections and one transfer"
	for range b.runs {
		var result running.Result
		started := time.Now()
		err := l.RunJSON(b.ctx, "a", &result, "why")
		if err != nil || result.Connections < connections || len(result.Groups) == 0 || result.Groups[0].Process != "iperf3" {
			return cmp.Or(err, fmt.Errorf("why found %+v", result))
		}
		times.add(row, "Time", time.Since(started).Seconds())
	}
	b.atMost(3, times.median(row, "Time"), "%s, s", row)
	return nil
}
