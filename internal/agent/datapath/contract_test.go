package datapath

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/agent/datapath/fake"
	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
	"lightpath/internal/testenv"
)

// plane is the kernel's data path or the fake, with a way to put packets through it.
type plane interface {
	forwarding.Counters
	Apply(forwarding.State) error
	// leave reports whether the packets took a path.
	leave(fake.Packet) bool
	arriveOnPort(from fabric.MAC, packet fake.Packet) (header fabric.LinkHeader, handed bool)
	relay(from fabric.MAC, packet fake.Packet) (next fake.Hop, relayed bool)
	arriveOnUplink(fake.Packet)
	// news takes what the agent would have been woken for.
	news() (elephants []fabric.Sample, seen []fabric.Flow)
	stations() []forwarding.StationNews
}

type fakePlane struct{ *fake.Datapath }

func (p fakePlane) leave(packet fake.Packet) bool {
	path := fabric.OnPrimary
	links := p.Links(time.Now(), packet)
	if len(links) > 0 {
		path = links[0].Path
	}
	p.Send(time.Now(), packet, path)
	return path != fabric.OnPrimary
}

func (p fakePlane) arriveOnPort(from fabric.MAC, packet fake.Packet) (fabric.LinkHeader, bool) {
	return p.ArriveOnPort(1, from, packet)
}

func (p fakePlane) relay(from fabric.MAC, packet fake.Packet) (fake.Hop, bool) {
	return p.Relay(1, from, packet)
}

func (p fakePlane) arriveOnUplink(packet fake.Packet) {
	if packet.Header.Dst == fabric.Broadcast {
		p.ArriveBroadcast(packet.Header)
	}
	p.ArriveOnUplink(packet)
}

func (p fakePlane) stations() (news []forwarding.StationNews) {
	news, p.Stations = p.Stations, nil
	return news
}

func (p fakePlane) news() (elephants []fabric.Sample, seen []fabric.Flow) {
	elephants, seen, p.Elephants, p.Seen = p.Elephants, p.Seen, nil, nil
	return elephants, seen
}

type kernelPlane struct {
	*Datapath
	t *testing.T
}

func frameOf(packet fake.Packet) []byte {
	frame := packetOf(packet.Flow, packet.DSCP, packet.Payload)
	copy(frame, slices.Concat(packet.Header.Dst[:], packet.Header.Src[:]))
	binary.BigEndian.PutUint16(frame[16:], uint16(len(frame)-14))
	if packet.SYN {
		frame[47] = 2
	}
	return frame
}

func (p kernelPlane) leave(packet fake.Packet) (moved bool) {
	for range packet.Count {
		moved = redirects(p.t, p.objects.LightpathOut, frameOf(packet))
	}
	return moved
}

func (p kernelPlane) arriveOnPort(from fabric.MAC, packet fake.Packet) (fabric.LinkHeader, bool) {
	packet.Header = fabric.LinkHeader{Src: from}
	options := ebpf.RunOptions{Data: frameOf(packet), DataOut: frameOf(packet)}
	verdict, err := p.objects.LightpathIn.Run(&options)
	check(p.t, err)
	if verdict != redirected {
		return fabric.LinkHeader{}, false
	}
	return fabric.LinkHeader{Interface: 1, Dst: fabric.MAC(options.DataOut), Src: fabric.MAC(options.DataOut[6:])}, true
}

func (p kernelPlane) relay(from fabric.MAC, packet fake.Packet) (fake.Hop, bool) {
	header, sent := p.arriveOnPort(from, packet)
	return fake.Hop{Port: header.Interface, Dst: header.Dst, Src: header.Src}, sent
}

func (p kernelPlane) arriveOnUplink(packet fake.Packet) {
	redirects(p.t, p.objects.LightpathWatch, frameOf(packet))
}

