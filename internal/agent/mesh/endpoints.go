package mesh

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// announceInterval lets changes of endpoints gather, since each announcement crosses the whole mesh.
const announceInterval = 250 * time.Millisecond

// Source is where this host learns of endpoints. One that several sources give stays until all have dropped it.
type Source string

// The sources.
const (
	Addresses  Source = "addresses"
	Advertised Source = "advertised"
)

// SetEndpoints replaces those that one source gives.
func (t *Table) SetEndpoints(source Source, endpoints []fabric.Endpoint) {
	if slices.Equal(t.bySource[source], endpoints) {
		return
	}
	t.bySource[source] = endpoints
	present := t.self.prefixes()
	wanted := map[fabric.Endpoint]bool{}
	for _, source := range slices.Sorted(maps.Keys(t.bySource)) {
		for _, endpoint := range t.bySource[source] {
			_, there := slices.BinarySearchFunc(present, endpoint, fabric.Endpoint.Compare)
			if !wanted[endpoint] && !there {
				t.sayEndpoint(endpoint, false)
			}
			wanted[endpoint] = true
		}
	}
	for _, endpoint := range present {
		if !wanted[endpoint] {
			t.sayEndpoint(endpoint, true)
		}
	}
}

func (t *Table) sayEndpoint(endpoint fabric.Endpoint, removed bool) {
	t.say(wire.Change{Endpoint: toWire(endpoint), Removed: removed})
}

// say adds a change to this host's own record.
func (t *Table) say(change wire.Change) {
	change.Version = t.self.version + 1
	t.apply(t.self, change)
}

// Hurry announces the changes so far with the next Advance.
func (t *Table) Hurry() { t.announceAfter = time.Time{} }

func (t *Table) announce(now time.Time) {
	switch {
	case t.announced == t.self.version:
	case now.Before(t.announceAfter):
		t.wakeAt(t.announceAfter)
	default:
		t.announced = t.self.version
		t.announceAfter = now.Add(announceInterval)
		t.spread(t.self, false)
	}
}
