package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

const (
	caseTime     = 3 * time.Second
	pingCount    = 100
	pingInterval = 10 * time.Millisecond
)

var errNothingMoved = errors.New("no flow was moved; to see why, run `lightpath lab up`, " +
	"then `lightpath lab exec a -- lightpath doctor`")

// Result is what the demo measured.
type Result struct {
	Rows []Row `json:"rows"`
	// MoveTime is from the first byte to the first byte on a circuit that did not exist before.
	MoveTime          float64 `json:"first_byte_to_circuit_s"`
	PublishedMoveTime float64 `json:"published_first_byte_to_circuit_s"`
	// The median round trips from a to b: with no transfer, beside one on the primary, and beside one that has been moved.
	PingIdle   float64 `json:"ping_idle_s"`
	PingShared float64 `json:"ping_shared_s"`
	PingMoved  float64 `json:"ping_moved_s"`
	// GuestRate is that of a transfer between two guests, and GuestShare the part of it that took the circuit.
	GuestRate  fabric.Rate  `json:"guest_bps"`
	GuestShare fabric.Share `json:"guest_share"`
}

// Row is one case, beside the paper's.
type Row struct {
	Case      Case  `json:"case"`
	Measured  Rates `json:"measured"`
	Published Rates `json:"published"`
}

// Titles names the cases for people.
var Titles = map[Case]string{NoCircuit: "No circuit", ByHand: "Circuit by hand", Automatic: "Automatic circuit"}

// Progress is told of each step as it starts, and then of its news.
type Progress func(step, news string)

// Perform builds a lab, runs the three cases and the pings, and removes the lab. Every transfer is checksummed.
func Perform(ctx context.Context, binary string, progress Progress) (result Result, err error) {
	options := lab.DefaultOptions()
	options.Name = fmt.Sprintf("demo-%d", os.Getpid())
	options.Binary = binary
	options.Idle = []string{lab.Controller}
	progress("Building a lab", "hosts a, b and c, each with two links of 1 Gb/s")
	l, err := lab.Up(ctx, options)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	result.PingIdle, err = ping(ctx, l, "Ping, idle", progress)
	if err != nil {
		return result, err
	}
	result.PingShared, err = pingBeside(ctx, l, "Ping during a transfer", progress)
	if err != nil {
		return result, err
	}
	for _, c := range Cases {
		progress(Titles[c], "preparing")
		err := Prepare(ctx, l, c)
		if err != nil {
			return result, err
		}
		run, err := Measure(ctx, l, caseTime, func(rates Rates) {
			progress(Titles[c], fmt.Sprintf("a > b %-10v a > c %-10v total %v", rates.Flow1, rates.Flow2, rates.Total))
		})
		if err != nil {
			return result, err
		}
		if c != NoCircuit && run.MoveTime == 0 {
			return result, errNothingMoved
		}
		result.Rows = append(result.Rows, Row{c, run.Rates, Published[c]})
		result.MoveTime = run.MoveTime.Seconds()
		result.PublishedMoveTime = PublishedMoveTime.Seconds()
	}

	result.PingMoved, err = pingBeside(ctx, l, "Ping during a moved transfer", progress)
	if err != nil {
		return result, err
	}
	result.GuestRate, result.GuestShare, err = betweenGuests(ctx, l, progress)
	return result, err
}

// betweenGuests gives the running hosts a bridge and a guest each. Their agents are told nothing.
func betweenGuests(
	ctx context.Context, l *lab.Lab, progress Progress,
) (rate fabric.Rate, moved fabric.Share, err error) {
	const step = "Guest to guest"
	progress(step, "starting a guest on each host")
	err = l.AddGuests(1, lab.Bridged)
	if err != nil {
		return 0, 0, err
	}
	transfer, err := l.StartTransfer(ctx, lab.Route{From: "a-1", To: "b-1"})
	if err != nil {
		return 0, 0, err
	}
	// The agents see the new bridges and guests only during the transfer's first second or two, in which it may move
	// and come back. What counts is the first second after that.
	const mostWait, settled = 10 * time.Second, 0.95
	for err == nil && ctx.Err() == nil && moved < settled && time.Since(transfer.Started) < mostWait {
		moved, err = l.ShareMoved("a", func() { rate = lab.Rates(ctx, time.Second, transfer)[0] })
	}
	progress(step, rate.String())
	return rate, moved, cmp.Or(transfer.Finish(), err)
}

func ping(ctx context.Context, l *lab.Lab, step string, progress Progress) (seconds float64, err error) {
	progress(step, "measuring")
	trips, err := l.Ping(ctx, "a", "b", pingCount, pingInterval)
	if err != nil {
		return 0, err
	}
	slices.Sort(trips)
	seconds = trips[len(trips)/2].Seconds()
	progress(step, fabric.FormatSeconds(seconds))
	return seconds, nil
}

func pingBeside(ctx context.Context, l *lab.Lab, step string, progress Progress) (seconds float64, err error) {
	progress(step, "starting")
	transfer, err := l.StartTransfer(ctx, lab.Route{From: "a", To: "b"})
	if err != nil {
		return 0, err
	}
	daemon.Sleep(ctx, time.Second) // An idle circuit to c may have to make way first.
	seconds, err = ping(ctx, l, step, progress)
	return seconds, cmp.Or(transfer.Finish(), err)
}
