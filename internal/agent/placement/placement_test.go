package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

var (
	here, there = netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("192.0.2.2/32")
	peerMAC     = fabric.MAC{2, 2}
)

// rig is a table, and a kernel in which flows share the links that they were steered to.
type rig struct {
	*Table
	now     time.Time
	speeds  []fabric.Rate
	flows   map[fabric.Flow]*fabric.Sample
	steered map[fabric.Flow][]fabric.Link
	moves   int
	// members makes the primary a bond.
	members  fabric.Rate
	queueing time.Duration
	// resent is the share of the bytes that TCP sends again.
	resent float64
	// deliver turns what the links would give a flow into what it gets.
	deliver func(links []fabric.Link, rate fabric.Rate) fabric.Rate
}

// newRig takes the primary's speed, and then those of the ports.
func newRig(mode Mode, speeds ...fabric.Rate) *rig {
	r := &rig{
		now: time.Unix(1e9, 0), speeds: speeds,
		flows: map[fabric.Flow]*fabric.Sample{}, steered: map[fabric.Flow][]fabric.Link{},
		deliver: func(_ []fabric.Link, rate fabric.Rate) fabric.Rate { return rate },
	}
	r.Table = NewTable(
		Settings{Detection: fabric.DefaultDetection, Mode: mode},
		func(time.Time, fabric.Flow) reach.Verdict { return reach.Confirmed },
	)
	r.setPaths(func(*mesh.Route) {})
	return r
}

func (r *rig) setPaths(change func(*mesh.Route)) {
	capacity := r.speeds[0] * max(1, r.members)
	host := Host{Uplinks: map[int]Uplink{1: {Speed: r.speeds[0], Capacity: capacity}}}
	host.Owners = Owners{
		OfAddress: func(addr netip.Addr, _ uint16) mesh.Owner {
			owners := map[netip.Addr]mesh.Owner{
				here.Addr():  {Instance: 1, Name: "a", Ours: true},
				there.Addr(): {Instance: 7, Name: "b"},
			}
			return owners[addr]
		},
		OfStation: func(fabric.Station) mesh.Owner { return mesh.Owner{} },
		Here:      func(fabric.Station) bool { return true },
	}
	for i := 1; i < len(r.speeds); i++ {
		port := fmt.Sprint("eth", i)
		route := mesh.Direct(peer.Path{
			ID: fabric.PathID(i), Port: peer.Port{Name: port, Index: 1 + i}, Peer: 7, State: peer.Up,
			PeerPort: fabric.HostPort{Host: "b", Port: port},
		})
		route.Speed = r.speeds[i]
		change(&route)
		host.Routes = append(host.Routes, route)
	}
	r.SetHost(host)
}

func (r *rig) start(protocol fabric.Protocol, port int) fabric.Flow {
	flow := fabric.Flow{
		Protocol: protocol,
		Src:      netip.AddrPortFrom(here.Addr(), uint16(port)),
		Dst:      netip.AddrPortFrom(there.Addr(), 9),
	}
	r.flows[flow] = &fabric.Sample{
		Flow:      flow,
		FirstRate: fabric.Gbit,
		Seen:      r.now,
		Bulk:      r.now,
		Header:    fabric.LinkHeader{Interface: 1, Dst: peerMAC},
		RoundTrip: 50 * time.Microsecond,
	}
	r.Detected(r.now, *r.flows[flow])
	r.place()
	return flow
}

func (r *rig) place() {
	for flow, steering := range r.Place(r.now).Steering {
		r.steered[flow] = steering.Links
		if steering.Links == nil {
			delete(r.steered, flow)
		}
		r.moves++
	}
}

func (r *rig) sharers() map[fabric.PathID]int {
	sharers := map[fabric.PathID]int{}
	for flow, links := range r.steered {
		for _, link := range links {
			if !r.flows[flow].Closed {
				sharers[link.Path]++
			}
		}
	}
	return sharers
}

