package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/kernel"
	"lightpath/internal/lab"
	"lightpath/internal/lab/stock"
	"lightpath/internal/testenv"
)

// inStockKernel boots Debian's kernel and runs the calling test there. It returns true only in that guest.
func inStockKernel(t *testing.T, drivers ...string) bool {
	if stock.InGuest() {
		return true
	}
	testenv.NeedPrograms(t, stock.Emulator, "wg", "ovs-vsctl")
	testenv.NeedVariable(t, stock.KernelVariable)
	t.Parallel()
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	var output bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	err := stock.Run(ctx, stock.Job{
		Program: program, Args: []string{"-test.v", "-test.parallel=2", "-test.run=^" + t.Name() + "$/" + subtests},
		Env: []string{"LIGHTPATH_TEST_STRICT=1"}, Files: []string{"../docs/guides/proxmox.md"},
		Drivers: drivers, Output: &output,
	})
	t.Log(output.String())
	must(t, err)
	return false
}

// stockRate is one that emulation can keep up with.
const stockRate = 25 * fabric.Mbit

// startPlain starts the agents with only a key and a port.
func (b *testbed) startPlain(hosts ...string) {
	for _, host := range hosts {
		b.startAgentAs(host, "--port", "eth1")
	}
}

func TestDebianDrivers(t *testing.T) {
	if !inStockKernel(t, stock.Drivers...) {
		return
	}
	t.Run("relay", relayBetweenDrivers)
	for _, driver := range stock.Drivers {
		t.Run(driver, func(t *testing.T) {
			b := upAlone(t, noAgents)
			must(t, b.UseNICs(stock.Cables(driver)))
			// Each driver has its own way to put a VLAN's tag on and take it off.
			for i, host := range b.HostNames() {
				b.sh(host, "ip link add v link eth0 up type vlan id 7; ip address add fd07::%d/64 dev v nodad", 1+i)
				// QEMU's vmxnet3 loses large IPv6 packets that it is given to cut up, with or without agents.
				if driver == "vmxnet3" {
					b.sh(host, "ethtool -K eth0 tx-tcp6-segmentation off; ethtool -K eth1 tx-tcp6-segmentation off")
				}
			}
			b.startPlain("a", "b")
			b.awaitPaths("a", 1)
			_, finish := b.transfer(lab.Route{From: "b", To: "a", Addr: netip.MustParseAddr("fd07::1")})
			b.awaitMoved("b")
			finish()
			for range 4 {
				b.send("a", "b")
			}
			b.awaitMoved("a")
			before := b.traffic("a", "eth1").SentBytes
			b.await(func() error { return errorIf(b.traffic("a", "eth1").SentBytes < before+32<<20, "little has moved") })
			b.wantNoPathBlamed()
			if driver == "vmxnet3" {
				b.wantLROAsOnTheUplink()
			}
			b.sh("a", `ip link add bond0 up type bond; ip link add spare link eth1 type vlan id 3; ip link set spare master bond0
				ip link add br0 type bridge; ip link set bond0 master br0; ethtool -K eth1 gro off`)
			b.try("a", "lightpath", "tune", "--interface", "br0", "--rate", "1gbit", "--rtt", "1ms").wantSuccess(t,
				"ethtool -K eth1 ", "gro on")
		})
	}
}

// One driver merges what it receives, by LRO unless that is turned off, and the other cuts it up again.
func relayBetweenDrivers(t *testing.T) {
	b := upAlone(t, wired(lab.Chain), rates(stockRate, 0), idle("a", "b", "c"))
	for i, driver := range []string{"vmxnet3", "e1000"} {
		nics, _ := stock.Cables(driver)
		must(t, b.UseCable(b.DirectCables()[i], nics))
		t.Cleanup(func() { must(t, b.ReturnCable(b.DirectCables()[i], nics)) })
	}
	for _, host := range b.HostNames() {
		b.start(host)
	}
	b.send("a", "c")
	b.awaitMoved("a")
	b.await(func() error {
		return errorIf(b.traffic("c", "eth1").ReceivedBytes < 8<<20, "little has been relayed")
	})
	b.wantNoPathBlamed()
}

