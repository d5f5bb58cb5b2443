package mesh

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// keptRemovals are remembered for copies that lag. One that lags further starts afresh.
	keptRemovals = 1024
	// While a copy catches up, it can hold what has gone beside what has come.
	mostEntries = 3 * (fabric.MaxEndpoints + fabric.MaxStations + fabric.MaxPaths + mostNotes)
)

// record is all that a host has said of itself: this host's own, or a copy of another's.
type record struct {
	Host
	links []*wire.Link
	notes []*wire.Note
	// log holds the latest change to each thing, oldest first. Removals up to the version forgotten have left it.
	log      []wire.Change
	removals int
	// It has all changes up to version. A copy was begun when its source had reached base, and is not whole before.
	version, base, forgotten uint64
	// lost is when it was first found Silent.
	lost time.Time
}

func sameLink(a, b *wire.Link) bool {
	return a.Port == b.Port && a.Peer == b.Peer && a.PeerPort == b.PeerPort
}

func sameSubject(a, b wire.Change) bool {
	switch {
	case a.Endpoint != nil:
		return b.Endpoint != nil && *a.Endpoint == *b.Endpoint
	case a.Link != nil:
		return b.Link != nil && sameLink(a.Link, b.Link)
	case a.Note != nil:
		return b.Note != nil && a.Note.Key == b.Note.Key
	}
	return b.Host != nil
}

// write puts a change in place of the last one to the same thing, and returns that.
func (r *record) write(change wire.Change) (before wire.Change) {
	i := slices.IndexFunc(r.log, func(c wire.Change) bool { return sameSubject(change, c) })
	if i >= 0 {
		before = r.drop(i)
	}
	r.log = append(r.log, change)
	r.version = change.Version
	if change.Removed {
		r.removals++
	}
	if r.removals > keptRemovals {
		oldest := slices.IndexFunc(r.log, func(c wire.Change) bool { return c.Removed })
		r.forgotten = max(r.forgotten, r.drop(oldest).Version)
	}
	if change.Link != nil {
		r.links = slices.DeleteFunc(r.links, func(link *wire.Link) bool { return link == before.Link })
	}
	if change.Link != nil && !change.Removed {
		r.links = append(r.links, change.Link)
	}
	if change.Note != nil {
		r.notes = slices.DeleteFunc(r.notes, func(note *wire.Note) bool { return note == before.Note })
	}
	if change.Note != nil && !change.Removed {
		r.notes = append(r.notes, change.Note)
	}
	return before
}

func (r *record) drop(position int) wire.Change {
	dropped := r.log[position]
	if dropped.Removed {
		r.removals--
	}
	r.log = slices.Delete(r.log, position, position+1)
	return dropped
}

// delta returns the oldest changes after a version that fit some room, and what is left of that.
func (r *record) delta(after uint64, room int) (delta wire.Delta, left int) {
	after = min(after, r.version)
	delta = wire.Delta{Host: r.Instance, After: after, Through: after, Latest: r.version, Forgotten: r.forgotten}
	left = room - wire.DeltaSize
	first, _ := slices.BinarySearchFunc(r.log, after+1, func(c wire.Change, version uint64) int {
		return cmp.Compare(c.Version, version)
	})
	for _, change := range r.log[first:] {
		if change.Size() > left {
			return delta, left
		}
		left -= change.Size()
		delta.Changes = append(delta.Changes, change)
		delta.Through = change.Version
	}
	delta.Through = r.version
	return delta, left
}

// prefixes lists its endpoints that have one, in order.
func (r *record) prefixes() (endpoints []fabric.Endpoint) {
	for _, change := range r.log {
		if change.Endpoint != nil && !change.Removed && change.Endpoint.Prefix.IsValid() {
			endpoints = append(endpoints, fromWire(change.Endpoint))
		}
	}
	slices.SortFunc(endpoints, fabric.Endpoint.Compare)
	return endpoints
}

func fromWire(e *wire.Endpoint) fabric.Endpoint {
	return fabric.Endpoint{VLAN: e.VLAN, MAC: e.MAC, Prefix: e.Prefix, Primary: e.Primary}
}

func toWire(e fabric.Endpoint) *wire.Endpoint {
	return &wire.Endpoint{VLAN: e.VLAN, MAC: e.MAC, Prefix: e.Prefix, Primary: e.Primary}
}

// merge brings a copy up to date, and returns the version that its source is to go on from.
func (t *Table) merge(r *record, delta wire.Delta) uint64 {
	// Removals before a copy's base are of things that it never had.
	missedRemovals := max(r.version, r.base) < delta.Forgotten
	switch {
	case delta.Latest < r.base:
		// That source may still have things whose removal this copy would never hear of.
		return delta.Latest
	case (missedRemovals || r.version == 0) && delta.After > 0:
		return 0
	case missedRemovals || r.version == 0:
		t.clear(r)
		r.base = delta.Latest
	}
	if delta.After > r.version || delta.Through <= r.version {
		return r.version
	}
	for _, change := range delta.Changes {
		if change.Version > r.version && (change.Removed || len(r.log) < mostEntries) {
			t.apply(r, change)
		}
	}
	r.version = delta.Through
	r.forgotten = max(r.forgotten, delta.Forgotten)
	t.spread(r, false)
	return r.version
}

// apply writes a change, and notes what follows from it.
func (t *Table) apply(r *record, change wire.Change) {
	before := r.write(change)
	switch {
	case change.Host != nil:
		r.Name = change.Host.Name
		r.Primaries = change.Host.Primaries
		r.NoRelay = change.Host.NoRelay
		t.ownersChanged()
		t.surveyDue = true
	case change.Link != nil:
		onlyLoad := before.Link != nil && before.Removed == change.Removed && unloaded(before.Link) == unloaded(change.Link)
		t.surveyDue = t.surveyDue || !onlyLoad
	case change.Note != nil:
	case change.Endpoint.Prefix.IsValid():
		t.ownersChanged()
	case r != t.self:
		t.noteStation(r, change)
	}
}

func unloaded(link *wire.Link) wire.Link {
	plain := *link
	plain.Load = 0
	return plain
}

// clear empties a copy.
func (t *Table) clear(r *record) {
	for _, change := range r.log {
		if change.Endpoint != nil && !change.Endpoint.Prefix.IsValid() {
			change.Removed = true
			t.noteStation(r, change)
		}
	}
	*r = record{Host: r.Host, lost: r.lost}
	t.ownersChanged()
	t.surveyDue = true
}
