package schedule

import (
	"time"

	"lightpath/internal/fabric"
)

const (
	// longestPause is the silence after which demand counts as new.
	longestPause = 10 * time.Second
	// After steadyTime without a pause, the earlier ones are forgotten.
	steadyTime = 30 * time.Second
	meanWindow = 5 * time.Second
)

// Usage follows what two hosts send each other. Its zero value has seen nothing.
type Usage struct {
	// Rate is the latest, and Mean that of the last few seconds, pauses included.
	Rate, Mean fabric.Rate
	// Pause is how long they lately fell silent, and then went on.
	Pause time.Duration

	began, resumed, sent, observed time.Time
	waiting                        time.Time
}

// Observe takes a pair's present rate, and says whether it has what it wants.
func (p Policy) Observe(u *Usage, now time.Time, rate fabric.Rate, served bool) {
	busy := p.BusyRate()
	if u.Rate >= busy {
		u.sent = now
	}
	silence := now.Sub(u.sent)
	switch {
	case silence > longestPause:
		*u = Usage{Mean: rate, began: now, resumed: now, observed: now}
	case rate >= busy && u.Rate < busy:
		u.Pause = max(silence, u.Pause*3/4)
		u.resumed = now
	case now.Sub(u.resumed) > steadyTime:
		u.Pause = 0
	}

	// The window spans several bursts, or two pairs that burst in turn would each seem the heavier in turn.
	elapsed := now.Sub(u.observed)
	if elapsed > 0 {
		window := min(now.Sub(u.began), max(meanWindow, 8*u.Pause))
		u.Mean += fabric.Rate(float64(u.Rate-u.Mean) * min(1, float64(elapsed)/float64(window)))
	}

	u.Rate = rate
	u.observed = now
	if served {
		u.waiting = time.Time{}
	} else if rate >= p.MinRate && u.waiting.IsZero() {
		u.waiting = now
	}
}

// Forgotten reports that nothing is left to remember.
func (u *Usage) Forgotten() bool { return u.sent.IsZero() && u.Rate == 0 }

// Waited is how long the pair has wanted a circuit in vain.
func (u *Usage) Waited() time.Duration {
	if u.waiting.IsZero() {
		return 0
	}
	return u.observed.Sub(u.waiting)
}

// Age is how long the pair has been sending, through its pauses.
func (u *Usage) Age() time.Duration { return u.observed.Sub(u.began) }

// Demand describes the pair while it has no circuit. Its mean may still hold what a circuit let it reach.
func (u *Usage) Demand(a, b int) Demand {
	return Demand{A: a, B: b, Rate: min(u.Rate, u.Mean), Age: u.Age(), Waited: u.Waited()}
}

// Worth is the rate by which the pair's circuit is weighed. Its mean may still hold what it reached without.
func (u *Usage) Worth() fabric.Rate { return max(u.Rate, u.Mean) }
