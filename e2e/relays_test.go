package e2e

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

func wired(wiring lab.Wiring) option {
	return func(o *lab.Options) {
		o.Wiring, o.Hosts = wiring, wiring.DefaultHosts()
		o.Primary.Rate, o.Ports[0].Rate = 50*fabric.Mbit, 100*fabric.Mbit
	}
}

// awaitRelay waits until b or d passes a's bulk on to c, and returns that one and the other.
func (b *testbed) awaitRelay(candidates ...string) (relay, other string) {
	b.t.Helper()
	b.await(func() error {
		for _, relay = range candidates {
			before := b.traffic("c", b.PortTo("c", relay)).ReceivedBytes
			onPrimary := b.sentBy("a", []string{"eth0"}, func() { time.Sleep(200 * time.Millisecond) })[0]
			relayed := b.traffic("c", b.PortTo("c", relay)).ReceivedBytes - before
			if relayed > 1<<19 && relayed > 10*onPrimary {
				return nil
			}
		}
		return errorIf(true, "none of %v relays the bulk", candidates)
	})
	opposite := map[string]string{"b": "d", "d": "b"}
	return relay, opposite[relay]
}

func TestAGuestsTransferGoesRoundEachFaultOfARing(t *testing.T) {
	b := up(t, wired(lab.Ring), func(o *lab.Options) { o.Guests = 1 })
	b.send("a-1", "c-1")
	relay, other := b.awaitRelay("b", "d")
	b.awaitPrinted("a", "flows", "a > "+relay+" > c", "veth-a-1")
	b.awaitPrinted("c", "flows", "a > "+relay+" > c")
	for _, fault := range []string{
		"silent FAR", "cut FAR", "mute NEAR", "loss FAR", "small-only FAR", "kill RELAY", "freeze RELAY",
	} {
		names := strings.NewReplacer(
			"FAR", relay+"/"+b.PortTo(relay, "c"), "NEAR", relay+"/"+b.PortTo(relay, "a"), "RELAY", relay)
		t.Log(names.Replace(fault))
		b.fault(strings.Fields(names.Replace(fault))...)
		relay, other = b.awaitRelay(other)
		must(t, b.Repair())
	}

	var mesh core.Mesh
	b.await(func() error {
		must(t, json.Unmarshal([]byte(b.sh(other, "lightpath mesh --json")), &mesh))
		loaded := slices.DeleteFunc(slices.Clone(mesh.Paths), func(p core.MeshPath) bool {
			return p.SendRate+p.ReceiveRate < 10*fabric.Mbit || (p.From.Host != relay && p.To.Host != relay)
		})
		whole := len(mesh.Hosts) == 4 && len(mesh.Paths) == 4 && len(mesh.Routes) == 6
		return errorIf(!whole || len(loaded) != 2, "%s sees %+v", other, mesh)
	})
	b.awaitPrinted("a", "mesh", "a/eth1  b/eth2", "a > d > c > b", "A new cable from a to c")

	must(t, b.Fault(bounded(t), "cut", "a/eth1"))
	b.await(func() error {
		printed := b.sh("a", "lightpath mesh")
		repairFirst := strings.Contains(printed, "has no link") && !strings.Contains(printed, "new cable")
		return errorIf(!repairFirst, "with a cut cable, mesh prints:\n%s", printed)
	})
}

func TestARelayLeavesWithoutLossAndItsStackSeesNothing(t *testing.T) {
	b := up(t, wired(lab.Chain), rates(testRate, testRate))
	// With forwarding on, whatever reached b's stack would leave by its primary.
	b.sh("b", "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 >conf/all/rp_filter")
	received := func() string { return b.sh("b", "awk '/^Ip: [0-9]/ {print $4}' /proc/net/snmp") }
	before := received()
	stream := b.datagramsBetween("a", "c", 0, netip.AddrPortFrom(b.Addr("c"), 9000), 1400, nil)
	b.awaitMoved("a")
	b.sh("b", "lightpath pause")
	sent := b.sentBy("a", []string{"eth1"}, func() { time.Sleep(100 * time.Millisecond) })[0]
	if sent > 30_000 {
		t.Errorf("a sent %d bytes to the paused relay", sent)
	}
	b.sh("b", "lightpath resume")
	b.awaitMoved("a")
	b.restart("b", "--no-relay")
	b.awaitPrinted("a", "flows", "no route to c")
	stream.wantAllArrived()

	b.restart("b")
	b.datagramsBetween("a", "c", 0, netip.AddrPortFrom(b.Addr("c"), 9001), 1400, nil)
	b.awaitMoved("a")
	b.fault("kill", "b")
	b.awaitPrinted("a", "flows", "eth0")
	after := received()
	if after != before {
		t.Errorf("b's stack had received %s packets, and now %s", before, after)
	}
}

func TestOneConnectionIsStripedBothWaysRound(t *testing.T) {
	b := up(t, wired(lab.Ring), agentArgs("--mode", "stripe"))
	b.send("a", "c")
	b.await(func() error {
		sent := b.sentBy("a", []string{"eth0", "eth1", "eth2"}, func() { time.Sleep(300 * time.Millisecond) })
		return errorIf(slices.Min(sent) < 1<<18 || slices.Min(sent) < slices.Max(sent)/4, "a's links sent %v", sent)
	})
	b.awaitPrinted("a", "flows", "striped over", "a > b > c", "a > d > c", "the primary")
}

func TestARouteWhoseLabelsAreDroppedIsNotUsed(t *testing.T) {
	b := up(t, wired(lab.Chain))
	// As a switch with port security would.
	b.sh(lab.Switch, `tc qdisc add dev c-eth1 clsact
		tc filter add dev c-eth1 egress protocol all u32 match u16 0x4e50 0xffff at -8 action mirred egress redirect dev lo`)
	b.send("a", "c")
	b.awaitWarning("a", health.RouteFailed)
	b.wantUnmoved("a")
	b.sh(lab.Switch, "tc qdisc del dev c-eth1 clsact")
	b.awaitMoved("a")
}

// a and b are on a second switch, with d, and only b has a cable to c.
func TestASwitchOnARouteFloodsNothing(t *testing.T) {
	b := up(t, secondSwitch, twoPorts, idle("a", "b", "c", "d"), func(o *lab.Options) { o.Hosts = 4 })
	b.sh(lab.Switch, `ip link add other up type bridge; ip link set b-eth2 master other; ip link set c-eth1 master other
		for host in a c d; do ip link set $host-eth2 down; done`)
	for _, host := range b.HostNames() {
		b.start(host)
	}
	b.send("a", "c")
	b.awaitMoved("a")
	b.awaitMoved("a")
	flooded := b.traffic("d", "eth1").ReceivedBytes
	if flooded > 1<<20 {
		t.Errorf("d has received %d bytes", flooded)
	}
}

// On busy cores a route can fail for a moment, which rightly brings a circuit.
func TestNoCircuitIsOrderedWhereARouteIsAsFast(t *testing.T) {
	b := upAlone(t, twoPorts)
	b.sh(lab.Controller, "lightpath circuit add a/eth1 b/eth1; lightpath circuit add b/eth2 c/eth1")
	b.awaitPrinted("a", "mesh", "a > b > c")
	b.send("a", "c")
	b.awaitMoved("a")
	b.awaitPrinted("a", "flows", "a > b > c")
	for range 4 {
		b.awaitMoved("a")
	}
	made := b.connectionsMade()
	if made != 2 {
		t.Errorf("%d circuits were made", made)
	}
}
