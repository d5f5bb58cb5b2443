package e2e

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func (b *testbed) setRules(text string) {
	b.t.Helper()
	must(b.t, b.SetRules(bounded(b.t), "a", text))
}

// marked selects the frames to a TCP or UDP port whose DSCP and ECN bits make this byte.
func marked(port uint16, tos byte) func([]byte) bool {
	return func(frame []byte) bool {
		if len(frame) >= 58 && binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IPV6 {
			return binary.BigEndian.Uint16(frame[56:]) == port && frame[14]<<4|frame[15]>>4 == tos
		}
		return len(frame) >= 38 && binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IP &&
			binary.BigEndian.Uint16(frame[36:]) == port && frame[15] == tos
	}
}

func (b *testbed) awaitMarked(wire *capture, port uint16, tos byte) {
	b.t.Helper()
	before := wire.count(marked(port, tos))
	b.await(func() error {
		return errorIf(wire.count(marked(port, tos)) < before+20, "nothing arrives at port %d with %#x", port, tos)
	})
}

func TestMarksArriveWithTheirECNBits(t *testing.T) {
	b := up(t, noAgents)
	before, wire := b.settledState("a"), b.capture("b", "eth0", 64)
	b.setRules("rules:\n- {match: {dst_port: 7000}, class: scavenge}\n" +
		"- {match: {dst_port: 7001-7002}, class: scavenge, mark: le}\n")
	must(t, b.SetSysctl("a", "net.ipv4.tcp_ecn", "1"))
	const ect0 = 2
	for port, addr := range map[uint16]netip.Addr{7000: b.Addr("b"), 7001: b.Addr6("b"), 7003: b.Addr("b")} {
		b.transfer(lab.Route{From: "a", To: "b", Addr: addr, Port: port, Congestion: "cubic"})
	}
	b.datagrams(netip.AddrPortFrom(b.Addr("b"), 7002), 1000, nil)
	for port, tos := range map[uint16]byte{7000: 8<<2 | ect0, 7001: 1<<2 | ect0, 7002: 1 << 2, 7003: ect0} {
		b.awaitMarked(wire, port, tos)
	}
	unmarked := wire.count(marked(7000, 0)) + wire.count(marked(7000, ect0))
	if unmarked > 0 || strings.Contains(b.sh("a", "tc qdisc"), "htb") {
		t.Errorf("%d packets were not marked, or marking added a qdisc", unmarked)
	}
	b.awaitHealthy("a")
	must(t, b.SetSysctl("a", "net.ipv4.tcp_ecn", "2"))
	must(t, b.StopDaemon("a"))
	if b.hostState("a") != before {
		t.Error("the host is not as it was")
	}
}

func TestARuleForElephantsSparesSmallFlows(t *testing.T) {
	b := up(t, noAgents)
	wire := b.capture("b", "eth0", 64)
	b.setRules("rules: [{match: {elephant: true}, class: scavenge}]")
	b.transfer(lab.Route{From: "a", To: "b", Port: 7000})
	b.trickle("a", "b", 7001)
	b.awaitMarked(wire, 7000, 8<<2)
	b.awaitMarked(wire, 7001, 0)
	if wire.count(marked(7001, 8<<2)) > 0 {
		t.Error("the trickle was marked")
	}
	b.awaitPrinted("a", "flows", "eth0 (scavenge)")
}

// awaitPart waits until the first of some transfers gets a part of what all get.
func (b *testbed) awaitPart(least, most float64, transfers ...*lab.Transfer) {
	b.t.Helper()
	b.await(func() error {
		rates, sum := lab.Rates(bounded(b.t), time.Second, transfers...), 0.0
		for _, rate := range rates {
			sum += float64(rate)
		}
		part := float64(rates[0]) / sum
		return errorIf(!(part >= least && part <= most), "the rates are %v", rates)
	})
}

func TestClassesAreEnforcedAndReloaded(t *testing.T) {
	b := up(t, noAgents)
	const rule = "shape: true\nrules: [{match: {dst_port: 7000}, %s}]\n"
	b.setRules(fmt.Sprintf(rule, "class: scavenge"))
	routes := []lab.Route{{From: "a", To: "b", Port: 7000}, {From: "a", To: "b"}, {From: "a", To: "b"}}
	transfers, finish, err := b.StartTransfers(bounded(t), routes...)
	must(t, err)
	b.awaitPart(0.004, 0.03, transfers...)
	b.setRules(fmt.Sprintf(rule, "class: reserve, rate: 140mbit"))
	b.awaitPart(0.67, 0.73, transfers...)
	b.awaitPrinted("a", "status", "reserve (rule 1)", "140 Mb/s")

	for text, want := range map[string]string{
		fmt.Sprintf(rule, "class: reserve, rate: 197mbit"): "add up to 197 Mb/s",
		"rules: [{class: best}]":                           "a.yaml:1",
		"":                                                 "is empty",
	} {
		b.setRules(text)
		b.awaitWarning("a", health.ReloadFailed)
		b.awaitPrinted("a", "status", want)
		b.awaitPart(0.67, 0.73, transfers...)
	}
	b.setRules("scavenger_floor: 10%\n" + fmt.Sprintf(rule, "class: scavenge"))
	b.awaitPart(0.08, 0.13, transfers...)
	b.awaitHealthy("a")
	b.setRules("rules: [{class: reserve, rate: 1mbit}, {match: {dst_port: 22}, move: never}]")
	b.awaitWarning("a", health.NotShaped)
	b.awaitWarning("a", health.RuleHidden)
	b.await(func() error {
		return errorIf(strings.Contains(b.sh("a", "tc qdisc"), "htb"), "the shaper is still there")
	})
	must(t, finish())
}

