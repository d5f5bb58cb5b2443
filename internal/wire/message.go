package wire

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"lightpath/internal/fabric"
)

// Message is one line of JSON between an agent and the controller. One field is set.
// A message with no known field is a heartbeat.
type Message struct {
	// Hello is the first message in each direction.
	Hello *Hello `json:"hello,omitempty"`
	// Report goes to the controller at each change.
	Report *Report `json:"report,omitempty"`
	// Stations goes there too, when they have changed. There can be many, so they are no part of each report.
	Stations *Stations `json:"stations,omitempty"`
	// Expect tells an agent that a circuit has been made on a port, so that it probes at once.
	Expect *PortNotice `json:"expect,omitempty"`
	// Leave asks an agent to take its traffic off a port for the next few seconds.
	Leave *PortNotice `json:"leave,omitempty"`
	// Left answers Leave, once the port's last packet has arrived.
	Left *PortNotice `json:"left,omitempty"`
}

// Hello opens a connection.
type Hello struct {
	Versions Versions `json:"versions"`
	Name     string   `json:"name,omitempty"`
	Instance Instance `json:"instance,omitempty,string"`
	// Standby is a controller that does not lead. It closes the connection when it comes to.
	Standby bool `json:"standby,omitempty"`
	// Term rises with each leader of controllers that share a store.
	Term int64 `json:"term,omitempty"`
}

// PortNotice names a port of the agent.
type PortNotice struct {
	Port string `json:"port"`
}

// Report is a full snapshot of an agent. It replaces the one before.
type Report struct {
	Primaries []fabric.Primary `json:"primaries"`
	Ports     []PortReport     `json:"ports"`
	Demand    []Demand         `json:"demand"`
	Elephants []Elephant       `json:"elephants,omitempty"`
}

// Stations are all of a host's. They replace those before.
type Stations struct {
	List []fabric.Station `json:"list"`
}

// Elephant is one of a host's fastest, movable or not. It is only shown; decisions go by Demand.
type Elephant struct {
	Protocol string         `json:"proto"`
	Src      netip.AddrPort `json:"src"`
	Dst      netip.AddrPort `json:"dst"`
	Rate     fabric.Rate    `json:"rate_bps"`
	Moved    bool           `json:"moved,omitempty"`
	Closed   bool           `json:"closed,omitempty"`
	// WantsPath says that only the lack of one keeps it on the primary.
	WantsPath bool   `json:"wants_path,omitempty"`
	Why       string `json:"why"`
}

// MaxElephants is the number that an agent names in a report.
const MaxElephants = 16

// PortReport describes a port and the paths on it.
type PortReport struct {
	Name string `json:"name"`
	// Problem, if any, is the code of the reason why a circuit on the port would go unused.
	Problem string       `json:"problem,omitempty"`
	Paths   []PathReport `json:"paths,omitempty"`
	Speed   fabric.Rate  `json:"speed_bps,omitempty"`
	// Other is what its counters show beyond moved flows and probes, both ways together.
	Other fabric.Rate `json:"other_bps,omitempty"`
}

// PathReport describes the path to one peer.
type PathReport struct {
	Peer fabric.HostPort `json:"peer"`
	Up   bool            `json:"up"`
	// Rate is that of the data on the path, both ways together.
	Rate fabric.Rate `json:"rate_bps"`
}

// Demand sums up the movable elephants to one address.
type Demand struct {
	Dst netip.Addr `json:"dst"`
	// NextHop is set if the elephants may only move to the host that has this Ethernet address.
	NextHop fabric.MAC `json:"next_hop,omitzero"`
	// Receiver is the station that their frames are for.
	Receiver fabric.Station `json:"receiver,omitzero"`
	Bytes    uint64         `json:"sent_bytes"`
	Rate     fabric.Rate    `json:"rate_bps"`
	Age      float64        `json:"age_s"`
	// Streams is the number of links that the elephants could use at once.
	Streams int `json:"streams,omitempty"`
	// Ended says that their connections have closed, rather than paused. Rate is then zero.
	Ended bool `json:"ended,omitempty"`
}

// MaxDemand is the number of destinations in one report. An agent sends the fastest.
const MaxDemand = 2048

func (m *Message) valid() bool {
	if m.Hello != nil && m.Hello.Name != "" && fabric.CheckName(m.Hello.Name) != nil {
		return false
	}
	for _, notice := range []*PortNotice{m.Expect, m.Leave, m.Left} {
		if notice != nil && fabric.CheckInterfaceName(notice.Port) != nil {
			return false
		}
	}
	if m.Stations != nil && len(m.Stations.List) > fabric.MaxStations {
		return false
	}
	return m.Report == nil || m.Report.valid()
}

func (r *Report) valid() bool {
	for _, port := range r.Ports {
		if fabric.CheckInterfaceName(port.Name) != nil || !objectionPattern.MatchString(port.Problem) || port.Speed < 0 ||
			port.Other < 0 ||
			slices.ContainsFunc(port.Paths, func(path PathReport) bool { return path.Peer.Host == "" || path.Rate < 0 }) {
			return false
		}
	}
	for _, demand := range r.Demand {
		if !demand.Dst.IsValid() || demand.Dst.Zone() != "" || demand.Rate < 0 {
			return false
		}
	}
	for _, e := range r.Elephants {
		// These texts reach terminals.
		text := e.Protocol + e.Why + e.Src.Addr().Zone() + e.Dst.Addr().Zone()
		if e.Rate < 0 || len(text) > 1000 || strings.ContainsFunc(text, unicode.IsControl) {
			return false
		}
	}
	return validPrimaries(r.Primaries)
}
