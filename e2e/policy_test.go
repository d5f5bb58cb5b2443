package e2e

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

const onBridge = "ip link add br0 type bridge; ip link set eth0 master br0"

func bridgedHosts(t *testing.T) *testbed {
	b := up(t, cable, idle("a", "b"))
	for _, host := range b.HostNames() {
		b.moveAddresses(host, "br0", onBridge)
		b.start(host)
	}
	return b
}

func (b *testbed) datagramsTo(port uint16) *datagramStream {
	return b.datagrams(netip.AddrPortFrom(b.Addr("b"), port), 1400, nil)
}

// wantNoneArrive lets a stream send two megabytes more, and fails if any of them arrives.
func (s *datagramStream) wantNoneArrive() {
	s.b.t.Helper()
	sent, received := s.sent.Load(), s.received.Load()
	s.b.await(func() error { return errorIf(s.sent.Load() < sent+1500, "the stream is slow") })
	more := s.received.Load() - received
	if more > 0 {
		s.b.t.Errorf("%d forbidden datagrams arrived", more)
	}
}

// wantPolicyHolds takes a policy that drops UDP port 9999. Port 9998 is allowed, and nothing answers it.
func (b *testbed) wantPolicyHolds(inTheNetwork bool) {
	b.t.Helper()
	port := b.capture(lab.Switch, "a-eth1", 64)
	forbidden := b.datagramsTo(9999)
	b.datagramsTo(9998)
	b.await(func() error { return errorIf(port.count(toUDPPort(9998)) < 500, "the allowed stream does not move") })
	if inTheNetwork {
		b.awaitWarning("a", health.FlowBlocked)
		b.awaitPrinted("a", "flows", "was not seen to reach b over the LAN")
	}
	forbidden.wantNoneArrive()
	arrived := forbidden.received.Load()
	if arrived > 0 {
		b.t.Errorf("%d forbidden datagrams arrived", arrived)
	}
}

func TestWhatTheUsualWayDropsIsNotDelivered(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ node, family, hook, match string }{
		"a switch's ACL":              {lab.Network, "bridge", "forward", ""},
		"a switch's ACL, by size":     {lab.Network, "bridge", "forward", "udp length > 1000"},
		"the sender's bridge rule":    {"a", "bridge", "postrouting", ""},
		"the sender's netdev rule":    {"a", "netdev", "egress device eth0", ""},
		"the receiver's bridge rule":  {"b", "bridge", "input", "iifname eth0"},
		"the receiver's netdev rule":  {"b", "netdev", "ingress device eth0", ""},
		"the receiver's rule, by MAC": {"b", "bridge", "input", "ether saddr MAC"},
	} {
		t.Run(name, func(t *testing.T) {
			b := bridgedHosts(t)
			match := strings.ReplaceAll(test.match, "MAC", b.status("a").Primaries[0].MAC.String())
			b.nft(test.node, fmt.Sprintf("table %s t { chain c { type filter hook %s priority 0; udp dport 9999 %s drop; } }",
				test.family, test.hook, match))
			b.wantPolicyHolds(test.node == lab.Network)
		})
	}
}

func TestAnACLThatComesLaterHoldsToo(t *testing.T) {
	b := up(t, cable)
	stream := b.datagramsTo(9999)
	b.awaitMoved("a")
	b.nft(lab.Network, "table bridge t { chain c { type filter hook forward priority 0; udp dport 9999 drop; } }")
	b.awaitWarning("a", health.FlowBlocked)
	stream.wantNoneArrive()
	b.sh(lab.Network, "nft flush ruleset")
	b.awaitMoved("a")
	b.awaitHealthy("a")
}