func (r *rig) run(duration time.Duration) {
	for range duration / SampleInterval {
		r.now = r.now.Add(SampleInterval)
		sharers := r.sharers()
		for flow, sample := range r.flows {
			if sample.Closed {
				continue
			}
			var rate fabric.Rate
			for _, link := range r.steered[flow] {
				rate += r.speeds[link.Path] * 95 / 100 / fabric.Rate(sharers[link.Path])
			}
			bytes := float64(r.deliver(r.steered[flow], rate)) / 8 * SampleInterval.Seconds()
			sample.Bytes += uint64(bytes)
			sample.ResentBytes += uint64(bytes * r.resent)
			sample.Seen, sample.Bulk, sample.SmoothedRoundTrip = r.now, r.now, r.queueing
		}
		r.Sample(r.now, func(flow fabric.Flow) (fabric.Sample, bool) { return *r.flows[flow], true })
		r.place()
	}
}

func (r *rig) wantOn(t *testing.T, flow fabric.Flow, want ...fabric.PathID) {
	t.Helper()
	got := r.steered[flow]
	if !slices.EqualFunc(got, want, func(l fabric.Link, id fabric.PathID) bool { return l.Path == id }) {
		t.Fatalf("the flow is on %v, want %v: %+v", got, want, r.Elephants())
	}
}

// After any comings and goings, no flow would gain much by another link, and then nothing moves.
func TestBalanceSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		speeds := rapid.SliceOfN(rapid.SampledFrom([]fabric.Rate{fabric.Gbit, 2500 * fabric.Mbit, 10 * fabric.Gbit}), 2, 4).
			Draw(t, "speeds")
		r := newRig(Balance, speeds...)
		var open []fabric.Flow
		for i := range rapid.IntRange(1, 40).Draw(t, "events") {
			if len(open) > 0 && rapid.IntRange(0, 2).Draw(t, "event") == 0 {
				ended := rapid.IntRange(0, len(open)-1).Draw(t, "ended")
				r.flows[open[ended]].Closed = true
				open = slices.Delete(open, ended, ended+1)
			} else {
				open = append(open, r.start(fabric.TCP, i+1))
			}
			r.run(time.Duration(rapid.IntRange(0, 2).Draw(t, "samples")) * SampleInterval)
		}
		r.run(3 * time.Second)
		sharers, moves := r.sharers(), r.moves
		for from, count := range sharers {
			for to, speed := range speeds {
				has, would := float64(speeds[from])/float64(count), float64(speed)/float64(sharers[fabric.PathID(to)]+1)
				if would > worthwhileGain*has {
					t.Fatalf("a flow should move from %d to %d: %v", from, to, sharers)
				}
			}
		}
		r.run(3 * time.Second)
		if r.moves != moves || len(r.steered) != len(open) {
			t.Fatalf("%d more moves, and %d of %d flows are steered", r.moves-moves, len(r.steered), len(open))
		}
	})
}

func TestAModestFlowDoesNotCountAsAWholeOne(t *testing.T) {
	r := newRig(Balance, fabric.Gbit, fabric.Gbit)
	first, modest, second := r.start(fabric.TCP, 1), r.start(fabric.UDP, 2), r.start(fabric.TCP, 3)
	r.wantOn(t, modest, fabric.OnPrimary)
	r.deliver = func(links []fabric.Link, rate fabric.Rate) fabric.Rate {
		if &links[0] == &r.steered[modest][0] {
			return 10 * fabric.Mbit
		}
		return rate
	}
	r.run(2 * time.Second)
	if slices.Equal(r.steered[first], r.steered[second]) {
		t.Errorf("the two large flows share %v", r.steered[first])
	}
}

