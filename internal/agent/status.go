package agent

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Status is what `lightpath status` shows of a host.
type Status struct {
	Role       daemon.Role       `json:"role"`
	Name       string            `json:"name"`
	Version    string            `json:"version"`
	Uptime     float64           `json:"uptime_s"`
	Mode       placement.Mode    `json:"mode"`
	Paused     bool              `json:"paused"`
	Observing  bool              `json:"observing"`
	Controller *ControllerStatus `json:"controller"`
	Primaries  []fabric.Primary  `json:"primaries"`
	Ports      []PortStatus      `json:"ports"`
	Peers      []PeerStatus      `json:"peers"`
	Paths      []PathStatus      `json:"paths"`
	Elephants  []ElephantStatus  `json:"elephants"`
	Classes    []shaper.Usage    `json:"classes"`
	Warnings   []health.Warning  `json:"warnings"`
}

// PathsUp counts the paths that may carry data.
func (s Status) PathsUp() (count int) {
	for _, path := range s.Paths {
		if path.State == peer.Up {
			count++
		}
	}
	return count
}

// ControllerStatus describes the connection to the controller.
type ControllerStatus struct {
	Address   string `json:"address"`
	Connected bool   `json:"connected"`
}

// PortStatus describes a port. Its State is "up" or a warning code.
type PortStatus struct {
	Name  string      `json:"name"`
	State string      `json:"state"`
	MAC   fabric.MAC  `json:"mac"`
	MTU   int         `json:"mtu_bytes"`
	Speed fabric.Rate `json:"speed_bps"`
}

// PeerStatus describes a proven peer.
type PeerStatus struct {
	Name     string         `json:"name"`
	Prefixes []netip.Prefix `json:"prefixes"`
}

// PathStatus describes a path. Its counters start at its proof, and leave out probes.
type PathStatus struct {
	Port     string     `json:"port"`
	Peer     string     `json:"peer"`
	PeerPort string     `json:"peer_port"`
	State    peer.State `json:"state"`
	// ByPeer says that State is the peer's objection.
	ByPeer      bool        `json:"by_peer"`
	HeldFor     float64     `json:"held_s"`
	RoundTrip   float64     `json:"rtt_s"`
	MTU         int         `json:"mtu_bytes"`
	Speed       fabric.Rate `json:"speed_bps"`
	SendRate    fabric.Rate `json:"send_bps"`
	ReceiveRate fabric.Rate `json:"receive_bps"`

	SentBytes        uint64 `json:"sent_bytes"`
	ReceivedBytes    uint64 `json:"received_bytes"`
	SentPackets      uint64 `json:"sent_packets"`
	DeliveredPackets uint64 `json:"delivered_packets"`
}

func (a *agent) status(now time.Time) Status {
	status := Status{
		Role: daemon.Agent, Name: a.config.Name, Version: daemon.Version(), Mode: a.config.Mode, Uptime: now.Sub(a.started).Seconds(), Paused: a.paused, Observing: a.config.Observe,
		Primaries: a.primaries(), Ports: []PortStatus{}, Classes: []shaper.Usage{}, Peers: []PeerStatus{}, Paths: []PathStatus{}, Elephants: a.elephantStatus(now), Warnings: a.warnings(now),
	}
	if a.controller.address != "" {
		status.Controller = &ControllerStatus{string(a.controller.address), a.controller.outbox != nil}
	}
	for _, port := range a.host.Ports {
		problem, _ := a.portProblem(port)
		status.Ports = append(status.Ports, PortStatus{port.Name, cmp.Or(string(problem), "up"), port.MAC, port.MTU, port.Speed})
	}
	for i, path := range a.paths {
		status.Paths = append(status.Paths, a.pathStatus(now, path))
		if !slices.ContainsFunc(a.paths[:i], func(earlier peer.Path) bool { return earlier.Peer == path.Peer }) {
			status.Peers = append(status.Peers, a.peerStatus(path))
		}
	}
	slices.SortFunc(status.Peers, func(x, y PeerStatus) int { return cmp.Compare(x.Name, y.Name) })
	slices.SortFunc(status.Paths, func(x, y PathStatus) int { return cmp.Or(cmp.Compare(x.Port, y.Port), cmp.Compare(x.Peer, y.Peer)) })
	return status
}

func (a *agent) pathStatus(now time.Time, path peer.Path) PathStatus {
	quality, meter := a.peers.Quality(path.ID), a.meters[path.ID]
	if problem, _ := a.unfit(path); problem != "" && path.State == peer.Up {
		path.State = peer.State(problem)
	}
	return PathStatus{
		Port: path.Port.Name, Peer: path.PeerPort.Host, PeerPort: path.PeerPort.Port, State: path.State, ByPeer: path.ByPeer,
		HeldFor: max(0, quality.HeldUntil.Sub(now).Seconds()), RoundTrip: quality.RoundTrip.Seconds(),
		MTU: path.MTU, Speed: path.Speed, SendRate: meter.send, ReceiveRate: meter.receive,
		SentBytes: quality.SentBytes, ReceivedBytes: quality.ReceivedBytes,
		SentPackets: quality.SentPackets, DeliveredPackets: quality.DeliveredPackets,
	}
}

func (a *agent) peerStatus(path peer.Path) PeerStatus {
	status := PeerStatus{Name: path.PeerPort.Host, Prefixes: []netip.Prefix{}}
	for prefix, owner := range a.peers.Owners() {
		if owner.Peer == path.Peer {
			status.Prefixes = append(status.Prefixes, prefix)
		}
	}
	slices.SortFunc(status.Prefixes, netip.Prefix.Compare)
	return status
}
