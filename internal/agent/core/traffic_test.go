package core_test

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"lightpath/internal/agent/datapath/fake"
	"lightpath/internal/fabric"
)

const frameSize = 14 + mtu

// transfer is a program that sends as fast as it can, or up to a limit.
type transfer struct {
	name string
	// from and to are the uplinks, unless it is the ports' own traffic, which no agent sees.
	from, to *nic
	packet   fake.Packet
	limit    fabric.Rate

	// As of the last tick: its links, what it sent, and what arrived.
	links         []string
	sent, arrived fabric.Rate
	// moves counts the changes of its links. owed is the part of a packet that is still to be sent.
	moves int
	owed  float64
}

func (n *network) start(name string, protocol fabric.Protocol, from, to *nic, port uint16) *transfer {
	payload := mtu - 40
	if protocol == fabric.UDP {
		payload = mtu - 28
	}
	f := &transfer{name: name, from: from, to: to, links: []string{from.name}}
	f.packet = fake.Packet{
		Flow: fabric.Flow{
			Protocol: protocol,
			Src:      netip.AddrPortFrom(from.node.addr(), 40000+n.started),
			Dst:      netip.AddrPortFrom(to.node.addr(), port),
		},
		Header:  fabric.LinkHeader{Interface: uplinkIndex, Src: from.mac(), Dst: to.mac()},
		Payload: payload,
	}
	n.flows = append(n.flows, f)
	n.started++
	return f
}

// strand is the part of a transfer that takes one link.
type strand struct {
	*transfer
	path     fabric.PathID
	from, to *nic
	limit    float64
	rate     float64
}

func (f *transfer) unmoved() *strand {
	return &strand{transfer: f, from: f.from, to: f.to, limit: cmp.Or(float64(f.limit), math.Inf(1))}
}

func (n *network) strands(f *transfer) (strands []*strand) {
	links := f.from.node.kernel.Links(n.now, f.packet)
	if len(links) == 0 {
		links = []fabric.Link{{Path: fabric.OnPrimary}}
	}
	var names []string
	for _, link := range links {
		s := f.unmoved()
		s.path = link.Path
		s.limit /= float64(len(links))
		if link.Path != fabric.OnPrimary {
			path := f.from.node.kernel.Path(link.Path)
			s.from = f.from.node.ports[path.Port-uplinkIndex-1]
			s.to = n.neighbours(s.from, path.PeerMAC)[0]
		}
		strands = append(strands, s)
		names = append(names, s.from.name)
	}
	if !slices.Equal(names, f.links) {
		f.moves++
	}
	f.links = names
	return strands
}

// pour moves one tick's worth of data.
func (n *network) pour() {
	var strands []*strand
	for _, f := range n.flows {
		strands = append(strands, n.strands(f)...)
		f.sent = 0
		f.arrived = 0
	}
	shareFairly(strands)
	for _, s := range strands {
		bytes := s.rate / 8 * tickTime.Seconds()
		s.owed += bytes / frameSize
		packet := s.packet
		packet.Count = int(s.owed)
		s.owed -= float64(packet.Count)
		s.sent += fabric.Rate(s.rate)
		s.from.out.bytes += bytes
		if n.carry(s, packet) {
			s.arrived += fabric.Rate(s.rate)
			s.to.in.bytes += bytes
		}
	}
}

// carry takes packets through both data paths, and reports whether they reach the far program.
func (n *network) carry(s *strand, packet fake.Packet) bool {
	if s.transfer.from.index != uplinkIndex {
		return !n.cut[s.from.segment]
	}
	if packet.Count > 0 {
		s.from.node.kernel.Send(n.now, packet, s.path)
	}
	switch {
	case s.path == fabric.OnPrimary && n.denied[packet.Flow.Dst.Port()]:
		return false
	case s.path == fabric.OnPrimary:
		s.to.node.kernel.ArriveOnUplink(packet)
		return true
	case n.cut[s.from.segment]:
		return false
	}
	header, handed := s.to.node.kernel.ArriveOnPort(s.to.index, s.from.mac(), packet)
	return handed && header == packet.Header && s.to.node == s.transfer.to.node
}

// shareFairly raises all rates together. Each stops when it meets its limit or one of its queues is full.
func shareFairly(strands []*strand) {
	left := map[*queue]float64{}
	for _, s := range strands {
		left[&s.from.out] = float64(s.from.out.speed)
		left[&s.to.in] = float64(s.to.in.speed)
	}
	rising := slices.Clone(strands)
	for len(rising) > 0 {
		users := map[*queue]float64{}
		rise := math.Inf(1)
		for _, s := range rising {
			users[&s.from.out]++
			users[&s.to.in]++
			rise = min(rise, s.limit-s.rate)
		}
		for q, count := range users {
			rise = min(rise, left[q]/count)
		}
		for _, s := range rising {
			s.rate += rise
			left[&s.from.out] -= rise
			left[&s.to.in] -= rise
		}
		rising = slices.DeleteFunc(rising, func(s *strand) bool {
			return min(s.limit-s.rate, left[&s.from.out], left[&s.to.in]) < 1
		})
	}
}

func (n *network) total() (sum fabric.Rate) {
	for _, f := range n.flows {
		sum += f.arrived
	}
	return sum
}
