package reach

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const step = 5 * time.Millisecond

// pair is a sender and a receiver, with a LAN and a path between them, and one flow that always has packets to send.
type pair struct {
	idle   bool
	now    time.Time
	tables [2]*Table
	// permits and arrivals stand for the two kernels.
	permits  [2]map[fabric.Flow]fabric.Permit
	arrivals [2]map[fabric.Flow]fabric.Arrival
	request  Request
	received uint64
	// largestAllowed is the size of the datagrams that the LAN passes.
	largestAllowed uint16
	firewall       bool

	dropsChecks, dropsDatagrams, routed bool
	pathDropsAnswers, pathDropsData     bool
}

func newPair(protocol fabric.Protocol) *pair {
	p := &pair{now: time.Unix(1e9, 0), largestAllowed: 1000}
	for i := range p.tables {
		p.tables[i] = NewTable(
			Config{Instance: wire.Instance(1 + i), Received: func(fabric.Flow) uint64 { return p.received }},
		)
		p.tables[i].SetHost(
			p.now,
			Host{Uplinks: map[int]Uplink{1: {}}, Peers: map[wire.Instance]bool{wire.Instance(2 - i): true}},
		)
		p.permits[i], p.arrivals[i] = map[fabric.Flow]fabric.Permit{}, map[fabric.Flow]fabric.Arrival{}
	}
	p.request = Request{Peer: 2, Sample: fabric.Sample{
		Flow: fabric.Flow{
			Protocol: protocol,
			Src:      netip.MustParseAddrPort("192.0.2.1:1"),
			Dst:      netip.MustParseAddrPort("192.0.2.2:2"),
		},
		Header: fabric.LinkHeader{
			Interface: 1,
			Dst:       fabric.MAC{2, 2},
			Src:       fabric.MAC{2, 1},
		},
		Template: fabric.Template{TTL: 64, Sequence: 7},
		Largest:  500,
	}}
	return p
}

func (p *pair) verdict() Verdict { return p.tables[0].Verdict(p.now, p.request.Flow) }

func (p *pair) moved() bool {
	permit := p.permits[0][p.request.Flow]
	return permit.Peer != 0 && permit.Header.SameWay(p.request.Header) && p.verdict() != Stalled
}

func (p *pair) run(duration time.Duration, each func()) {
	for range duration / step {
		p.now = p.now.Add(step)
		if !p.idle {
			p.request.Seen = p.now
		}
		if p.moved() {
			p.request.MovedPackets++
			if !p.pathDropsData {
				p.received++
			}
		} else if !p.dropsChecks && !p.dropsDatagrams && p.arrivals[1][p.request.Flow].Awaited > 0 &&
			p.arrivals[1][p.request.Flow].Awaited <= p.largestAllowed {
			p.tables[1].DatagramSeen(p.request.Flow)
		}
		if p.now.UnixMilli()%200 == 0 {
			p.tables[0].SetWanted(p.now, []Request{p.request})
		}
		p.advance(0)
		p.advance(1)
		if each != nil {
			each()
		}
	}
}

func (p *pair) advance(i int) {
	out, other := p.tables[i].Advance(p.now), p.tables[1-i]
	maps.Copy(p.permits[i], out.Permits)
	maps.Copy(p.arrivals[i], out.Arrivals)
	for _, check := range out.Checks {
		if p.routed {
			check.Template.TTL--
		}
		if !p.dropsChecks && (!p.firewall || check.Template.Sequence < 1<<20) {
			other.Checked(p.now, check)
		}
	}
	for peer, answers := range out.Answers {
		if !p.pathDropsAnswers {
			other.Answered(p.now, wire.Answers{From: wire.Instance(1 + i), To: peer, List: answers})
		}
	}
}

func TestAnyHistoryMovesOnlyWhatLatelyGotThroughAndEndsWell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(rapid.SampledFrom([]fabric.Protocol{fabric.TCP, fabric.UDP}).Draw(t, "protocol"))
		var passed time.Time
		for range rapid.IntRange(1, 8).Draw(t, "spells") {
			sometimes := func(name string) bool { return rapid.IntRange(0, 2).Draw(t, name) == 0 }
			p.dropsChecks, p.pathDropsAnswers, p.routed = sometimes("ACL"), sometimes("answers lost"), sometimes("routed")
			if sometimes("other VLAN") {
				p.request.Header.VLANType, p.request.Header.VLANTag = 0x8100, rapid.Uint16Range(0, 2).Draw(t, "VLAN")
			}
			p.run(time.Duration(rapid.IntRange(1, 400).Draw(t, "steps"))*step, func() {
				if !p.dropsChecks && !p.routed {
					passed = p.now
				}
				permit := p.permits[0][p.request.Flow]
				switch {
				case permit.Peer == 0:
				case p.now.Sub(passed) > 1100*time.Millisecond:
					t.Fatalf("the permit holds %v after the flow last got through", p.now.Sub(passed))
				case !p.arrivals[1][p.request.Flow].Header.SameWay(permit.Header):
					t.Fatalf("frames with %+v would arrive with %+v", permit.Header, p.arrivals[1][p.request.Flow].Header)
				}
			})
		}
		p.dropsChecks, p.pathDropsAnswers, p.routed = false, false, false
		p.run(3*time.Second, nil)
		if !p.moved() {
			t.Fatalf("the flow is %s", p.verdict())
		}
	})
}