func (p kernelPlane) news() (elephants []fabric.Sample, seen []fabric.Flow) {
	for p.reports.reader.AvailableBytes() > 0 {
		sample, err := p.NextElephant()
		check(p.t, err)
		elephants = append(elephants, sample)
	}
	for p.sightings.reader.AvailableBytes() > 0 {
		sighting, err := p.NextSighting()
		check(p.t, err)
		seen = append(seen, sighting.Flow)
	}
	return elephants, seen
}

func (p kernelPlane) stations() (news []forwarding.StationNews) {
	if p.stationNews.reader.AvailableBytes() == 0 {
		return nil
	}
	news, err := p.NextStations()
	check(p.t, err)
	return news
}

// A test run takes place on the interface with index 1.
var usualHeader = fabric.LinkHeader{Interface: 1, Dst: fabric.MAC{2, 3}, Src: fabric.MAC{2, 4}}

func topologyWith(far fabric.MAC) *forwarding.Topology {
	return &forwarding.Topology{
		Paths: map[fabric.PathID]forwarding.Path{1: {Peer: 7, Port: 1, PortMAC: portMAC, PeerMAC: far, MTU: 1500}},
	}
}

func leased(length time.Duration) forwarding.State {
	return forwarding.State{Leases: map[fabric.PathID]time.Time{1: time.Now().Add(length)}}
}

func TestTheFakeAndTheKernelKeepOneContract(t *testing.T) {
	detection := fabric.Detection{Bytes: 64 * fabric.KiB, Window: time.Minute, Hold: time.Minute}
	for name, open := range map[string]func(*testing.T) plane{
		"fake": func(*testing.T) plane { return fakePlane{fake.New(detection)} },
		"kernel": func(t *testing.T) plane {
			testenv.NeedRoot(t)
			d, err := Load(Settings{Instance: 8, Detection: detection})
			check(t, err)
			t.Cleanup(func() { d.Close() })
			return kernelPlane{d, t}
		},
	} {
		contracts := map[string]func(*testing.T, plane){
			"sending": sendingContract, "receiving": receivingContract, "learning": learningContract,
			"relaying": relayingContract,
		}
		for direction, test := range contracts {
			t.Run(name+"/"+direction, func(t *testing.T) {
				p := open(t)
				check(t, p.Apply(forwarding.State{Topology: topologyWith(peerMAC)}))
				test(t, p)
			})
		}
	}
}