// One flow has packets of two kinds, and the switch drops one kind.
func TestAnACLHoldsForSomeOfAFlowsPackets(t *testing.T) {
	t.Parallel()
	const small, large, marked = 600, 1400, 601
	for match, forbidden := range map[string]int{"udp length > 1000": large, "ip dscp cs1": marked} {
		t.Run(match, func(t *testing.T) {
			b := up(t, cable)
			b.nft(lab.Network, "table bridge t { chain c { type filter hook forward priority 0; "+match+" drop; } }")
			port := b.capture(lab.Switch, "a-eth1", 64)
			stream := b.datagrams(netip.AddrPortFrom(b.Addr("b"), 9999), small, nil)
			b.await(func() error { return errorIf(port.count(toUDPPort(9999)) < 500, "the allowed kind does not move") })
			var control []byte
			if forbidden == marked {
				control = typeOfService(0x20)
			}
			for range 200 {
				_, _, _ = stream.sender.WriteMsgUDP(make([]byte, forbidden), control, nil)
				time.Sleep(5 * time.Millisecond)
			}
			arrived := stream.damaged.Load()
			if arrived > 0 {
				t.Errorf("%d forbidden datagrams arrived", arrived)
			}
		})
	}
}

// typeOfService is the control message that sets that of one datagram.
func typeOfService(value byte) []byte {
	header := unix.Cmsghdr{Level: unix.IPPROTO_IP, Type: unix.IP_TOS}
	header.SetLen(unix.CmsgLen(1))
	message, _ := binary.Append(nil, binary.NativeEndian, header)
	return append(message, value, 0, 0, 0, 0, 0, 0, 0)
}

// It lowers no TTL, so only the checks' sequence numbers can show it.
func TestABridgingFirewallKeepsItsConnections(t *testing.T) {
	b := up(t, cable)
	b.sh(lab.Network, "sysctl -w net.bridge.bridge-nf-call-iptables=1")
	b.nft(lab.Network, "table ip t { chain c { type filter hook forward priority 0; ct state invalid drop; } }")
	b.send("a", "b")
	b.awaitWarning("a", health.StatefulFirewall)
	b.wantUnmoved("a")
	b.sh(lab.Network, "sysctl -w net.netfilter.nf_conntrack_tcp_be_liberal=1")
	b.awaitMoved("a")
}

// A cluster that shares an address has its frames sent to a group, so that all members get them.
func TestFramesForAGroupStay(t *testing.T) {
	b := up(t, cable)
	b.sh("a", "ip neighbour replace %v dev eth0 lladdr 03:bf:c6:12:00:02", b.Addr("b"))
	port := b.capture(lab.Switch, "a-eth1", 64)
	stream := b.datagramsTo(9999)
	b.awaitReason("a", "multicast")
	before := stream.received.Load()
	b.await(func() error { return errorIf(stream.received.Load() < before+1000, "the stream does not arrive") })
	moved := port.count(toUDPPort(9999))
	if moved > 0 {
		t.Errorf("%d frames took the port", moved)
	}
}

// A switch that has forgotten an address floods its frames, checks included, to the host that the guest has left.
func TestAHostThatAGuestHasLeftGetsNoneOfItsTraffic(t *testing.T) {
	b := up(t, secondSwitch, idle("b", "c"))
	b.moveAddresses("b", "br0", onBridge)
	b.start("b", "--advertise", b.Addr("c").String())
	b.awaitPaths("a", 1)
	b.sh(lab.Network, "bridge link set dev c-eth0 learning off; ip link set bridge type bridge fdb_flush")
	b.send("a", "c")
	b.awaitWarning("a", health.FlowBlocked)
	b.wantUnmoved("a")
}

func (b *testbed) loadProgram(name string, kind ebpf.ProgramType, verdict int32) *ebpf.Program {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: kind, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()},
	})
	must(b.t, err)
	b.t.Cleanup(func() { program.Close() })
	return program
}

func (b *testbed) attachTo(node, name string, attach func(index int) (link.Link, error)) (hook link.Link) {
	b.t.Helper()
	must(b.t, b.Do(node, func() error {
		device, err := net.InterfaceByName(name)
		if err == nil {
			hook, err = attach(device.Index)
		}
		return err
	}))
	b.t.Cleanup(func() { hook.Close() })
	return hook
}

func TestXDPOnTheUplinkKeepsItsTrafficThere(t *testing.T) {
	const pass = 2
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	program := b.loadProgram("firewall", ebpf.XDP, pass)
	hook := b.attachTo("b", "eth0", func(index int) (link.Link, error) {
		return link.AttachXDP(link.XDPOptions{Program: program, Interface: index})
	})
	b.awaitWarning("b", health.XDPProgram)
	b.awaitReason("a", string(health.PeerObjects))
	b.wantUnmoved("a")
	must(t, hook.Close())
	b.awaitMoved("a")
}

