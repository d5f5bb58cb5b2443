package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/agent/core"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func guests(kind lab.GuestKind) option {
	return func(o *lab.Options) { o.Guests, o.GuestKind = 1, kind }
}

// wantMoved sends from one node to another until that has moved, and checks what has arrived.
func (b *testbed) wantMoved(host string, route lab.Route) {
	b.t.Helper()
	_, finish := b.transfer(route)
	b.awaitMoved(host)
	finish()
}

func (b *testbed) macOf(node string) string {
	return strings.TrimSpace(b.sh(node, "cat /sys/class/net/eth0/address"))
}

func TestGuestsMoveWithNoSettings(t *testing.T) {
	t.Parallel()
	for _, kind := range []lab.GuestKind{lab.Bridged, lab.Macvlan, lab.Routed} {
		t.Run(string(kind), func(t *testing.T) {
			b := up(t, noAgents, guests(kind))
			b.startPlain("a", "b")
			b.wantMoved("a", lab.Route{From: "a-1", To: "b"})
			b.wantMoved("a", lab.Route{From: "a", To: "b-1"})
			if kind != lab.Routed {
				b.wantMoved("b", lab.Route{From: "b-1", To: "a-1", Addr: b.Addr6("a-1")})
			}
			b.send("a-1", "b-1")
			b.awaitMoved("a")
			b.await(func() error { return errorIf(b.status("b").Paths[0].SentPackets < 100, "no replies follow") })
			guestName := "veth-a-1"
			if kind == lab.Macvlan {
				guestName = b.macOf("a-1")
			}
			b.awaitPrinted("a", "flows", guestName)
			if kind == lab.Bridged {
				b.awaitPrinted("b", "flows", "ARRIVING", "veth-b-1")
				b.awaitPrinted("b", "status", "GUEST", "veth-b-1", b.macOf("b-1"))
			}
			b.awaitHealthy("a")
			b.awaitHealthy("b")
		})
	}
}

// In a container both are veths, and their names may say nothing. The host itself has no address on that LAN.
func TestAnUplinkIsToldFromGuestsByItsFarEnd(t *testing.T) {
	b := up(t, noAgents, guests(lab.Bridged))
	for _, host := range b.HostNames() {
		b.sh(host, "ip link set eth0 name lan; ip address flush dev br0 scope global")
	}
	b.startPlain("a", "b")
	b.send("a-1", "b-1")
	b.awaitOn("a", "eth1", "lan")
	b.awaitHealthy("a")
}

func TestAControllerOrdersCircuitsForGuests(t *testing.T) {
	t.Parallel()
	for _, kind := range []lab.GuestKind{lab.Bridged, lab.Routed} {
		t.Run(string(kind), func(t *testing.T) {
			b := up(t, guests(kind))
			b.send("a-1", "c-1")
			b.awaitMoved("a")
			b.awaitCircuits(fabric.Circuit{A: 1, B: 3})
		})
	}
}

// behindFirewall puts the bridge of Proxmox's firewall between a guest and br0.
const behindFirewall = `ip link add fwbr100i0 up type bridge; ip link set veth-$HOST-1 name veth100i0 master fwbr100i0
	ip link add fwln100i0 up master fwbr100i0 type veth peer name fwpr100p0; ip link set fwpr100p0 master br0 up`

