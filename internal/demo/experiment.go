// Package demo repeats the experiment of the Accelerator paper in a lab: one host sends to two others.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// Case is how, or whether, a circuit comes about.
type Case string

// The three cases of the paper.
const (
	NoCircuit Case = "no_circuit"
	ByHand    Case = "by_hand"
	Automatic Case = "automatic"
)

// Cases lists them in the paper's order.
var Cases = []Case{NoCircuit, ByHand, Automatic}

// Rates are those of the two flows.
type Rates struct {
	Flow1 fabric.Rate `json:"flow_1_bps"`
	Flow2 fabric.Rate `json:"flow_2_bps"`
	Total fabric.Rate `json:"total_bps"`
}

func ratesOf(first, second fabric.Rate) Rates { return Rates{first, second, first + second} }

// Published holds the figures of Eric Weigle, "A Performance Analysis of the BigBangwidth Lightpath Accelerator".
var Published = map[Case]Rates{
	NoCircuit: ratesOf(474*fabric.Mbit, 472*fabric.Mbit),
	ByHand:    ratesOf(730*fabric.Mbit, 698*fabric.Mbit),
	Automatic: ratesOf(734*fabric.Mbit, 626*fabric.Mbit),
}

// PublishedMoveTime is how long the Accelerator took to move a flow.
const PublishedMoveTime = 6 * time.Second

const prepareTimeout = 20 * time.Second

// Prepare puts a lab of the default options into the state at which a case starts. The agents run in all three.
func Prepare(ctx context.Context, l *lab.Lab, c Case) error {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	err := clearSwitch(ctx, l)
	if err != nil {
		return err
	}
	switch {
	case c != Automatic:
		err := l.StopDaemon(lab.Controller)
		if err != nil || c == NoCircuit {
			return err
		}
		circuit := fabric.Join(l.SwitchPort("a", 1), l.SwitchPort("b", 1))
		return cmp.Or(l.ByHand(ctx, driver.Batch{Add: []fabric.Circuit{circuit}}), awaitPaths(ctx, l, 1))
	case l.Daemon(lab.Controller) == nil:
		return cmp.Or(l.StartDaemon(ctx, lab.Controller), l.AwaitFabric(ctx))
	}
	return nil
}

// clearSwitch waits for the controller to take its circuits away, or without one, removes them by hand.
func clearSwitch(ctx context.Context, l *lab.Lab) error {
	err := lab.Await(ctx, func() error {
		circuits, err := l.Circuits(ctx)
		if err != nil || len(circuits) == 0 {
			return err
		}
		if l.Daemon(lab.Controller) != nil {
			return errors.New("the controller keeps its circuit")
		}
		// Agents hold it against a path that dies within a second of carrying data.
		daemon.Sleep(ctx, 1200*time.Millisecond)
		return l.ByHand(ctx, driver.Batch{Remove: circuits})
	})
	return cmp.Or(err, awaitPaths(ctx, l, 0))
}

func awaitPaths(ctx context.Context, l *lab.Lab, want int) error {
	return lab.Await(ctx, func() error {
		for _, host := range []string{"a", "b"} {
			status, err := l.AgentStatus(ctx, host)
			up := status.PathsUp()
			if err != nil || up != want {
				return cmp.Or(err, fmt.Errorf("%s has %d paths up, not %d", host, up, want))
			}
		}
		return nil
	})
}

// Watcher is told the two flows' rates several times a second.
type Watcher func(Rates)

// Run is what one case measured.
type Run struct {
	Rates
	// MoveTime is from the first byte sent to the first that left over the port. It is zero if none did.
	MoveTime time.Duration
}

// Measure sends from a to b and to c for some time.
// The rates count from the first byte, so they include the time to move.
func Measure(ctx context.Context, l *lab.Lab, duration time.Duration, watch Watcher) (run Run, err error) {
	tripwire, err := l.SetTripwire(lab.Switch, "a-eth1")
	if err != nil {
		return run, err
	}
	defer tripwire.Close()
	var transfers []*lab.Transfer
	defer func() {
		for _, transfer := range transfers {
			err = errors.Join(err, transfer.Finish())
		}
	}()
	for _, host := range []string{"b", "c"} {
		transfer, err := l.StartTransfer(ctx, lab.Route{From: "a", To: host})
		if err != nil {
			return run, err
		}
		transfers = append(transfers, transfer)
	}

	const step = 250 * time.Millisecond
	for end := transfers[0].Started.Add(duration); time.Now().Before(end) && ctx.Err() == nil; {
		daemon.Sleep(ctx, min(step, time.Until(end)))
		run.Rates = ratesOf(transfers[0].Rate(), transfers[1].Rate())
		watch(run.Rates)
	}
	moved, tripped := tripwire.Tripped()
	if tripped {
		run.MoveTime = moved.Sub(transfers[0].Started)
	}
	return run, ctx.Err()
}
