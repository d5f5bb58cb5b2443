package mesh

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

func endpoint(number int) fabric.Endpoint {
	return fabric.Endpoint{
		Prefix: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(number >> 8), byte(number)}), 32),
	}
}

func endpoints(first, count int) (list []fabric.Endpoint) {
	for i := range count {
		list = append(list, endpoint(first+i))
	}
	return list
}

// link joins an owner and a reader. It may lose a frame, or deliver one again much later.
type link struct {
	owner, reader *Table
	now           time.Time
	random        *rand.Rand
	loss          float64
	recorded      []wire.Page
	frames        int
}

func newLink(seed uint64) *link {
	l := &link{
		owner:  NewTable(1, "a"),
		reader: NewTable(2, "b"),
		now:    time.Unix(1e9, 0),
		random: rand.New(rand.NewPCG(seed, 0)),
	}
	l.owner.SetPeers([]peer.Peer{{Instance: 2, Name: "b", Answering: true}}, nil)
	return l
}

func (l *link) run(rounds int) {
	for range rounds {
		l.now = l.now.Add(lastPullRetry)
		l.reader.SetPeers(
			[]peer.Peer{{Instance: 1, Name: "a", Answering: true, EndpointsVersion: l.owner.EndpointsVersion()}},
			nil,
		)
		for _, pull := range l.reader.Advance(l.now).Pulls {
			l.owner.Pulled(pull)
		}
		pages := l.owner.out.Pages
		l.owner.out.Pages, l.recorded, l.frames = nil, append(l.recorded, pages...), l.frames+len(pages)
		if len(l.recorded) > 0 && l.random.Float64() < l.loss {
			pages = []wire.Page{l.recorded[l.random.IntN(len(l.recorded))]}
		}
		for _, page := range pages {
			l.reader.Paged(page)
		}
	}
}

func TestACopyEndsEqualWhateverIsLostOrReplayed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLink(rapid.Uint64().Draw(t, "seed"))
		l.loss = rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "loss")
		wanted := map[Source][]fabric.Endpoint{}
		for range rapid.IntRange(1, 6).Draw(t, "changes") {
			source := rapid.SampledFrom([]Source{Addresses, Advertised}).Draw(t, "source")
			wanted[source] = endpoints(
				rapid.SampledFrom([]int{0, 1, 20, 2000}).Draw(t, "first"),
				rapid.SampledFrom([]int{0, 1, 40, 1100}).Draw(t, "count"),
			)
			l.owner.SetEndpoints(source, wanted[source])
			l.run(rapid.SampledFrom([]int{0, 1, 5, 40}).Draw(t, "rounds"))
		}
		l.loss = 0
		l.run(110)
		want := map[fabric.Endpoint]bool{}
		for _, e := range append(wanted[Addresses], wanted[Advertised]...) {
			want[e] = true
		}
		got := l.reader.remotes[1].endpoints
		if !maps.Equal(got, want) || len(l.reader.Owners().Prefixes(1)) != len(want) {
			t.Fatalf("the copy has %d endpoints, want %d", len(got), len(want))
		}
	})
}

func TestAFullTableComesInPagesAndAChangeInOne(t *testing.T) {
	l := newLink(1)
	l.owner.SetEndpoints(Addresses, endpoints(0, fabric.MaxEndpoints))
	l.run(200)
	last := endpoint(fabric.MaxEndpoints - 1).Prefix.Addr()
	owner := l.reader.Owners().Of(last, 0)
	if owner.Name != "a" || l.frames != fabric.MaxEndpoints/wire.PageSize {
		t.Fatalf("after %d pages, the owner is %+v", l.frames, owner)
	}
	l.frames = 0
	l.owner.SetEndpoints(Addresses, endpoints(0, fabric.MaxEndpoints-1))
	l.run(5)
	owner = l.reader.Owners().Of(last, 0)
	if owner.Name != "" || l.frames != 1 {
		t.Errorf("after %d pages, the owner is %+v", l.frames, owner)
	}
}

func TestAnAddressIsContestedOnlyWithinAVLAN(t *testing.T) {
	shared := endpoint(1)
	for vlan, contested := range map[uint16]bool{0: true, 7: false} {
		l := newLink(1)
		l.owner.SetEndpoints(Addresses, []fabric.Endpoint{{VLAN: vlan, Prefix: shared.Prefix}})
		l.reader.SetEndpoints(Addresses, []fabric.Endpoint{shared})
		l.run(3)
		owners := l.reader.Owners()
		theirs, ours := owners.Of(shared.Prefix.Addr(), vlan), owners.Of(shared.Prefix.Addr(), 0)
		if theirs.Contested != contested || (len(owners.Warnings()) > 0) != contested ||
			(!contested && (theirs.Name != "a" || !ours.Ours)) {
			t.Errorf("VLAN %d: the owners are %+v and %+v, with %v", vlan, theirs, ours, owners.Warnings())
		}
	}
}

// The plain twin raises all flows together, a little at a time.
func TestFairSharesAreMaxMin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		demands := map[int]Demand{}
		for i := range rapid.IntRange(1, 5).Draw(t, "groups") {
			demands[i] = Demand{
				rapid.IntRange(1, 4).Draw(t, "flows"),
				rapid.SampledFrom([]fabric.Rate{0, 50, 300, 900}).Draw(t, "limit") * fabric.Mbit,
			}
		}
		for key, share := range FairShares(fabric.Gbit, demands) {
			var level, total fabric.Rate
			for total < fabric.Gbit {
				level, total = level+fabric.Mbit/4, 0
				for other, demand := range demands {
					if other == key {
						demand.Rate = 0
					}
					total += fabric.Slower(level*fabric.Rate(demand.Flows), demand.Rate)
				}
			}
			want := level * fabric.Rate(demands[key].Flows)
			if share > want+fabric.Mbit || share < want-2*fabric.Mbit {
				t.Fatalf("group %d of %v gets %v, want %v", key, demands, share, want)
			}
		}
	})
}