func (b *testbed) wantNoPathBlamed() {
	for _, host := range b.HostNames() {
		for _, fault := range []health.Code{health.Silent, health.Lossy, health.FullSizeLost, health.DataLost} {
			if strings.Contains(b.Log(host), string(fault)) {
				b.t.Errorf("%s found a healthy path %s", host, fault)
			}
		}
	}
}

// The kernel has turned the uplink's off, for its VLAN.
func (b *testbed) wantLROAsOnTheUplink() {
	want := func(state string) {
		b.t.Helper()
		b.await(func() error {
			features := b.sh("b", "ethtool -k eth1")
			return errorIf(!strings.Contains(features, "large-receive-offload: "+state), "the port's LRO is not %s", state)
		})
	}
	want("off")
	must(b.t, b.StopDaemon("b"))
	want("on")
}

// scenario is a host's set-up. Its transfer goes from a to b's address $NET.2, and must arrive whole.
type scenario struct {
	// hosts runs on both, where $N is 1 or 2 and $FAR the other. lan runs on the switch, once for each $HOST.
	hosts, lan string
	// primary is the interface that gets the address, and uplink the one that would send. The default is eth0.
	primary, uplink string
	// stays is the warning that says why the transfer is not moved.
	stays health.Code
	// more has further checks, while the transfer runs.
	more func(b *testbed, transfer *lab.Transfer)
}

func (s scenario) run(t *testing.T) {
	b := up(t, noAgents, rates(stockRate, stockRate))
	primary, uplink := cmp.Or(s.primary, "eth0"), cmp.Or(s.uplink, "eth0")
	for i, host := range b.HostNames() {
		variables := fmt.Sprintf("HOST=%s N=%d FAR=%d LAN=%s; cd %s", host, 1+i, 2-i, b.Namespace(lab.Network), b.Path())
		b.sh(host, "%s; %s\nip address add 198.19.0.$N/24 dev %s; ip link set %[3]s up", variables, s.hosts, primary)
		if s.lan != "" {
			b.sh(lab.Network, "%s; %s", variables, s.lan)
		}
	}
	b.startPlain("a", "b")
	route := lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2"), Port: 7000}
	var transfer *lab.Transfer
	if s.stays == "" {
		transfer, _ = b.transfer(route)
		b.awaitOn("a", "eth1", uplink)
	} else {
		port := b.capture(lab.Switch, "a-eth1", 64)
		transfer, _ = b.transfer(route)
		b.awaitWarning("a", s.stays)
		before := transfer.Received()
		b.await(func() error { return errorIf(transfer.Received() < before+2<<20, "the transfer is stuck") })
		leaked := port.count(func(frame []byte) bool { return binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IP })
		if leaked > 0 {
			t.Errorf("%d packets crossed the port", leaked)
		}
	}
	if s.more != nil {
		s.more(b, transfer)
	}
}

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, s.run)
	}
}

// All that needs no NIC shares one boot.
func TestDebianHosts(t *testing.T) {
	if inStockKernel(t) {
		debianStacks(t)
		debianEncryptionAndQdiscs(t)
		debianGuests(t)
	}
}

// bond gives each host a second cable to the switch, and bonds the two.
func bond(options string) string {
	return `ip link add eth9 type veth peer name $HOST-eth9 netns $LAN
		tc qdisc add dev eth9 root tbf rate 25mbit burst 16k latency 20ms
		ip address flush dev eth0; ip link set eth0 down; ip link add bond0 type bond miimon 100 ` + options + `
		ip link set eth0 master bond0; ip link set eth9 master bond0; ip link set bond0 up;`
}

const (
	onSwitch     = "ip link set $HOST-eth9 master bridge up"
	onLACPSwitch = `ip link add $HOST-lag type bond mode 802.3ad miimon 100 lacp_rate fast; ip link set $HOST-eth0 down
		ip link set $HOST-eth0 master $HOST-lag; ip link set $HOST-eth9 master $HOST-lag
		ip link set $HOST-lag master bridge up`
)