func TestAGuestsFirewallAndRateLimitHold(t *testing.T) {
	b := up(t, cable, guests(lab.Bridged))
	for _, host := range b.HostNames() {
		b.sh(host, "HOST=%s; %s", host, behindFirewall)
	}
	b.sh("b", "sysctl -w net.bridge.bridge-nf-call-iptables=1; "+
		"tc qdisc add dev veth100i0 root tbf rate 40mbit burst 64k latency 20ms")
	b.nft("b", `table ip t { chain c { type filter hook forward priority 0; policy drop
		ct state established accept; tcp dport 7000 tcp flags syn ct state new accept; udp dport 9998 accept; } }`)
	limited, finish := b.transfer(lab.Route{From: "a-1", To: "b-1", Port: 7000})
	b.awaitMoved("a")
	b.awaitPrinted("a", "flows", "guest 100")
	b.wantAtMost(40*fabric.Mbit, limited)
	finish()

	port := b.capture(lab.Switch, "a-eth1", 64)
	forbidden := b.datagramsBetween("a-1", "b-1", 0, netip.AddrPortFrom(b.Addr("b-1"), 9999), 1400, nil)
	allowed := b.datagramsBetween("a-1", "b-1", 0, netip.AddrPortFrom(b.Addr("b-1"), 9998), 1400, nil)
	b.await(func() error { return errorIf(port.count(toUDPPort(9998)) < 500, "the allowed stream does not move") })
	if forbidden.received.Load() > 0 || allowed.received.Load() < 400 {
		t.Errorf("%d forbidden datagrams arrived, and %d allowed ones", forbidden.received.Load(), allowed.received.Load())
	}
}

// The switch knows where the victim lives, as one with port security does.
func TestAGuestThatTakesAnothersAddressGetsNoneOfItsTraffic(t *testing.T) {
	b := up(t, secondSwitch, guests(lab.Bridged))
	victim := b.macOf("b-1")
	b.sh(lab.Network, "bridge fdb replace %s dev b-eth0 master static sticky", victim)
	b.nft(lab.Network, fmt.Sprintf(
		"table bridge t { chain c { type filter hook prerouting priority 0; iifname c-eth0 ether saddr %s drop; } }", victim))
	transfer, _ := b.transfer(lab.Route{From: "a-1", To: "b-1"})
	b.awaitMoved("a")
	stolen := b.capture("c-1", "eth0", 64)
	b.sh("c-1", "ip link set eth0 address %s; ip address add %v/32 dev eth0; ping -c 1 -W 0.2 %v || true",
		victim, b.Addr("b-1"), b.Addr("a-1"))
	b.awaitPrinted("c", "status", victim)
	before := transfer.Received()
	b.await(func() error { return errorIf(transfer.Received() < before+32<<20, "the transfer is stuck") })
	count := stolen.count(toTCPPort(transfer.Port()))
	if count > 0 {
		t.Errorf("the impostor got %d packets", count)
	}
	b.awaitMoved("a")
}

func TestAGuestMigratesInMidTransfer(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ from, to, sendingHost, receivingPort string }{
		"the receiver": {"a-1", "b-1", "a", "c-eth1"},
		"the sender":   {"b-1", "a-1", "c", "a-eth1"},
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, secondSwitch, guests(lab.Bridged))
			b.send(test.from, test.to)
			b.awaitMoved(test.from[:1])
			must(t, b.Migrate("b-1", "b", "c"))
			// A frame in the guest's name would make the switch look for it at its old host.
			b.nft(lab.Network, fmt.Sprintf(`table bridge t { chain c { type filter hook prerouting priority 0
				iifname b-eth0 ether saddr %s counter; } }`, b.macOf("b-1")))
			b.awaitMoved(test.sendingHost)
			b.awaitOn(lab.Switch, test.receivingPort, "b-eth1")
			b.awaitHealthy("b")
			rules := b.sh(lab.Network, "nft list ruleset")
			if !strings.Contains(rules, "packets 0 ") {
				t.Errorf("the old host still sends for the guest: %s", rules)
			}
		})
	}
}

