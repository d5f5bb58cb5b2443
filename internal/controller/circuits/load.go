package circuits

import (
	"time"

	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
)

// Load is what a circuit carries.
type Load struct {
	// Rate is all of it, and Unseen the part that is no moved flow.
	Rate, Unseen fabric.Rate
	// Recent holds its rate once a second, the last from sampled.
	Recent  []fabric.Rate
	sampled time.Time
	// Active is when it was last busy or wanted, and zero until the path is proven.
	Active time.Time
	// Unused is since when it has been empty in spite of demand.
	Unused time.Time
	// Ended says that its pair's transfers are over, in both directions.
	Ended bool

	counter counter
	// peak is the most that moved flows have lately carried, as seen at peaked.
	peak   fabric.Rate
	peaked time.Time
}

// Idle is how long it has been neither busy nor wanted.
func (l *Load) Idle(now time.Time) time.Duration { return Elapsed(l.Active, now) }

// Elapsed is zero since what has not happened.
func Elapsed(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return now.Sub(since)
}

// Measure joins what the agents report with what the switch has counted.
func (c *Circuit) Measure(link roster.Link, now time.Time) {
	// The switch's counters lag behind the agents' by up to two polls.
	if link.Moved >= c.peak || now.Sub(c.peaked) > 2*c.Switch.PollInterval+time.Second {
		c.peak = link.Moved
		c.peaked = now
	}
	c.Unseen = max(link.Other, c.counter.rate-c.peak*9/8)
	c.Rate = link.Moved + c.Unseen
	if now.Sub(c.sampled) >= time.Second {
		const kept = 60
		c.Recent = append(c.Recent[max(0, len(c.Recent)-kept+1):], c.Rate)
		c.sampled = now.Truncate(time.Second)
	}
}

// counter follows the bytes that a switch counts on a circuit.
type counter struct {
	bytes uint64
	read  time.Time
	rate  fabric.Rate
}

// update takes a first reading that is not zero for traffic, until the second tells.
func (c *counter) update(bytes uint64, now time.Time, busy fabric.Rate) {
	switch {
	case c.read.IsZero() && bytes > 0:
		c.rate = busy
	case now.Sub(c.read) < 500*time.Millisecond:
		return // Switches bring their counters up to date only now and then.
	default:
		c.rate = fabric.RateOf(bytes-min(bytes, c.bytes), now.Sub(c.read))
	}
	c.bytes = bytes
	c.read = now
}