func TestWhatAProgramMarksYieldsToo(t *testing.T) {
	b := up(t, noAgents)
	b.setRules("shape: true")
	b.serveIperf3("b")
	b.background("a", "iperf3", "-c", "b", "-t", "600", "-S", "4")
	b.shareOn("a", "eth0", "eth1")
	normal, _ := b.transfer(lab.Route{From: "a", To: "b"})
	b.await(func() error {
		var got uint64
		sent := b.sentBy("a", []string{"eth0"}, func() {
			before := normal.Received()
			time.Sleep(time.Second)
			got = normal.Received() - before
		})
		return errorIf(float64(got) < 0.93*float64(sent[0]), "the normal flow has %d of %d bytes", got, sent[0])
	})
}

func TestAMulticastGroupIsPacedAndNeverMoved(t *testing.T) {
	b := up(t, cable, idle("a"))
	b.sh("a", "ip route add 239.0.0.0/8 dev eth0")
	b.start("a", "--config",
		b.write("agent.yaml", "shape: true\nrules: [{match: {dst: 239.1.1.1}, class: reserve, rate: 20mbit, ceil: 20mbit}]"))
	b.background("a", "bash", "-c", "while :; do dd if=/dev/zero bs=1400 count=100000 >/dev/udp/239.1.1.1/5000; done")
	b.awaitReason("a", "forbidden_by_rule")
	started := time.Now()
	sent := b.sentBy("a", []string{"eth0"}, func() { b.wantUnmoved("a") })
	rate := fabric.RateOf(sent[0], time.Since(started))
	if rate > 21*fabric.Mbit {
		t.Errorf("the group got %v", rate)
	}
}

func TestShapingLeavesTheHostAsItWas(t *testing.T) {
	b := up(t, noAgents)
	b.sh("a", "tc qdisc del dev eth0 root")
	before := b.sh("a", "tc qdisc")
	for _, end := range []func(){func() { must(t, b.StopDaemon("a")) }, func() {
		b.fault("kill", "a")
		b.setRules("rules: []")
		must(t, b.StopDaemon("a"))
	}} {
		b.setRules("shape: true\nheadroom: 5%")
		if !strings.Contains(b.sh("a", "tc qdisc"), "htb") {
			t.Fatal("nothing is shaped")
		}
		end()
		if b.sh("a", "tc qdisc") != before {
			t.Errorf("the qdiscs are %s", b.sh("a", "tc qdisc"))
		}
	}
	b.sh("a", "tc qdisc add dev eth0 root handle 7: htb")
	const overbooked = "speed: {eth0: 1gbit}\nrules: [{class: reserve, rate: 600mbit}, {class: reserve, rate: 500mbit}]"
	for text, want := range map[string]string{
		"shape: true": "someone else",
		"rules: [{match: {elephant: false}, class: scavenge}]": "could mean",
		overbooked:                  "add up to 1.1 Gb/s",
		"rules: [{class: reserve}]": "needs a `rate`",
		"rules: [{class: reserve, rate: 2mbit, ceil: 1mbit}]":  "below the rate",
		"rules: [{class: scavenge, mark: ef}]":                 "cs1 or le",
		"rules: [{class: reserve, rate: 1mbit, move: always}]": "never move",
	} {
		b.try("a", "lightpath", "agent", "--config", b.write("bad.yaml", text)).wantRefusal(t, 1, "bad.yaml:", want)
	}
}

func TestAShaperThatACrashLeftLimitsNothing(t *testing.T) {
	b := up(t, noAgents)
	b.setRules("shape: true\nspeed: {eth0: 10mbit}")
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	rate := func() fabric.Rate { return lab.Rates(bounded(t), time.Second, transfer)[0] }
	b.await(func() error { return errorIf(rate() > 10*fabric.Mbit, "nothing is shaped") })
	b.fault("kill", "a")
	b.await(func() error { return errorIf(rate() < 50*fabric.Mbit, "the shaper still limits") })
}

func TestARateLimitKeepsItsQueue(t *testing.T) {
	b := up(t, noAgents)
	b.sh("a", "tc qdisc replace dev eth0 root handle 1: "+
		"tbf rate 100mbit burst 640k limit 777000 peakrate 200mbit mtu 3000")
	before := b.sh("a", "tc qdisc show dev eth0")
	for range 2 {
		b.setRules("shape: true")
		must(t, b.StopDaemon("a"))
		after := b.sh("a", "tc qdisc show dev eth0")
		if !containsAll(after, []string{before, "bfifo 4c51: parent 1:1 limit 777000b"}) {
			t.Errorf("before: %safter: %s", before, after)
		}
	}
	b.sh("a", "tc qdisc replace dev eth0 parent 1:1 handle 10: bfifo limit 5mb")
	b.try("a", "lightpath", "agent", "--config", b.Path("a.yaml")).wantRefusal(t, 1, "someone else")
}

func quiet(string, string) {}

func TestTheScavengerDemo(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	got, err := demo.PerformScavenger(bounded(t), program, quiet)
	must(t, err)
	if got.Senders[0].After == 0 || got.Senders[0].After > got.Senders[1].After/2 {
		t.Errorf("got %+v", got)
	}
}

func TestTheWANDemo(t *testing.T) {
	testenv.NeedRoot(t)
	got, err := demo.PerformWAN(bounded(t), program, quiet)
	must(t, err)
	if got.Senders[0].After <= got.Senders[0].Before || got.Assumption == "" {
		t.Errorf("got %+v", got)
	}
}
