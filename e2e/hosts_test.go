package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// moveAddresses gives a host's addresses to an interface that the commands have made.
func (b *testbed) moveAddresses(host, name, commands string) {
	b.t.Helper()
	b.sh(host, "ip address flush dev eth0; %s; ip address add %v/24 dev %s; ip link set %[3]s up",
		commands, b.Addr(host), name)
}

func TestThePrimaryIsABridge(t *testing.T) {
	b := up(t, cable, idle("a", "b"))
	for _, host := range b.HostNames() {
		b.moveAddresses(host, "br0", `ip link add br0 type bridge; ip link set eth0 master br0
			ip tuntap add guest0 mode tap; ip link set guest0 master br0 up`)
		b.start(host)
	}
	b.send("a", "b")
	b.awaitMoved("a")
	primary := b.status("a").Primaries[0]
	if primary.Name != "br0" || primary.Speed != testRate {
		t.Errorf("the primary is %+v, want br0 with its uplink's speed", primary)
	}
	b.awaitHealthy("a")
}

func TestThePrimaryIsAMacvlan(t *testing.T) {
	b := up(t, cable)
	for _, host := range b.HostNames() {
		b.moveAddresses(host, "mv0", "ip link add mv0 link eth0 type macvlan")
	}
	b.send("a", "b")
	b.awaitMoved("a")
	b.fault("silent", "a")
	b.awaitUnmoved("a")
}

