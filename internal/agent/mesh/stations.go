package mesh

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// stationTime is how long a silent station is kept. One that only receives answers ARP more often than that,
	// and a switch remembers it for longer, so a stale one draws no flooded traffic.
	stationTime = 2 * time.Minute
	// crowdedTime takes its place while the table is full.
	crowdedTime   = 5 * time.Second
	sweepInterval = time.Second
)

// Local is a station behind one of this host's uplinks.
type Local struct {
	fabric.Station
	// Uplink and CameInBy are the interfaces that its frames leave by and that brought them here. A macvlan has none
	// of the second. Primary is the position of the primary whose speed and MTU are its own.
	Uplink, CameInBy int
	Primary          uint8
	seen             time.Time
	// challenged says that a peer has claimed it since. If it sends here again, it is claimed anew.
	challenged bool
}

func (l Local) endpoint() fabric.Endpoint {
	return fabric.Endpoint{VLAN: l.VLAN, MAC: l.MAC, Primary: l.Primary}
}

// Learn takes a station that has just sent a frame.
func (t *Table) Learn(now time.Time, station Local) {
	before, known := t.locals[station.Station]
	if !known && len(t.locals) >= fabric.MaxStations {
		return
	}
	station.seen = now
	t.locals[station.Station] = station
	if known && before.Primary == station.Primary && !before.challenged {
		return
	}
	if known && before.Primary != station.Primary {
		t.sayEndpoint(before.endpoint(), true)
	}
	t.sayEndpoint(station.endpoint(), false)
	t.out.LocalsChanged = true
}

// noteStation takes a change to a peer's.
func (t *Table) noteStation(r *record, change wire.Change) {
	station := fromWire(change.Endpoint).Station()
	owner := stationOwner{r, change.Endpoint.Primary}
	t.out.StationsChanged = true
	if change.Removed {
		t.stations.Remove(station, owner)
		return
	}
	t.stations.Add(station, owner)
	local, known := t.locals[station]
	if known {
		local.challenged = true
		t.locals[station] = local
	}
}

// Forget drops the stations that have left, and returns them.
func (t *Table) Forget(gone func(Local) bool) (left []Local) {
	for _, station := range t.locals {
		if gone(station) {
			left = append(left, station)
		}
	}
	slices.SortFunc(left, compareLocals)
	for _, station := range left {
		delete(t.locals, station.Station)
		t.sayEndpoint(station.endpoint(), true)
		t.out.LocalsChanged = true
	}
	return left
}

func (t *Table) ageStations(now time.Time) {
	lifetime := stationTime
	if t.StationsFull() {
		lifetime = crowdedTime
	}
	t.Forget(func(station Local) bool { return now.Sub(station.seen) > lifetime })
}

// StationsFull reports whether further stations are being ignored.
func (t *Table) StationsFull() bool { return len(t.locals) >= fabric.MaxStations }

// Local finds one of this host's stations.
func (t *Table) Local(station fabric.Station) (local Local, found bool) {
	local, found = t.locals[station]
	return local, found
}

// Locals lists them all, in order.
func (t *Table) Locals() []Local { return slices.SortedFunc(maps.Values(t.locals), compareLocals) }

func compareLocals(a, b Local) int { return a.Compare(b.Station) }

// stationOwner is a peer, and the position of one of its primaries.
type stationOwner struct {
	*record
	primary uint8
}

// OwnerOf finds the peer that a frame is for, by its VLAN and destination. A host's own MAC address goes before
// a guest's, so no guest can stand in for a host.
func (t *Table) OwnerOf(station fabric.Station) Owner {
	claims := t.Owners().primaries[station.MAC]
	if len(claims) > 0 {
		return t.Owners().choose(claims, station.VLAN)
	}
	found, known := t.stations.Find(station)
	if !known || int(found.primary) >= len(found.Primaries) {
		return Owner{}
	}
	return Owner{Instance: found.Instance, Name: found.Name, Primary: found.Primaries[found.primary]}
}