func debianStacks(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"VLAN": {hosts: "ip link add v link eth0 type vlan id 7", primary: "v", more: func(b *testbed, _ *lab.Transfer) {
			// The tag is off on the cable, where a second switch might refuse it.
			b.nft(lab.Switch, "table netdev t { chain c { type filter hook egress device b-eth1 priority 0; vlan id 7 drop; } }")
			b.awaitMoved("a")
		}},
		"active-backup": {hosts: bond("mode active-backup"),
			lan:     onSwitch,
			primary: "bond0",
			uplink:  "bond0",
			more: func(b *testbed, _ *lab.Transfer) {
				b.sh("b", "ip link set bond0 type bond active_slave eth9")
				b.awaitOn("a", "eth1", "bond0")
				b.nft("b", "table netdev t { chain c { type filter hook ingress devices = { lo, eth9 } priority 0; "+
					"udp dport 9 drop; } }")
				b.awaitWarning("b", health.MemberRules)
				b.awaitOn("a", "bond0", "eth1")
			}},
		"LACP under a VLAN and a bridge": {
			hosts: bond("mode 802.3ad lacp_rate fast") +
				"ip link add br0 type bridge; ip link add v link bond0 master br0 up type vlan id 7",
			lan: onLACPSwitch, primary: "br0", uplink: "bond0",
		},
		"balance-alb": {hosts: bond("mode balance-alb"),
			lan:     onSwitch,
			primary: "bond0",
			uplink:  "bond0",
			more: func(b *testbed, _ *lab.Transfer) {
				for _, member := range []string{"eth0", "eth9"} {
					b.sh("a", "ip neighbour replace 198.19.0.2 dev bond0 lladdr %s",
						strings.TrimSpace(b.sh("b", "cat /sys/class/net/%s/address", member)))
					b.awaitOn("a", "eth1", "bond0")
				}
			}},
		"priority tags on the port": {more: func(b *testbed, _ *lab.Transfer) {
			b.sh(lab.Switch,
				"tc qdisc add dev b-eth1 clsact; tc filter add dev b-eth1 egress matchall action vlan push id 0 priority 3")
			b.restart("b")
			b.awaitMoved("a")
		}},
		"802.1p priorities under shaping": {
			hosts: "ip link add v link eth0 type vlan id 7 egress-qos-map 1:1 2:2 3:3", primary: "v",
			more: func(b *testbed, _ *lab.Transfer) {
				b.restart("a", "--config", b.write("a.yaml", "shape: true\nrules: [{move: never}]"))
				b.nft(lab.Network, "table bridge t { chain c { type filter hook forward priority 0; vlan pcp != 0 drop; } }")
				b.awaitUnmoved("a")
			},
		},
	})
	vrfAndOpenVSwitch(t)
}