func sendingContract(t *testing.T, p plane) {
	flow := flowTo(fabric.TCP, 9)
	usual := fake.Packet{Flow: flow, Header: usualHeader, Payload: 1000, Count: 1}
	with := func(change func(*fake.Packet)) fake.Packet {
		packet := usual
		change(&packet)
		return packet
	}
	want := func(moved bool, packet fake.Packet, when string) {
		t.Helper()
		if p.leave(packet) != moved {
			t.Errorf("%s, moved is not %v", when, moved)
		}
	}
	permit := func(permit fabric.Permit) {
		check(t, p.Apply(forwarding.State{Permits: map[fabric.Flow]fabric.Permit{flow: permit}}))
	}

	p.leave(with(func(p *fake.Packet) { p.Count = 60 }))
	p.leave(with(func(p *fake.Packet) { p.Payload, p.Count = 0, 3000 }))
	elephants, _ := p.news()
	if len(elephants) > 0 {
		t.Fatal("60 kB and some acknowledgements were reported")
	}
	p.leave(with(func(p *fake.Packet) { p.Count = 12 }))
	elephants, _ = p.news()
	if len(elephants) == 0 || elephants[0].Flow != flow || elephants[0].Header != usualHeader ||
		elephants[0].Largest != 1000 {
		t.Fatalf("the elephants are %+v", elephants)
	}

	check(t, p.Apply(leased(time.Hour)))
	check(
		t,
		p.Apply(
			forwarding.State{
				Steering: map[fabric.Flow]fabric.Steering{flow: {Generation: elephants[0].Generation, Links: overPath}},
			},
		),
	)
	want(false, usual, "without a permit")
	permit(fabric.Permit{Peer: 8, Header: usualHeader, Size: fabric.AnySize})
	want(false, usual, "with a permit for another peer")
	permit(fabric.Permit{Peer: 7, Header: usualHeader, Size: 999})
	want(false, usual, "with a permit for smaller packets")
	tagged := usualHeader
	tagged.VLANType, tagged.VLANTag = 0x8100, 7
	permit(fabric.Permit{Peer: 7, Header: tagged, Size: fabric.AnySize})
	want(false, usual, "with a permit for another VLAN")

	permit(fabric.Permit{Peer: 7, Header: usualHeader, Size: fabric.AnySize})
	want(true, with(func(p *fake.Packet) { p.Payload = 1460 }), "at the path's MTU")
	want(false, with(func(p *fake.Packet) { p.Payload = 1461 }), "above it")
	want(false, with(func(p *fake.Packet) { p.Header.Dst[5]++ }), "to another MAC")
	want(false, with(func(p *fake.Packet) { p.Header.Src[5]++ }), "from another MAC")
	want(false, with(func(p *fake.Packet) { p.DSCP = 46 }), "with another DSCP")
	want(false, with(func(p *fake.Packet) { p.Flow.Protocol = fabric.UDP }), "for another flow")
	before := p.Activity()
	time.Sleep(2 * fabric.Pause)
	p.leave(with(func(p *fake.Packet) { p.DSCP = 46 }))
	if p.Activity() != (fabric.Activity{Busy: before.Busy, Bursts: before.Bursts + 1}) {
		t.Errorf("a packet after a pause took %+v to %+v", before, p.Activity())
	}
	sample, _ := p.Sample(flow)
	if sample.MovedPackets != 1 || p.Carried(1) != (fabric.Counters{SentPackets: 1, SentBytes: 1514}) {
		t.Errorf("%d packets are counted for the flow, and %+v for the path", sample.MovedPackets, p.Carried(1))
	}

	check(t, p.Apply(leased(-time.Second)))
	want(false, usual, "after the lease")
	check(t, p.Apply(leased(time.Hour)))
	check(t, p.Apply(forwarding.State{Topology: topologyWith(portMAC)}))
	want(false, usual, "once the path leads elsewhere")
	check(t, p.Apply(leased(time.Hour)))
	want(true, usual, "with a new lease")
	want(false, with(func(p *fake.Packet) { p.Payload, p.SYN = 0, true }), "for a SYN")
	want(false, with(func(p *fake.Packet) { p.Count = 20 }), "for the connection that it opens")
}

func receivingContract(t *testing.T, p plane) {
	checked, ofAnother, unchecked := flowTo(fabric.UDP, 1), flowTo(fabric.UDP, 2), flowTo(fabric.UDP, 3)
	check(t, p.Apply(forwarding.State{Awaiting: true, Arrivals: map[fabric.Flow]fabric.Arrival{
		checked: {Peer: 7, Header: usualHeader, Awaited: 500}, ofAnother: {Peer: 8, Header: usualHeader},
	}}))
	for i, size := range []int{499, 500, 500} {
		p.arriveOnUplink(fake.Packet{Flow: checked, Header: usualHeader, Payload: size, Count: 1})
		_, seen := p.news()
		if (len(seen) > 0) != (i == 1) {
			t.Errorf("datagram %d: the sightings are %v", i, seen)
		}
	}
	for _, test := range []struct {
		from fabric.MAC
		flow fabric.Flow
		want bool
	}{{peerMAC, checked, true}, {portMAC, checked, false}, {peerMAC, ofAnother, false}, {peerMAC, unchecked, false}} {
		header, handed := p.arriveOnPort(test.from, fake.Packet{Flow: test.flow, Payload: 100, Count: 1})
		if handed != test.want || (handed && header != usualHeader) {
			t.Errorf("%+v: handed over is %v, with %+v", test, handed, header)
		}
	}
	if p.Handed(1) != 100 {
		t.Errorf("%d bytes of payload are counted as handed over", p.Handed(1))
	}
	if p.Received(checked) != 1 || p.Carried(1) != (fabric.Counters{ReceivedPackets: 1, ReceivedBytes: 142}) {
		t.Errorf("%d packets are counted for the flow, and %+v for the path", p.Received(checked), p.Carried(1))
	}
	check(t, p.Apply(forwarding.State{Arrivals: map[fabric.Flow]fabric.Arrival{checked: {}}}))
	_, handed := p.arriveOnPort(peerMAC, fake.Packet{Flow: checked, Payload: 100, Count: 1})
	if handed {
		t.Error("handed over after its arrival was removed")
	}
}