func TestAStarvedFlowTakesAnEmptyLinkOnce(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit, fabric.Gbit)
	r.setPaths(func(path *mesh.Route) { path.Peer += wire.Instance(path.ID - 1) })
	r.start(fabric.TCP, 1)
	starved := r.start(fabric.TCP, 2)
	r.deliver = func(links []fabric.Link, _ fabric.Rate) fabric.Rate {
		if &links[0] == &r.steered[starved][0] {
			return 20 * fabric.Mbit
		}
		return 930 * fabric.Mbit
	}
	r.run(2 * time.Second)
	r.setPaths(func(*mesh.Route) {})
	moves := r.moves
	r.run(10 * time.Second)
	r.wantOn(t, starved, 2)
	if r.moves != moves+1 {
		t.Errorf("%d moves", r.moves-moves)
	}
}

func TestAHostThatStallsDoesNotBlameThePath(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit)
	r.queueing = 20 * time.Millisecond
	r.deliver = func(links []fabric.Link, rate fabric.Rate) fabric.Rate {
		if links[0].Path != fabric.OnPrimary && r.now.UnixMilli()%400 == 0 {
			return fabric.Mbit
		}
		return rate
	}
	flow := r.start(fabric.TCP, 1)
	r.run(4 * time.Second)
	r.wantOn(t, flow, 1)
}

func TestWhichLinksAFlowGets(t *testing.T) {
	const primary, port, g = fabric.OnPrimary, fabric.PathID(1), fabric.Gbit
	for name, test := range map[string]struct {
		mode     Mode
		protocol fabric.Protocol
		speed    fabric.Rate
		delay    time.Duration
		want     []fabric.PathID
	}{
		"offload":                   {Offload, fabric.TCP, g, 0, []fabric.PathID{port}},
		"offload, slower":           {Offload, fabric.TCP, g / 2, 0, []fabric.PathID{primary}},
		"offload, longer":           {Offload, fabric.TCP, g, 10 * time.Millisecond, []fabric.PathID{primary}},
		"offload, longer but fast":  {Offload, fabric.TCP, 10 * g, 10 * time.Millisecond, []fabric.PathID{port}},
		"balance, slower":           {Balance, fabric.TCP, g / 2, 0, []fabric.PathID{primary}},
		"stripe":                    {Stripe, fabric.TCP, g, 200 * time.Microsecond, []fabric.PathID{port, primary}},
		"stripe, slower":            {Stripe, fabric.TCP, g / 2, 0, []fabric.PathID{primary, port}},
		"stripe, of unknown speed":  {Stripe, fabric.TCP, 0, 0, []fabric.PathID{port, primary}},
		"stripe, ten times as fast": {Stripe, fabric.TCP, 10 * g, 0, []fabric.PathID{port}},
		"stripe, longer":            {Stripe, fabric.TCP, g, 20 * time.Millisecond, []fabric.PathID{primary}},
		"stripe, UDP":               {Stripe, fabric.UDP, g, 0, []fabric.PathID{port}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(test.mode, g, test.speed)
			r.setPaths(func(path *mesh.Route) { path.Delay = test.delay })
			flow := r.start(test.protocol, 1)
			r.wantOn(t, flow, test.want...)
			r.setPaths(func(path *mesh.Route) { path.State = peer.Leaving })
			r.place()
			r.wantOn(t, flow, primary)
		})
	}
}

func TestStripingThatPaysIsNeverInterrupted(t *testing.T) {
	r := newRig(Stripe, fabric.Gbit, fabric.Gbit)
	r.start(fabric.TCP, 1)
	r.run(time.Minute)
	if r.moves != 1 {
		t.Errorf("%d moves", r.moves)
	}
}