func TestVerdicts(t *testing.T) {
	for want, change := range map[Verdict]func(*pair){
		Confirmed:     func(*pair) {},
		Blocked:       func(p *pair) { p.dropsDatagrams = true },
		BehindRouter:  func(p *pair) { p.routed = true },
		"xdp_program": func(p *pair) { p.tables[1].host.Uplinks[1] = Uplink{Refusal: "xdp_program"} },
		SourceRefused: func(p *pair) {
			p.tables[1].host.RoutedOverPorts = []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
		},
	} {
		p := newPair(fabric.UDP)
		change(p)
		p.run(3*time.Second, nil)
		if p.verdict() != want || p.moved() != (want == Confirmed) {
			t.Errorf("want %s, got %s", want, p.verdict())
		}
	}
}

func TestDatagramsThatDoNotArriveAreBackWithin500ms(t *testing.T) {
	for offset := time.Duration(0); offset < 200*time.Millisecond; offset += step {
		p := newPair(fabric.UDP)
		p.run(time.Second+offset, nil)
		p.pathDropsData = true
		p.run(500*time.Millisecond, nil)
		if p.verdict() != Stalled {
			t.Fatalf("the flow is %s", p.verdict())
		}
		var lost time.Duration
		p.run(time.Minute, func() {
			if p.moved() {
				lost += step
			}
		})
		if lost > 2*time.Second {
			t.Fatalf("its tries lost %v of a minute", lost)
		}
	}
}

func TestOnlyTCPsRepliesGetAPermitAndLoseItWithTheFlow(t *testing.T) {
	for protocol, want := range map[fabric.Protocol]fabric.Permit{
		fabric.UDP: {},
		fabric.TCP: {
			Peer: 1, Size: fabric.AnySize,
			Header: fabric.LinkHeader{Interface: 1, Dst: fabric.MAC{2, 1}, Src: fabric.MAC{2, 2}},
		},
	} {
		p := newPair(protocol)
		p.run(time.Second, nil)
		if p.permits[1][p.request.Flow.Reverse()] != want {
			t.Errorf("%v: the receiver has %v", protocol, p.permits[1])
		}
		p.tables[0].SetWanted(p.now, nil)
		p.now = p.now.Add(time.Minute)
		for i, table := range p.tables {
			p.advance(i)
			if len(table.outgoing)+len(table.incoming)+len(table.pending) > 0 {
				t.Errorf("%v: host %d still has %+v", protocol, i, table)
			}
		}
	}
}

func TestARecordedCheckChangesNothing(t *testing.T) {
	p := newPair(fabric.TCP)
	p.run(time.Second, nil)
	elsewhere := p.request.Header
	elsewhere.VLANType, elsewhere.VLANTag = 0x8100, 9
	p.tables[1].Checked(
		p.now,
		wire.Check{Token: wire.Token{To: 2, From: 1, Serial: 1}, Flow: p.request.Flow, Header: elsewhere},
	)
	out := p.tables[1].Advance(p.now)
	if len(out.Arrivals)+len(out.Answers) > 0 {
		t.Errorf("got %+v", out)
	}
}

func TestAPermitGrowsOnlyToTheSizesThatArrive(t *testing.T) {
	p := newPair(fabric.UDP)
	for _, size := range []uint16{100, 900, 1400} {
		p.request.Largest = size
		p.run(3*time.Second, func() {
			permitted := p.permits[0][p.request.Flow].Size
			if permitted > p.largestAllowed {
				t.Fatalf("datagrams of %d bytes may move", permitted)
			}
		})
		moves := p.permits[0][p.request.Flow].Size == size
		if moves != (size <= p.largestAllowed) {
			t.Errorf("with %d bytes, the permit is %+v", size, p.permits[0][p.request.Flow])
		}
	}
}

func TestAConnectionThroughAStatefulFirewallNeverMoves(t *testing.T) {
	p := newPair(fabric.TCP)
	p.firewall = true
	p.run(5*time.Second, func() {
		if p.moved() {
			t.Fatal("it moves")
		}
	})
	if p.verdict() != Firewalled {
		t.Errorf("the flow is %s", p.verdict())
	}
}

func newServicePair() *pair {
	p := newPair(fabric.TCP)
	p.request.Flow = p.request.Flow.Service(fabric.Client)
	p.request.ClientPort = 40000
	return p
}

func TestAServiceIsCheckedBothWaysAndNoticesALaterFirewall(t *testing.T) {
	p := newServicePair()
	p.run(time.Second, nil)
	service, replies := p.request.Flow, p.request.Flow.Reverse()
	if !p.moved() || p.arrivals[1][service].Peer != 1 || p.permits[1][replies].Peer != 1 || len(p.arrivals[1]) != 1 {
		t.Fatalf("the permits are %v, and the arrivals %v", p.permits, p.arrivals)
	}
	p.firewall = true
	p.run(2*time.Second, nil)
	if p.moved() {
		t.Error("the service keeps its permit")
	}
}

func TestAnIdleServiceLosesItsPermitAsSoonAsABusyOne(t *testing.T) {
	p := newServicePair()
	p.run(time.Second, nil)
	p.idle = true
	p.run(time.Second, nil)
	p.firewall = true
	p.run(2*time.Second, nil)
	if p.moved() {
		t.Error("the service keeps its permit")
	}
}

func TestAServiceEarnsNoPermitWithAnOldConnection(t *testing.T) {
	p := newServicePair()
	p.request.Seen = p.now.Add(-2 * recentTime)
	p.tables[0].SetWanted(p.now, []Request{p.request})
	p.advance(0)
	p.advance(1)
	if p.verdict() != Checking {
		t.Errorf("the verdict is %s", p.verdict())
	}
	p.run(time.Second, nil)
	if !p.moved() {
		t.Errorf("with a new connection, the verdict is %s", p.verdict())
	}
}