// Nothing tells the old host: a macvlan has no interface there, and this one sends no broadcast.
func TestAGuestThatLeavesWithoutAWordIsLeftAloneAndFoundWhenItReturns(t *testing.T) {
	b := up(t, secondSwitch, guests(lab.Macvlan), agentArgs("--elephant-hold", "1m"))
	mac, far := b.macOf("b-1"), netip.AddrPortFrom(b.Addr("a-1"), 9999)
	stream := b.datagramsBetween("b-1", "a-1", 0, far, 1400, nil)
	b.awaitReason("b", "moved")
	b.sh("b-1", "tc qdisc add dev eth0 root pfifo limit 0")
	b.sh("c-1", "sysctl -w net.ipv6.conf.eth0.disable_ipv6=1; ip link set eth0 address %s; "+
		"ip neighbour add %v dev eth0 lladdr %s", mac, far.Addr(), b.macOf("a-1"))
	b.nft(lab.Network, fmt.Sprintf(
		"table bridge t { chain c { type filter hook prerouting priority 0; iifname b-eth0 ether saddr %s counter; } }", mac))
	b.sh("c-1", "ping -c 1 -W 0.1 %v || true", far.Addr())
	b.awaitPrinted("c", "status", mac)
	b.awaitReason("b", "checking")
	rules := b.sh(lab.Network, "nft list ruleset")
	if !strings.Contains(rules, "packets 0 ") {
		t.Errorf("the old host still sends for the guest: %s", rules)
	}

	b.sh("c-1", "ip link set eth0 down")
	b.sh("b-1", "tc qdisc del dev eth0 root")
	b.awaitReason("b", "moved")
	stream.stop <- struct{}{}
	b.wantMoved("a", lab.Route{From: "a-1", To: "b-1"})
}

// The host's own interface has the usual MTU, and says nothing of the guests'.
func TestJumboGuestsMoveOnceThePortCanCarryThem(t *testing.T) {
	b := up(t, noAgents, guests(lab.Bridged))
	for _, host := range b.HostNames() {
		b.sh(lab.Network, "ip link set %s-eth0 mtu 9000", host)
		b.sh(lab.Switch, "ip link set %s-eth1 mtu 9000", host)
		b.sh(host, `ip link set eth0 mtu 9000; ip link set veth-%s-1 mtu 9000; ip address flush dev br0 scope global
			ip link add own link br0 mtu 1500 up type macvlan; ip address add %v/24 dev own`, host, b.Addr(host))
		b.sh(host+"-1", "ip link set eth0 mtu 9000")
	}
	b.startPlain("a", "b")
	b.send("a-1", "b-1")
	b.awaitReason("a", "port_mtu")
	for _, host := range b.HostNames() {
		b.sh(host, "ip link set eth1 mtu 9000")
	}
	b.awaitMoved("a")
}

func TestAPrimaryWithAGuestsNameOutlastsManyGuests(t *testing.T) {
	b := up(t, noAgents)
	b.sh("a", "ip link set eth0 name veth0")
	b.startPlain("a", "b")
	b.sh("a", "for i in $(seq 40); do echo tuntap add tap$i mode tap; done | ip -batch -; "+
		"ip address add 192.0.2.1/24 dev veth0")
	b.awaitPrinted("b", "status", "192.0.2.1")
	b.send("a", "b")
	b.awaitOn("a", "eth1", "veth0")
}

func TestAMigratedGuestIsForgottenEvenIfItsInterfaceStays(t *testing.T) {
	b := up(t, secondSwitch, guests(lab.Bridged), idle("c"))
	mac := b.macOf("b-1")
	b.datagramsBetween("a-1", "b-1", 0, netip.AddrPortFrom(b.Addr("b-1"), 9999), 1400, nil)
	b.awaitReason("a", "moved")
	// As with QEMU, the old guest is only frozen, and the new one announces itself.
	b.sh("b-1", "tc qdisc add dev eth0 root pfifo limit 0")
	b.sh("c-1", "ip link set eth0 address %s; ip address add %v/32 dev eth0; ping -c 1 -W 0.1 198.18.9.9 || true",
		mac, b.Addr("b-1"))
	b.awaitReason("a", "no_path")
	arriving := b.capture("c-1", "eth0", 64)
	b.await(func() error {
		return errorIf(arriving.count(toUDPPort(9999)) < 100, "the stream does not reach the guest")
	})
	guests := b.status("b").Guests
	if len(guests) > 0 {
		t.Errorf("b still has %+v", guests)
	}
}

func TestRulesAndFlowsSeeInsideAnOverlay(t *testing.T) {
	b := up(t, noAgents)
	// With one source port, all inner flows share one outer flow.
	wantInnerFlowsSeen(b, "vxlan id 7 dstport 4790 srcport 5000 5001 local 198.18.0.$N remote 198.18.0.$FAR", 34+8+8)
}

