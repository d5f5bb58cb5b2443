package demand

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
)

const (
	// FirstBackoff is the wait after a first failure.
	FirstBackoff = time.Second
	// FailureTime is how long after its back-off a pair's failure is remembered, and shown.
	FailureTime = 2 * time.Minute
)

// Key is two hosts, in order of name.
type Key [2]string

// Between names a pair.
func Between(a, b string) Key { return Key{min(a, b), max(a, b)} }

// Joining names the pair that has two ports.
func Joining(ends [2]fabric.HostPort) Key { return Between(ends[0].Host, ends[1].Host) }

// Pair is kept for two hosts while they have demand, a circuit, or a past to remember.
type Pair struct {
	Key Key
	schedule.Usage
	Tally

	// Failures counts the circuits that have failed in a row. The last was Failure, and none is made before Retry.
	Failures int
	Failure  health.Warning
	Retry    time.Time
	// NoMoreUntil keeps them from a further circuit after one too many.
	NoMoreUntil time.Time

	// wants counts the entries of agents' reports that are for it, and served those that a path carries, whoever made it.
	wants, served int
	// ended counts the entries whose transfers are over, and crowded those from a host whose primary is full.
	ended, crowded int
	// reported and streams are their sums, by direction, and age the greatest of their ages.
	reported [2]fabric.Rate
	streams  [2]int
	age      time.Duration
	// A pair is hot while it has or might get a circuit. The others are seldom looked at, since they can be many.
	hot bool
}

// Tally is counted anew after each Recount.
type Tally struct {
	// Posted is demand from the API, and promised how long it is said to last.
	Posted   fabric.Rate
	promised time.Duration
	// Circuits counts those that stand or are on their way, Busy those in use, and Full those in use to their speed.
	Circuits, Busy, Full int
}

// Seen is what the agents report, both ways together.
func (p *Pair) Seen() fabric.Rate { return p.reported[0] + p.reported[1] }

// Total adds what was posted.
func (p *Pair) Total() fabric.Rate { return p.Seen() + p.Posted }

// Lasts is how long the demand has gone on, or is said to.
func (p *Pair) Lasts() time.Duration { return max(p.Age(), p.age, p.promised) }

// Served says that some path carries its traffic, whoever made it.
func (p *Pair) Served() bool { return p.served > 0 }

// Quiet says that nothing is reported or posted.
func (p *Pair) Quiet() bool { return p.wants == 0 && p.Posted == 0 }

// HasEnded says that an agent still reports a transfer that is over.
func (p *Pair) HasEnded() bool { return p.ended > 0 }

// Hot says that the table follows it closely, and so has not forgotten it.
func (p *Pair) Hot() bool { return p.hot }

// WantsMore says that a pair has filled its circuits, and has streams for another.
func (p *Pair) WantsMore(now time.Time) bool {
	heavier := 0
	if p.reported[1] > p.reported[0] {
		heavier = 1
	}
	return p.Circuits > 0 && p.Full == p.Circuits && p.streams[heavier] > p.Circuits && !now.Before(p.NoMoreUntil)
}