func TestStripingStopsForALossyLinkAndReturns(t *testing.T) {
	for lossy, sound := range []fabric.PathID{1, fabric.OnPrimary} {
		r := newRig(Stripe, fabric.Gbit, fabric.Gbit)
		undamaged := r.deliver
		r.deliver = func(links []fabric.Link, rate fabric.Rate) fabric.Rate {
			if slices.ContainsFunc(links, func(l fabric.Link) bool { return l.Path == fabric.PathID(lossy) }) {
				return 300 * fabric.Mbit
			}
			return rate
		}
		flow := r.start(fabric.TCP, 1)
		r.run(4 * time.Second)
		r.wantOn(t, flow, sound)
		warnings := r.Warnings()
		if len(warnings) != 1 || !strings.Contains(warnings[0].Cause, "300 Mb/s together") {
			t.Errorf("the warnings are %v", warnings)
		}
		r.deliver = undamaged
		r.run(firstRest)
		r.wantOn(t, flow, 1, fabric.OnPrimary)
	}
}

func TestASlowSenderIsKeptInOrderUntilItSpeedsUp(t *testing.T) {
	r := newRig(Stripe, fabric.Gbit, fabric.Gbit)
	limit := 400 * fabric.Mbit
	r.deliver = func(_ []fabric.Link, rate fabric.Rate) fabric.Rate { return min(rate, limit) }
	flow := r.start(fabric.TCP, 1)
	r.run(4 * time.Second)
	if len(r.steered[flow]) != 1 || len(r.Warnings()) > 0 {
		t.Fatalf("on %v, with %v", r.steered[flow], r.Warnings())
	}
	limit = 10 * fabric.Gbit
	r.run(2 * SampleInterval)
	r.wantOn(t, flow, 1, fabric.OnPrimary)
}

func TestAMoveThatDoesHarmIsUndoneForAWhile(t *testing.T) {
	for _, mode := range []Mode{Offload, Balance} {
		r := newRig(mode, fabric.Gbit, fabric.Gbit)
		undamaged := r.deliver
		r.queueing = 20 * time.Millisecond
		r.deliver = func(links []fabric.Link, rate fabric.Rate) fabric.Rate {
			limits := []fabric.Rate{rate, 100 * fabric.Mbit}
			return min(rate, limits[links[0].Path])
		}
		flow := r.start(fabric.TCP, 1)
		r.run(2 * time.Second)
		r.wantOn(t, flow, fabric.OnPrimary)
		if len(r.Warnings()) != 1 || len(r.Demand(r.now)) > 0 {
			t.Errorf("the warnings are %v, and the demand %v", r.Warnings(), r.Demand(r.now))
		}
		// The idle circuit goes, and is asked for again after the rest.
		r.setPaths(func(path *mesh.Route) { path.Peer = 8 })
		r.run(time.Second)
		if len(r.Demand(r.now)) > 0 {
			t.Error("the circuit is asked for again at once")
		}
		r.deliver = undamaged
		r.run(firstRest)
		if len(r.Demand(r.now)) != 1 {
			t.Error("the circuit is never asked for again")
		}
		r.setPaths(func(*mesh.Route) {})
		r.run(2 * time.Second)
		r.wantOn(t, flow, 1)
	}
}

func TestASlowSenderStaysOnItsPort(t *testing.T) {
	for queueing, mostMoves := range map[time.Duration]int{time.Millisecond: 1, 20 * time.Millisecond: 3} {
		r := newRig(Offload, fabric.Gbit, fabric.Gbit)
		r.queueing, r.deliver = queueing, func([]fabric.Link, fabric.Rate) fabric.Rate { return 100 * fabric.Mbit }
		flow := r.start(fabric.TCP, 1)
		r.run(time.Minute)
		r.wantOn(t, flow, 1)
		if r.moves > mostMoves || len(r.Warnings()) > 0 {
			t.Errorf("%d moves, and %v", r.moves, r.Warnings())
		}
	}
}

func TestAFlowThatIsBetterOffOnThePrimaryAsksForNoCircuit(t *testing.T) {
	r := newRig(Balance, 2500*fabric.Mbit, fabric.Gbit)
	r.start(fabric.TCP, 1)
	r.setPaths(func(path *mesh.Route) { path.Peer = 8 })
	r.run(time.Second)
	if len(r.Demand(r.now)) > 0 {
		t.Error("the first flow asks again")
	}
	r.start(fabric.TCP, 2)
	if len(r.Demand(r.now)) != 1 {
		t.Error("a second flow does not ask")
	}
}