func TestTwoPrimaries(t *testing.T) {
	b := up(t, cable, twoPorts, idle("a", "b"))
	for i, host := range b.HostNames() {
		b.sh(host, "ip address add 198.19.0.%d/24 dev eth2; ip link set eth2 up", i+1)
		b.startAgentAs(host, "--port", "eth1")
	}
	finish := b.send("a", "b")
	b.awaitMoved("a")
	finish()
	b.transfer(lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2")})
	b.awaitOn("a", "eth1", "eth2")
	b.fault("silent", "a")
	b.awaitOn("a", "eth2", "eth1")
}

// Host c stands for a container on a.
func TestAContainerBehindNAT(t *testing.T) {
	b := up(t, secondSwitch, idle("c"))
	b.sh("c", "ip address flush dev eth0; ip link set eth0 down")
	b.sh("a", `ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
		ip link add inner master docker0 up type veth peer name outer netns %s; echo 1 >/proc/sys/net/ipv4/ip_forward`,
		b.Namespace("c"))
	b.sh("c", "ip address add 172.17.0.2/16 dev outer; ip link set outer up; ip route add 198.18.0.0/24 via 172.17.0.1")
	b.nft("a", "table ip nat { chain out { type nat hook postrouting priority srcnat; "+
		"ip saddr 172.17.0.0/16 oifname eth0 masquerade; } }")
	b.send("c", "b")
	b.awaitMoved("a")
	b.fault("silent", "a")
	b.awaitUnmoved("a")
	must(t, b.Repair())
	b.awaitMoved("a")
}

func TestAddressesChangeWhileRunning(t *testing.T) {
	b := up(t, cable)
	b.sh("b", "ip address add 198.18.0.102/24 dev eth0")
	_, finish := b.transfer(lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.18.0.102")})
	b.awaitMoved("a")
	for i, change := range []struct{ host, name string }{{"a", "eth1"}, {"b", "eth1"}, {"a", "eth0"}, {"b", "eth0"}} {
		// Without the notice, the neighbour's ARP entry would be stale with or without Lightpath.
		b.sh(change.host, "echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify; ip link set %s address 02:00:00:00:00:0%d",
			change.name, i+1)
		b.awaitMoved("a")
	}
	finish()
	b.sh("b", "ip address del 198.18.0.102/24 dev eth0")
	b.await(func() error {
		peers := fmt.Sprint(b.status("a").Peers)
		return errorIf(strings.Contains(peers, "198.18.0.102") || !strings.Contains(peers, "198.18.0.2"),
			"the peers are %s", peers)
	})
}

func TestMTUsChangeWhileRunning(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	b.sh("b", "ip link set eth1 mtu 1400")
	b.awaitWarning("a", health.PortMTU)
	b.awaitWarning("b", health.PortMTU)
	b.awaitReason("a", string(health.PortMTU))
	b.wantUnmoved("a")
	b.sh("b", "ip link set eth1 mtu 1500")
	b.awaitMoved("a")

	jumbo := func(node, name string) { b.sh(node, "ip link set %s mtu 9000", name) }
	for _, host := range b.HostNames() {
		jumbo(lab.Network, host+"-eth0")
		jumbo(host, "eth0")
	}
	b.send("a", "b")
	b.awaitUnmoved("a")
	jumbo("a", "eth1")
	jumbo("b", "eth1")
	b.awaitWarning("a", health.FullSizeLost)
	b.wantUnmoved("a")
	jumbo(lab.Switch, "a-eth1")
	jumbo(lab.Switch, "b-eth1")
	b.awaitMoved("a")
}

func TestAPortKeepsItsOwnTraffic(t *testing.T) {
	b := up(t, cable, rates(testRate/2, testRate))
	b.sh("a", "ip address add 198.19.0.1/24 dev eth1")
	b.sh("b", "ip address add 198.19.0.2/24 dev eth1")
	own, _ := b.transfer(lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2"), Pacing: 20 * fabric.Mbit})
	b.send("a", "b")
	b.awaitMoved("a")
	b.await(func() error { return errorIf(own.Received() < 8<<20, "the port's own transfer is stuck") })
	b.sh("a", "ping -c 1 -w 30 198.19.0.2")

	// Once its own traffic could fill it, the moved transfer makes way, and comes back afterwards.
	_, finish := b.transfer(lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2")})
	b.awaitReason("a", "port_full")
	before := b.traffic("a", "eth0").SentBytes
	b.await(func() error { return errorIf(b.traffic("a", "eth0").SentBytes < before+8<<20, "the primary is idle") })
	finish()
	b.awaitMoved("a")
}

func TestARouteOverThePortIsLeftAlone(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	b.sh("a", "ip route add %v dev eth1", b.Addr("b"))
	b.sh("b", "ip route add %v dev eth1", b.Addr("a"))
	b.awaitWarning("a", health.RoutedOverPort)
	b.awaitWarning("b", health.RoutedOverPort)
	b.awaitMoved("a")
}

func TestAnyOffloadSetting(t *testing.T) {
	b := up(t, cable)
	testenv.NeedPrograms(t, "ethtool")
	b.send("a", "b")
	b.transfer(lab.Route{From: "a", To: "b", Addr: b.Addr6("b")})
	const off, on = "tx off rx off sg off tso off gso off gro off", "tx on rx on sg on tso on gso on gro on"
	for _, setting := range [][4]string{
		{on, off, off, on}, {off, on, on, off}, {on, "tso off", on, on}, {off, off, off, off}, {on, on, on, on},
	} {
		for i, features := range setting {
			b.sh(b.HostNames()[i/2], "ethtool -K eth%d %s", i%2, features)
		}
		b.awaitMoved("a")
	}
	b.wantRightChecksums("b")
}

func (b *testbed) wantRightChecksums(host string) {
	b.t.Helper()
	counters := strings.Join(strings.Fields(b.sh(host, "nstat -asz TcpInCsumErrors")), " ")
	if !strings.Contains(counters, "TcpInCsumErrors 0 ") {
		b.t.Errorf("checksums were wrong: %s", counters)
	}
}

func TestUnusualPacketsArriveIntact(t *testing.T) {
	t.Parallel()
	option := func(level, name int, value string) func(int) error {
		return func(fd int) error { return unix.SetsockoptString(fd, level, name, value) }
	}
	const noOperations, padding = "\x01\x01\x01\x01", "\x00\x00\x01\x04\x00\x00\x00\x00"
	for name, test := range map[string]struct {
		ipv6    bool
		size    int
		prepare func(int) error
	}{
		"IPv4 options":                  {false, 1300, option(unix.IPPROTO_IP, unix.IP_OPTIONS, noOperations)},
		"IPv4 fragments":                {false, 9000, nil},
		"IPv4 fragments with options":   {false, 4000, option(unix.IPPROTO_IP, unix.IP_OPTIONS, noOperations)},
		"IPv6 hop-by-hop header":        {true, 1300, option(unix.IPPROTO_IPV6, unix.IPV6_HOPOPTS, padding)},
		"IPv6 fragments":                {true, 9000, nil},
		"IPv6 fragments with a header ": {true, 4000, option(unix.IPPROTO_IPV6, unix.IPV6_DSTOPTS, padding)},
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable, rates(0, 0))
			b.nft("b", strictFirewall)
			addr := b.Addr("b")
			if test.ipv6 {
				addr = b.Addr6("b")
			}
			b.sh("a", "ping -c 1 -w 30 %v || true", b.Addr6("b"))
			stream := b.datagrams(netip.AddrPortFrom(addr, 7000), test.size, test.prepare)
			b.awaitMoved("a")
			b.try("a", "lightpath", "pause").wantSuccess(t)
			stream.wantAllArrived()
		})
	}
}

func TestASlowerPortIsLeftUnused(t *testing.T) {
	b := up(t, cable, rates(testRate, testRate/2))
	b.send("a", "b")
	b.awaitReason("a", string(health.PortSlower))
	b.awaitWarning("a", health.PortSlower)
	b.wantUnmoved("a")
}

// Host c is a router with a stateful firewall, between a and b.
func TestAPeerBehindAStatefulRouter(t *testing.T) {
	b := up(t, secondSwitch, idle("c"))
	far := netip.MustParseAddr("198.19.0.2")
	b.sh("c", `ip address add 198.19.0.3/24 dev eth0; cd /proc/sys/net/ipv4
		echo 1 >ip_forward; echo 0 >conf/all/send_redirects; echo 0 >conf/eth0/send_redirects`)
	b.nft("c", `table inet host { counter refused {}
		chain forward { type filter hook forward priority filter; policy drop
			ct state established accept; tcp flags syn ct state new accept; counter name refused; } }`)
	b.sh("b", "ip address flush dev eth0; ip address add %v/24 dev eth0; ip route add 198.18.0.0/24 via 198.19.0.3", far)
	b.sh("a", "ip route add 198.19.0.0/24 via %v", b.Addr("c"))
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b", Addr: far})
	b.awaitReason("a", string(health.BehindRouter))
	b.awaitWarning("a", health.BehindRouter)
	b.wantUnmoved("a")

	b.restart("a", "--routed")
	b.awaitMoved("a")
	moved := transfer.Received()
	b.await(func() error { return errorIf(transfer.Received() < moved+64<<20, "still within the router's window") })
	b.fault("silent", "a")
	b.await(func() error { return errorIf(b.nftCounter("c", "refused") < 3, "the router does not object") })
	b.sh("c", "echo 1 >/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal")
	b.awaitUnmoved("a")
}

func TestRules(t *testing.T) {
	b := up(t, cable, idle("a"))
	b.start("a", "--config", b.write("agent.yaml", `
rules:
  - {match: {proto: tcp, dst_port: 7001}, move: never}
  - {match: {dst_port: 7000-7002, dst: 198.18.0.0/24}, move: always}
`))
	_, finish := b.transfer(lab.Route{From: "a", To: "b", Port: 7001})
	b.awaitReason("a", "forbidden_by_rule")
	b.wantUnmoved("a")
	finish()

	port := b.capture(lab.Switch, "a-eth1", 64)
	b.trickle("a", "b", 7002)
	b.trickle("a", "b", 7003)
	b.awaitReason("a", "moved_by_rule")
	b.await(func() error { return errorIf(port.count(toTCPPort(7002)) < 100, "the trickle is not on the port") })
	others := port.count(toTCPPort(7003))
	if others > 0 {
		t.Errorf("%d packets that match no rule went over the port", others)
	}
	b.fault("silent", "a")
	primary := b.capture(lab.Network, "a-eth0", 64)
	b.await(func() error { return errorIf(primary.count(toTCPPort(7002)) < 100, "the trickle is not back") })
}

func TestObserveMovesNothing(t *testing.T) {
	b := up(t, cable, idle("a"))
	b.start("a", "--observe")
	b.send("a", "b")
	b.send("b", "a")
	b.awaitReason("a", "would_move")
	b.awaitPrinted("a", "flows", "would move to eth1")
	b.wantUnmoved("a")
	b.wantUnmoved("b")
}
