// Package fake is a data path in memory, for tests of the whole agent that need no root.
// One test in package datapath holds it and the kernel to the same behaviour.
package fake

import (
	"maps"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
)

// Packet stands for some equal packets of a flow.
type Packet struct {
	Flow   fabric.Flow
	Header fabric.LinkHeader
	DSCP   fabric.DSCP
	// Payload is that of each.
	Payload, Count int
	SYN            bool
}

// Datapath has no rules, and knows nothing of TCP's retransmissions.
type Datapath struct {
	detection fabric.Detection
	topology  forwarding.Topology
	leases    map[fabric.PathID]time.Time
	carried   map[fabric.PathID]fabric.Counters
	handed    map[fabric.PathID]uint64
	steering  map[fabric.Flow]fabric.Steering
	permits   map[fabric.Flow]fabric.Permit
	arrivals  map[fabric.Flow]fabric.Arrival
	received  map[fabric.Flow]uint64

	flows       map[fabric.Flow]*flow
	generations uint64
	activity    fabric.Activity
	lastActive  time.Time
	// stations holds when each was last reported.
	stations map[forwarding.StationNews]time.Time
	// Elephants, Seen and Stations hold what the kernel would wake the agent for. The caller empties them.
	Elephants []fabric.Sample
	Seen      []fabric.Flow
	Stations  []forwarding.StationNews
}

type flow struct {
	fabric.Sample
	// recent is what it has sent since windowStart.
	recent      uint64
	windowStart time.Time
	reported    time.Time
}

// New returns one that has no paths.
func New(detection fabric.Detection) *Datapath {
	return &Datapath{
		detection: detection,
		leases:    map[fabric.PathID]time.Time{},
		carried:   map[fabric.PathID]fabric.Counters{},
		handed:    map[fabric.PathID]uint64{},
		steering:  map[fabric.Flow]fabric.Steering{},
		permits:   map[fabric.Flow]fabric.Permit{},
		arrivals:  map[fabric.Flow]fabric.Arrival{},
		received:  map[fabric.Flow]uint64{},
		flows:     map[fabric.Flow]*flow{},
		stations:  map[forwarding.StationNews]time.Time{},
	}
}

// Apply makes it match a wanted state.
func (d *Datapath) Apply(wanted forwarding.State) error {
	if wanted.Topology != nil {
		for id, old := range d.topology.Paths {
			if !old.SameWire(wanted.Topology.Paths[id]) {
				delete(d.leases, id)
			}
		}
		d.topology = *wanted.Topology
	}
	maps.Copy(d.leases, wanted.Leases)
	maps.Copy(d.steering, wanted.Steering)
	maps.Copy(d.permits, wanted.Permits)
	maps.Copy(d.arrivals, wanted.Arrivals)
	for flow := range wanted.Arrivals {
		delete(d.received, flow)
	}
	return nil
}

// Sample reads a flow.
func (d *Datapath) Sample(key fabric.Flow) (fabric.Sample, bool) {
	f := d.flows[key]
	if f == nil {
		return fabric.Sample{}, false
	}
	return f.Sample, true
}

// Handed counts the payload that has come over a path or a route for this host.
func (d *Datapath) Handed(id fabric.PathID) uint64 { return d.handed[id] }

// Received counts the packets of a peer's flow that have come over paths.
func (d *Datapath) Received(flow fabric.Flow) uint64 { return d.received[flow] }

// Carried is what a path has carried.
func (d *Datapath) Carried(id fabric.PathID) fabric.Counters { return d.carried[id] }

// Path is one of the topology's.
func (d *Datapath) Path(id fabric.PathID) forwarding.Path { return d.topology.Paths[id] }

// Links says where packets would go now. With several, each gets its part by speed. With none, they take the uplink.
func (d *Datapath) Links(now time.Time, packet Packet) (links []fabric.Link) {
	f := d.flows[packet.Flow]
	steering := d.steering[packet.Flow]
	permit := d.permits[packet.Flow]
	if f == nil || packet.SYN || steering.Generation != f.Generation || !permits(permit, packet) {
		return nil
	}
	for _, link := range steering.Links {
		path := d.topology.Paths[link.Path]
		fits := packet.size() <= path.MTU
		if link.Path == fabric.OnPrimary || (path.Peer == permit.Peer && fits && now.Before(d.leases[link.Path])) {
			links = append(links, link)
		}
	}
	return links
}

func permits(permit fabric.Permit, packet Packet) bool {
	return permit.Header == packet.Header && permit.DSCP == packet.DSCP && packet.Payload <= int(permit.Size)
}

// size is that of one IPv4 packet.
func (p Packet) size() int {
	if p.Flow.Protocol == fabric.TCP {
		return 40 + p.Payload
	}
	return 28 + p.Payload
}

func (p Packet) frameBytes() uint64 { return uint64(p.Count * (14 + p.size())) }

func (p Packet) sent() fabric.Counters {
	return fabric.Counters{SentPackets: uint64(p.Count), SentBytes: p.frameBytes()}
}

func (p Packet) received() fabric.Counters {
	return fabric.Counters{ReceivedPackets: uint64(p.Count), ReceivedBytes: p.frameBytes()}
}

func (d *Datapath) count(path fabric.PathID, counters fabric.Counters) {
	if path != fabric.OnPrimary {
		d.carried[path] = d.carried[path].Plus(counters)
	}
}

