package datapath

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"lightpath/internal/fabric"
)

const (
	synFlags, synAckFlags = 0x02, 0x12
	finFlag, resetFlag    = 0x01, 0x04
	full                  = 1400
)

// reported takes all that the agent has been woken for.
func (d *Datapath) reported(t *testing.T) map[fabric.Flow]fabric.Sample {
	samples := map[fabric.Flow]fabric.Sample{}
	for d.reports.reader.AvailableBytes() > 0 {
		sample, err := d.NextElephant()
		check(t, err)
		samples[sample.Flow] = sample
	}
	return samples
}

// connectionOf gives one of those to, or from, port 80.
func connectionOf(sender fabric.Side, clientPort uint16) fabric.Flow {
	server := fabric.Flow{Protocol: fabric.TCP, Src: netip.AddrPortFrom(here, 80), Dst: netip.AddrPortFrom(there, 80)}
	return server.Service(sender).Connection(clientPort)
}

func synOf(flow fabric.Flow, sender fabric.Side) []byte {
	packet := packetOf(flow, 0, 0)
	flags := map[fabric.Side]byte{fabric.Client: synFlags, fabric.Server: synAckFlags}
	packet[len(packet)-7] = flags[sender]
	return packet
}

func (d *Datapath) open(t *testing.T, sender fabric.Side, clientPort uint16) fabric.Flow {
	t.Helper()
	flow := connectionOf(sender, clientPort)
	if redirects(t, d.objects.LightpathOut, synOf(flow, sender)) {
		t.Fatal("a SYN took the path")
	}
	return flow
}

// stream sends new data, where send repeats the same.
func (d *Datapath) stream(t *testing.T, flow fabric.Flow, payload, count int) (moved int) {
	t.Helper()
	const sequence = 38
	for range count {
		var entry bpfFlow
		lookup(d.objects.Flows, keyOf(flow), &entry)
		packet := packetOf(flow, 0, payload)
		binary.BigEndian.PutUint32(packet[sequence:], entry.NextSequence)
		if redirects(t, d.objects.LightpathOut, packet) {
			moved++
		}
	}
	return moved
}

// findService sends short transfers until their service is reported.
func (d *Datapath) findService(t *testing.T, sender fabric.Side) fabric.Sample {
	t.Helper()
	for port := uint16(2000); port < 2010; port++ {
		flow := d.open(t, sender, port)
		d.stream(t, flow, full, 40)
		sample, found := d.reported(t)[flow.Service(sender)]
		if found && (sample.ClientPort != port || sample.GroupedBy != fabric.ByService || port < 2001) {
			t.Fatalf("at the client's port %d, the service is %+v", port, sample)
		}
		if found {
			return sample
		}
	}
	t.Fatal("no service was reported")
	return fabric.Sample{}
}

func (d *Datapath) place(t *testing.T, sample fabric.Sample, routed bool) {
	permit := fabric.Permit{Peer: 7, Header: sample.Header, Size: fabric.AnySize, Routed: routed}
	check(t, d.setPermits(map[fabric.Flow]fabric.Permit{sample.Flow: permit}))
	check(t, d.steer(map[fabric.Flow]fabric.Steering{sample.Flow: {Generation: sample.Generation, Links: overPath}}))
}

func TestANewConnectionBorrowsFromItsService(t *testing.T) {
	for _, sender := range []fabric.Side{fabric.Client, fabric.Server} {
		d := load(t, Settings{})
		service := d.findService(t, sender)
		early := d.open(t, sender, 3000)
		d.place(t, service, false)
		want := func(moved int, flow fabric.Flow, payload int, what string) {
			t.Helper()
			got := d.stream(t, flow, payload, 10)
			if got != moved {
				t.Errorf("side %d, %s: %d of 10 packets moved, and not %d", sender, what, got, moved)
			}
		}
		want(8, d.open(t, sender, 3001), full, "a burst")
		want(0, d.open(t, sender, 3002), 1000, "small talk")
		want(0, early, full, "opened before the permit")
		want(0, connectionOf(sender, 3003), full, "without a SYN")
		want(0, service.Flow, full, "with a port of zero")
		want(0, d.open(t, 3-sender, 3004), full, "from the other side")
		after, _ := d.Sample(service.Flow)
		if after.MovedPackets != 8 {
			t.Errorf("%d packets are counted as moved for the service", after.MovedPackets)
		}

		check(t, d.SetRules([]fabric.Rule{{Move: fabric.MoveNever}}, false))
		want(0, d.open(t, sender, 3005), full, "against a rule")
		check(t, d.SetRules(nil, false))

		check(t, d.setPermits(map[fabric.Flow]fabric.Permit{connectionOf(sender, 3008): {}}))
		want(0, d.open(t, sender, 3008), full, "after it has lost a permit of its own")

		forOldPeer := d.open(t, sender, 3009)
		permit := fabric.Permit{Peer: 8, Header: service.Header, Size: fabric.AnySize}
		check(t, d.setPermits(map[fabric.Flow]fabric.Permit{service.Flow: permit}))
		d.paths[1].Peer = 8
		want(0, forOldPeer, full, "when the service has gone to another peer")
		d.paths[1].Peer = 7
		d.place(t, service, false)

		late := d.open(t, sender, 3006)
		time.Sleep(fabric.BorrowTime + 2*tick())
		want(0, late, full, "after the time to borrow")
		scout := d.open(t, sender, 3010)
		want(0, scout, full, "a second after the last large packets got through")
		d.stream(t, scout, full, 30)
		want(10, scout, full, "once its own have")
		want(8, d.open(t, sender, 3011), full, "after another's have")

		for _, flag := range []byte{finFlag, resetFlag} {
			last := packetOf(scout, 0, 0)
			last[len(last)-7] = flag
			if redirects(t, d.objects.LightpathOut, last) {
				t.Errorf("side %d: the primary does not see the flag %d", sender, flag)
			}
		}
		d.place(t, service, true)
		want(0, d.open(t, sender, 3007), full, "through a router")
	}
}

