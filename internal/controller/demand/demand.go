// Package demand adds up what each pair of hosts wants to send, from the agents' reports and from what is posted.
// It also holds back a pair whose circuits fail. It does no I/O and reads no clock.
package demand

import (
	"maps"
	"time"

	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
)

// SweepInterval is how often the pairs that are not hot are looked at.
const SweepInterval = 200 * time.Millisecond

// Table holds the pairs.
type Table struct {
	policy     schedule.Policy
	maxBackoff time.Duration
	roster     *roster.Roster
	out        *outbox.Outbox

	pairs map[Key]*Pair
	hot   []*Pair
	swept time.Time
	// wants holds each session's part in the pairs' sums. spare is kept for its memory.
	wants  map[roster.SessionID][]want
	spare  []want
	posted map[string]record.Demand
}

// New returns an empty table.
func New(policy schedule.Policy, maxBackoff time.Duration, agents *roster.Roster, out *outbox.Outbox) *Table {
	return &Table{
		policy:     policy,
		maxBackoff: maxBackoff,
		roster:     agents,
		out:        out,
		pairs:      map[Key]*Pair{},
		wants:      map[roster.SessionID][]want{},
		posted:     map[string]record.Demand{},
	}
}

// Find returns nil for a pair that has no demand and no past.
func (t *Table) Find(key Key) *Pair { return t.pairs[key] }

// Pair returns one, and makes it hot.
func (t *Table) Pair(key Key) *Pair { return t.heat(t.coldPair(key)) }

func (t *Table) coldPair(key Key) *Pair {
	p := t.pairs[key]
	if p == nil {
		p = &Pair{Key: key}
		t.pairs[key] = p
	}
	return p
}

func (t *Table) heat(p *Pair) *Pair {
	if !p.hot {
		p.hot = true
		t.hot = append(t.hot, p)
	}
	return p
}

// Hot lists the pairs that have or might get a circuit.
func (t *Table) Hot() []*Pair { return t.hot }

// All yields every pair, in no order.
func (t *Table) All(yield func(*Pair) bool) { maps.Values(t.pairs)(yield) }

// Empty says that no pair is left to follow.
func (t *Table) Empty() bool { return len(t.pairs) == 0 }

// Earns says that a rate is enough for a circuit between a pair.
func (t *Table) Earns(p *Pair, rate fabric.Rate) bool { return t.policy.Earns(rate, p.crowded > 0) }

// Wants says that a pair's demand is enough for a circuit.
func (t *Table) Wants(p *Pair) bool { return t.Earns(p, p.Total()) }

// Recount begins a turn. It clears each hot pair's Tally, and counts the posted demand into it.
func (t *Table) Recount(now time.Time) {
	t.reviewOwners(now)
	if now.Sub(t.swept) >= SweepInterval {
		t.sweep(now)
	}
	for _, p := range t.hot {
		p.Tally = Tally{}
	}
	for _, posted := range t.posted {
		if now.Before(posted.End) {
			p := t.Pair(Between(posted.Hosts[0], posted.Hosts[1]))
			p.Posted += posted.Rate
			p.promised = max(p.promised, posted.End.Sub(now))
		}
	}
}

// reviewOwners gives all demand to its pairs anew, after addresses have changed hands.
func (t *Table) reviewOwners(now time.Time) {
	due, needed := t.roster.ReindexDue()
	if !needed {
		return
	}
	if now.Before(due) {
		t.out.WakeAt(due)
		return
	}
	t.roster.Reindex(now)
	for s := range t.roster.Sessions {
		t.TakeReport(s)
	}
}

// sweep lets pairs cool, follows those that are cold, and forgets those that have nothing left.
func (t *Table) sweep(now time.Time) {
	t.swept = now
	t.hot = t.hot[:0]
	maps.DeleteFunc(t.pairs, func(_ Key, p *Pair) bool {
		if now.Sub(p.Retry) > FailureTime {
			p.Failures = 0
		}
		p.hot = p.Circuits > 0 || p.Posted > 0 || t.Earns(p, p.Seen())
		if p.hot {
			t.hot = append(t.hot, p)
			return false
		}
		p.Tally = Tally{}
		t.policy.Observe(&p.Usage, now, p.Seen(), p.Served())
		return p.wants+p.ended == 0 && p.Failures == 0 && p.Forgotten()
	})
}

// BackOff makes a pair wait, for longer each time, before it gets another circuit.
func (t *Table) BackOff(key Key, failure health.Warning, now time.Time) {
	p := t.Pair(key)
	p.Failures++
	p.Failure = failure
	p.Retry = now.Add(fabric.Backoff(p.Failures, FirstBackoff, t.maxBackoff))
}

// EndBackOffs lets some pairs try again at once, whose last failure had a code.
func (t *Table) EndBackOffs(code health.Code, of func(Key) bool) {
	for key, p := range t.pairs {
		if p.Failure.Code == code && of(key) {
			p.Failures = 0
			p.Retry = time.Time{}
		}
	}
}