func TestAProgramThatEndsTheChainIsNamedAndStaysFirst(t *testing.T) {
	t.Parallel()
	const ok = 0
	for name, direction := range map[string]ebpf.AttachType{"eth0": ebpf.AttachTCXEgress, "eth1": ebpf.AttachTCXIngress} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable, idle("a"))
			program := b.loadProgram("cil_to_netdev", ebpf.SchedCLS, ok)
			hook := b.attachTo("a", name, func(index int) (link.Link, error) {
				return link.AttachTCX(link.TCXOptions{Program: program, Interface: index, Attach: direction})
			})
			b.start("a")
			b.send("a", "b")
			b.awaitWarning("a", health.ProgramInTheWay)
			b.awaitPrinted("a", "status", "cil_to_netdev")
			b.wantUnmoved("a")
			must(t, hook.Close())
			b.awaitMoved("a")
			b.awaitHealthy("a")
		})
	}
}

// wantAtMost fails if a transfer gets clearly more than a limit. A slow machine can only make it get less.
func (b *testbed) wantAtMost(limit fabric.Rate, transfer *lab.Transfer) {
	b.t.Helper()
	rate := transfer.Rate()
	if rate > limit*11/10 {
		b.t.Errorf("the transfer got %v, past a limit of %v", rate, limit)
	}
}

func TestAShaperAboveTheUplinkHoldsForMovedFlows(t *testing.T) {
	b := bridgedHosts(t)
	b.sh("a", "tc qdisc add dev br0 root handle 1: htb default 1; "+
		"tc class add dev br0 parent 1: classid 1:1 htb rate 20mbit")
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	b.awaitMoved("a")
	b.wantAtMost(20*fabric.Mbit, transfer)
}

func TestAPlainLimitIsTheLinksSpeedAndClassesArePolicy(t *testing.T) {
	b := up(t, cable, idle("a"))
	b.sh("a", "tc qdisc replace dev eth0 root handle 7: htb default 1; "+
		"tc class add dev eth0 parent 7: classid 7:1 htb rate 50mbit")
	b.startAgentAs("a", "--port", "eth1")
	b.send("a", "b")
	b.awaitMoved("a")
	speed := b.status("a").Primaries[0].Speed
	if speed != 50*fabric.Mbit {
		t.Errorf("the primary's speed is %v", speed)
	}
	b.sh("a", "tc class add dev eth0 parent 7: classid 7:2 htb rate 1mbit")
	b.awaitWarning("a", health.TrafficClasses)
	b.awaitReason("a", string(health.TrafficClasses))
	b.wantUnmoved("a")
}

// Probes and another flow pass meanwhile, so only the flow itself can show that it gets nowhere.
func TestAFlowThatMakesNoProgressComesBack(t *testing.T) {
	t.Parallel()
	for name, match := range map[string]string{
		"data": "tcp dport 7000", "acknowledgements": "tcp sport 7000", "datagrams": "udp dport 7000",
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, secondSwitch)
			b.datagramsTo(7001)
			b.transfer(lab.Route{From: "b", To: "a", Pacing: 20 * fabric.Mbit})
			var progress func() uint64
			if name == "datagrams" {
				stream := b.datagramsTo(7000)
				progress = func() uint64 { return 1400 * uint64(stream.received.Load()) }
			} else {
				transfer, _ := b.transfer(lab.Route{From: "a", To: "b", Port: 7000})
				progress = transfer.Received
			}
			b.awaitMoved("a")
			b.nft(lab.Switch, "table bridge t { chain c { type filter hook forward priority 0; "+match+" drop; } }")
			b.awaitWarning("a", health.FlowStalled)
			b.awaitPrinted("a", "flows", "made no progress on the path to b")
			before := progress()
			b.await(func() error { return errorIf(progress() < before+2<<20, "the flow is stuck") })
			b.sh(lab.Switch, "nft flush ruleset")
			b.awaitMoved("a")
		})
	}
}

func TestAnAdvertisedAddressOfOurOwnNeedsNoForwarding(t *testing.T) {
	b := up(t, cable, idle("a"))
	own := netip.MustParseAddr("198.19.0.1")
	b.sh("a", "ip address add %v dev lo", own)
	b.sh("b", "ip route add %v via %v", own, b.Addr("a"))
	b.start("a", "--advertise", own.String())
	b.transfer(lab.Route{From: "b", To: "a", Addr: own})
	b.awaitMoved("b")
	b.awaitHealthy("a")
}

