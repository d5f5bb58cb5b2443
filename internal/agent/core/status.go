package core

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

// Status is the core's part of what `lightpath status` shows.
type Status struct {
	Name      string           `json:"name"`
	Uptime    float64          `json:"uptime_s"`
	Mode      placement.Mode   `json:"mode"`
	Paused    bool             `json:"paused"`
	Observing bool             `json:"observing"`
	Primaries []fabric.Primary `json:"primaries"`
	Ports     []PortStatus     `json:"ports"`
	// Skipped are the NICs that `--port auto` has not taken.
	Skipped   []host.Skipped   `json:"nics_not_taken,omitempty"`
	Guests    []GuestStatus    `json:"guests"`
	Peers     []PeerStatus     `json:"peers"`
	Paths     []PathStatus     `json:"paths"`
	Elephants []ElephantStatus `json:"elephants"`
	Services  []ElephantStatus `json:"services"`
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

// PortStatus describes a port. Its State is "up" or a warning code.
type PortStatus struct {
	Name  string      `json:"name"`
	State string      `json:"state"`
	MAC   fabric.MAC  `json:"mac"`
	MTU   int         `json:"mtu_bytes"`
	Speed fabric.Rate `json:"speed_bps"`
	// OtherSend and OtherReceive are what is set aside for traffic that Lightpath has not moved there.
	OtherSend    fabric.Rate `json:"other_send_bps"`
	OtherReceive fabric.Rate `json:"other_receive_bps"`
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

// Status describes the host. Its lists are never nil, so that JSON shows them as lists.
func (c *Core) Status(now time.Time) Status {
	status := Status{
		Name:      c.config.Name,
		Uptime:    c.Uptime(now).Seconds(),
		Mode:      c.config.Mode,
		Paused:    c.paused,
		Observing: c.config.Observe,
		Primaries: c.primaries(),
		Ports:     []PortStatus{},
		Skipped:   c.host.Skipped,
		Guests:    c.guestStatus(),
		Peers:     []PeerStatus{},
		Paths:     []PathStatus{},
		Elephants: c.statusOf(now, c.elephants.Elephants()),
		Services:  c.statusOf(now, c.elephants.Services()),
	}
	traffic := c.meters.otherTraffic()
	for _, port := range c.host.Ports {
		problem, _ := c.portProblem(port)
		state := cmp.Or(string(problem), "up")
		other := traffic[port.Name]
		status.Ports = append(status.Ports,
			PortStatus{port.Name, state, port.MAC, port.MTU, port.Speed, other.Sent, other.Received})
	}
	for _, peer := range c.paths.Peers() {
		prefixes := append([]netip.Prefix{}, c.mesh.Prefixes(peer.Instance)...)
		status.Peers = append(status.Peers, PeerStatus{peer.Name, slices.Compact(prefixes)})
	}
	for _, path := range c.Paths() {
		status.Paths = append(status.Paths, c.pathStatus(now, path))
	}
	slices.SortFunc(status.Peers, func(x, y PeerStatus) int { return cmp.Compare(x.Name, y.Name) })
	slices.SortFunc(status.Paths, func(x, y PathStatus) int {
		return cmp.Or(cmp.Compare(x.Port, y.Port), cmp.Compare(x.Peer, y.Peer), cmp.Compare(x.PeerPort, y.PeerPort))
	})
	return status
}

func (c *Core) primaries() []fabric.Primary { return append([]fabric.Primary{}, c.host.Primaries...) }

func (c *Core) pathStatus(now time.Time, path peer.Path) PathStatus {
	quality := c.paths.Quality(path.ID)
	problem, _ := c.unfit(path)
	if problem != "" && path.State == peer.Up {
		path.State = peer.State(problem)
	}
	return PathStatus{
		Port:             path.Port.Name,
		Peer:             path.PeerPort.Host,
		PeerPort:         path.PeerPort.Port,
		State:            path.State,
		ByPeer:           path.ByPeer,
		HeldFor:          max(0, quality.HeldUntil.Sub(now).Seconds()),
		RoundTrip:        quality.RoundTrip.Seconds(),
		MTU:              path.MTU,
		Speed:            path.Speed(),
		SendRate:         c.meters.byPath[path.ID].send,
		ReceiveRate:      c.meters.byPath[path.ID].receive,
		SentBytes:        quality.SentBytes,
		ReceivedBytes:    quality.ReceivedBytes,
		SentPackets:      quality.SentPackets,
		DeliveredPackets: quality.DeliveredPackets,
	}
}
