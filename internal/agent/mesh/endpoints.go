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
	// present holds what the sources give. Stations come and go one by one, and are only in the log.
	present map[fabric.Endpoint]bool
	// log holds the latest change to each endpoint, oldest first. Removals up to the version forgotten have left it.
	log                []logEntry
	version, forgotten uint64
	// versions finds each endpoint's entry, and removals counts those of endpoints that have gone.
	versions map[fabric.Endpoint]uint64
	removals int
}

type logEntry struct {
	fabric.Endpoint
	removed bool
	version uint64
}

func newOwnEndpoints() ownEndpoints {
	return ownEndpoints{bySource: map[Source][]fabric.Endpoint{}, versions: map[fabric.Endpoint]uint64{}}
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
	for _, source := range slices.Sorted(maps.Keys(o.bySource)) {
		for _, endpoint := range o.bySource[source] {
			if !wanted[endpoint] && !o.present[endpoint] {
				o.record(endpoint, false)
			}
			wanted[endpoint] = true
		}
	}
	for _, endpoint := range slices.SortedFunc(maps.Keys(o.present), fabric.Endpoint.Compare) {
		if !wanted[endpoint] {
			o.record(endpoint, true)
		}
	}
	o.present = wanted
}

// record gives a change the next version, in place of the endpoint's last.
func (o *ownEndpoints) record(endpoint fabric.Endpoint, removed bool) {
	last, logged := o.versions[endpoint]
	if logged {
		o.drop(o.position(last))
	}
	o.version++
	o.versions[endpoint] = o.version
	o.log = append(o.log, logEntry{Endpoint: endpoint, removed: removed, version: o.version})
	if removed {
		o.removals++
	}
	if o.removals > keptRemovals {
		oldest := slices.IndexFunc(o.log, func(e logEntry) bool { return e.removed })
		o.forgotten = o.log[oldest].version
		o.drop(oldest)
	}
}

func (o *ownEndpoints) drop(position int) {
	if o.log[position].removed {
		o.removals--
	}
	delete(o.versions, o.log[position].Endpoint)
	o.log = slices.Delete(o.log, position, position+1)
}

// position is that of the first entry in the log with at least some version.
func (o *ownEndpoints) position(version uint64) int {
	position, _ := slices.BinarySearchFunc(o.log, version, func(e logEntry, version uint64) int {
		return cmp.Compare(e.version, version)
	})
	return position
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
	entries := t.own.log[t.own.position(pull.After+1):]
	if len(entries) > wire.PageSize {
		entries = entries[:wire.PageSize]
		page.Through = entries[len(entries)-1].version
	}
	for _, e := range entries {
		change := wire.Change{VLAN: e.VLAN, MAC: e.MAC, Prefix: e.Prefix, Primary: e.Primary, Removed: e.removed}
		page.Changes = append(page.Changes, change)
	}
	t.out.Pages = append(t.out.Pages, page)
}

// remote is a peer, and our copy of its endpoints.
type remote struct {
	Host
	// endpoints have prefixes, and stations have none. stale says that the first have changed since Owners was made.
	endpoints, stations map[fabric.Endpoint]bool
	stale               bool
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
		t.clear(r)
		r.base = page.Latest
	}
	for _, change := range page.Changes {
		endpoint := fabric.Endpoint{VLAN: change.VLAN, MAC: change.MAC, Prefix: change.Prefix, Primary: change.Primary}
		t.change(r, endpoint, change.Removed)
	}
	r.unanswered = 0
	r.version = page.Through
	r.latest = max(r.latest, page.Latest)
	if r.stale && page.Through == page.Latest {
		r.stale = false
		t.out.Changed = true
	}
}

func (t *Table) change(r *remote, endpoint fabric.Endpoint, removed bool) {
	// While a copy catches up, it can hold what has gone beside what has come.
	const most = 3 * (fabric.MaxEndpoints + fabric.MaxStations)
	if !removed && len(r.endpoints)+len(r.stations) >= most {
		return
	}
	isStation := !endpoint.Prefix.IsValid()
	owner := stationOwner{r, endpoint.Primary}
	switch {
	case isStation && removed:
		delete(r.stations, endpoint)
		t.stations.Remove(endpoint.Station(), owner)
	case isStation:
		r.stations[endpoint] = true
		t.stations.Add(endpoint.Station(), owner)
		t.challenge(endpoint.Station())
	case removed:
		delete(r.endpoints, endpoint)
	default:
		r.endpoints[endpoint] = true
	}
	r.stale = r.stale || !isStation
	t.out.StationsChanged = t.out.StationsChanged || isStation
}

func (t *Table) clear(r *remote) {
	clear(r.endpoints)
	r.stale = true
	for station := range r.stations {
		t.change(r, station, true)
	}
}
