package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
)

// Mode says which links elephants may use.
type Mode string

// The modes. Offload keeps elephants off the primary, Balance gives each one link of all, and Stripe gives TCP all at once.
const (
	Offload Mode = "offload"
	Balance Mode = "balance"
	Stripe  Mode = "stripe"
)

// Set parses a flag or a config value.
func (m *Mode) Set(text string) error {
	if *m = Mode(strings.ToLower(text)); !slices.Contains([]Mode{Offload, Balance, Stripe}, *m) {
		return fmt.Errorf("%q is not a mode; choose offload, balance or stripe", text)
	}
	return nil
}

func (m Mode) String() string { return string(m) }

// Type names the value in help texts.
func (*Mode) Type() string { return "mode" }

// option is a link that a flow may use.
type option struct {
	fabric.Link
	// delay is its round trip, or zero if that is unknown.
	delay time.Duration
	// capacity is what all its flows can get together.
	capacity fabric.Rate
}

// longerThan allows for a millisecond, by which the agents' probes and TCP's own measure can differ.
func (o option) longerThan(other option) bool {
	return other.delay != 0 && o.delay > other.delay+other.delay/10+time.Millisecond
}

// assign gives every elephant its links.
func (t *Table) assign(now time.Time) {
	b := balancer{loads: map[int]*load{}}
	t.requests = t.requests[:0]
	for _, e := range t.ordered {
		e.Unstriped = ""
		e.watch = nil
		paths, reason := t.candidates(e)
		if len(paths) == 0 || !e.retired.IsZero() {
			t.stay(&b, e, e.doWithout(reason, now))
			continue
		}
		t.request(e, paths)
		e.reach = t.reach(now, e.Flow)
		if e.reach == reach.Confirmed || e.reach == reach.Checking {
			t.use(&b, e, paths, now)
		} else {
			e.audit = nil
			e.declined.decline(Reason(e.reach), now)
			t.stay(&b, e, Reason(e.reach))
		}
	}
	for _, flow := range b.balance(now) {
		t.move(flow.Elephant, []fabric.Link{flow.options[flow.at].Link}, now)
	}
}

func (t *Table) request(e *Elephant, paths []peer.Path) {
	request := reach.Request{Sample: e.Sample, Peer: paths[0].Peer}
	for _, path := range paths {
		request.Delay = max(request.Delay, path.Delay)
	}
	t.requests = append(t.requests, request)
}

// Requests lists the elephants that had a path at the last Place, and so need checks.
func (t *Table) Requests() []reach.Request { return t.requests }

// doWithout says why a flow has no path. The circuit that it has declined goes away, and the finding stays for a while.
func (e *Elephant) doWithout(reason Reason, now time.Time) Reason {
	if reason == NoPath && e.audit != nil && e.audit.wantsPrimary() == PathWorse {
		return PathWorse
	}
	// An audit keeps its own time, and that is up.
	if e.audit = nil; reason == PathLonger || e.declined.why == PathWorse {
		e.declined.note(reason, now)
	}
	if e.declined.age(now); reason == NoPath {
		return cmp.Or(e.declined.why, NoPath)
	}
	return reason
}

func (t *Table) use(b *balancer, e *Elephant, paths []peer.Path, now time.Time) {
	e.audit = nil
	options := t.options(e, paths)
	if links := t.stripe(e, options, now); len(links) > 0 {
		t.move(e, links, now)
		b.pin(e, links)
	} else if e.watch != nil {
		b.offer(e, options)
	} else if reason := t.vet(e, now); reason != "" {
		e.declined.note(reason, now)
		t.stay(b, e, reason)
	} else {
		b.offer(e, options)
	}
}

func (t *Table) stay(b *balancer, e *Elephant, reason Reason) {
	e.Links, e.Wanted, e.Reason = []fabric.Link{t.primaryOption(e).Link}, nil, reason
	b.pin(e, e.Links)
}

func (t *Table) primaryOption(e *Elephant) option {
	uplink := t.view.uplinks[e.Header.Interface]
	capacity := fabric.Rate(float64(uplink.Capacity) * float64(1-t.settings.Headroom))
	capacity = fabric.Slower(capacity, max(e.far.Speed, e.far.Capacity))
	speed := fabric.Slower(fabric.Slower(uplink.Speed, e.far.Speed), capacity)
	link := fabric.Link{Path: fabric.OnPrimary, Interface: e.Header.Interface, Speed: speed}
	return option{Link: link, delay: e.RoundTrip, capacity: capacity}
}

// options lists a flow's links, the best first: the fastest, then the shortest, and a port before the primary.
func (t *Table) options(e *Elephant, paths []peer.Path) []option {
	options := make([]option, 0, len(paths)+1)
	var together fabric.Rate
	for _, path := range paths {
		link := fabric.Link{Path: path.ID, Interface: path.Port.Index, Speed: t.Speed(path.Speed)}
		options = append(options, option{Link: link, delay: path.Delay, capacity: link.Speed})
		together += link.Speed
	}
	primary := t.primaryOption(e)
	primary.Speed = t.Speed(primary.Speed)
	primary.capacity = max(primary.capacity, primary.Speed)
	// A rule that says always means a port.
	mayStay := t.verdict(e) != fabric.MoveAlways
	if mayStay && t.settings.Mode != Offload {
		options = append(options, primary)
	}
	slices.SortStableFunc(options, func(a, b option) int {
		if a.Speed == b.Speed && (a.longerThan(b) || b.longerThan(a)) {
			return cmp.Compare(a.delay, b.delay)
		}
		return cmp.Compare(b.Speed, a.Speed)
	})
	// Many flows could get more from a bond than from the ports, so even offload must leave some of them there.
	if mayStay && t.settings.Mode == Offload && primary.capacity > max(primary.Speed, together) {
		options = append(options, primary)
	}
	return options
}

func (t *Table) move(e *Elephant, links []fabric.Link, now time.Time) {
	if !slices.Equal(links, e.Wanted) {
		e.placed = now
	}
	e.Links, e.Wanted = links, links
	switch {
	case len(links) == 1 && links[0].Path == fabric.OnPrimary:
		e.Reason = Balanced
	case e.reach == reach.Checking:
		e.Links, e.Reason = []fabric.Link{t.primaryOption(e).Link}, Checking
	case t.settings.Observe:
		e.Links, e.Reason = []fabric.Link{t.primaryOption(e).Link}, WouldMove
	case len(links) > 1:
		e.Reason = Striped
	case t.verdict(e) == fabric.MoveAlways:
		e.Reason = MovedByRule
	default:
		e.Reason = Moved
	}
	e.declined.note(e.Reason, now)
}