// wantInnerFlowsSeen takes the kind of a tunnel, and where the inner frame starts in its packets.
func wantInnerFlowsSeen(b *testbed, tunnel string, inner int) {
	rules := b.write("rules.yaml", "rules: [{match: {dst_port: 7001}, move: never}]")
	for i, host := range b.HostNames() {
		b.sh(host, "N=%d FAR=%d; ip link add overlay up mtu 1400 type %s; ip address add 198.19.0.$N/24 dev overlay",
			1+i, 2-i, tunnel)
		b.start(host, "--config", rules)
	}
	far := netip.MustParseAddr("198.19.0.2")
	port := b.capture(lab.Switch, "a-eth1", 128)
	b.transfer(lab.Route{From: "a", To: "b", Addr: far, Port: 7000, Pacing: 15 * fabric.Mbit})
	b.awaitMoved("a")
	b.awaitPrinted("a", "flows", "> 198.19.0.2:7000 in a tunnel to 198.18.0.2")

	forbidden, _ := b.transfer(lab.Route{From: "a", To: "b", Addr: far, Port: 7001})
	b.awaitPrinted("a", "flows", "> 198.19.0.2:7001 in a tunnel", "rule 1 says `move: never`")
	b.await(func() error { return errorIf(forbidden.Received() < 2<<20, "the transfer is stuck") })
	inside := func(number uint16) int {
		return port.count(func(frame []byte) bool { return len(frame) > inner && toTCPPort(number)(frame[inner:]) })
	}
	if inside(7001) > 0 || inside(7000) == 0 {
		b.t.Errorf("%d forbidden packets crossed the port, and %d allowed ones", inside(7001), inside(7000))
	}
}

// Host a sends to d by way of a router's floating address, which b and c share.
func TestAFloatingAddressFailsOverInMidTransfer(t *testing.T) {
	t.Parallel()
	for name, virtualMAC := range map[string]bool{"with the host's MAC": false, "with a virtual MAC": true} {
		t.Run(name, func(t *testing.T) {
			b := up(t, secondSwitch)
			testenv.NeedPrograms(t, "keepalived")
			failOver, err := b.FloatingRouter(bounded(t), virtualMAC)
			must(t, err)
			b.transfer(lab.BehindRouters)
			b.awaitMoved("a")
			b.awaitOn(lab.Switch, "b-eth1", "c-eth1")
			failOver()
			b.awaitOn(lab.Switch, "c-eth1", "b-eth1")
			b.awaitMoved("a")
			b.awaitHealthy("a")
		})
	}
}

// With this many interfaces, notices about guests cause no survey.
func TestAmongManyGuestsThoseThatGoAreForgottenAndPoliciesAreStillNoticed(t *testing.T) {
	const count = 40
	b := up(t, cable, guests(lab.Bridged))
	crowd, err := b.AddCrowd("a", "b", count)
	must(t, err)
	b.send("a-1", "b-1")
	ctx, stop := context.WithCancel(t.Context())
	churned := make(chan error)
	go func() {
		_, err := crowd.Churn(ctx, 10)
		churned <- err
	}()
	b.awaitPrinted("a", "status --json", "veth10050")
	stop()
	must(t, <-churned)
	b.await(func() error {
		known := b.status("a").Guests
		return errorIf(len(known) > count+1 ||
			slices.ContainsFunc(known, func(g core.GuestStatus) bool { return g.Interface == "" }), "a knows %+v", known)
	})
	b.awaitMoved("a")
	b.sh("a", "tc qdisc replace dev eth0 root handle 2: htb; tc class add dev eth0 parent 2: classid 2:1 htb rate 1mbit")
	b.awaitReason("a", "traffic_classes")
}

func TestAHostWithAllTheAddressesThatItCanHave(t *testing.T) {
	b := up(t, cable)
	b.sh("b", "for i in $(seq 4094); do echo address add 10.0.$((i/256)).$((i%%256))/32 dev eth0; done | ip -batch -")
	b.await(func() error {
		peers := b.status("a").Peers
		return errorIf(len(peers) == 0 || len(peers[0].Prefixes) != fabric.MaxEndpoints, "a does not know them all")
	})
	b.awaitHealthy("b")
}
