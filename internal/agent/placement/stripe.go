package placement

import (
	"fmt"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// A link with less than this part of the best one's speed would add too little to be worth any reordering.
const leastStripeShare = 8

// watchKey has the peer's name, and so outlasts its restarts.
type watchKey struct {
	peer  string
	links [fabric.MaxLinks]int
}

// stripe returns the links that a flow is to use at once. With none, the flow is balanced like any other.
func (t *Table) stripe(e *Elephant, options []option, now time.Time) []fabric.Link {
	if t.settings.Mode != Stripe || len(options) < 2 {
		return nil
	} else if e.Flow.Protocol != fabric.TCP {
		e.Unstriped = "UDP would arrive out of order"
		return nil
	}

	best, links, apart := options[0], []fabric.Link{options[0].Link}, time.Duration(0)
	for _, other := range options[1:] {
		switch {
		case other.Speed*leastStripeShare < best.Speed:
			e.Unstriped = "the other links would add too little"
		case other.longerThan(best) || best.longerThan(other):
			apart = (other.delay - best.delay).Abs()
		case len(links) < fabric.MaxLinks:
			links = append(links, other.Link)
		}
	}
	key := watchKey{peer: e.Peer}
	for i, link := range links {
		key.links[i] = link.Interface
	}
	if t.watches[key] == nil {
		t.watches[key] = &watch{}
	}
	w := t.watches[key]
	w.used = now
	if w.unequal = ""; len(links) == 1 && apart > 0 {
		w.unequal = fmt.Sprintf("the delays of the links differ by %s", fabric.FormatSeconds(apart.Seconds()))
		e.Unstriped = w.unequal
	}
	if len(links) == 1 {
		return nil
	} else if t.settings.Observe {
		return links
	}
	e.watch = w
	links, e.Unstriped = w.choose(links)
	for i := range options {
		if measured, tried := w.measured[options[i].Path]; tried && w.harm != "" {
			options[i].capacity = measured
		} else if w.harm != "" {
			// The trials ended at a sound link, so the fault lies with one of the rest.
			options[i].capacity = min(options[i].Speed, w.striped)
		}
	}
	return links
}

// Warnings names the peers for which striping, or any move, was found to do harm.
func (t *Table) Warnings(now time.Time) []health.Warning {
	var warnings []health.Warning
	for key, a := range t.audits {
		if a.harm != "" {
			warnings = append(warnings, health.PathWorse.Warn(health.About{Peer: key.peer, Detail: a.harm}))
		}
	}
	for key, w := range t.watches {
		if w.harm != "" {
			warnings = append(warnings, health.StripeStopped.Warn(health.About{Peer: key.peer, Detail: w.harm}))
		} else if w.unequal != "" && now.Sub(w.used) < firstRest {
			warnings = append(warnings, health.StripeStopped.Warn(health.About{Peer: key.peer, Detail: w.unequal}))
		}
	}
	return warnings
}
