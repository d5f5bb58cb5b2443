package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/lab"
)

// carried is more than probes and routing protocols send, and takes a cable 4 ms.
const carried = 256 << 10

// ringFault gives the faults that strike a's transfer to c, which goes through a relay.
type ringFault struct {
	name   string
	faults func(c cluster, relay string) [][]string
}

func silence(c cluster, host, neighbour string) []string {
	return []string{"silent", host + "/" + c.PortTo(host, neighbour)}
}

var ringFaults = []ringFault{
	{"Silent cut of the first cable", func(c cluster, relay string) [][]string {
		return [][]string{silence(c, "a", relay)}
	}},
	{"Silent cut of the cable after the relay", func(c cluster, relay string) [][]string {
		return [][]string{silence(c, relay, "c")}
	}},
	{"The relay dies", func(c cluster, relay string) [][]string {
		if c.contender == ours {
			return [][]string{{"kill", relay}}
		}
		// The kernel would go on forwarding without FRR's daemons.
		return [][]string{silence(c, relay, "a"), silence(c, relay, "c")}
	}},
}

func detour(b *bench) error {
	pauses := b.table("Longest wait between two reads, ms", 0)
	detours := b.table("Until the other way round carries it, ms", 0)
	for _, fault := range ringFaults {
		if !b.only.MatchString(fault.name) {
			continue
		}
		err := b.onNewRings(b.runs, func(c cluster) error {
			pause, took, err := b.goRound(c, fault)
			pauses.add(fault.name, c.contender, milliseconds(pause))
			detours.add(fault.name, c.contender, milliseconds(took))
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", fault.name, err)
		}
		against := pauses.median(fault.name, ours) / pauses.median(fault.name, quickFRR)
		b.atMost(1, against, "%s: the pause against FRR's", fault.name)
		b.atMost(300, slices.Max(detours.find(fault.name, ours).Samples), "%s: ms to go round, at most", fault.name)
	}

	const plugged = "A cable is plugged in"
	if !b.only.MatchString(plugged) {
		return nil
	}
	uses := b.table("Until it carries data, ms", 0)
	err := b.onNewRings(min(3, b.runs), func(c cluster) error {
		took, err := b.plugIn(c)
		uses.add(plugged, c.contender, milliseconds(took))
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", plugged, err)
	}
	b.atMost(2000, slices.Max(uses.find(plugged, ours).Samples), "%s: ms to its use, at most", plugged)
	return nil
}

// onNewRings gives each run a ring of its own, so that no back-off from an earlier fault counts.
func (b *bench) onNewRings(runs int, measure func(cluster) error) error {
	var turns []func() error
	for _, contender := range []string{quickFRR, ours} {
		turns = append(turns, func() error {
			c, err := b.cluster(contender, wired(lab.Ring, 4))
			if err == nil {
				err = errors.Join(measure(c), b.closeLabs())
			}
			if err != nil {
				return fmt.Errorf("%s: %w", contender, err)
			}
			return nil
		})
	}
	return interleave(runs, turns...)
}

func (b *bench) goRound(c cluster, fault ringFault) (pause, took time.Duration, err error) {
	transfers, finish, err := c.StartTransfers(b.ctx, c.flows(1, "a", "c")...)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, c.Repair(), finish()) }()
	b.sleep(500 * time.Millisecond)
	relay, other, err := b.findRelay(c)
	if err != nil {
		return 0, 0, err
	}
	transfers[0].LongestGap()
	took, err = b.untilCarried(c, other, func() (err error) {
		for _, args := range fault.faults(c, relay) {
			err = cmp.Or(err, c.Fault(b.ctx, args...))
		}
		return err
	})
	b.sleep(500 * time.Millisecond)
	return transfers[0].LongestGap(), took, err
}

// receivedFrom counts the bytes that have reached c over its cable to a neighbour.
func (c cluster) receivedFrom(neighbour string) (uint64, error) {
	traffic, err := c.Traffic("c", c.PortTo("c", neighbour))
	return traffic.ReceivedBytes, err
}

// findRelay waits until c gets data from just one of its neighbours.
func (b *bench) findRelay(c cluster) (relay, other string, err error) {
	err = b.await(func() error {
		var busy, quiet []string
		for _, neighbour := range []string{"b", "d"} {
			before, firstErr := c.receivedFrom(neighbour)
			b.sleep(50 * time.Millisecond)
			after, err := c.receivedFrom(neighbour)
			switch {
			case firstErr != nil || err != nil:
				return cmp.Or(firstErr, err)
			case after-before >= carried:
				busy = append(busy, neighbour)
			default:
				quiet = append(quiet, neighbour)
			}
		}
		if len(busy) != 1 {
			return fmt.Errorf("the transfer comes through %d relays", len(busy))
		}
		relay = busy[0]
		other = quiet[0]
		return nil
	})
	return relay, other, err
}

// untilCarried is the time from the start of an event until c has got data from a neighbour.
func (b *bench) untilCarried(c cluster, neighbour string, event func() error) (took time.Duration, err error) {
	before, err := c.receivedFrom(neighbour)
	if err != nil {
		return 0, err
	}
	// An event may return long after it has taken effect, as when it waits for a killed process.
	done := make(chan error, 1)
	started := time.Now()
	go func() { done <- event() }()
	defer func() { err = cmp.Or(<-done, err) }()
	for time.Since(started) < waitTimeout && b.ctx.Err() == nil {
		now, err := c.receivedFrom(neighbour)
		if err != nil || now-before >= carried {
			return time.Since(started), err
		}
		b.sleep(2 * time.Millisecond)
	}
	return 0, fmt.Errorf("no data comes through %s", neighbour)
}

// plugIn closes the ring under so many flows that hashing is sure to give the new way some.
func (b *bench) plugIn(c cluster) (took time.Duration, err error) {
	err = cmp.Or(c.Fault(b.ctx, "cut", "b/"+c.PortTo("b", "c")), c.Fault(b.ctx, "cut", "c/"+c.PortTo("c", "b")))
	if err != nil {
		return 0, err
	}
	b.sleep(500 * time.Millisecond)
	_, finish, err := c.StartTransfers(b.ctx, c.flows(16, "a", "c")...)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, finish()) }()
	b.sleep(1500 * time.Millisecond)
	_, _, err = b.findRelay(c)
	if err != nil {
		return 0, err
	}
	return b.untilCarried(c, "b", c.Repair)
}