func TestAConnectionBorrowsUntilItsOwnCheckIsAnswered(t *testing.T) {
	d := load(t, Settings{})
	d.place(t, d.findService(t, fabric.Client), false)
	flow := d.open(t, fabric.Client, 3000)
	d.stream(t, flow, full, 10)
	sample, _ := d.Sample(flow)
	for _, checking := range []bool{true, false} {
		steering := fabric.Steering{Generation: sample.Generation, Links: []fabric.Link{{Interface: 2}}, Checking: checking}
		check(t, d.steer(map[fabric.Flow]fabric.Steering{flow: steering}))
		moved := d.send(t, flow, full, 1) == 1
		if moved != checking {
			t.Errorf("placed on the primary, with checking %v: moved is %v", checking, moved)
		}
	}
}

func TestOneLongTransferIsNoService(t *testing.T) {
	d := load(t, Settings{})
	first := d.open(t, fabric.Client, 2000)
	var reported map[fabric.Flow]fabric.Sample
	for i := 0; i < 100 && len(reported) == 0; i++ {
		d.stream(t, first, full, 1)
		reported = d.reported(t)
	}
	if len(reported) != 1 || reported[first].Flow != first || reported[first].GroupedBy != fabric.Alone {
		t.Errorf("after one connection: %+v", reported)
	}
	second := d.open(t, fabric.Client, 2001)
	d.stream(t, second, full, 40)
	reported = d.reported(t)
	_, found := reported[second.Service(fabric.Client)]
	if !found || reported[second].GroupedBy != fabric.ByService {
		t.Errorf("after the start of a second: %+v", reported)
	}
}

// wantFromPeer gives the port's program a packet that has come over the path.
func (d *Datapath) wantFromPeer(t *testing.T, verdict uint32, packet []byte, what string) {
	t.Helper()
	copy(packet[6:], peerMAC[:])
	got, err := d.objects.LightpathIn.Run(&ebpf.RunOptions{Data: packet})
	if got != verdict {
		t.Errorf("%s: the verdict is %d: %v", what, got, err)
	}
}

func TestAServiceTakesOnlyConnectionsWhoseSYNHasCome(t *testing.T) {
	const passed, dropped = 1<<32 - 1, 2
	for _, sender := range []fabric.Side{fabric.Client, fabric.Server} {
		d := load(t, Settings{})
		want := func(verdict uint32, flow fabric.Flow, what string) {
			t.Helper()
			d.wantFromPeer(t, verdict, packetOf(flow, 0, full), fmt.Sprintf("side %d, %s", sender, what))
		}
		setService := func(arrival fabric.Arrival) {
			check(t, d.setArrivals(map[fabric.Flow]fabric.Arrival{connectionOf(sender, 0): arrival}, false))
		}
		arrive := func(clientPort uint16) fabric.Flow {
			flow := connectionOf(sender, clientPort)
			redirects(t, d.objects.LightpathWatch, synOf(flow, sender))
			return flow
		}
		setService(fabric.Arrival{Peer: 7, Header: fabric.LinkHeader{Interface: 1, VLANType: 0x8100, VLANTag: 5}})
		want(dropped, arrive(2000), "its SYN came in another VLAN")
		setService(fabric.Arrival{Peer: 7, Header: usualHeader})
		admitted := arrive(2001)
		want(redirected, admitted, "its SYN has come")
		want(dropped, connectionOf(sender, 2002), "none has")
		want(passed, connectionOf(sender, 0), "with a port of zero")
		if d.Received(connectionOf(sender, 0)) != 1 {
			t.Errorf("%d packets are counted for the service", d.Received(connectionOf(sender, 0)))
		}
		setService(fabric.Arrival{Peer: 8, Header: usualHeader})
		want(dropped, admitted, "the service is another peer's")
		setService(fabric.Arrival{})
		want(passed, admitted, "the service is gone")
	}
}

