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
	path fabric.PathID
	// hops are those that it crosses. If it is lost, the last leads nowhere.
	hops  []hop
	lost  bool
	limit float64
	rate  float64
}

type hop struct {
	from, to *nic
	// src is the source address of its frames there.
	src fabric.MAC
}

func (s *strand) queues() (queues []*queue) {
	for _, hop := range s.hops {
		queues = append(queues, &hop.from.out, &hop.to.in)
	}
	return queues
}

// follow finds the way that the kernels would send a strand.
func (n *network) follow(s *strand) {
	h := s.from.node
	path := h.kernel.Path(s.path)
	s.hops = nil
	next := fake.Hop{Port: path.Port, Dst: path.PeerMAC, Src: path.PortMAC}
	for relayed := true; relayed; {
		from := h.portWith(next.Port)
		receivers := n.neighbours(from, next.Dst)
		// An agent that has started again has another address.
		if len(receivers) == 0 {
			s.hops = append(s.hops, hop{from, n.neighbours(from, fabric.Broadcast)[0], next.Src})
			s.lost = true
			return
		}
		to := receivers[0]
		if slices.ContainsFunc(s.hops, func(earlier hop) bool { return earlier.from.node == to.node }) {
			n.t.Fatalf("%s loops at %s", s.name, to.node.name)
		}
		s.hops = append(s.hops, hop{from, to, next.Src})
		s.lost = n.cut[from.segment]
		if s.lost {
			return
		}
		h = to.node
		next, relayed = h.kernel.Relay(to.index, next.Src, fake.Packet{})
	}
}

// way names its first interface, and its relays' ports.
func (s *strand) way() string {
	way := s.hops[0].from.name
	for _, hop := range s.hops[1:] {
		way += ">" + hop.from.String()
	}
	return way
}

func (f *transfer) unmoved() *strand {
	return &strand{transfer: f, hops: []hop{{from: f.from, to: f.to}}, limit: cmp.Or(float64(f.limit), math.Inf(1))}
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
			n.follow(s)
		}
		strands = append(strands, s)
		names = append(names, s.way())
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
		queues := s.queues()
		if n.carry(s, packet) {
			s.arrived += fabric.Rate(s.rate)
		} else {
			queues = queues[:len(queues)-1]
		}
		for _, q := range queues {
			q.bytes += bytes
		}
	}
}

// carry takes packets through both data paths, and reports whether they reach the far program.
func (n *network) carry(s *strand, packet fake.Packet) bool {
	if s.from.index != uplinkIndex {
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
	}
	last := s.hops[len(s.hops)-1]
	for _, hop := range s.hops[:len(s.hops)-1] {
		hop.to.node.kernel.Relay(hop.to.index, hop.src, packet)
	}
	if s.lost {
		return false
	}
	header, handed := last.to.node.kernel.ArriveOnPort(last.to.index, last.src, packet)
	return handed && header == packet.Header && last.to.node == s.to.node
}

// shareFairly raises all rates together. Each stops when it meets its limit or one of its queues is full.
func shareFairly(strands []*strand) {
	left := map[*queue]float64{}
	for _, s := range strands {
		for _, q := range s.queues() {
			left[q] = float64(q.speed)
		}
	}
	rising := slices.Clone(strands)
	for len(rising) > 0 {
		users := map[*queue]float64{}
		rise := math.Inf(1)
		for _, s := range rising {
			for _, q := range s.queues() {
				users[q]++
			}
			rise = min(rise, s.limit-s.rate)
		}
		for q, count := range users {
			rise = min(rise, left[q]/count)
		}
		for _, s := range rising {
			s.rate += rise
			for _, q := range s.queues() {
				left[q] -= rise
			}
		}
		rising = slices.DeleteFunc(rising, func(s *strand) bool {
			return s.limit-s.rate < 1 || slices.ContainsFunc(s.queues(), func(q *queue) bool { return left[q] < 1 })
		})
	}
}

func (n *network) total() (sum fabric.Rate) {
	for _, f := range n.flows {
		sum += f.arrived
	}
	return sum
}
