package mesh

import (
	"math/rand/v2"
	"net/netip"
	"slices"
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

// chain joins tables in a row, or in a ring. It may lose a frame, or deliver one again much later.
type chain struct {
	tables []*Table
	// The owner is at one end, and the reader as far away as can be.
	owner, reader *Table
	now           time.Time
	random        *rand.Rand
	loss          float64
	recorded      []func()
	updates       int
}

func newChain(seed uint64, hosts int, ring bool) *chain {
	c := &chain{now: time.Unix(1e9, 0), random: rand.New(rand.NewPCG(seed, 0))}
	paths := make([][]peer.Path, hosts)
	join := func(from, to int, port, farPort string) {
		paths[from] = append(paths[from], peer.Path{
			Port: peer.Port{Name: port}, Peer: wire.Instance(to + 1), PeerPort: fabric.HostPort{Port: farPort}, State: peer.Up,
		})
	}
	for i := range hosts {
		c.tables = append(c.tables, NewTable(Host{Instance: wire.Instance(i + 1), Name: string(rune('a' + i))}))
		if ring || i+1 < hosts {
			join(i, (i+1)%hosts, "eth1", "eth2")
			join((i+1)%hosts, i, "eth2", "eth1")
		}
	}
	for i, table := range c.tables {
		table.SetPaths(paths[i])
	}
	c.owner, c.reader = c.tables[0], c.tables[hosts-1]
	if ring {
		c.reader = c.tables[hosts/2]
	}
	return c
}

func drawChain(t *rapid.T) *chain {
	hosts := rapid.IntRange(2, 4).Draw(t, "hosts")
	c := newChain(rapid.Uint64().Draw(t, "seed"), hosts, hosts == 4)
	c.loss = rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "loss")
	return c
}

func (c *chain) run(rounds int) {
	for range rounds {
		c.now = c.now.Add(firstRetry / 3)
		if c.loss > 0 {
			c.now = c.now.Add(firstRetry)
		}
		for _, table := range c.tables {
			out := table.Advance(c.now)
			for _, receipt := range out.Receipts {
				c.deliver(func() { c.tables[receipt.To-1].Receipted(receipt) })
			}
			for _, update := range out.Updates {
				c.updates++
				c.deliver(func() { c.tables[update.To-1].Updated(c.now, update) })
			}
		}
	}
}

func (c *chain) deliver(arrive func()) {
	c.recorded = append(c.recorded, arrive)
	if c.random.Float64() < c.loss {
		arrive = c.recorded[c.random.IntN(len(c.recorded))]
	}
	arrive()
}

func (c *chain) settle() {
	c.loss = 0
	c.run(1000)
}

func TestACopyEndsEqualWhateverIsLostOrReplayed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawChain(t)
		wanted := map[Source][]fabric.Endpoint{}
		for range rapid.IntRange(1, 5).Draw(t, "changes") {
			source := rapid.SampledFrom([]Source{Addresses, Advertised}).Draw(t, "source")
			wanted[source] = endpoints(
				rapid.SampledFrom([]int{0, 1, 20, 2000}).Draw(t, "first"),
				rapid.SampledFrom([]int{0, 1, 40, 1100}).Draw(t, "count"),
			)
			c.owner.SetEndpoints(source, wanted[source])
			c.owner.Hurry()
			c.run(rapid.SampledFrom([]int{0, 1, 10, 100}).Draw(t, "rounds"))
		}
		c.settle()
		want := slices.Concat(wanted[Addresses], wanted[Advertised])
		slices.SortFunc(want, fabric.Endpoint.Compare)
		want = slices.Compact(want)
		got := c.reader.records[1].prefixes()
		if !slices.Equal(got, want) || c.reader.Name(1) != "a" {
			t.Fatalf("the copy of %q has %d endpoints, want %d", c.reader.Name(1), len(got), len(want))
		}
	})
}

func TestAFullTableComesInFullFramesAndAChangeInOne(t *testing.T) {
	c := newChain(1, 2, false)
	c.owner.SetEndpoints(Addresses, endpoints(0, fabric.MaxEndpoints))
	c.settle()
	last := endpoint(fabric.MaxEndpoints - 1).Prefix.Addr()
	owner := c.reader.Owners().Of(last, 0)
	if owner.Name != "a" || c.updates > fabric.MaxEndpoints/20 {
		t.Fatalf("after %d updates, the owner is %+v", c.updates, owner)
	}
	c.updates = 0
	c.owner.SetEndpoints(Addresses, endpoints(0, fabric.MaxEndpoints-1))
	c.run(5)
	owner = c.reader.Owners().Of(last, 0)
	if owner.Name != "" || c.updates != 1 {
		t.Errorf("after %d updates, the owner is %+v", c.updates, owner)
	}
}

func TestAnAddressIsContestedOnlyWithinAVLAN(t *testing.T) {
	shared := endpoint(1)
	for vlan, contested := range map[uint16]bool{0: true, 7: false} {
		c := newChain(1, 3, false)
		c.owner.SetEndpoints(Addresses, []fabric.Endpoint{{VLAN: vlan, Prefix: shared.Prefix}})
		c.reader.SetEndpoints(Addresses, []fabric.Endpoint{shared})
		c.settle()
		owners, warnings := c.reader.Owners(), c.reader.Warnings(c.now)
		theirs, ours := owners.Of(shared.Prefix.Addr(), vlan), owners.Of(shared.Prefix.Addr(), 0)
		if theirs.Contested != contested || (len(warnings) > 0) != contested ||
			(!contested && (theirs.Name != "a" || !ours.Ours)) {
			t.Errorf("VLAN %d: the owners are %+v and %+v, with %v", vlan, theirs, ours, warnings)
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