// Send counts packets that leave by one of their Links.
func (d *Datapath) Send(now time.Time, packet Packet, path fabric.PathID) {
	d.Learn(now, packet.Header)
	if packet.SYN {
		delete(d.flows, packet.Flow)
		return
	}
	if d.flows[packet.Flow] == nil {
		d.generations++
		d.flows[packet.Flow] = &flow{Sample: fabric.Sample{Flow: packet.Flow, Generation: d.generations, Started: now}}
	}
	f := d.flows[packet.Flow]
	const twinTime = 200 * time.Millisecond
	if now.Sub(f.Seen) < twinTime && f.Header.Sender() != packet.Header.Sender() {
		return
	}
	if path != fabric.OnPrimary {
		f.MovedPackets += uint64(packet.Count)
		f.MovedBytes += uint64(packet.Payload * packet.Count)
		d.count(path, packet.sent())
		d.count(d.topology.Paths[path].First, packet.sent())
	}
	d.account(now, f, packet)
}

func (d *Datapath) account(now time.Time, f *flow, packet Packet) {
	const reportAgain = 100 * time.Millisecond
	if packet.Payload == 0 {
		return
	}
	if now.Sub(f.windowStart) > d.detection.Window {
		f.windowStart = now
		f.recent = 0
	}
	bytes := uint64(packet.Payload * packet.Count)
	if !f.Bulk.IsZero() {
		d.noteActivity(now)
	}
	f.Bytes += bytes
	f.recent += bytes
	f.Seen = now
	f.Header = packet.Header
	f.Template = fabric.Template{DSCP: packet.DSCP, TTL: 64}
	f.Largest = uint16(packet.Payload)
	if f.recent < uint64(d.detection.Bytes) {
		return
	}
	f.Bulk = now
	placed := d.steering[f.Flow].Generation == f.Generation
	if !placed && now.Sub(f.reported) >= reportAgain {
		f.reported = now
		sample := f.Sample
		sample.FirstRate = fabric.RateOf(f.recent, max(time.Millisecond, now.Sub(f.windowStart)))
		d.Elephants = append(d.Elephants, sample)
	}
}

func (d *Datapath) noteActivity(now time.Time) {
	gap := now.Sub(d.lastActive)
	d.lastActive = now
	if gap < fabric.Pause {
		d.activity.Busy += gap
	} else {
		d.activity.Bursts++
	}
}

// Activity is that of all elephants together.
func (d *Datapath) Activity() fabric.Activity { return d.activity }

// ArriveOnPort takes packets from a port, and returns the header with which they are handed over, if they are.
func (d *Datapath) ArriveOnPort(port int, from fabric.MAC, packet Packet) (header fabric.LinkHeader, handed bool) {
	arrival := d.arrivals[packet.Flow]
	for id, path := range d.topology.Paths {
		if path.Port != port || path.Sender() != from {
			continue
		}
		d.count(path.First, packet.received())
		if path.Peer == arrival.Peer {
			d.received[packet.Flow] += uint64(packet.Count)
			d.count(id, packet.received())
			d.handed[id] += uint64(packet.Payload * packet.Count)
			return arrival.Header, true
		}
	}
	return header, false
}

// Hop is where a relay sends frames: out of a port, with new addresses.
type Hop struct {
	Port     int
	Dst, Src fabric.MAC
}

// Relay takes packets from a port, and says where they go if this host relays them. With no count, it takes a probe.
func (d *Datapath) Relay(port int, from fabric.MAC, packet Packet) (next Hop, relayed bool) {
	for source, onward := range d.topology.Relays {
		lastHop := from[5]&fabric.MaxHops == fabric.MaxHops
		if source.Label != from || d.topology.Paths[source.Path].Port != port || lastHop {
			continue
		}
		d.count(source.Path, packet.received())
		d.count(onward, packet.sent())
		from[5]++
		return Hop{Port: d.topology.Paths[onward].Port, Dst: d.topology.Paths[onward].RelayedMAC, Src: from}, true
	}
	return Hop{}, false
}

// ArriveOnUplink takes packets that have come the usual way.
func (d *Datapath) ArriveOnUplink(packet Packet) {
	arrival := d.arrivals[packet.Flow]
	sameSegment := arrival.Header.Interface == packet.Header.Interface && arrival.Header.VLAN() == packet.Header.VLAN()
	if arrival.Awaited > 0 && packet.Payload >= int(arrival.Awaited) && sameSegment {
		arrival.Awaited = 0
		d.arrivals[packet.Flow] = arrival
		d.Seen = append(d.Seen, packet.Flow)
	}
}

// Learn takes any frame that leaves by an uplink.
func (d *Datapath) Learn(now time.Time, header fabric.LinkHeader) {
	news := forwarding.StationNews{Station: header.Sender(), Uplink: header.Interface}
	if now.Sub(d.stations[news]) >= time.Second {
		d.stations[news] = now
		d.Stations = append(d.Stations, news)
	}
}

// ArriveBroadcast takes one that has come to an uplink.
func (d *Datapath) ArriveBroadcast(header fabric.LinkHeader) {
	news := forwarding.StationNews{Station: header.Sender(), Uplink: header.Interface}
	if !d.stations[news].IsZero() {
		delete(d.stations, news)
		news.Gone = true
		d.Stations = append(d.Stations, news)
	}
}
