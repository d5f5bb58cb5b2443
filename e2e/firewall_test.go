package e2e

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// Every lab host also has a strict rp_filter.
const strictFirewall = `table inet host {
	counter refused {}
	counter spoofed {}
	set blocked { type inet_service; }
	chain reverse_path {
		type filter hook prerouting priority raw
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit, mld2-listener-report } accept
		meta nfproto ipv6 fib saddr . iif oif missing counter name spoofed drop
	}
	chain input {
		type filter hook input priority filter; policy drop
		iifname eth0 udp dport @blocked counter name refused drop
		ct state invalid drop
		iifname eth0 ct state established,related accept
		iifname eth0 meta l4proto { tcp, udp } th dport 7000-7001 accept
		meta l4proto ipv6-icmp accept
	}
}`

func (b *testbed) nft(node, rules string) {
	b.t.Helper()
	testenv.NeedPrograms(b.t, "nft")
	b.sh(node, "nft -f %s", b.write(node+".nft", strings.ReplaceAll(rules, "} }", "}\n}")+"\n"))
}

func (b *testbed) nftCounter(node, name string) int {
	b.t.Helper()
	listed := b.sh(node, "nft list counter inet host %s", name)
	count, _ := strconv.Atoi(regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(listed)[1])
	return count
}

func TestAStrictFirewallSeesNothingNew(t *testing.T) {
	b := up(t, cable)
	b.nft("a", strictFirewall)
	b.nft("b", strictFirewall)
	for _, addr := range []netip.Addr{b.Addr("b"), b.Addr6("b")} {
		_, finish := b.transfer(lab.Route{From: "a", To: "b", Addr: addr, Port: 7000})
		b.awaitMoved("a")
		b.fault("silent", "a")
		b.awaitUnmoved("a")
		must(t, b.Repair())
		b.awaitMoved("a")
		finish()
	}
	spoofed := b.nftCounter("a", "spoofed") + b.nftCounter("b", "spoofed")
	if spoofed > 0 {
		t.Errorf("%d packets failed the reverse-path rule", spoofed)
	}
}

func TestWhatTheFirewallDropsIsDroppedFromThePortToo(t *testing.T) {
	b := up(t, cable)
	b.nft("b", strictFirewall)
	stream := b.datagrams(netip.AddrPortFrom(b.Addr("b"), 7001), 1400, nil)
	b.awaitMoved("a")
	b.sh("b", "nft add element inet host blocked '{ 7001 }'")
	b.await(func() error { return errorIf(b.nftCounter("b", "refused") < 500, "the rule drops nothing") })
	arrived := stream.received.Load()
	b.awaitMoved("a")
	more := stream.received.Load() - arrived
	if more > 0 || arrived == 0 {
		t.Errorf("%d datagrams arrived before the rule, and %d in spite of it", arrived, more)
	}
}

// foreignProgram is someone else's TCX program. It counts bytes, and drops packets of one length.
type foreignProgram struct{ counter *ebpf.Map }

func (b *testbed) attachForeign(node, name string, direction ebpf.AttachType, dropLength int32) foreignProgram {
	b.t.Helper()
	const next, drop = -1, 2
	counter, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	must(b.t, err)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word),
		asm.Mov.Imm(asm.R0, drop),
		asm.JEq.Imm(asm.R2, dropLength, "end"),
		asm.LoadMapValue(asm.R1, counter.FD(), 0),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R0, next),
		asm.Return().WithSymbol("end"),
	}})
	must(b.t, err)
	b.t.Cleanup(func() {
		counter.Close()
		program.Close()
	})
	must(b.t, b.Do(node, func() error {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		hook, err := link.AttachTCX(link.TCXOptions{Program: program, Interface: device.Index, Attach: direction})
		if err == nil {
			b.t.Cleanup(func() { hook.Close() })
		}
		return err
	}))
	return foreignProgram{counter}
}

func (p foreignProgram) seen(t *testing.T) (bytes uint64) {
	must(t, p.counter.Lookup(uint32(0), &bytes))
	return bytes
}

func TestOtherProgramsSeeEveryPacketAndTheirDropsHold(t *testing.T) {
	const size, headers = 1111, 42
	b := up(t, cable, idle("a"))
	earlier := b.attachForeign("a", "eth0", ebpf.AttachTCXEgress, 0)
	b.start("a")
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	stream := b.datagrams(netip.AddrPortFrom(b.Addr("b"), 7000), size, nil)
	b.awaitMoved("a")
	b.await(func() error { return errorIf(len(b.status("a").Elephants) < 2, "the datagrams are no elephant") })

	later := b.attachForeign("a", "eth0", ebpf.AttachTCXEgress, size+headers)
	arriving := b.attachForeign("b", "eth0", ebpf.AttachTCXIngress, 0)
	b.awaitWarning("a", health.ProgramDisplaced)
	b.awaitMoved("a")
	programs := []foreignProgram{earlier, later, arriving}
	before := []uint64{earlier.seen(t), later.seen(t), arriving.seen(t)}
	datagrams, received := stream.received.Load(), transfer.Received()
	b.await(func() error { return errorIf(transfer.Received() < received+40<<20, "the transfer is slow") })
	for i, program := range programs {
		seen := program.seen(t) - before[i]
		if seen < 36<<20 {
			t.Errorf("program %d saw %d bytes of 40 MiB", i, seen)
		}
	}
	more := stream.received.Load() - datagrams
	if more > 0 {
		t.Errorf("%d datagrams got past the program that drops them", more)
	}
}

func TestRemovedProgramsComeBack(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	for _, hook := range []struct {
		node, name string
		direction  ebpf.AttachType
	}{{"a", "eth0", ebpf.AttachTCXEgress}, {"b", "eth1", ebpf.AttachTCXIngress}} {
		id, _ := b.attached(hook.node, hook.name, hook.direction)[0].LinkID()
		attachment, err := link.NewFromID(id)
		must(t, err)
		must(t, attachment.Detach())
		attachment.Close()
		b.awaitWarning(hook.node, health.ProgramDisplaced)
		b.awaitMoved("a")
	}
}

func TestClassicEgressFiltersStopAllMoves(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	const filter = "tc qdisc replace dev eth0 clsact; " +
		"tc filter add dev eth0 egress u32 match ip dport 9 0xffff classid 1:1"
	b.sh("a", filter)
	b.awaitWarning("a", health.EgressFilters)
	b.awaitWarning("b", health.PeerObjects)
	b.awaitReason("a", string(health.EgressFilters))
	b.wantUnmoved("a")
	b.sh("a", "tc filter del dev eth0 egress")
	b.awaitMoved("a")
	b.sh("a", filter)
	b.restart("a", "--bypass-filters")
	b.awaitMoved("a")
	b.awaitHealthy("a")
}
