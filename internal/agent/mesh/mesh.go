// Package mesh knows who lives where, and how to get there: every host's endpoints, the routes to peers,
// and how much of their capacity is free. It knows no flows, does no I/O and reads no clock.
package mesh

import (
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Table is one agent's view of the mesh.
type Table struct {
	instance wire.Instance
	self     Host
	own      ownEndpoints
	remotes  map[wire.Instance]*remote
	// order lists the remotes as they were given, which makes every decision repeatable.
	order  []wire.Instance
	serial uint64

	// locals are this host's stations, last aged at swept. stations are the peers'.
	locals   map[fabric.Station]Local
	swept    time.Time
	stations fabric.StationTable[stationOwner]

	owners Owners
	routes []Route
	// reservedSince ranks the peers that share a port: the first to reserve it keeps its part.
	reservedSince map[reserver]time.Time
	out           Output
}

// Host is this one, or a peer.
type Host struct {
	Instance  wire.Instance
	Name      string
	Primaries []fabric.Primary
	// Silent says that it has stopped answering. It keeps its endpoints but contests none, so that they can fail over.
	Silent bool
}

// Output is work for the caller.
type Output struct {
	Pulls []wire.Pull
	Pages []wire.Page
	// Changed says that Owners differs from before, StationsChanged that OwnerOf may, and LocalsChanged that Locals does.
	Changed, StationsChanged, LocalsChanged bool
	// Next is when to call Advance if nothing happens before. Zero is never.
	Next time.Time
}

// NewTable returns a table that knows only its own host's name.
func NewTable(instance wire.Instance, name string) *Table {
	return &Table{
		instance:      instance,
		self:          Host{Instance: instance, Name: name},
		own:           newOwnEndpoints(),
		remotes:       map[wire.Instance]*remote{},
		reservedSince: map[reserver]time.Time{},
		locals:        map[fabric.Station]Local{},
		stations:      fabric.StationTable[stationOwner]{},
	}
}

// SetPrimaries gives this host's.
func (t *Table) SetPrimaries(primaries []fabric.Primary) {
	t.out.Changed = t.out.Changed || !samePrimaries(t.self.Primaries, primaries)
	t.self.Primaries = primaries
}

// SetPeers gives the proven peers, and the paths to them.
func (t *Table) SetPeers(peers []peer.Peer, paths []peer.Path) {
	remotes := make(map[wire.Instance]*remote, len(peers))
	t.order = t.order[:0]
	for _, p := range peers {
		r := t.remotes[p.Instance]
		if r == nil {
			r = &remote{endpoints: map[fabric.Endpoint]bool{}, stations: map[fabric.Endpoint]bool{}}
		}
		host := Host{Instance: p.Instance, Name: p.Name, Primaries: p.Primaries, Silent: !p.Answering}
		same := r.Instance == host.Instance && r.Silent == host.Silent && samePrimaries(r.Primaries, host.Primaries)
		t.out.Changed = t.out.Changed || !same
		r.Host = host
		r.latest = max(r.latest, p.EndpointsVersion)
		remotes[p.Instance] = r
		t.order = append(t.order, p.Instance)
	}
	for instance, r := range t.remotes {
		if remotes[instance] == nil {
			t.clear(r)
			t.out.Changed = true
		}
	}
	t.remotes = remotes
	t.routes = routesOf(paths)
}

// Advance returns the work that is due.
func (t *Table) Advance(now time.Time) Output {
	t.ageStations(now)
	for _, instance := range t.order {
		t.pull(now, t.remotes[instance])
	}
	if t.out.Changed {
		t.owners = t.findOwners()
	}
	out := t.out
	t.out = Output{}
	return out
}