func vrfAndOpenVSwitch(t *testing.T) {
	t.Run("VRF", func(t *testing.T) {
		b := up(t, noAgents, rates(stockRate, stockRate))
		// Only b's transfer needs to know of its VRF, since a listener can accept from any.
		b.sh("b", "ip link add red up type vrf table 7; ip link set eth0 master red; "+
			"sysctl -w net.ipv4.tcp_l3mdev_accept=1 net.ipv4.ip_nonlocal_bind=1")
		b.startPlain("a", "b")
		transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
		b.awaitMoved("a")
		b.await(func() error {
			return errorIf(b.status("b").Paths[0].SentPackets < 100, "no replies follow, at %v", transfer.Rate())
		})
	})
	t.Run("Open vSwitch", func(t *testing.T) {
		b := up(t, noAgents, rates(stockRate, stockRate))
		for _, host := range b.HostNames() {
			b.moveAddresses(host, "ovs0",
				fmt.Sprintf(`export OVS_RUNDIR=%s OVS_DBDIR=%[1]s OVS_LOGDIR=%[1]s; mkdir $OVS_RUNDIR
				modprobe=$(cat /proc/sys/kernel/modprobe)
				$modprobe openvswitch; ovsdb-tool create; ovsdb-server --remote=punix:db.sock --detach --no-chdir >/dev/null 2>&1
				ovs-vswitchd --pidfile --detach >/dev/null 2>&1; ovs-vsctl add-br ovs0 -- add-port ovs0 eth0
				tc qdisc replace dev eth0 root tbf rate 25mbit burst 16k latency 20ms`, b.Path("ovs-"+host)))
		}
		b.startPlain("a", "b")
		finish := b.send("a", "b")
		b.awaitMoved("a")
		finish()
		for _, host := range b.HostNames() {
			guest := host + "-1"
			b.sh(host,
				`ip link add vnet0 up type veth peer name eth0 netns %s; OVS_RUNDIR=%s ovs-vsctl add-port ovs0 vnet0 tag=7`,
				b.addNode(guest), b.Path("ovs-"+host))
			b.sh(guest, "ip address add %v/16 dev eth0; ip link set eth0 up", b.Addr(guest))
		}
		_, finish = b.transfer(lab.Route{From: "a-1", To: "b-1"})
		b.awaitMoved("a")
		b.awaitPrinted("a", "flows", "(VLAN 7)", "vnet0")
		finish()
		b.sh("b", "OVS_RUNDIR=%s ovs-ofctl add-flow ovs0 priority=9,udp,tp_dst=9999,actions=drop", b.Path("ovs-b"))
		b.wantPolicyHolds(false)
	})
}

const wireGuard = `[ -e 1.key ] || for n in 1 2; do (umask 77; wg genkey >$n.key); done
	ip link add wg0 up mtu 1420 type wireguard
	wg set wg0 private-key $N.key listen-port 51820 peer $(wg pubkey <$FAR.key) \
		endpoint 198.18.0.$FAR:51820 allowed-ips 198.19.0.0/16;`

const ipsec = `for ends in "198.19.0.1 dst 198.19.0.2" "198.19.0.2 dst 198.19.0.1"; do
			ip xfrm state add src $ends proto esp spi 7 \
				aead 'rfc4106(gcm(aes))' 0x0102030405060708090a0b0c0d0e0f1011121314 128; done
		ip xfrm policy add src 198.19.0.$N dst 198.19.0.$FAR dir out tmpl proto esp
		ip xfrm policy add src 198.19.0.$FAR dst 198.19.0.$N dir in tmpl proto esp`

func wantOnlyCiphertextMoved(b *testbed, _ *lab.Transfer) {
	port := b.capture(lab.Switch, "a-eth1", 64)
	b.awaitMoved("a")
	plain := port.count(ipv4Protocol(unix.IPPROTO_TCP))
	wrapped := port.count(toUDPPort(51820))
	if plain > 0 || wrapped == 0 {
		b.t.Errorf("%d packets crossed the port in clear, and %d in WireGuard", plain, wrapped)
	}
}

