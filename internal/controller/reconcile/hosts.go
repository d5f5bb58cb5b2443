package reconcile

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/gaissmai/bart"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// SessionID names a connection of an agent. Later connections have higher ones.
type SessionID uint64

type session struct {
	id      SessionID
	hello   wire.Hello
	address string
	report  wire.Report
	// wants is the report's demand by pair. It holds while resolved is the table of claims in force.
	wants    []want
	resolved *bart.Table[[]claim]
}

// hosts is what the connected agents say of themselves.
type hosts struct {
	sessions map[SessionID]*session
	// byName holds nil for a name that two agents claim.
	byName map[string]*session
	// claims is rebuilt on demand, after a change has set it to nil.
	claims *bart.Table[[]claim]
}

type claim struct {
	host string
	mac  fabric.MAC
}

func newHosts() hosts {
	return hosts{sessions: map[SessionID]*session{}, byName: map[string]*session{}}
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
	}
}

// Heard takes a message from an agent.
func (f *Fabric) Heard(id SessionID, message wire.Message) {
	s := f.hosts.sessions[id]
	if s == nil {
		return
	}
	if report := message.Report; report != nil {
		if !reflect.DeepEqual(report.Primaries, s.report.Primaries) {
			f.hosts.claims = nil
		}
		s.report, s.resolved = *report, nil
	}
	if message.Left != nil {
		for _, c := range f.circuits {
			if c.state == Leaving {
				delete(c.draining, fabric.HostPort{Host: s.hello.Name, Port: message.Left.Port})
			}
		}
	}
}

// elect picks the session that speaks for a name: the newest, if all are of one run of the agent.
func (h *hosts) elect(name string) {
	h.claims = nil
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

func (h *hosts) allClaims() *bart.Table[[]claim] {
	if h.claims != nil {
		return h.claims
	}
	h.claims = &bart.Table[[]claim]{}
	for name, s := range h.byName {
		if s == nil {
			continue
		}
		for _, primary := range s.report.Primaries {
			for _, prefix := range primary.Prefixes {
				others, _ := h.claims.Get(prefix)
				h.claims.Insert(prefix, append(others, claim{name, primary.MAC}))
			}
		}
	}
	return h.claims
}

// claimants lists who claims the longest prefix that holds an address.
func (h *hosts) claimants(addr netip.Addr) []claim {
	claims, _ := h.allClaims().Lookup(addr)
	return claims
}
