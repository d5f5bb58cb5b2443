package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"lightpath/internal/agent/peer"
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
	// capacity is its speed, unless it was measured to deliver less.
	capacity fabric.Rate
}

// longerThan allows for a millisecond, by which the agents' probes and TCP's own measure can differ.
func (o option) longerThan(other option) bool {
	return other.delay != 0 && o.delay > other.delay+other.delay/10+time.Millisecond
}

// assign gives every elephant its links.
func (t *Table) assign(now time.Time) {
	b := balancer{loads: map[int]*load{}}
	for _, e := range t.ordered {
		paths, reason := t.candidates(e)
		if e.Unstriped, e.watch = "", nil; len(paths) > 0 && e.retired.IsZero() {
			t.use(&b, e, paths, now)
			continue
		}
		t.stay(&b, e, e.doWithout(reason, now))
	}
	for _, flow := range b.balance(now) {
		t.move(flow.Elephant, []fabric.Link{flow.options[flow.at].Link}, now)
	}
}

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
	speed := fabric.Slower(fabric.Rate(float64(t.view.primaries[e.Primary].Speed)*float64(1-t.settings.Headroom)), e.peerSpeed)
	return option{Link: fabric.Link{Path: fabric.OnPrimary, Interface: e.Primary, Speed: speed}, delay: e.RoundTrip}
}

// options lists a flow's links, the best first: the fastest, then the shortest, and a port before the primary.
func (t *Table) options(e *Elephant, paths []peer.Path) []option {
	options := make([]option, 0, len(paths)+1)
	for _, path := range paths {
		options = append(options, option{Link: fabric.Link{Path: path.ID, Interface: path.Port.Index, Speed: path.Speed}, delay: path.Delay})
	}
	// A rule that says always means a port.
	if t.settings.Mode != Offload && t.verdict(e) != fabric.MoveAlways {
		options = append(options, t.primaryOption(e))
	}
	for i := range options {
		options[i].Speed = t.Speed(options[i].Speed)
		options[i].capacity = options[i].Speed
	}
	slices.SortStableFunc(options, func(a, b option) int {
		if a.Speed == b.Speed && (a.longerThan(b) || b.longerThan(a)) {
			return cmp.Compare(a.delay, b.delay)
		}
		return cmp.Compare(b.Speed, a.Speed)
	})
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