func debianEncryptionAndQdiscs(t *testing.T) {
	const fq = "tc qdisc replace dev eth0 parent 1:1 fq"
	runScenarios(t, map[string]scenario{
		"MACsec": {
			hosts: `ip link set eth0 address 02:00:00:00:00:0$N; ip link add sec link eth0 type macsec encrypt on
				key=0102030405060708090a0b0c0d0e0f10
				ip macsec add sec tx sa 0 pn 1 on key 01 $key; far="port 1 address 02:00:00:00:00:0$FAR"
				ip macsec add sec rx $far; ip macsec add sec rx $far sa 0 pn 1 on key 01 $key`,
			primary: "sec", stays: health.EncryptedUplink,
		},
		"IPsec": {hosts: ipsec, stays: health.NotTCPOrUDP},
		"gretap": {
			hosts:   "ip link add gre type gretap local 198.18.0.$N remote 198.18.0.$FAR",
			primary: "gre",
			stays:   health.NotTCPOrUDP,
		},
		"WireGuard": {hosts: wireGuard, primary: "wg0", more: wantOnlyCiphertextMoved},
		"gretap inside WireGuard": {
			hosts: wireGuard +
				"ip address add 198.19.1.$N/24 dev wg0; ip link add gre type gretap local 198.19.1.$N remote 198.19.1.$FAR",
			primary: "gre", more: func(b *testbed, transfer *lab.Transfer) {
				wantOnlyCiphertextMoved(b, transfer)
				b.try("a", "lightpath", "doctor", "--port", "gre").wantFailure(b.t, "port_unfit", "inside wg0")
			},
		},
		"a socket's pacing under fq": {hosts: fq, more: func(b *testbed, _ *lab.Transfer) {
			port := b.capture(lab.Switch, "a-eth1", 64)
			paced, _ := b.transfer(lab.Route{From: "a", To: "b", Port: 7001, Pacing: 12 * fabric.Mbit})
			b.await(func() error { return errorIf(port.count(toTCPPort(7001)) == 0, "the paced transfer does not move") })
			before := paced.Received()
			b.await(func() error { return errorIf(paced.Received() < before+4<<20, "the paced transfer is stuck") })
			b.wantAtMost(12*fabric.Mbit, paced)
		}},
		"fq's maxrate": {hosts: "tc qdisc del dev eth1 root; tc qdisc replace dev eth0 root handle 2: fq maxrate 20mbit",
			more: func(b *testbed, transfer *lab.Transfer) {
				b.wantAtMost(20*fabric.Mbit, transfer)
				must(b.t, b.StopDaemon("a"))
				left := b.sh("a", "tc qdisc show dev eth1")
				if strings.Contains(left, "fq") {
					b.t.Errorf("the port is left with %s", left)
				}
			}},
		"fq, and another qdisc on the port": {
			hosts: fq + "; tc qdisc replace dev eth1 root handle 2: fq_codel", stays: health.PortUnpaced,
		},
		// Striping takes the most of the verifier, which gives up at a million instructions. Older ones need more.
		"cake": {hosts: "tc qdisc replace dev eth0 root handle 2: cake bandwidth 20mbit",
			more: func(b *testbed, _ *lab.Transfer) {
				b.awaitPrinted("a", "status", "20 Mb/s")
				b.restart("a", "--mode", "stripe")
				verified := b.verifiedInstructions("a")
				if verified > 200_000 {
					b.t.Errorf("the egress program takes %d instructions to verify", verified)
				}
			}},
	})
	t.Run("BIG TCP", wantBigTCPMovedWhole)
}

func (b *testbed) verifiedInstructions(host string) (count uint32) {
	must(b.t, b.Do(host, func() error {
		uplink, err := net.InterfaceByName(lab.Primary)
		if err != nil {
			return err
		}
		program, err := ebpf.NewProgramFromID(kernel.Programs(uplink.Index)[1])
		if err != nil {
			return err
		}
		defer program.Close()
		info, err := program.Info()
		if err == nil {
			count, _ = info.VerifiedInstructions()
		}
		return err
	}))
	return count
}

// Debian's kernel puts a header of its own into IPv6 packets above 64 KiB, which is not there on the wire.
func wantBigTCPMovedWhole(t *testing.T) {
	b := upAlone(t, noAgents, rates(0, 0))
	b.sh("a", "ip link set eth0 gso_max_size 185000; sysctl -w net.ipv4.tcp_min_tso_segs=120")
	b.startPlain("a", "b")
	port := b.capture(lab.Switch, "a-eth1", 64)
	b.transfer(lab.Route{From: "a", To: "b", Addr: b.Addr6("b"), Congestion: "cubic"})
	b.awaitMoved("a")
	isJumbo := func(frame []byte) bool {
		return binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IPV6 && binary.BigEndian.Uint16(frame[18:]) == 0
	}
	b.await(func() error { return errorIf(port.count(isJumbo) < 10, "no large packets are moved") })
	must(t, b.StopDaemon("a"))
	left := b.sh("a", "ip -d link show eth1")
	if !strings.Contains(left, "gso_max_size 65536") {
		t.Errorf("the port is left as %s", left)
	}
}
