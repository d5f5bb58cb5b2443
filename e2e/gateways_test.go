package e2e

import (
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

func sites(t *testing.T) *testbed {
	b := up(t, lab.TwoSites)
	must(t, b.MakeSites())
	return b
}

func TestGatewaysMoveTheFlowsOfHostsThatRunNothing(t *testing.T) {
	t.Parallel()
	for family, name := range []string{"IPv4", "IPv6"} {
		t.Run(name, func(t *testing.T) {
			b := sites(t)
			for _, gateway := range []string{"a", "b"} {
				b.nft(gateway, `table inet t { chain c { type filter hook forward priority 0; policy drop
					fib saddr . iif oif missing drop; ct state established accept; tcp flags syn ct state new accept; }; }`)
			}
			must(t, b.StartGateways(bounded(t)))
			b.transfer(lab.Route{From: "c", To: "d", Addr: lab.Sites[1].Addr(family)})
			b.awaitMoved("a")
			b.awaitHealthy("a")
			for _, fault := range []string{"cut a", "kill a", "kill b"} {
				b.fault(strings.Fields(fault)...)
				b.awaitUnmoved("a")
				must(t, b.Repair())
				b.awaitMoved("a")
			}
		})
	}
}

func TestAGatewayThatIsTheNextHopNeedsNoSettings(t *testing.T) {
	b := sites(t)
	b.start("a")
	b.start("b")
	b.transfer(lab.Route{From: "c", To: "d", Addr: lab.Sites[1].Addr(0)})
	b.awaitMoved("a")
	must(t, b.SetSysctl("d", "net.ipv4.ip_forward", "0"))
	b.start("d", "--advertise", "192.0.2.0/24")
	b.awaitWarning("d", health.NotForwarding)
}

func TestATunnelIsAPort(t *testing.T) {
	b := up(t, noAgents, func(o *lab.Options) {
		o.Primary.Delay, o.Ports[0].Delay = 100*time.Millisecond, 100*time.Millisecond
	})
	for i, host := range []string{"a", "b"} {
		b.sh(host, `ip address add 198.19.0.%d/24 dev eth1; ip link set eth1 mtu 1549 up
			ip link add vx mtu 1500 type vxlan id 7 dstport 4789 local 198.19.0.%[1]d remote 198.19.0.%d`, 1+i, 2-i)
	}
	b.sh(lab.Switch, "ip link set a-eth1 mtu 1550; ip link set b-eth1 mtu 1550")
	b.try("a", "lightpath", "doctor", "--port", "vx").wantFailure(t, "tunnel_mtu", "1549", "1550")
	// The interface beneath has an address, so it is a primary too, and its tunnel packets go to a peer.
	for _, host := range []string{"a", "b"} {
		b.startAgentAs(host, "--port", "vx", "--max-backoff", "2s")
	}
	b.awaitWarning("a", health.TunnelMTU)
	b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
	b.wantUnmoved("a")
	for _, host := range []string{"a", "b"} {
		b.sh(host, "ip link set eth1 mtu 1550")
	}
	b.awaitOn("a", "vx", "eth0")
	b.awaitHealthy("a")
	elephants := b.status("a").Elephants
	if len(elephants) != 1 || elephants[0].Protocol != "tcp" {
		t.Errorf("the elephants are %+v", elephants)
	}
	b.fault("silent", "a")
	b.awaitUnmoved("a")
	must(t, b.Repair())
	b.awaitMoved("a")
}

// The route beneath is one for the tunnel's own address, as is usual for a second NIC.
func TestATunnelThatIsOnlyBusyStaysInUse(t *testing.T) {
	b := up(t, noAgents, rates(100*fabric.Mbit, 100*fabric.Mbit))
	b.sh(lab.Switch, "ip link set a-eth1 mtu 1550; ip link set b-eth1 mtu 1550")
	for i, host := range []string{"a", "b"} {
		b.sh(host,
			`ip address add 198.19.0.%d/32 dev eth1; ip link set eth1 mtu 1550 up; sysctl -w net.ipv4.conf.all.rp_filter=0
			ip route add default dev eth0; ip route add default dev eth1 table 7; ip rule add from 198.19.0.%[1]d table 7
			tc qdisc replace dev eth1 root handle 2: tbf rate 100mbit burst 16k latency 5ms
			ip link add vx mtu 1500 type vxlan id 7 dstport 4789 local 198.19.0.%[1]d remote 198.19.0.%d
			ip link set vx gso_max_segs 1`, 1+i, 2-i)
		b.startAgentAs(host, "--port", "vx", "--primary", "eth0")
	}
	for range 8 {
		b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
	}
	b.await(func() error {
		return errorIf(b.traffic("a", "vx").SentBytes < 60<<20, "little has crossed the tunnel")
	})
	dropped := b.sh("a", "tc -s qdisc show dev eth1")
	if strings.Contains(dropped, "dropped 0,") || strings.Contains(b.Log("a")+b.Log("b"), string(health.Lossy)) {
		t.Errorf("the tunnel was not busy, or was taken for lossy: %s", dropped)
	}
}
