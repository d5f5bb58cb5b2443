// Package placement keeps the list of a host's elephants, and decides which links each one uses.
// It does no I/O and reads no clock.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
)

const (
	// MaxElephants is the number of flows that a host places at once.
	MaxElephants = 16384
	// SampleInterval is how often the caller should call Sample.
	SampleInterval = 200 * time.Millisecond
	// closeTime is how long a closed connection stays placed after its last data, for what is sent again.
	closeTime = time.Second
	// retireTime is how long a former elephant is held on the primary. Its replies stop following it
	// in that time. Otherwise it would follow them in turn, and neither would ever leave the path.
	retireTime = 2 * fabric.FollowTime
)

// Elephant is a flow worth moving, and where it runs.
type Elephant struct {
	fabric.Sample
	Rate fabric.Rate
	// Links is never empty once the flow has been placed.
	Links  []fabric.Link
	Reason Reason
	// Unstriped is why the flow keeps to one link in stripe mode, if it does.
	Unstriped string
	// Peer is the name of the host that owns the destination, if it is a peer.
	Peer string
	// Wanted is where the flow would run if the agent did not only observe.
	Wanted []fabric.Link

	// sampled is when the rate was last worked out, from sampledBytes.
	sampled         time.Time
	sampledBytes    uint64
	placed, retired time.Time
	steered         []fabric.Link
	watch           *watch
	audit           *audit
	declined        declined
	reach           reach.Verdict
	// far is the peer's primary that has the destination.
	far fabric.Primary
}

// Moved says that a port is among its links.
func (e *Elephant) Moved() bool {
	return slices.ContainsFunc(e.Links, func(link fabric.Link) bool { return link.Path != fabric.OnPrimary })
}

// Table holds the elephants of one agent.
type Table struct {
	settings  Settings
	rules     []fabric.Rule
	view      view
	elephants map[fabric.Flow]*Elephant
	// ordered holds the same elephants, oldest first, which makes every decision repeatable.
	ordered []*Elephant
	watches map[watchKey]*watch
	audits  map[auditKey]*audit
	sampled time.Time
	// reach gives the verdict on a flow that requests has named.
	reach    func(time.Time, fabric.Flow) reach.Verdict
	requests []reach.Request
}

// Settings are the user's choices.
type Settings struct {
	Detection fabric.Detection
	Mode      Mode
	// Headroom is the part of a primary that elephants leave free.
	Headroom fabric.Share
	// Routed lets flows move whose next hop is not the peer itself.
	Routed  bool
	Observe bool
}

// NewTable returns a table that knows no host and no path yet.
func NewTable(settings Settings, verdict func(time.Time, fabric.Flow) reach.Verdict) *Table {
	t := &Table{settings: settings, reach: verdict, elephants: map[fabric.Flow]*Elephant{}, watches: map[watchKey]*watch{}, audits: map[auditKey]*audit{}}
	t.SetHost(Host{})
	return t
}

// Detected takes a flow that the kernel has announced.
func (t *Table) Detected(now time.Time, sample fabric.Sample) {
	fresh := Elephant{Sample: sample, Rate: sample.FirstRate, sampled: now, sampledBytes: sample.Bytes}
	known := t.elephants[sample.Flow]
	switch {
	case known != nil && known.Generation != sample.Generation:
		*known = fresh
	case known != nil:
		known.steered = nil // The kernel only announces flows that it has no placement for.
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
		// Its entry has made way for a new connection, or for other flows. If it goes on, it is announced anew.
		if !found || sample.Generation != e.Generation {
			e.Rate = 0
			e.Closed = true
			continue
		}
		sample.Started, sample.RoundTrip = e.Started, cmp.Or(e.RoundTrip, sample.RoundTrip)
		e.credit(sample)
		e.Sample = sample
		if elapsed := now.Sub(e.sampled); elapsed >= SampleInterval/2 {
			e.Rate = fabric.RateOf(sample.Bytes-e.sampledBytes, elapsed)
			e.sampled, e.sampledBytes = now, sample.Bytes
		}
	}
	maps.DeleteFunc(t.watches, func(_ watchKey, w *watch) bool { return !w.advance(now, now.Sub(t.sampled)) })
	maps.DeleteFunc(t.audits, func(_ auditKey, a *audit) bool { return !a.advance(now, now.Sub(t.sampled)) })
	t.sampled = now
}

// credit passes what a flow has delivered since its last sample to whoever judges its links.
func (e *Elephant) credit(sample fabric.Sample) {
	before := e.Bytes - e.ResentBytes
	fresh := max(before, sample.Bytes-sample.ResentBytes) - before
	if e.watch != nil {
		e.watch.delivered += fresh
	} else if a := e.audit; a != nil && e.Flow.Protocol == fabric.TCP {
		a.delivered += fresh
		a.strained = a.strained || (fresh > 0 && e.Links[0].Path != fabric.OnPrimary && strain(e.Sample, sample))
	}
}

// Place decides where every elephant runs, and returns the flows whose links have changed.
// No links means that the flow is an elephant no more.
func (t *Table) Place(now time.Time) map[fabric.Flow]fabric.Steering {
	changes := map[fabric.Flow]fabric.Steering{}
	t.ordered = slices.DeleteFunc(t.ordered, func(e *Elephant) bool {
		if !t.ended(e, now) {
			e.retired = time.Time{}
		} else if e.retired.IsZero() {
			e.retired = now
		}
		over := !e.retired.IsZero() && (e.Closed || now.Sub(e.retired) >= retireTime)
		if over {
			delete(t.elephants, e.Flow)
			changes[e.Flow] = fabric.Steering{}
		}
		return over
	})
	t.assign(now)
	for _, e := range t.ordered {
		if !slices.Equal(e.Links, e.steered) {
			changes[e.Flow] = fabric.Steering{Generation: e.Generation, Links: e.Links}
			e.steered = e.Links
		}
	}
	return changes
}

func (t *Table) ended(e *Elephant, now time.Time) bool {
	return now.Sub(e.Bulk) > t.settings.Detection.Lifetime() || (e.Closed && now.Sub(e.Seen) > closeTime)
}

// Loaded names the paths that elephants are placed on.
func (t *Table) Loaded() map[fabric.PathID]bool {
	loaded := map[fabric.PathID]bool{}
	for _, e := range t.ordered {
		links := e.Links
		// The lease is got while the check is on its way.
		if e.Reason == Checking && !t.settings.Observe {
			links = e.Wanted
		}
		for _, link := range links {
			loaded[link.Path] = true
		}
	}
	return loaded
}

// Elephants lists the current elephants, fastest first.
func (t *Table) Elephants() []Elephant {
	var list []Elephant
	for _, e := range t.ordered {
		if e.retired.IsZero() {
			list = append(list, *e)
		}
	}
	slices.SortStableFunc(list, func(a, b Elephant) int { return cmp.Compare(b.Rate, a.Rate) })
	return list
}

// Because lists the current elephants that run where they do for the given reason.
func (t *Table) Because(reason Reason) []*Elephant {
	var list []*Elephant
	for _, e := range t.ordered {
		if e.Reason == reason && e.retired.IsZero() {
			list = append(list, e)
		}
	}
	return list
}
