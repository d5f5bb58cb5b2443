package datapath

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"pgregory.net/rapid"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/fabric"
	"lightpath/internal/testenv"
	"lightpath/internal/wire"
)

// These tests run the programs in the kernel, attached to nothing.

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "datapath")) }

const redirected = 7

var (
	here, there      = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	portMAC, peerMAC = fabric.MAC{2, 0, 0, 0, 0, 1}, fabric.MAC{2, 0, 0, 0, 0, 2}
	overPath         = []fabric.Link{{Path: 1, Interface: 1}}
)

func load(t testing.TB, settings Settings) *Datapath {
	testenv.NeedRoot(t)
	if settings.Detection == (fabric.Detection{}) {
		settings.Detection = fabric.Detection{Bytes: 64 * fabric.KiB, Window: time.Minute, Hold: time.Minute}
	}
	settings.Instance = 8
	d, err := Load(settings)
	check(t, err)
	t.Cleanup(func() { d.Close() })
	// A test run takes place on the interface with index 1.
	check(t, d.install(forwarding.Topology{
		Paths: map[fabric.PathID]forwarding.Path{
			1: {Peer: 7, Port: 1, PortMAC: portMAC, PeerMAC: peerMAC, MTU: 1500, Speed: 3 * fabric.Mbit},
		},
		Uplinks: map[int]fabric.Rate{2: fabric.Mbit},
	}))
	d.lease(1, time.Now().Add(time.Hour))
	return d
}

