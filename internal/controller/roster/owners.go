package roster

import (
	"slices"
	"strings"
	"time"

	"github.com/gaissmai/bart"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// owners finds the host that has an address.
type owners struct {
	claims *bart.Table[[]claim]
	// byMAC holds the hosts' own MAC addresses. Their guests' are in stations.
	byMAC    map[fabric.MAC][]string
	stations fabric.StationTable[*Session]
	// stale says that claims and byMAC are out of date.
	stale   bool
	rebuilt time.Time
}

type claim struct {
	host string
	macs []fabric.MAC
}

func newOwners() owners {
	return owners{claims: &bart.Table[[]claim]{}, stations: fabric.StationTable[*Session]{}}
}

// ReindexDue is when Reindex should be called, if it need be. While many agents connect at once, that is for
// several together.
func (r *Roster) ReindexDue() (_ time.Time, needed bool) {
	const restPerAgent = 100 * time.Microsecond
	return r.owners.rebuilt.Add(time.Duration(len(r.sessions)) * restPerAgent), r.owners.stale
}

// Reindex brings Destination up to date.
func (r *Roster) Reindex(now time.Time) {
	o := &r.owners
	o.claims = &bart.Table[[]claim]{}
	o.byMAC = map[fabric.MAC][]string{}
	o.stale = false
	o.rebuilt = now
	for s := range r.Hosts {
		for _, primary := range s.Report.Primaries {
			macs := append([]fabric.MAC{primary.MAC}, primary.MemberMACs...)
			for _, mac := range macs {
				o.byMAC[mac] = slices.Compact(append(o.byMAC[mac], s.Name))
			}
			for _, prefix := range primary.Prefixes {
				others, _ := o.claims.Get(prefix)
				o.claims.Insert(prefix, append(others, claim{s.Name, macs}))
			}
		}
	}
}

// SetStations replaces a session's guests.
func (r *Roster) SetStations(s *Session, list []fabric.Station) {
	before := s.stations
	s.stations = make(map[fabric.Station]bool, len(list))
	for _, station := range list {
		s.stations[station] = true
		if !before[station] {
			r.owners.stations.Add(station, s)
		}
	}
	for station := range before {
		if !s.stations[station] {
			r.owners.stations.Remove(station, s)
		}
	}
}

// behind finds the host that has a MAC address, or a guest with it. It returns nothing unless that is one host.
func (r *Roster) behind(station fabric.Station) string {
	if station == (fabric.Station{}) {
		return ""
	}
	named := r.owners.byMAC[station.MAC]
	if len(named) == 1 {
		return named[0]
	}
	s, found := r.owners.stations.Find(station)
	if len(named) > 1 || !found || r.byName[s.Name] == nil {
		return ""
	}
	return s.Name
}

// Obstacle is why no circuit could take some demand.
type Obstacle string

// The obstacles.
const (
	Unowned      Obstacle = "unknown_destination"
	Contested             = Obstacle(health.AddressConflict)
	BehindRouter          = Obstacle(health.BehindRouter)
)

// Destination finds the host that some demand is for. The obstacle is empty if a circuit could take it.
func (r *Roster) Destination(from string, demand wire.Demand) (host string, _ Obstacle) {
	claims, _ := r.owners.claims.Lookup(demand.Dst)
	// As on the agents, the frame decides, unless the flow may skip its router and the address has an owner.
	skipsRouter := demand.NextHop == fabric.MAC{} && len(claims) == 1 && claims[0].host != from
	byMAC := r.behind(demand.Receiver)
	switch {
	case byMAC != "" && byMAC != from && !skipsRouter:
		return byMAC, ""
	case len(claims) > 1:
		return "", Contested
	case len(claims) == 0 || claims[0].host == from:
		return "", Unowned
	case demand.NextHop != (fabric.MAC{}) && !slices.Contains(claims[0].macs, demand.NextHop):
		return claims[0].host, BehindRouter
	default:
		return claims[0].host, ""
	}
}

// Warnings names the host names and the addresses that several agents claim.
func (r *Roster) Warnings() (warnings []health.Warning) {
	for name, s := range r.byName {
		if s == nil {
			warnings = append(warnings, health.NameConflict.Warn(health.About{Peer: name}).Of(name))
		}
	}
	for prefix, claims := range r.owners.claims.All() {
		if len(claims) < 2 {
			continue
		}
		var names []string
		for _, claim := range claims {
			names = append(names, claim.host)
		}
		slices.Sort(names)
		about := health.About{Peer: strings.Join(names, " and "), Detail: fabric.FormatPrefix(prefix)}
		warnings = append(warnings, health.AddressConflict.Warn(about))
	}
	return warnings
}
