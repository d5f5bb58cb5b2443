// Package cabling knows which host is on which switch port: from the config, from the store, and from trial
// circuits, which it orders when a port is unknown or in doubt. It does no I/O and reads no clock.
package cabling

import (
	"fmt"
	"strings"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Settings bound the search.
type Settings struct {
	// IdleTimeout is how long a circuit must have been idle to make way for trials.
	IdleTimeout time.Duration
	MaxBackoff  time.Duration
}

// Map is the cabling as it is known.
type Map struct {
	settings Settings
	table    *circuits.Table
	roster   *roster.Roster
	out      *outbox.Outbox

	// plugs are by the ports' Index.
	plugs  []plug
	byEnd  map[fabric.HostPort]*circuits.Port
	byHost map[string][]*circuits.Port
	// lost are ends that may not be where they are believed to be.
	lost   map[fabric.HostPort]bool
	search search
}

// plug is what is known of one switch port.
type plug struct {
	// believed starts as what the config or the store says, and follows the trials.
	// The port's End, by which circuits are ordered, is what the config says, or else this.
	believed fabric.HostPort
	// guess says that it may be exchanged with one other.
	guess bool
	saved record.Cable
	// host numbers its host, from zero.
	host int
}

// New believes the config, and for the other ports, what was stored.
func New(
	settings Settings, table *circuits.Table, agents *roster.Roster, out *outbox.Outbox, stored []record.Cable,
) *Map {
	m := &Map{
		settings: settings,
		table:    table,
		roster:   agents,
		out:      out,
		plugs:    make([]plug, len(table.Ports)),
		lost:     map[fabric.HostPort]bool{},
		search:   newSearch(table.Switches),
	}
	for _, p := range table.Ports {
		m.plug(p).believed = p.Written
	}
	for _, cable := range stored {
		p := table.Port(cable.Switch, cable.Port)
		if p != nil && !p.IsWritten() {
			m.plug(p).believed = cable.End
			m.plug(p).guess = cable.Guess
		}
	}
	m.reindex()
	return m
}

func (m *Map) plug(p *circuits.Port) *plug { return &m.plugs[p.Index] }

// reindex gives each port its End. The config has the first pick.
func (m *Map) reindex() {
	m.byEnd = map[fabric.HostPort]*circuits.Port{}
	m.byHost = map[string][]*circuits.Port{}
	for _, p := range m.table.Ports {
		if p.IsWritten() {
			m.assign(p, p.Written)
		}
	}
	for _, p := range m.table.Ports {
		if !p.IsWritten() {
			m.assign(p, m.plug(p).believed)
		}
	}
}

func (m *Map) assign(p *circuits.Port, end fabric.HostPort) {
	if end == circuits.Nobody || m.byEnd[end] != nil {
		p.End = circuits.Nobody
		return
	}
	p.End = end
	siblings := m.byHost[end.Host]
	m.plug(p).host = len(m.byHost)
	if len(siblings) > 0 {
		m.plug(p).host = m.plug(siblings[0]).host
	}
	m.byEnd[end] = p
	m.byHost[end.Host] = append(siblings, p)
}

// Find returns the switch port that a host's port is on, or nil.
func (m *Map) Find(end fabric.HostPort) *circuits.Port { return m.byEnd[end] }

// Hosts holds the switch ports of each host. It is not to be changed.
func (m *Map) Hosts() map[string][]*circuits.Port { return m.byHost }

// HostNumber is below the number of Hosts, for a port that has an End.
func (m *Map) HostNumber(p *circuits.Port) int { return m.plug(p).host }

// Believed is who the trials say is on a port, and whether that is only a guess.
func (m *Map) Believed(p *circuits.Port) (end fabric.HostPort, guess bool) {
	return m.plug(p).believed, m.plug(p).guess
}

// Open says that a port may get a new circuit.
func (m *Map) Open(p *circuits.Port) bool {
	if p.End == circuits.Nobody || p.Foreign || p.Unfit != "" || m.UnderInquiry(p) {
		return false
	}
	return p.NoAgent || p.Booked != nil || m.roster.CanUse(p.End)
}

// believe puts a host's port on a switch port, and so on no other. Whoever was believed there is lost.
func (m *Map) believe(p *circuits.Port, end fabric.HostPort, guess bool, reason string) {
	own := m.plug(p)
	delete(m.lost, end)
	own.guess = guess
	if own.believed == end {
		return
	}
	if own.believed != circuits.Nobody {
		m.lost[own.believed] = true
	}
	for i := range m.plugs {
		if m.plugs[i].believed == end {
			m.plugs[i].believed = circuits.Nobody
			m.plugs[i].guess = false
		}
	}
	own.believed = end
	m.out.Tell(outbox.Event{
		Kind:   "cabling",
		What:   "found",
		Switch: p.Switch.Name,
		Ports:  []int{p.Number},
		Ends:   []string{end.String()},
		Reason: reason,
	})
}

// Confirm takes the proof of a circuit, which does not say which end is on which port.
func (m *Map) Confirm(c *circuits.Circuit) {
	a, b := c.Ports[0], c.Ports[1]
	believed := [2]fabric.HostPort{m.plug(a).believed, m.plug(b).believed}
	if believed != c.Ends() && believed != [2]fabric.HostPort{b.End, a.End} {
		m.believe(a, a.End, false, "a circuit was proven")
		m.believe(b, b.End, false, "a circuit was proven")
		m.reindex()
	}
	delete(m.lost, a.End)
	delete(m.lost, b.End)
}

// Unsaved works out the change that stores what has been found.
func (m *Map) Unsaved() (change record.Change) {
	for _, p := range m.table.Ports {
		own := m.plug(p)
		if p.IsWritten() || (own.saved.End == own.believed && own.saved.Guess == own.guess) {
			continue
		}
		cable := record.Cable{Switch: p.Switch.Name, Port: p.Number, End: own.believed, Guess: own.guess}
		if own.believed == circuits.Nobody {
			change.Drop = append(change.Drop, cable)
		} else {
			change.Put = append(change.Put, cable)
		}
	}
	return change
}

// Put takes a cable that has been stored.
func (m *Map) Put(cable record.Cable) {
	p := m.table.Port(cable.Switch, cable.Port)
	if p != nil {
		m.plug(p).saved = cable
	}
}

// Drop takes a cable that is no longer stored.
func (m *Map) Drop(cable record.Cable) { m.Put(record.Cable{Switch: cable.Switch, Port: cable.Port}) }

// Warnings names where the config, the agents and the trials disagree.
func (m *Map) Warnings() []health.Warning {
	warnings := m.searchWarnings()
	for _, sw := range m.table.Switches {
		warnings = append(warnings, m.miswired(sw)...)
	}
	for _, p := range m.table.Ports {
		if !p.IsWritten() || p.NoAgent {
			continue
		}
		end := p.Written
		s := m.roster.Named(end.Host)
		_, known := m.roster.Port(end)
		if !m.roster.Has(end.Host) {
			warnings = append(warnings, health.HostAbsent.Warn(health.About{Peer: end.Host}).Of(end.Host))
		} else if !known && s != nil && len(s.Report.Ports) > 0 {
			about := health.About{Peer: end.Host, Interface: end.Port}
			warnings = append(warnings, health.UnknownPort.Warn(about).Of(end.String()))
		}
	}
	return warnings
}

func (m *Map) miswired(sw *circuits.Switch) []health.Warning {
	var right []string
	for _, p := range sw.Ports {
		believed := m.plug(p).believed
		other := m.byEnd[believed]
		if believed != circuits.Nobody && other != p && (p.IsWritten() || other != nil) {
			right = append(right, fmt.Sprintf("%s: %v", p.Label, believed))
		}
	}
	if len(right) == 0 {
		return nil
	}
	detail := fmt.Sprintf("the config is wrong about %s, where trials found {%s}", sw.Name, strings.Join(right, ", "))
	return []health.Warning{health.Miswired.Warn(health.About{Detail: detail})}
}