// All NICs are on one switch, and b's port has won the race to answer ARP.
func TestAPortThatAnswersARPIsNoRouter(t *testing.T) {
	b := up(t, secondSwitch, idle("c"))
	b.sh(lab.Switch, "ip link add trunk master bridge up type veth peer name trunk netns %s", b.Namespace(lab.Network))
	b.sh(lab.Network, "ip link set trunk master bridge up")
	b.sh("b", "sysctl -w net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.eth1.rp_filter=0")
	b.sh("a", "ip neighbour replace %v dev eth0 lladdr %v", b.Addr("b"), b.status("b").Ports[0].MAC)
	b.send("a", "b")
	b.awaitMoved("a")
	b.awaitHealthy("a")
	b.awaitWarning("b", health.ARPFlux)
}

func TestAConnectionThatReusesAnElephantsPortsStartsOnThePrimary(t *testing.T) {
	b := up(t, cable)
	port := b.capture(lab.Switch, "a-eth1", 64)
	var listener net.Listener
	must(t, b.Do("b", func() (err error) {
		listener, err = net.Listen("tcp", ":7000")
		return err
	}))
	defer listener.Close()
	for range 2 {
		var sender net.Conn
		must(t, b.Do("a", func() (err error) {
			sender, err = (&net.Dialer{LocalAddr: &net.TCPAddr{Port: 7001}}).Dial("tcp", b.Addr("b").String()+":7000")
			return err
		}))
		receiver, err := listener.Accept()
		must(t, err)
		before := port.count(toTCPPort(7000))
		b.await(func() error {
			must(t, relay(sender, receiver, make([]byte, 32<<10)))
			return errorIf(port.count(toTCPPort(7000)) < before+50, "the connection does not move")
		})
		// A reset frees the ports at once.
		must(t, sender.(*net.TCPConn).SetLinger(0))
		sender.Close()
		_, _ = receiver.Read(make([]byte, 1))
		receiver.Close()
	}
	const syn = 2
	moved := port.count(func(frame []byte) bool { return toTCPPort(7000)(frame) && frame[47]&syn != 0 })
	if moved > 0 {
		t.Errorf("%d SYNs took the port", moved)
	}
}

func TestAPauseOutlastsAReboot(t *testing.T) {
	b := up(t, cable, idle("a"))
	must(t, os.Mkdir(b.Path("lib"), 0o700))
	must(t, os.Mkdir(b.Path("a"), 0o700))
	// Each start gets the default state directory, and finds it empty.
	boot := func() {
		must(t, b.StopDaemon("a"))
		b.sh("a", "rm -rf %s/*", b.Path("a"))
		script := fmt.Sprintf("mkdir -p /run/lightpath; mount --bind %s /run/lightpath; mount --bind %s /var/lib; "+
			"exec %s --state-dir /run/lightpath",
			b.Path("a"), b.Path("lib"), strings.Join(b.DaemonArgs("a"), " "))
		must(t, b.StartDaemonAs(bounded(t), "a", []string{"sh", "-ec", script}))
	}
	for _, command := range []string{"pause", "resume"} {
		boot()
		b.try("a", "lightpath", command).wantSuccess(t)
		boot()
		if b.status("a").Paused != (command == "pause") {
			t.Errorf("`%s` did not last", command)
		}
	}
}

func TestAHostOfTheFirstReleaseIsNamedForUpgrade(t *testing.T) {
	b, s := up(t, cable, idle("a", "b")), firstRelease(t)
	b.start("b", "--key-file", s.path("fabric.key"))
	b.sh("a", "ip link set eth1 up")
	greeting, err := hex.DecodeString(strings.Fields(s.text("frames.hex"))[0])
	must(t, err)
	player := b.rawSocket("a", "eth1", 0, nil)
	b.repeat(100*time.Millisecond, func() { _, _ = player.WriteTo(greeting, anywhere) })
	b.awaitWarning("b", health.VersionMismatch)
	b.awaitPrinted("b", "status", "upgrade Lightpath on a")
}
