package e2e

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

func mode(name string) option { return agentArgs("--mode", name) }

// awaitShare waits until one of a's interfaces sends about the given share of what it and another send.
func (b *testbed) awaitShare(name, other string, want float64) {
	b.t.Helper()
	b.await(func() error {
		share := b.shareOn("a", name, other)
		return errorIf(share < want-0.08 || share > want+0.08, "%s sends %.2f of the bytes, want %.2f", name, share, want)
	})
}

func TestBalanceUsesEveryLinkAndFollowsTheFlows(t *testing.T) {
	b := up(t, cable, mode("balance"))
	port := b.capture(lab.Switch, "a-eth1", 64)
	primary := b.capture(lab.Network, "a-eth0", 64)
	var finishes []func()
	for i := range 4 {
		_, finish := b.transfer(lab.Route{From: "a", To: "b", Port: uint16(7000 + i)})
		finishes = append(finishes, finish)
	}
	b.awaitShare("eth1", "eth0", 0.5)
	// The flows that are on the primary end, so one of the others must come over.
	var onPrimary []int
	b.await(func() error {
		onPrimary = nil
		var before [4][2]int
		for i := range before {
			before[i] = [2]int{port.count(toTCPPort(uint16(7000 + i))), primary.count(toTCPPort(uint16(7000 + i)))}
		}
		b.shareOn("a", "eth1", "eth0")
		for i := range before {
			moved := port.count(toTCPPort(uint16(7000+i))) - before[i][0]
			stayed := primary.count(toTCPPort(uint16(7000+i))) - before[i][1]
			// A moved flow's checks still take the primary.
			if 10*min(moved, stayed) >= max(moved, stayed) {
				return errorIf(true, "flow %d sent %d packets by the port and %d by the primary", i, moved, stayed)
			}
			if stayed > moved {
				onPrimary = append(onPrimary, i)
			}
		}
		return errorIf(len(onPrimary) != 2, "the flows %v are on the primary", onPrimary)
	})
	for _, i := range onPrimary {
		finishes[i]()
	}
	b.awaitShare("eth1", "eth0", 0.5)
}

func TestBalanceUsesASlowerPort(t *testing.T) {
	b := up(t, cable, mode("balance"), rates(testRate, testRate/2))
	for range 3 {
		b.send("a", "b")
	}
	b.awaitShare("eth1", "eth0", 1.0/3)
	b.awaitHealthy("a")
}

func TestOneConnectionIsStripedBySpeed(t *testing.T) {
	b := up(t, cable, mode("stripe"), twoPorts, rates(testRate/2, testRate/4))
	b.nft("b", strictFirewall)
	b.transfer(lab.Route{From: "a", To: "b", Addr: b.Addr6("b"), Port: 7000})
	b.awaitShare("eth1", "eth0", 1.0/3)
	b.awaitShare("eth2", "eth0", 2.0/3)
	b.awaitReason("a", "striped")
	b.fault("silent", "a/eth2")
	b.awaitOn("a", "eth0", "eth2")
	b.awaitShare("eth1", "eth0", 1.0/3)
	must(t, b.Repair())
	b.awaitShare("eth2", "eth0", 2.0/3)
}

func TestUDPIsNeverStriped(t *testing.T) {
	b := up(t, cable, mode("stripe"))
	b.datagrams(netip.AddrPortFrom(b.Addr("b"), 7000), 1400, nil)
	b.awaitMoved("a")
	primary := b.capture(lab.Network, "a-eth0", 64)
	b.awaitMoved("a")
	if primary.count(ipv4Protocol(unix.IPPROTO_UDP)) > 400 {
		t.Error("datagrams took both links")
	}
	b.awaitPrinted("a", "flows", "not striped: UDP")
}

