package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func (b *testbed) startAuto(host string) {
	b.t.Helper()
	b.startAgentAs(host, "--port", "auto")
}

// awaitNICs takes what is said of each: "port", or a part of why it is none.
func (b *testbed) awaitNICs(host string, want map[string]string) {
	b.t.Helper()
	b.await(func() error {
		status, got := b.status(host), map[string]string{}
		for _, port := range status.Ports {
			got[port.Name] = "port"
		}
		for _, nic := range status.Skipped {
			got[nic.Name] = nic.Why
		}
		return errorIf(!maps.EqualFunc(got, want, strings.Contains), "the NICs are %v, want %v", got, want)
	})
}

func TestPortAutoTakesOnlyFreeNICsAndLeavesThemAsFound(t *testing.T) {
	b := up(t, noAgents)
	elsewhere, container := b.addNode("elsewhere"), b.addNode("container")
	nic := func(name, commands string) {
		b.sh("a", "ip link add %s type veth peer name %[1]s netns %s; C=%[1]s; %[3]s", name, elsewhere, commands)
	}
	nic("unplugged", "")
	nic("addressed", "ip address add 169.254.1.1/16 dev $C")
	nic("linklocal", "ip address add fe80::1/64 dev $C")
	nic("bridged", "ip link add br9 type bridge; ip link set $C master br9")
	nic("stacked", "ip link add upper link $C type macvlan")
	nic("routed", "ip link set $C up; ip route add 192.0.2.0/24 dev $C table 9")
	nic("lent", fmt.Sprintf("ip link set $C up; ip link add name inner link $C netns %s type macvlan; "+
		"ip -n %[1]s link set dev inner up", container))
	want := map[string]string{
		"eth0":      "an address",
		"eth1":      "port",
		"unplugged": "port",
		"addressed": "an address",
		"linklocal": "an address",
		"bridged":   "member of br9",
		"stacked":   "carries upper",
		"routed":    "a route",
		"lent":      "macvlan",
	}
	const show = "ip -br link; tc qdisc | grep -v noqueue"
	before := b.sh("a", show)
	b.startAuto("a")
	b.startAuto("b")
	b.awaitNICs("a", want)
	b.wantMoved("a", lab.Route{From: "a", To: "b"})
	b.awaitHealthy("a")
	b.awaitPrinted("a", "status", "it carries upper")
	log := b.Log("a")
	if !containsAll(log, []string{`taken as a port" nic=eth1`, `nic=routed why="a route uses it"`}) {
		t.Errorf("the log is %s", log)
	}

	nic("eth2", "")
	want["eth2"] = "port"
	b.awaitNICs("a", want)
	b.sh("a", "ip address add 2001:2:0:9::9/128 dev eth2 valid_lft 600 preferred_lft 600")
	want["eth2"] = "an address"
	b.awaitNICs("a", want)
	flags := b.sh("a", "ip link show eth2")
	if !strings.Contains(flags, ",UP") {
		t.Errorf("a NIC that was given a use is left as %s", flags)
	}
	b.sh("a", "ip link del eth2")
	delete(want, "eth2")
	b.awaitNICs("a", want)
	must(t, b.StopDaemon("a"))
	after := b.sh("a", show)
	if after != before {
		t.Errorf("the host was\n%s\nand is left as\n%s", before, after)
	}
}

func TestPortAutoSetsACardDownAgainThatARouterConfigures(t *testing.T) {
	b := up(t, noAgents)
	testenv.NeedPrograms(t, "dnsmasq")
	b.sh("b", "ip link set eth1 up; ip address add 2001:2:0:9::1/64 dev eth1 nodad")
	b.background("b", "dnsmasq", "-k", "-C", "/dev/null", "--pid-file=",
		"--leasefile-ro", "--port=0", "--enable-ra", "--dhcp-range=2001:2:0:9::,ra-only")
	b.startAuto("a")
	b.awaitNICs("a", map[string]string{"eth0": "an address", "eth1": "set down again"})
	b.awaitWarning("a", health.NoSpareNIC)
	left := b.sh("a", "ip -6 route; ip -6 address")
	if strings.Contains(left, "eth1") {
		t.Errorf("the host is left with %s", left)
	}
}