// The finding may have rested on a few late probes, or on flows that have ended since.
func TestAFlowThatDeclinedAPathAsksAgainLessAndLessOften(t *testing.T) {
	for reason, r := range map[Reason]*rig{
		PathLonger: newRig(Offload, fabric.Gbit, fabric.Gbit),
		Balanced:   newRig(Balance, 2500*fabric.Mbit, fabric.Gbit),
	} {
		r.start(fabric.TCP, 1)
		for _, rest := range []time.Duration{firstRest, 2 * firstRest} {
			r.setPaths(func(path *mesh.Route) { path.Delay = 10 * time.Millisecond })
			r.run(2 * time.Second)
			r.setPaths(func(path *mesh.Route) { path.Peer = 8 })
			r.run(rest - time.Second)
			if len(r.Demand(r.now)) > 0 || len(r.Because(reason)) != 1 {
				t.Errorf("%s: the demand is %v, and the reason %s", reason, r.Demand(r.now), r.Elephants()[0].Reason)
			}
			r.run(2 * time.Second)
			if len(r.Demand(r.now)) != 1 {
				t.Errorf("%s: the flow does not ask again after %v", reason, rest)
			}
		}
	}
}

func TestOneFlowGetsOneMemberOfABond(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit)
	r.members = 2
	r.setPaths(func(*mesh.Route) {})
	r.wantOn(t, r.start(fabric.TCP, 1), 1)
	for port := 2; port <= 6; port++ {
		r.start(fabric.TCP, port)
	}
	sharers := r.sharers()
	if sharers[1] != 3 || sharers[fabric.OnPrimary] != 3 {
		t.Errorf("six flows share a port and a bond of two as %v", sharers)
	}
}

func TestAReloadMatchesRulesByDSCPToo(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit)
	flow := r.start(fabric.TCP, 1)
	r.SetRules(
		[]fabric.Rule{{Match: fabric.Match{DSCP: new(fabric.DSCP(46))}, Move: fabric.MoveAlways}, {Move: fabric.MoveNever}},
	)
	r.place()
	r.wantOn(t, flow, fabric.OnPrimary)
}

// A host that sends 25 Gb/s drops a few packets all the time.
func TestAFlowThatItsSenderLimitsIsNotBouncedOnFastLinks(t *testing.T) {
	for _, speed := range []fabric.Rate{40 * fabric.Gbit, 100 * fabric.Gbit} {
		r := newRig(Offload, speed, speed)
		r.resent, r.queueing = 0.0002, 300*time.Microsecond
		r.deliver = func([]fabric.Link, fabric.Rate) fabric.Rate { return 18 * fabric.Gbit }
		flow := r.start(fabric.TCP, 1)
		r.run(10 * time.Minute)
		r.wantOn(t, flow, 1)
		if r.moves != 1 {
			t.Errorf("%v: %d moves", speed, r.moves)
		}
	}
}

func TestASenderThatItsProcessorLimitsIsTriedOnce(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, fabric.Gbit)
	r.queueing = 20 * time.Millisecond
	start := r.now
	r.deliver = func([]fabric.Link, fabric.Rate) fabric.Rate {
		// Now and then one transfer ends, and the next takes a while to begin.
		if r.now.Sub(start)%(17*SampleInterval) >= 14*SampleInterval {
			return fabric.Mbit
		}
		return 200 * fabric.Mbit
	}
	flow := r.start(fabric.TCP, 1)
	r.run(4 * time.Minute)
	r.wantOn(t, flow, 1)
	if r.moves != 3 {
		t.Errorf("%d moves", r.moves)
	}
}