func TestAMuchLongerPortStopsStriping(t *testing.T) {
	b := up(t, cable, mode("stripe"), func(o *lab.Options) { o.Ports[0].Delay = 60 * time.Millisecond })
	b.send("a", "b")
	b.awaitWarning("a", health.StripeStopped)
	b.awaitUnmoved("a")
	b.awaitPrinted("a", "status", "delays of the links differ")
}

func TestLossStopsStriping(t *testing.T) {
	b := upAlone(t, cable, mode("stripe"), func(o *lab.Options) {
		// The port's delay is read from probes, which a busy machine makes late.
		o.Primary.Loss, o.Primary.Delay, o.Ports[0].Delay = 0.02, 5*time.Millisecond, 4*time.Millisecond
	})
	b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
	b.awaitPrinted("a", "status", string(health.StripeStopped), "together, and one of them")
	b.awaitMoved("a")
}

func TestAPathThatProbesLikeButTransfersDoNotIsLeft(t *testing.T) {
	for name, test := range map[string]struct {
		port    lab.Link
		prepare string
	}{
		// A longer path is tried only if it is also faster.
		"a light loss": {lab.Link{Rate: 2 * testRate, Loss: 0.003, Delay: 10 * time.Millisecond}, "true"},
		"a long delay": {
			lab.Link{Rate: 2 * testRate, Delay: 200 * time.Millisecond}, "sysctl -w net.ipv4.tcp_wmem='4096 16384 1000000'",
		},
		"a slow hop": {lab.Link{Rate: testRate}, "tc qdisc replace dev eth1 root tbf rate 30mbit burst 64k latency 20ms"},
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable, func(o *lab.Options) { o.Ports[0] = test.port })
			b.sh("a", "%s", test.prepare)
			b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
			b.awaitWarning("a", health.PathWorse)
			b.awaitReason("a", "path_worse")
			b.awaitUnmoved("a")
		})
	}
}

func TestHeadroom(t *testing.T) {
	for name, prepare := range map[string]string{
		"beneath a rate limit": "true", "on a plain interface": "tc qdisc del dev eth0 root",
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable, mode("balance"), idle("a"))
			b.sh("a", "%s", prepare)
			before := b.sh("a", "tc qdisc show dev eth0 root")
			b.start("a", "--headroom", "50%")
			for range 3 {
				b.send("a", "b")
			}
			b.awaitShare("eth0", "eth1", 1.0/3)
			b.fault("kill", "a")
			b.wantUnmoved("a")
			b.start("a")
			left := b.sh("a", "tc qdisc show dev eth0")
			if strings.Contains(left, "htb") {
				t.Errorf("a crash's qdisc is still there: %s", left)
			}
			b.restart("a", "--headroom", "10%")
			must(t, b.StopDaemon("a"))
			b.wantUnmoved("a")
			after := b.sh("a", "tc qdisc show dev eth0")
			if !strings.HasPrefix(after, before) || strings.Contains(after, "htb") {
				t.Errorf("the qdisc was %q, and now is %q", before, after)
			}
			b.sh("a", "tc qdisc replace dev eth0 root handle 7: htb")
			b.try("a", append(b.DaemonArgs("a"), "--headroom", "10%")...).wantRefusal(t, 1, "--headroom", "someone else")
		})
	}
}

func TestLabLinksHaveDelayAndLoss(t *testing.T) {
	b := up(t, cable, idle("a", "b"), func(o *lab.Options) {
		o.Primary = lab.Link{Rate: fabric.Gbit, Delay: 4 * time.Millisecond, Loss: 0.1}
	})
	b.sh("a", "ping -c 1 -w 30 b")
	trips, err := b.Ping(bounded(t), "a", "b", 100, time.Millisecond)
	must(t, err)
	for _, trip := range trips {
		if trip < 4*time.Millisecond {
			t.Fatalf("a round trip took only %v", trip)
		}
	}
	if len(trips) > 96 || len(trips) < 55 {
		t.Errorf("%d of 100 pings came back, with 10%% lost each way", len(trips))
	}
}
