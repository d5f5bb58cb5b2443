package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/throughput"
	"lightpath/internal/tune"
)

// KarlsruheLink is the path to CERN in 2005.
var KarlsruheLink = lab.Link{Rate: 10 * fabric.Gbit, Delay: 20 * time.Millisecond}

const (
	// KarlsruheRate is what one stream reached there after tuning by hand.
	KarlsruheRate = 5400 * fabric.Mbit
	// The ceilings that Linux had then.
	receiveCeiling2005, sendCeiling2005 = 174760, 131072
)

// Tuning is Karlsruhe's experiment as it went here.
type Tuning struct {
	Before    throughput.Transfer `json:"before"`
	Changes   []tune.Change       `json:"changes"`
	After     throughput.Transfer `json:"after"`
	Published fabric.Rate         `json:"published_bps"`
}

// KarlsruheLab builds two hosts with the buffers of 2005, and a server on b.
func KarlsruheLab(ctx context.Context, name, binary string) (*lab.Lab, error) {
	options := lab.DefaultOptions()
	options.Name = name
	options.Binary = binary
	options.Hosts = 2
	options.Wiring = lab.Cables
	options.Primary = KarlsruheLink
	options.Idle = options.HostNames()
	l, err := lab.Up(ctx, options)
	if err != nil {
		return nil, err
	}
	for _, host := range l.HostNames() {
		err = errors.Join(err, l.SetCeilings(host, sendCeiling2005, receiveCeiling2005))
	}
	err = errors.Join(err, l.Serve(ctx, "b"))
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// TuneBothEnds runs `lightpath tune --apply` for that path, and returns a's changes.
func TuneBothEnds(ctx context.Context, l *lab.Lab) (changes []tune.Change, err error) {
	var plan tune.Plan
	for _, host := range []string{"b", "a"} {
		err = errors.Join(err, l.RunJSON(ctx, host, &plan, "tune", "--rate", "10gbit", "--rtt", "20ms", "--apply"))
	}
	return plan.Changes, err
}

// PerformTuning measures, tunes and measures again, with the real commands.
func PerformTuning(ctx context.Context, binary string, progress Progress) (result Tuning, err error) {
	progress("Building a lab", "10 Gb/s, a round trip of 20 ms, and the buffers of 2005")
	l, err := KarlsruheLab(ctx, fmt.Sprintf("demo-%d", os.Getpid()), binary)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	measure := func(step string) (throughput.Transfer, error) {
		progress(step, "lightpath measure throughput b -O 1 -t 4")
		var measured throughput.Result
		err := l.RunJSON(ctx, "a", &measured, "measure", "throughput", "b", "-O", "1", "-t", "4")
		if err != nil {
			return throughput.Transfer{}, err
		}
		return measured.Transfers[0], nil
	}

	result.Before, err = measure("Measuring")
	if err != nil {
		return result, err
	}
	progress("Tuning both ends", "lightpath tune --rate 10gbit --rtt 20ms --apply")
	result.Changes, err = TuneBothEnds(ctx, l)
	if err != nil {
		return result, err
	}
	result.Published = KarlsruheRate
	result.After, err = measure("Measuring again")
	return result, err
}
