package reconcile

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// SessionID names a connection of an agent. Later connections have higher ones.
type SessionID uint64

type session struct {
	id       SessionID
	hello    wire.Hello
	address  string
	report   wire.Report
	stations map[fabric.Station]bool
	// wants is its part in the pairs' sums.
	wants []want
}

// hosts is what the connected agents say of themselves.
type hosts struct {
	sessions map[SessionID]*session
	// byName holds nil for a name that two agents claim.
	byName map[string]*session
	// claims is stale after a change, until it is rebuilt.
	claims  *bart.Table[[]claim]
	stale   bool
	rebuilt time.Time
	// byMAC holds the hosts' own MAC addresses, and is rebuilt with the claims. Their guests' are in stations.
	byMAC    map[fabric.MAC][]string
	stations fabric.StationTable[*session]
}

type claim struct {
	host string
	macs []fabric.MAC
}

func newHosts() hosts {
	return hosts{sessions: map[SessionID]*session{}, byName: map[string]*session{}, claims: &bart.Table[[]claim]{}, stations: fabric.StationTable[*session]{}}
}

// Connected takes a new connection of an agent.
func (f *Fabric) Connected(id SessionID, hello wire.Hello, address string) {
	f.hosts.sessions[id] = &session{id: id, hello: hello, address: address}
	f.hosts.elect(hello.Name)
}

// Disconnected takes the end of a connection.
func (f *Fabric) Disconnected(id SessionID) {
	if gone := f.hosts.sessions[id]; gone != nil {
		delete(f.hosts.sessions, id)
		f.hosts.elect(gone.hello.Name)
		f.hosts.setStations(gone, nil)
		for _, w := range gone.wants {
			w.count(-1)
		}
	}
}

// Heard takes a message from an agent. It reports whether that is worth an Advance before the next is due.
func (f *Fabric) Heard(id SessionID, message wire.Message) (urgent bool) {
	s := f.hosts.sessions[id]
	if s == nil {
		return false
	}
	if report := message.Report; report != nil {
		claimed := !slices.EqualFunc(report.Primaries, s.report.Primaries, sameClaims)
		urgent = claimed || !slices.EqualFunc(report.Ports, s.report.Ports, sameState)
		s.report, f.hosts.stale = *report, f.hosts.stale || claimed
		urgent = f.resolve(s) || urgent
	}
	if message.Stations != nil {
		f.hosts.setStations(s, message.Stations.List)
	}
	if message.Left != nil {
		for _, c := range f.circuits {
			if c.state == Leaving {
				delete(c.draining, fabric.HostPort{Host: s.hello.Name, Port: message.Left.Port})
			}
		}
	}
	return urgent || message.Left != nil
}

func sameClaims(x, y fabric.Primary) bool {
	return x.MAC == y.MAC && slices.Equal(x.MemberMACs, y.MemberMACs) && slices.Equal(x.Prefixes, y.Prefixes)
}

func sameState(x, y wire.PortReport) bool {
	return x.Name == y.Name && x.Problem == y.Problem &&
		slices.EqualFunc(x.Paths, y.Paths, func(x, y wire.PathReport) bool { return x.Peer == y.Peer && x.Up == y.Up })
}

// elect picks the session that speaks for a name: the newest, if all are of one run of the agent.
func (h *hosts) elect(name string) {
	h.stale = true
	delete(h.byName, name)
	for _, s := range h.sessions {
		switch other, seen := h.byName[name]; {
		case s.hello.Name != name:
		case seen && (other == nil || other.hello.Instance != s.hello.Instance):
			h.byName[name] = nil
		case !seen || s.id > other.id:
			h.byName[name] = s
		}
	}
}

// port returns what a host last said of one of its ports.
func (h *hosts) port(end fabric.HostPort) (report wire.PortReport, known bool) {
	if s := h.byName[end.Host]; s != nil {
		if i := slices.IndexFunc(s.report.Ports, func(p wire.PortReport) bool { return p.Name == end.Port }); i >= 0 {
			return s.report.Ports[i], true
		}
	}
	return wire.PortReport{}, false
}

func (h *hosts) canUse(end fabric.HostPort) bool {
	report, known := h.port(end)
	return known && report.Problem == ""
}

func (h *hosts) sees(end, peer fabric.HostPort) bool {
	report, _ := h.port(end)
	return slices.ContainsFunc(report.Paths, func(path wire.PathReport) bool { return path.Up && path.Peer == peer })
}

// meetsAnyone says that a port has a path which both of its ends confirm.
func (h *hosts) meetsAnyone(end fabric.HostPort) bool {
	report, _ := h.port(end)
	return slices.ContainsFunc(report.Paths, func(path wire.PathReport) bool {
		return path.Up && h.sees(path.Peer, end)
	})
}

// reviewClaims gives all demand to its pairs anew. While many agents connect at once, it waits to do so for several together.
func (f *Fabric) reviewClaims(now time.Time) {
	const restPerAgent = 100 * time.Microsecond
	if due := f.hosts.rebuilt.Add(time.Duration(len(f.hosts.sessions)) * restPerAgent); f.hosts.stale && now.Before(due) {
		f.wakeAt(due)
	} else if f.hosts.stale {
		f.hosts.rebuildClaims(now)
		for _, s := range f.hosts.sessions {
			f.resolve(s)
		}
	}
}

func (h *hosts) rebuildClaims(now time.Time) {
	h.claims, h.stale, h.rebuilt = &bart.Table[[]claim]{}, false, now
	h.byMAC = map[fabric.MAC][]string{}
	for name, s := range h.byName {
		if s == nil {
			continue
		}
		for _, primary := range s.report.Primaries {
			macs := append([]fabric.MAC{primary.MAC}, primary.MemberMACs...)
			for _, mac := range macs {
				h.byMAC[mac] = slices.Compact(append(h.byMAC[mac], name))
			}
			for _, prefix := range primary.Prefixes {
				others, _ := h.claims.Get(prefix)
				h.claims.Insert(prefix, append(others, claim{name, macs}))
			}
		}
	}
}

// claimants lists who claims the longest prefix that holds an address.
func (h *hosts) claimants(addr netip.Addr) []claim {
	claims, _ := h.claims.Lookup(addr)
	return claims
}

// setStations replaces those of a session. Demand for them is resolved with the next report, which a flow soon causes.
func (h *hosts) setStations(s *session, list []fabric.Station) {
	before := s.stations
	s.stations = make(map[fabric.Station]bool, len(list))
	for _, station := range list {
		s.stations[station] = true
		if !before[station] {
			h.stations.Add(station, s)
		}
	}
	for station := range before {
		if !s.stations[station] {
			h.stations.Remove(station, s)
		}
	}
}

// behind finds the host that has a MAC address, or a guest with it. It returns nothing unless that is one host.
func (h *hosts) behind(station fabric.Station) string {
	if station == (fabric.Station{}) {
		return ""
	}
	named := h.byMAC[station.MAC]
	if len(named) == 1 {
		return named[0]
	}
	s, found := h.stations.Find(station)
	if len(named) > 1 || !found || h.byName[s.hello.Name] == nil {
		return ""
	}
	return s.hello.Name
}
