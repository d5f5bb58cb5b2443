// Package mesh knows who lives where, and what joins them: every host's paths and endpoints, and how much of
// a port is free. It knows no flows, does no I/O and reads no clock.
package mesh

import (
	"slices"
	"strconv"
	"time"

	"lightpath/internal/agent/graph"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Table is one agent's view of the mesh.
type Table struct {
	self    *record
	records map[wire.Instance]*record
	// ordered lists the same records, this host's first, which makes every decision repeatable.
	ordered []*record
	// overflowed is when there was last no room for one.
	overflowed time.Time

	bySource map[Source][]fabric.Endpoint
	paths    []peer.Path
	// announced is the version of our record that neighbours are told of.
	announced                uint64
	announceAfter, loadsTold time.Time

	neighbours []*neighbour
	serial     uint64
	refreshed  time.Time

	// locals are this host's stations, last aged at swept. stations are the peers'.
	locals   map[fabric.Station]Local
	swept    time.Time
	stations fabric.StationTable[stationOwner]
	lost     map[fabric.MAC]lostHost

	// These follow from the records. The first two are nil until they are needed.
	owners             *Owners
	graph              *graph.Graph
	hostCount, pathsUp int
	sharedNames        []string
	surveyDue          bool
	surveyAfter        time.Time

	out Output
}

// Host is this one, or a peer.
type Host struct {
	Instance  wire.Instance
	Name      string
	Primaries []fabric.Primary
	NoRelay   bool
	// Silent says that no path leads to it. It keeps its endpoints but contests none, so that they can fail over.
	Silent bool
}

// Output is work for the caller.
type Output struct {
	Receipts []wire.Receipt
	Updates  []wire.Update
	// Changed says that Owners may differ, StationsChanged that OwnerOf may, and LocalsChanged that Locals does.
	Changed, StationsChanged, LocalsChanged bool
	// GraphChanged says that Graph may.
	GraphChanged bool
	// Next is when to call Advance if nothing happens before. Zero is never.
	Next time.Time
}

// NewTable returns a table that knows only its own host.
func NewTable(self Host) *Table {
	own := &record{Host: self}
	t := &Table{
		self:     own,
		records:  map[wire.Instance]*record{self.Instance: own},
		ordered:  []*record{own},
		bySource: map[Source][]fabric.Endpoint{},
		locals:   map[fabric.Station]Local{},
		lost:     map[fabric.MAC]lostHost{},
		stations: fabric.StationTable[stationOwner]{},
	}
	t.sayHost(self.Primaries)
	return t
}

// SetPrimaries gives this host's.
func (t *Table) SetPrimaries(primaries []fabric.Primary) {
	if !samePrimaries(t.self.Primaries, primaries) {
		t.sayHost(primaries)
	}
}

func (t *Table) sayHost(primaries []fabric.Primary) {
	t.say(wire.Change{Host: &wire.Host{Name: t.self.Name, Primaries: primaries, NoRelay: t.self.NoRelay}})
	t.Hurry()
}

// Advance returns the work that is due.
func (t *Table) Advance(now time.Time) Output {
	t.survey(now)
	if now.Sub(t.swept) >= sweepInterval {
		t.swept = now
		t.ageStations(now)
		t.forgetLostHosts(now)
	}
	t.announce(now)
	t.flood(now)
	out := t.out
	t.out = Output{}
	return out
}

// Warnings lists what is wrong with the mesh.
func (t *Table) Warnings(now time.Time) []health.Warning {
	warnings := slices.Clone(t.Owners().conflicts)
	if now.Sub(t.overflowed) < 2*refreshInterval {
		warnings = append(warnings, health.TooManyHosts.Warn(health.About{Detail: strconv.Itoa(fabric.MaxHosts)}))
	}
	for _, name := range t.sharedNames {
		warnings = append(warnings, health.NameConflict.Warn(health.About{Peer: name}))
	}
	return warnings
}

func (t *Table) wakeAt(when time.Time) { t.out.Next = fabric.Earliest(t.out.Next, when) }
