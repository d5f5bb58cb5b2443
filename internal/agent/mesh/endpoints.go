package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Each change to a host's endpoints has the next version. A peer pulls the changes after the last version that it has,
// a page at a time. So a whole table and a single change travel in the same way, and a lost frame costs one repeat.

const (
	firstPullRetry = 25 * time.Millisecond
	lastPullRetry  = time.Second
	// keptRemovals are remembered for peers that lag. One that lags further starts afresh.
	keptRemovals = 1024
)

// Source is where this host learns of endpoints. One that several sources give stays until all have dropped it.
type Source string

// The sources.
const (
	Addresses  Source = "addresses"
	Advertised Source = "advertised"
)

// ownEndpoints are this host's.
type ownEndpoints struct {
	bySource map[Source][]fabric.Endpoint
	present  map[fabric.Endpoint]bool
	// log holds the latest change to each endpoint, oldest first. Removals up to the version forgotten have left it.
	log                []logEntry
	version, forgotten uint64
}

type logEntry struct {
	fabric.Endpoint
	removed bool
	version uint64
}

func newOwnEndpoints() ownEndpoints {
	return ownEndpoints{bySource: map[Source][]fabric.Endpoint{}, present: map[fabric.Endpoint]bool{}}
}

// SetEndpoints replaces those that one source gives.
func (t *Table) SetEndpoints(source Source, endpoints []fabric.Endpoint) {
	if slices.Equal(t.own.bySource[source], endpoints) {
		return
	}
	t.own.bySource[source] = endpoints
	t.own.update()
	t.out.Changed = true
}

// EndpointsVersion is that of this host's latest change, for probes to announce.
func (t *Table) EndpointsVersion() uint64 { return t.own.version }

func (o *ownEndpoints) update() {
	wanted := map[fabric.Endpoint]bool{}
	var changed []fabric.Endpoint
	for _, source := range slices.Sorted(maps.Keys(o.bySource)) {
		for _, endpoint := range o.bySource[source] {
			if !wanted[endpoint] && !o.present[endpoint] {
				changed = append(changed, endpoint)
			}
			wanted[endpoint] = true
		}
	}
	for _, entry := range o.log {
		if !entry.removed && !wanted[entry.Endpoint] {
			changed = append(changed, entry.Endpoint)
		}
	}
	o.log = slices.DeleteFunc(o.log, func(e logEntry) bool { return wanted[e.Endpoint] != o.present[e.Endpoint] })
	for _, endpoint := range changed {
		o.version++
		o.log = append(o.log, logEntry{Endpoint: endpoint, removed: !wanted[endpoint], version: o.version})
	}
	o.present = wanted

	surplus := len(o.log) - len(wanted) - keptRemovals
	o.log = slices.DeleteFunc(o.log, func(e logEntry) bool {
		if !e.removed || surplus <= 0 {
			return false
		}
		surplus--
		o.forgotten = e.version
		return true
	})
}

// Pulled takes a pull whose signature has been checked.
func (t *Table) Pulled(pull wire.Pull) {
	if pull.To != t.instance || t.remotes[pull.From] == nil {
		return
	}
	page := wire.Page{From: t.instance, To: pull.From, Serial: pull.Serial, Through: t.own.version, Latest: t.own.version}
	// Removals before a peer's base are of endpoints that it never had.
	page.Restart = pull.After == 0 || max(pull.After, pull.Base) < t.own.forgotten
	if page.Restart {
		pull.After = 0
	}
	first, _ := slices.BinarySearchFunc(t.own.log, pull.After+1, func(e logEntry, version uint64) int {
		return cmp.Compare(e.version, version)
	})
	entries := t.own.log[first:]
	if len(entries) > wire.PageSize {
		entries = entries[:wire.PageSize]
		page.Through = entries[len(entries)-1].version
	}
	for _, e := range entries {
		page.Changes = append(page.Changes, wire.Change{VLAN: e.VLAN, MAC: e.MAC, Prefix: e.Prefix, Removed: e.removed})
	}
	t.out.Pages = append(t.out.Pages, page)
}

// remote is a peer, and our copy of its endpoints.
type remote struct {
	Host
	endpoints map[fabric.Endpoint]bool
	// The copy has all changes up to version, and was begun at base. The peer has announced latest.
	version, base, latest uint64

	// Pulls from firstSerial on ask for the next page.
	firstSerial uint64
	unanswered  int
	pulled      time.Time
}

func (t *Table) pull(now time.Time, r *remote) {
	if r.version >= r.latest || r.Silent {
		return
	}
	if r.unanswered == 0 || !now.Before(r.nextPull()) {
		t.serial++
		if r.unanswered == 0 {
			r.firstSerial = t.serial
		}
		r.unanswered++
		r.pulled = now
		pull := wire.Pull{From: t.instance, To: r.Instance, Serial: t.serial, After: r.version, Base: r.base}
		t.out.Pulls = append(t.out.Pulls, pull)
	}
	t.out.Next = fabric.Earliest(t.out.Next, r.nextPull())
}

func (r *remote) nextPull() time.Time {
	return r.pulled.Add(fabric.Backoff(r.unanswered, firstPullRetry, lastPullRetry))
}

// Paged takes a page whose signature has been checked.
func (t *Table) Paged(page wire.Page) {
	r := t.remotes[page.From]
	if page.To != t.instance || r == nil || r.unanswered == 0 || page.Serial < r.firstSerial {
		return
	}
	if page.Restart {
		clear(r.endpoints)
		r.base = page.Latest
	}
	for _, change := range page.Changes {
		endpoint := fabric.Endpoint{VLAN: change.VLAN, MAC: change.MAC, Prefix: change.Prefix}
		// While a copy catches up, it can hold what has gone beside what has come.
		if change.Removed {
			delete(r.endpoints, endpoint)
		} else if len(r.endpoints) < 3*fabric.MaxEndpoints {
			r.endpoints[endpoint] = true
		}
	}
	r.unanswered = 0
	r.version = page.Through
	r.latest = max(r.latest, page.Latest)
	t.out.Changed = t.out.Changed || page.Through == page.Latest
}