func TestAPortKeepsItsOwnConnectionsToAService(t *testing.T) {
	const passed, dropped = 1<<32 - 1, 2
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		d := load(t, Settings{})
		listener, err := net.Listen("tcp", address)
		check(t, err)
		defer listener.Close()
		conn, err := net.Dial("tcp", listener.Addr().String())
		check(t, err)
		defer conn.Close()
		older := fabric.Flow{
			Protocol: fabric.TCP,
			Src:      netip.MustParseAddrPort(conn.LocalAddr().String()),
			Dst:      netip.MustParseAddrPort(listener.Addr().String()),
		}
		service := older.Service(fabric.Client)
		check(t, d.setArrivals(map[fabric.Flow]fabric.Arrival{service: {Peer: 7, Header: usualHeader}}, false))
		want := func(verdict uint32, packet []byte, what string) {
			t.Helper()
			d.wantFromPeer(t, verdict, packet, address+", "+what)
		}
		newer := service.Connection(1)
		want(passed, packetOf(older, 0, full), "older than the service")
		want(dropped, packetOf(newer, 0, full), "with only a listener")
		want(passed, synOf(newer, fabric.Client), "a SYN")
		want(passed, packetOf(newer, 0, full), "opened by the port")
	}
}

func TestConnectionsThatGetNowhereAreNoBulk(t *testing.T) {
	detection := fabric.Detection{Bytes: fabric.MiB, Window: time.Minute, Hold: time.Minute}
	d := load(t, Settings{Detection: detection})
	var flows []fabric.Flow
	for port := range uint16(100) {
		flow := d.open(t, fabric.Client, 2000+port)
		d.stream(t, flow, full, 11)
		flows = append(flows, flow)
	}
	time.Sleep(120 * time.Millisecond)
	for _, flow := range flows {
		d.send(t, flow, full, 20)
	}
	reported := d.reported(t)
	if len(reported) > 0 {
		t.Errorf("%d are reported, though none has got beyond its first window", len(reported))
	}
	d.stream(t, flows[99], full, 30)
	_, found := d.reported(t)[flows[0].Service(fabric.Client)]
	if !found {
		t.Error("the service is not reported once a connection gets on")
	}
}

func TestModestFlowsAreElephantsTogether(t *testing.T) {
	detection := fabric.Detection{Bytes: fabric.MiB, Window: time.Minute, Hold: time.Minute}
	d := load(t, Settings{Detection: detection})
	var aggregate []fabric.Flow
	for port := range uint16(20) {
		aggregate = append(aggregate, flowTo(fabric.UDP, 1+port))
	}
	trickle, chatter, stranger := flowTo(fabric.UDP, 101), flowTo(fabric.UDP, 102), flowTo(fabric.UDP, 103)
	stranger.Dst = netip.MustParseAddrPort("192.0.2.3:1")
	round := func() {
		for _, flow := range append(aggregate, stranger) {
			d.send(t, flow, full, 15)
		}
		d.send(t, trickle, full, 1)
		d.send(t, chatter, 1000, 30)
	}
	round()
	round()
	time.Sleep(120 * time.Millisecond)
	round()
	if len(d.reported(t)) > 0 {
		t.Error("an aggregate is reported before its lasting flows have met the threshold")
	}
	for range 4 {
		round()
	}
	reported := d.reported(t)
	ungrouped := func(flow fabric.Flow) bool { return reported[flow].GroupedBy != fabric.ByAggregate }
	missing := slices.ContainsFunc(aggregate, ungrouped)
	if missing || len(reported) != len(aggregate) {
		t.Errorf("%d flows are reported: %v", len(reported), reported)
	}
}

func TestOnAFullUplinkOneModestFlowIsAnElephantAndStaysOne(t *testing.T) {
	detection := fabric.Detection{Bytes: fabric.MiB, Window: time.Minute, Hold: time.Minute}
	for index, isOurs := range map[int]bool{1: true, 2: false} {
		d := load(t, Settings{Detection: detection})
		check(t, d.setFullUplinks([]int{index}))
		modest, chatter := flowTo(fabric.UDP, 1), flowTo(fabric.UDP, 2)
		for range 2 {
			d.send(t, modest, full, 10)
			d.send(t, chatter, 1000, 20)
			time.Sleep(120 * time.Millisecond)
		}
		reported := d.reported(t)
		if (reported[modest].GroupedBy == fabric.ByAggregate) != isOurs || len(reported) > 1 {
			t.Fatalf("with the uplink %d full: %v", index, reported)
		}
		if !isOurs {
			continue
		}
		d.place(t, reported[modest], false)
		check(t, d.setFullUplinks(nil))
		d.send(t, modest, full, 1)
		later, _ := d.Sample(modest)
		if !later.Bulk.Equal(later.Seen) {
			t.Error("it is no longer bulk once the uplink has room")
		}
	}
}
