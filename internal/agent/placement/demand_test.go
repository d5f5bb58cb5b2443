package placement

import (
	"net/netip"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// demandWithRival starts a flow that has no path, and returns what is then reported of the peer that has one.
func (r *rig) demandWithRival(t *testing.T) wire.Demand {
	t.Helper()
	r.Detected(r.now, fabric.Sample{
		Flow: fabric.Flow{
			Protocol: fabric.TCP,
			Src:      netip.AddrPortFrom(here.Addr(), 99),
			Dst:      netip.MustParseAddrPort("192.0.2.3:9"),
		},
		FirstRate: fabric.Gbit,
		Started:   r.now,
		Seen:      r.now,
		Bulk:      r.now,
		Header:    fabric.LinkHeader{Interface: 1},
	})
	r.place()
	r.NoteEnds(r.now, func(flow fabric.Flow) (fabric.Sample, bool) { return *r.flows[flow], true })
	for _, demand := range r.Demand(r.now) {
		if demand.Dst == there.Addr() {
			return demand
		}
	}
	t.Fatalf("the demand is %v", r.Demand(r.now))
	return wire.Demand{}
}

func TestDemandEndsWithItsLastConnectionAndBeforeTheNextSample(t *testing.T) {
	for closed := range 3 {
		r := newRig(Offload, fabric.Gbit, 10*fabric.Gbit)
		flows := []fabric.Flow{r.start(fabric.TCP, 1), r.start(fabric.TCP, 2)}
		r.run(time.Second)
		for _, flow := range flows[:closed] {
			r.flows[flow].Closed = true
		}
		got := r.demandWithRival(t)
		want := closed == len(flows)
		if got.Ended != want || (got.Rate == 0) != want {
			t.Errorf("with %d closed the demand is %+v", closed, got)
		}
	}
}

func TestAGapBetweenShortConnectionsIsNoEnd(t *testing.T) {
	r := newRig(Offload, fabric.Gbit, 10*fabric.Gbit)
	flow := r.start(fabric.TCP, 1)
	r.elephants[flow].Started = r.now
	r.now = r.now.Add(10 * time.Millisecond)
	r.flows[flow].Closed = true
	got := r.demandWithRival(t)
	if got.Ended || got.Rate == 0 {
		t.Errorf("the demand is %+v", got)
	}
}

func TestAFirstBurstIsNoFasterThanItsLinkAndIsDemandAtOnce(t *testing.T) {
	const speed = 50 * fabric.Mbit
	r := newRig(Offload, speed)
	for port := 1; port <= 4; port++ {
		flow := r.start(fabric.TCP, port)
		// The kernel repeats an announcement until the flow is placed.
		r.Detected(r.now, *r.flows[flow])
		rate := r.elephants[flow].Rate
		demand := r.Demand(r.now)
		if rate != speed || len(demand) != 1 || demand[0].Rate != speed || demand[0].Streams != port {
			t.Fatalf("stream %d has %v, and the demand is %+v", port, rate, demand)
		}
	}
}

func TestALinkOfUnknownSpeedLimitsNoFirstBurst(t *testing.T) {
	r := newRig(Offload, 0, 50*fabric.Mbit)
	r.start(fabric.TCP, 1)
	demand := r.Demand(r.now)
	if len(demand) != 1 || demand[0].Rate != fabric.Gbit {
		t.Errorf("the demand is %+v", demand)
	}
}

func TestRetransmissionsAreNoPartOfARate(t *testing.T) {
	const speed = 50 * fabric.Mbit
	for name, c := range map[string]struct {
		counted, want fabric.Rate
		resent        float64
	}{
		"a full qdisc refuses most tries":   {counted: 160 * fabric.Mbit, resent: 0.75, want: 40 * fabric.Mbit},
		"some retransmissions seem new":     {counted: 160 * fabric.Mbit, resent: 0.5, want: speed},
		"a virtual NIC is faster than told": {counted: 160 * fabric.Mbit, want: 160 * fabric.Mbit},
	} {
		r := newRig(Offload, speed)
		r.deliver = func([]fabric.Link, fabric.Rate) fabric.Rate { return c.counted }
		r.resent = c.resent
		r.start(fabric.TCP, 1)
		r.run(time.Second)
		demand := r.Demand(r.now)
		if len(demand) != 1 || demand[0].Rate != c.want {
			t.Errorf("%s: the demand is %+v, want %v", name, demand, c.want)
		}
	}
}
