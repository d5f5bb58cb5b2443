// Package roster knows the connected agents and what they last reported: their ports, their paths, and the
// addresses behind each. It does no I/O and reads no clock.
package roster

import (
	"maps"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// SessionID names a connection of an agent. Later connections have higher ones.
type SessionID uint64

// Session is a connection of an agent.
type Session struct {
	ID      SessionID
	Name    string
	Address string
	Report  wire.Report

	hello    wire.Hello
	stations map[fabric.Station]bool
}

// Roster is what the connected agents say of themselves.
type Roster struct {
	sessions map[SessionID]*Session
	// byName holds nil for a name that two agents claim.
	byName map[string]*Session
	owners owners
}

// New returns an empty one.
func New() *Roster {
	return &Roster{sessions: map[SessionID]*Session{}, byName: map[string]*Session{}, owners: newOwners()}
}

// Connect takes a new connection.
func (r *Roster) Connect(id SessionID, hello wire.Hello, address string) {
	r.sessions[id] = &Session{ID: id, Name: hello.Name, Address: address, hello: hello}
	r.elect(hello.Name)
}

// Disconnect takes the end of a connection.
func (r *Roster) Disconnect(id SessionID) {
	gone := r.sessions[id]
	if gone == nil {
		return
	}
	delete(r.sessions, id)
	r.elect(gone.Name)
	r.SetStations(gone, nil)
}

// elect picks the session that speaks for a name: the newest, if all are of one run of the agent.
func (r *Roster) elect(name string) {
	r.owners.stale = true
	delete(r.byName, name)
	for _, s := range r.sessions {
		if s.Name != name {
			continue
		}
		other, seen := r.byName[name]
		switch {
		case seen && (other == nil || other.hello.Instance != s.hello.Instance):
			r.byName[name] = nil
		case !seen || s.ID > other.ID:
			r.byName[name] = s
		}
	}
}

// SetReport takes a session's latest, and says whether its addresses, ports or paths have changed.
func (r *Roster) SetReport(s *Session, report wire.Report) (changed bool) {
	claimed := !slices.EqualFunc(report.Primaries, s.Report.Primaries, sameClaims)
	changed = claimed || !slices.EqualFunc(report.Ports, s.Report.Ports, samePort)
	s.Report = report
	r.owners.stale = r.owners.stale || claimed
	return changed
}

func sameClaims(x, y fabric.Primary) bool {
	return x.MAC == y.MAC && slices.Equal(x.MemberMACs, y.MemberMACs) && slices.Equal(x.Prefixes, y.Prefixes)
}

func samePort(x, y wire.PortReport) bool {
	return x.Name == y.Name && x.Problem == y.Problem && slices.EqualFunc(x.Paths, y.Paths, samePath)
}

func samePath(x, y wire.PathReport) bool { return x.Peer == y.Peer && x.Up == y.Up }

// Session returns nil for a connection that has ended.
func (r *Roster) Session(id SessionID) *Session { return r.sessions[id] }

// Sessions yields all connections, in no order.
func (r *Roster) Sessions(yield func(*Session) bool) { maps.Values(r.sessions)(yield) }

// Named returns the session that speaks for a host. It is nil if none does, or if two agents have that name.
func (r *Roster) Named(host string) *Session { return r.byName[host] }

// Hosts yields the sessions that speak for a host, in no order.
func (r *Roster) Hosts(yield func(*Session) bool) {
	for _, s := range r.byName {
		if s != nil && !yield(s) {
			return
		}
	}
}

// Names lists those that any agent has, in order.
func (r *Roster) Names() []string { return slices.Sorted(maps.Keys(r.byName)) }

// Has says that an agent of that name is connected, or several.
func (r *Roster) Has(host string) bool {
	_, present := r.byName[host]
	return present
}

// Count is the number of names.
func (r *Roster) Count() int { return len(r.byName) }

// Snapshot returns what Named says now.
func (r *Roster) Snapshot() map[string]*Session { return maps.Clone(r.byName) }

// Capacity is that of the host's fastest primary, or zero if none knows its speed.
func (s *Session) Capacity() (most fabric.Rate) {
	for _, primary := range s.Report.Primaries {
		most = max(most, primary.Speed, primary.Capacity)
	}
	return most
}
