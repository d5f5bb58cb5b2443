package placement

import (
	"time"

	"lightpath/internal/fabric"
)

const (
	// roundSamples make one round. The first is left out, since TCP is still adapting.
	roundSamples = 3
	// A verdict holds for firstRest, doubling each time that it is repeated.
	firstRest   = 15 * time.Second
	longestRest = 5 * time.Minute
)

type phase int

const (
	// spreading uses the links as the mode says.
	spreading phase = iota
	// trying puts all on a single link, to learn what that delivers.
	trying
	// confirming spreads once more, since the sender may just have had more to send during the trial.
	confirming
	resting
)

// rounds is what experiments on running flows have in common.
type rounds struct {
	phase    phase
	samples  []fabric.Rate
	verdicts int
	until    time.Time
}

func (r *rounds) enter(phase phase) { r.phase, r.samples = phase, r.samples[:0] }

// add returns the samples that count once a round is complete, and starts the next.
func (r *rounds) add(sample fabric.Rate) (counted []fabric.Rate) {
	if r.samples = append(r.samples, sample); len(r.samples) == roundSamples {
		counted, r.samples = r.samples[1:], nil
	}
	return counted
}

func mean(samples []fabric.Rate) (mean fabric.Rate) {
	for _, sample := range samples {
		mean += sample / fabric.Rate(len(samples))
	}
	return mean
}

func (r *rounds) rest(now time.Time) {
	r.verdicts++
	r.until = now.Add(fabric.Backoff(r.verdicts, firstRest, longestRest))
	r.enter(resting)
}