func learningContract(t *testing.T, p plane) {
	packet := fake.Packet{Flow: flowTo(fabric.TCP, 9), Header: usualHeader, SYN: true, Count: 1}
	here := forwarding.StationNews{Station: usualHeader.Sender(), Uplink: 1}
	gone := here
	gone.Gone = true
	want := func(when string, news ...forwarding.StationNews) {
		t.Helper()
		got := p.stations()
		if !slices.Equal(got, news) {
			t.Errorf("%s, the news is %+v", when, got)
		}
	}
	p.leave(packet)
	want("after its first frame", here)
	p.arriveOnUplink(packet)
	want("after a frame in its name to one host")
	packet.Header.Dst = fabric.Broadcast
	p.arriveOnUplink(packet)
	p.arriveOnUplink(packet)
	want("after two broadcasts from elsewhere", gone)
	p.leave(fake.Packet{Flow: flowTo(fabric.TCP, 10), Header: usualHeader, Count: 1})
	want("after a mere acknowledgement from here", here)
}

func relayingContract(t *testing.T, p plane) {
	const carried, ending, unknown fabric.Label = 1, 2, 3
	nextMAC := fabric.MAC{2, 9}
	topology := topologyWith(peerMAC)
	topology.Paths[2] = forwarding.Path{Peer: 9, Port: 1, PeerMAC: fabric.MAC{2, 8}, RelayedMAC: nextMAC, MTU: 1500}
	topology.Paths[3] = forwarding.Path{
		Peer: 11, Port: 1, PeerMAC: peerMAC, MTU: 1500,
		First: 1, PortMAC: ending.MAC(false, 1), LabelBack: ending.MAC(true, 2),
	}
	topology.Relays = map[forwarding.Labelled]fabric.PathID{
		{Path: 1, Label: carried.MAC(false, 1)}:              2,
		{Path: 1, Label: carried.MAC(false, fabric.MaxHops)}: 2,
	}
	packet := fake.Packet{Flow: flowTo(fabric.UDP, 1), Payload: 100, Count: 1}
	check(t, p.Apply(forwarding.State{Topology: topology}))
	next, relayed := p.relay(carried.MAC(false, 1), packet)
	if !relayed || next != (fake.Hop{Port: 1, Dst: nextMAC, Src: carried.MAC(false, 2)}) {
		t.Errorf("relayed is %v, to %+v", relayed, next)
	}
	for _, from := range []fabric.MAC{carried.MAC(false, fabric.MaxHops), carried.MAC(true, 1), unknown.MAC(false, 1)} {
		_, relayed = p.relay(from, packet)
		if relayed {
			t.Errorf("a frame from %v was relayed", from)
		}
	}

	arrivals := map[fabric.Flow]fabric.Arrival{packet.Flow: {Peer: 11, Header: usualHeader}}
	check(t, p.Apply(forwarding.State{Arrivals: arrivals}))
	for from, want := range map[fabric.MAC]bool{ending.MAC(true, 2): true, peerMAC: false} {
		_, handed := p.arriveOnPort(from, packet)
		if handed != want {
			t.Errorf("from %v, handed over is %v", from, handed)
		}
	}
	got := [3]fabric.Counters{p.Carried(1), p.Carried(2), p.Carried(3)}
	want := [3]fabric.Counters{
		{ReceivedPackets: 2, ReceivedBytes: 284}, {SentPackets: 1, SentBytes: 142}, {ReceivedPackets: 1, ReceivedBytes: 142},
	}
	if got != want {
		t.Errorf("the paths and the route have counted %+v", got)
	}
}