// move gives flows their links and a permit, as the agent does after their checks.
func (d *Datapath) move(t rapid.TB, links []fabric.Link, flows ...fabric.Flow) {
	t.Helper()
	for _, flow := range flows {
		d.send(t, flow, 1024, 80)
		sample, _ := d.Sample(flow)
		check(t, d.setPermits(map[fabric.Flow]fabric.Permit{flow: {Peer: 7, Header: sample.Header, Size: fabric.AnySize}}))
		check(t, d.steer(map[fabric.Flow]fabric.Steering{flow: {Generation: sample.Generation, Links: links}}))
	}
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func flowTo(protocol fabric.Protocol, port uint16) fabric.Flow {
	return fabric.Flow{Protocol: protocol, Src: netip.AddrPortFrom(here, 1000), Dst: netip.AddrPortFrom(there, port)}
}

func packetOf(flow fabric.Flow, dscp fabric.DSCP, payload int) []byte {
	transport := make([]byte, 8+payload)
	if flow.Protocol == fabric.TCP {
		transport = make([]byte, 20+payload)
		transport[12] = 5 << 4
	}
	binary.BigEndian.PutUint32(transport, uint32(flow.Src.Port())<<16|uint32(flow.Dst.Port()))
	header := []byte{0x08, 0, 0x45, byte(dscp) << 2, 0, 0, 0, 0, 0, 0, 64, byte(flow.Protocol), 0, 0}
	if flow.Src.Addr().Is6() {
		header = []byte{0x86, 0xdd, 0x60 | byte(dscp)>>2, byte(dscp) << 6, 0, 0, 0, 0, byte(flow.Protocol), 64}
	}
	return slices.Concat(make([]byte, 12), header, flow.Src.Addr().AsSlice(), flow.Dst.Addr().AsSlice(), transport)
}

// redirects runs a program, and fails if that drops the packet or changes more than its Ethernet addresses.
func redirects(t rapid.TB, program *ebpf.Program, packet []byte) bool {
	t.Helper()
	options := ebpf.RunOptions{Data: packet, DataOut: make([]byte, len(packet))}
	verdict, err := program.Run(&options)
	check(t, err)
	untouched := bytes.Equal(options.DataOut, packet) && int32(verdict) == -1
	if !untouched && (verdict != redirected || !bytes.Equal(options.DataOut[12:], packet[12:])) {
		t.Fatalf("the verdict is %d, and %x became %x", verdict, packet, options.DataOut)
	}
	return !untouched
}

func (d *Datapath) send(t rapid.TB, flow fabric.Flow, payload, count int) (moved int) {
	t.Helper()
	for range count {
		if redirects(t, d.objects.LightpathOut, packetOf(flow, 0, payload)) {
			moved++
		}
	}
	return moved
}

func TestPaddingIsNoPayload(t *testing.T) {
	d, flow := load(t, Settings{}), flowTo(fabric.TCP, 9)
	check(
		t,
		d.setArrivals(map[fabric.Flow]fabric.Arrival{flow: {Peer: 7, Header: fabric.LinkHeader{Interface: 1}}}, false),
	)
	for _, payload := range []int{0, 6} {
		packet := packetOf(flow, 0, 6)
		copy(packet[6:], peerMAC[:])
		packet[17] = byte(40 + payload)
		redirects(t, d.objects.LightpathIn, packet)
		_, leads := d.Sample(flow.Reverse())
		if leads != (payload > 0) {
			t.Errorf("a frame of 60 bytes with %d of payload: replies follow it: %v", payload, leads)
		}
	}
}

func TestOnlyChecksForThisAgentAreTaken(t *testing.T) {
	const dropped = 2
	d := load(t, Settings{})
	keys, err := wire.ParseKeys("key", []byte(wire.NewKey()))
	check(t, err)
	for _, ends := range [][2]string{{"192.0.2.1:1", "192.0.2.2:2"}, {"[2001:db8::1]:1", "[2001:db8::2]:2"}} {
		for _, protocol := range []fabric.Protocol{fabric.TCP, fabric.UDP} {
			sent := wire.Check{
				Token: wire.Token{To: 9, From: 7, Serial: 1<<48 - 1, TTL: 33, Awaited: 1400},
				Flow: fabric.Flow{
					Protocol: protocol,
					Src:      netip.MustParseAddrPort(ends[0]),
					Dst:      netip.MustParseAddrPort(ends[1]),
				},
				Header:   fabric.LinkHeader{Interface: 1, Dst: portMAC, Src: peerMAC},
				Template: fabric.Template{DSCP: 46, TTL: 33},
			}
			redirects(t, d.objects.LightpathWatch, keys.SealCheck(sent))
			sent.To = 8
			verdict, err := d.objects.LightpathWatch.Run(&ebpf.RunOptions{Data: keys.SealCheck(sent)})
			if verdict != dropped {
				t.Fatalf("%v: the verdict is %d: %v", sent.Flow, verdict, err)
			}
			check(t, d.sightings.file.SetDeadline(time.Now().Add(time.Minute)))
			seen, err := d.NextSighting()
			check(t, err)
			token, err := keys.OpenToken(seen.Flow, seen.Token)
			got := (wire.Check{Token: token, Flow: seen.Flow, Header: seen.Header, Template: seen.Template})
			if got != sent {
				t.Errorf("sent %+v, got %+v: %v", sent, got, err)
			}
			_, err = keys.OpenToken(seen.Flow.Reverse(), seen.Token)
			if err == nil {
				t.Error("the token holds for another flow")
			}
		}
	}
}

func TestLanesOutlastAnyNumberOfReplugs(t *testing.T) {
	d := load(t, Settings{})
	for port := 10; port < 1000; port++ {
		check(
			t,
			d.install(
				forwarding.Topology{Paths: map[fabric.PathID]forwarding.Path{1: {Port: port}}, Uplinks: map[int]fabric.Rate{2: 0}},
			),
		)
		lane := d.paths[1].Pace.Lane
		if lane == d.lanes[2] || lane >= d.objects.Lanes.MaxEntries() {
			t.Fatalf("port %d has the lane %d", port, lane)
		}
	}
}

func TestStripingSharesBySpeed(t *testing.T) {
	d, flow := load(t, Settings{Striping: true}), flowTo(fabric.UDP, 9)
	d.move(t, append(overPath, fabric.Link{Interface: 2, Speed: fabric.Mbit}), flow)
	moved := d.send(t, flow, 1400, 400)
	if moved < 285 || moved > 315 {
		t.Errorf("a link with three quarters of the speed got %d of 400 packets", moved)
	}
	d.lease(1, time.Time{})
	if d.send(t, flow, 1400, 10) > 0 {
		t.Error("striped after the lease")
	}
}

func TestAnyPacketPassesIntact(t *testing.T) {
	d := load(t, Settings{})
	flows := []fabric.Flow{
		flowTo(fabric.TCP, 9),
		{
			Protocol: fabric.UDP,
			Src:      netip.MustParseAddrPort("[2001:db8::1]:1"),
			Dst:      netip.MustParseAddrPort("[2001:db8::2]:2"),
		},
	}
	check(t, d.SetRules([]fabric.Rule{{Move: fabric.MoveAlways}}, false))
	d.move(t, overPath, flows...)
	rapid.Check(t, func(t *rapid.T) {
		packet := packetOf(rapid.SampledFrom(flows).Draw(t, "flow"), 0, 64)
		copy(packet[6:], peerMAC[:])
		for range rapid.IntRange(0, 4).Draw(t, "changes") {
			packet[rapid.IntRange(14, 70).Draw(t, "at")] = rapid.SampledFrom([]byte{0, 0x20, 44, 60, 0x4f, 0x41, 0xff}).
				Draw(t, "byte")
		}
		packet = packet[:rapid.IntRange(54, len(packet)).Draw(t, "length")]
		redirects(t, d.objects.LightpathOut, packet)
		redirects(t, d.objects.LightpathIn, packet)
		redirects(t, d.objects.LightpathWatch, packet)
	})
}

func TestRulesMatchAsTheirPlainTwinDoes(t *testing.T) {
	d := load(t, Settings{})
	prefixes := []fabric.Prefix{{}, {}, {}, {}}
	for _, text := range []string{"192.0.2.1/32", "192.0.2.2/31", "0.0.0.0/0", "::/0", "2001:db8::/127"} {
		prefixes = append(prefixes, fabric.Prefix{Prefix: netip.MustParsePrefix(text)})
	}
	prefix, ports := rapid.SampledFrom(
		prefixes,
	), rapid.SampledFrom(
		[]fabric.PortRange{{}, {}, {First: 255, Last: 256}, {First: 257, Last: 257}},
	)
	rule := rapid.Custom(func(t *rapid.T) fabric.Rule {
		return fabric.Rule{Move: fabric.MoveAlways, Match: fabric.Match{
			Src: prefix.Draw(
				t,
				"src",
			),
			Dst:      prefix.Draw(t, "dst"),
			SrcPort:  ports.Draw(t, "src port"),
			DstPort:  ports.Draw(t, "dst port"),
			Protocol: rapid.SampledFrom([]fabric.Protocol{0, fabric.TCP, fabric.UDP}).Draw(t, "proto"),
			DSCP:     rapid.SampledFrom([]*fabric.DSCP{nil, nil, new(fabric.DSCP(0)), new(fabric.DSCP(46))}).Draw(t, "dscp"),
		}}
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := append(rapid.SliceOfN(rule, 0, 12).Draw(t, "rules"), fabric.Rule{Move: fabric.MoveAlways})
		check(t, d.SetRules(rules, false))
		ends := rapid.SampledFrom([][2]string{{"192.0.2.1", "192.0.2.2"}, {"2001:db8::1", "2001:db8::2"}}).Draw(t, "ends")
		end := func(i int) netip.AddrPort {
			return netip.AddrPortFrom(netip.MustParseAddr(ends[i]), rapid.Uint16Range(254, 258).Draw(t, "port"))
		}
		flow := fabric.Flow{
			Protocol: rapid.SampledFrom([]fabric.Protocol{fabric.TCP, fabric.UDP}).Draw(t, "proto"),
			Src:      end(0),
			Dst:      end(1),
		}
		dscp := rapid.SampledFrom([]fabric.DSCP{0, 46}).Draw(t, "dscp")
		redirects(t, d.objects.LightpathOut, packetOf(flow, dscp, 10))
		sample, _ := d.Sample(flow)
		want := 1 + slices.IndexFunc(rules, func(r fabric.Rule) bool { return r.Match.Covers(flow, dscp) })
		if sample.Rule != want {
			t.Fatalf("rule %d matched, want %d", sample.Rule, want)
		}
	})
}

func TestAMarkChangesNothingElse(t *testing.T) {
	d := load(t, Settings{})
	checksum := func(header []byte) (sum uint32) {
		for i := 0; i < len(header); i += 2 {
			sum += uint32(binary.BigEndian.Uint16(header[i:]))
		}
		return sum % 0xffff
	}
	rapid.Check(t, func(t *rapid.T) {
		mark := rapid.SampledFrom([]fabric.DSCP{1, 8}).Draw(t, "mark")
		check(t, d.SetRules([]fabric.Rule{{Class: fabric.Scavenge, Mark: &mark}}, false))
		flow := rapid.SampledFrom([]fabric.Flow{flowTo(fabric.TCP, 9), flowTo(1, 9), {
			Protocol: fabric.UDP,
			Src:      netip.MustParseAddrPort("[2001:db8::1]:1"),
			Dst:      netip.MustParseAddrPort("[2001:db8::2]:2"),
		}}).Draw(t, "flow")
		packet, want := packetOf(flow, fabric.DSCP(rapid.IntRange(0, 63).Draw(t, "dscp")), 10), packetOf(flow, mark, 10)
		mask := byte(0x3f)
		if flow.Src.Addr().Is4() {
			mask = 0x03
		}
		beside := rapid.Byte().Draw(t, "ECN and flow label") & mask
		packet[15], want[15] = packet[15]|beside, want[15]|beside
		options := ebpf.RunOptions{Data: packet, DataOut: make([]byte, len(packet))}
		_, err := d.objects.LightpathOut.Run(&options)
		check(t, err)
		if flow.Src.Addr().Is4() {
			copy(want[24:26], options.DataOut[24:])
			if checksum(want[14:34]) != checksum(packet[14:34]) {
				t.Fatalf("the checksum of %x is off", options.DataOut)
			}
		}
		if !bytes.Equal(options.DataOut, want) {
			t.Fatalf("got %x, want %x", options.DataOut, want)
		}
	})
}

func TestATunnelsOwnPacketsAreNoFlow(t *testing.T) {
	d, outer := load(t, Settings{}), flowTo(fabric.UDP, 4789)
	check(t, d.SetRules([]fabric.Rule{{Move: fabric.MoveAlways}}, false))
	d.move(t, overPath, outer)
	before := d.send(t, outer, 1024, 100)
	check(t, d.SetTunnels([]uint16{8472, 4789}))
	if before != 100 || d.send(t, outer, 1024, 100) > 0 {
		t.Errorf("%d were moved before it was a tunnel, and some after", before)
	}
}
