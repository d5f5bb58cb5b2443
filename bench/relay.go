package main

import (
	"cmp"
	"errors"
	"time"

	"lightpath/internal/lab"
)

func relay(b *bench) error {
	perCore := b.table("Gb/s for each core of the relay's time", 1)
	rates := b.table("The transfer, Gb/s", 2)
	sizes := b.table("Bytes in a packet after the relay", 0)
	columns := map[string]string{staticRoute: "IP forwarding", ours: ours}
	for _, load := range []struct {
		row      string
		segments int
	}{{"TCP with offloads", 65535}, {"Single packets of full size", 1}} {
		if !b.only.MatchString(load.row) {
			continue
		}
		var turns []func() error
		for _, contender := range []string{staticRoute, ours} {
			c, err := b.cluster(contender, wired(lab.Chain, 3), func(o *lab.Options) { o.Ports[0].Rate = 0 })
			if err != nil {
				return err
			}
			err = b.sh(c.Lab, "a", "for nic in eth0 eth1; do ip link set $nic gso_max_segs %d; done", load.segments)
			if err != nil {
				return err
			}
			turns = append(turns, func() error {
				work, err := b.forward(c)
				gigabits := 8 * float64(work.bytes) / 1e9
				perCore.add(load.row, columns[contender], gigabits/work.cpu.Seconds())
				rates.add(load.row, columns[contender], gigabits/work.elapsed.Seconds())
				sizes.add(load.row, columns[contender], float64(work.bytes)/float64(work.packets))
				return err
			})
		}
		err := errors.Join(interleave(b.runs, turns...), b.closeLabs())
		if err != nil {
			return err
		}
		against := perCore.median(load.row, ours) / perCore.median(load.row, columns[staticRoute])
		b.atLeast(1, against, "%s: for each core, against IP forwarding", load.row)
	}
	return nil
}

// relayWork is what b has passed on to c, and the time that this took.
type relayWork struct {
	bytes, packets uint64
	cpu, elapsed   time.Duration
}

func (b *bench) forward(c cluster) (work relayWork, err error) {
	clock, err := newRelayClock(c.Lab, "b")
	if err != nil {
		return work, err
	}
	defer clock.close()
	_, finish, err := c.StartTransfers(b.ctx, c.flows(1, "a", "c")...)
	if err != nil {
		return work, err
	}
	defer func() { err = errors.Join(err, finish()) }()
	err = b.awaitMoved(c.Lab)
	if err != nil {
		return work, err
	}

	started := time.Now()
	read := func() (relayWork, error) {
		cpu, clockErr := clock.read()
		if clockErr == nil && cpu == 0 {
			clockErr = errors.New("the clock on b has seen no packet")
		}
		if c.contender == ours {
			cpu += cpuTime(c.Daemon("b").PID())
		}
		traffic, err := c.Traffic("c", c.PortTo("c", "b"))
		return relayWork{traffic.ReceivedBytes, traffic.ReceivedPackets, cpu, time.Since(started)}, cmp.Or(clockErr, err)
	}
	before, firstErr := read()
	b.sleep(b.runTime / 2)
	work, err = read()
	work.bytes -= before.bytes
	work.packets -= before.packets
	work.cpu -= before.cpu
	work.elapsed -= before.elapsed
	return work, cmp.Or(firstErr, err)
}
