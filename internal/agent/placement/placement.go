// Package placement keeps the list of a host's elephants, and decides which links each one uses.
// It does no I/O and reads no clock.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// MaxElephants is the number of flows that a host places at once.
	MaxElephants = 16384
	// SampleInterval is how often the caller should call Sample.
	SampleInterval = 200 * time.Millisecond
)

// Settings are the user's choices.
type Settings struct {
	Detection fabric.Detection
	Mode      Mode
	// Headroom is the part of a primary that elephants leave free.
	Headroom fabric.Share
	// Routed lets flows move that pass a router.
	Routed  bool
	Observe bool
}

// Table holds the elephants of one agent.
type Table struct {
	settings Settings
	// reach gives the verdict on a flow that an earlier Plan has asked checks for.
	reach func(time.Time, fabric.Flow) reach.Verdict
	rules []fabric.Rule
	view  view

	elephants map[fabric.Flow]*Elephant
	// ordered holds the same elephants, oldest first, which makes every decision repeatable.
	ordered     []*Elephant
	comparisons map[comparisonKey]*comparison
	sampled     time.Time
}

// Result is what Place has decided.
type Result struct {
	// Steering holds the flows whose links have changed. No links means that one is an elephant no more.
	Steering map[fabric.Flow]fabric.Steering
	// Checks are wanted for these elephants.
	Checks []reach.Request
	// Loaded names the paths that need a lease.
	Loaded map[fabric.PathID]bool
	// Claims tell peers what is sent to them, by route. Uses is what this host sends through each port, its own or not.
	Claims map[fabric.PathID]wire.Claim
	Uses   map[mesh.Way]wire.Use
	// Peers are those that routes are wanted to.
	Peers map[wire.Instance]bool
}

// NewTable returns a table that knows no host and no route yet.
func NewTable(settings Settings, verdict func(time.Time, fabric.Flow) reach.Verdict) *Table {
	return &Table{
		settings:    settings,
		reach:       verdict,
		elephants:   map[fabric.Flow]*Elephant{},
		comparisons: map[comparisonKey]*comparison{},
	}
}

// Detected takes a flow that the kernel has announced.
func (t *Table) Detected(now time.Time, sample fabric.Sample) {
	rate := t.firstRate(sample)
	fresh := Elephant{
		Sample: sample, Rate: rate, estimated: true, sampled: now, sampledBytes: sample.NewBytes(), placed: now,
		uplinkSpeed: t.view.Uplinks[sample.Header.Interface].Speed,
	}
	known := t.elephants[sample.Flow]
	switch {
	case known != nil && known.Generation != sample.Generation:
		*known = fresh
	case known != nil:
		// The kernel has no placement for it, or it has now met the threshold alone.
		known.steered = fabric.Steering{}
		known.GroupedBy = sample.GroupedBy
		if rate > known.Rate {
			known.Rate = rate
			known.estimated = true
		}
	case !t.Full():
		t.elephants[sample.Flow] = &fresh
		t.ordered = append(t.ordered, &fresh)
	}
}

// Full reports whether further elephants are being ignored.
func (t *Table) Full() bool { return len(t.ordered) >= MaxElephants }

// Len is the number of flows that are sampled and placed.
func (t *Table) Len() int { return len(t.ordered) }

// Sample brings every elephant up to date from the kernel's counters.
func (t *Table) Sample(now time.Time, read func(fabric.Flow) (fabric.Sample, bool)) {
	for _, e := range t.ordered {
		sample, found := read(e.Flow)
		if found && sample.Generation == e.Generation {
			e.update(now, sample)
			continue
		}
		// Its entry has made way for a new connection, or for other flows. If it goes on, it is announced anew.
		e.Rate = 0
		e.Closed = true
	}
	elapsed := now.Sub(t.sampled)
	t.sampled = now
	maps.DeleteFunc(t.comparisons, func(_ comparisonKey, c *comparison) bool { return !c.advance(now, elapsed) })
}

// Place decides where every elephant runs.
func (t *Table) Place(now time.Time) Result {
	result := Result{
		Steering: map[fabric.Flow]fabric.Steering{},
		Loaded:   map[fabric.PathID]bool{},
		Peers:    map[wire.Instance]bool{},
	}
	t.ordered = slices.DeleteFunc(t.ordered, func(e *Elephant) bool {
		gone := e.age(now, t.settings.Detection)
		if gone {
			delete(t.elephants, e.Flow)
			result.Steering[e.Flow] = fabric.Steering{}
		}
		return gone
	})
	result.Claims, result.Uses = t.assign(now)

	for _, e := range t.ordered {
		steering := fabric.Steering{Generation: e.Generation, Links: e.Links, Checking: e.State == Checking}
		if !slices.Equal(steering.Links, e.steered.Links) || steering.Checking != e.steered.Checking {
			result.Steering[e.Flow] = steering
			e.steered = steering
		}
		if e.Peer.Instance != 0 && e.State != Retiring && t.obstacle(e) == "" {
			result.Peers[e.Peer.Instance] = true
		}
		if len(e.routes) > 0 {
			result.Checks = append(result.Checks, e.request())
		}
		// A flow's lease is got while its check is on the way.
		for _, link := range e.Wanted {
			result.Loaded[link.Path] = !t.settings.Observe
		}
	}
	return result
}

func (e *Elephant) request() reach.Request {
	request := reach.Request{Sample: e.Sample, Peer: e.Peer.Instance}
	for _, route := range e.routes {
		request.Delay = max(request.Delay, route.Delay)
	}
	return request
}

// Elephants lists the current elephants other than services, fastest first.
func (t *Table) Elephants() []*Elephant {
	return fastestFirst(t.where(func(e *Elephant) bool { return !e.Flow.IsService() }))
}

// Services lists those that are remembered, fastest first.
func (t *Table) Services() []*Elephant {
	return fastestFirst(t.where(func(e *Elephant) bool { return e.Flow.IsService() }))
}

func fastestFirst(list []*Elephant) []*Elephant {
	slices.SortStableFunc(list, func(a, b *Elephant) int { return cmp.Compare(b.Rate, a.Rate) })
	return list
}

// Because lists the current elephants that run where they do for the given reason.
// It leaves out services: the connection that their checks copy may be long gone, so a lost check shows no fault.
func (t *Table) Because(reason Reason) []*Elephant {
	return t.where(func(e *Elephant) bool { return e.Reason == reason && !e.Flow.IsService() })
}

func (t *Table) where(match func(*Elephant) bool) (list []*Elephant) {
	for _, e := range t.ordered {
		if e.State != Retiring && match(e) {
			list = append(list, e)
		}
	}
	return list
}
