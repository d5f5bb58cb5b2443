package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/lab"
)

const turnTime = 3 * time.Second

// turns sends to two peers in turn through one port, so that each transfer needs the circuit of the one before to go.
func turns(b *bench) error {
	times := b.table("First byte to first byte on the circuit, ms", 1)
	shares := b.table("Share moved", 3)
	var all []float64
	for _, ending := range []struct {
		name string
		end  func(*lab.Transfer) error
	}{
		{"Closed by the sender", (*lab.Transfer).Finish},
		{"Reset by the receiver", abort},
	} {
		for range b.runs {
			l, err := b.build()
			if err != nil {
				return err
			}
			for i, to := range []string{"c", "b", "c", "b", "c", "b"} {
				var took time.Duration
				var failure error
				share, err := l.ShareMoved("a", func() { took, failure = b.timeTurn(l, to, ending.end) })
				err = errors.Join(err, failure)
				if err != nil {
					return err
				}
				column := fmt.Sprintf("%d, to %s", i+1, to)
				times.add(ending.name, column, milliseconds(took))
				shares.add(ending.name, column, float64(share))
				all = append(all, milliseconds(took))
			}
			err = b.closeLabs()
			if err != nil {
				return err
			}
		}
	}
	b.atMost(40, median(all), "Time to the circuit, median, ms")
	b.atMost(40, slices.Max(all), "The same, slowest of %d transfers, ms", len(all))
	return nil
}

func abort(t *lab.Transfer) error {
	t.Abort()
	return nil
}

// timeTurn gives a transfer that never reaches its circuit its whole length.
func (b *bench) timeTurn(l *lab.Lab, to string, end func(*lab.Transfer) error) (time.Duration, error) {
	tripwire, err := l.SetTripwire(to, "eth1")
	if err != nil {
		return 0, err
	}
	defer tripwire.Close()
	// All go to one server port, as a real service's connections do.
	transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a", To: to, Port: 7000})
	if err != nil {
		return 0, err
	}
	b.sleep(turnTime)
	err = end(transfer)
	moved, tripped := tripwire.Tripped()
	if !tripped {
		return turnTime, err
	}
	return moved.Sub(transfer.Started), err
}
