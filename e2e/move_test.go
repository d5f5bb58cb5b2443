package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"lightpath/internal/agent/core"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// hostState is all that an agent must leave as it found it.
func (b *testbed) hostState(node string) string {
	b.t.Helper()
	state := b.sh(node,
		`ip -o link | sed 's/ qlen.*//'; ip -o address; ip route show table all; ip -6 route show table all; ip rule
		tc qdisc | sed 's/refcnt [0-9]*//'
		grep -rs . /proc/sys/net/ipv4 /proc/sys/net/ipv6 /proc/sys/net/core | grep -v -e fastopen_key -e rss_key || true`)
	for _, name := range []string{"eth0", "eth1"} {
		for _, direction := range []ebpf.AttachType{ebpf.AttachTCXIngress, ebpf.AttachTCXEgress} {
			state += fmt.Sprintln(name, direction, len(b.attached(node, name, direction)))
		}
	}
	return state
}

func (b *testbed) wantState(node, want string) {
	b.t.Helper()
	b.await(func() error {
		got, wanted := strings.Split(b.hostState(node), "\n"), strings.Split(want, "\n")
		if slices.Equal(got, wanted) {
			return nil
		}
		added := slices.DeleteFunc(slices.Clone(got), func(line string) bool { return slices.Contains(wanted, line) })
		removed := slices.DeleteFunc(wanted, func(line string) bool { return slices.Contains(got, line) })
		return fmt.Errorf("%s has changed: it has %q, and lacks %q", node, added, removed)
	})
}

// settledState waits for the kernel to finish setting up a fresh interface's IPv6 address.
func (b *testbed) settledState(node string) string {
	b.t.Helper()
	b.await(func() error {
		if !strings.Contains(b.sh(node, "ip -6 route show table local"), "local fe80:") {
			return fmt.Errorf("%s has no link-local address yet", node)
		}
		return nil
	})
	return b.hostState(node)
}

func (b *testbed) attached(node, name string, direction ebpf.AttachType) (programs []link.AttachedProgram) {
	b.t.Helper()
	must(b.t, b.Do(node, func() error {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		result, err := link.QueryPrograms(link.QueryOptions{Target: device.Index, Attach: direction})
		if err == nil {
			programs = result.Programs
		}
		return err
	}))
	return programs
}

// trickle writes a kilobyte every 10 ms on one connection, until the test ends, and counts the bytes that arrive.
func (b *testbed) trickle(from, to string, port uint16) (arrived *atomic.Int64) {
	b.t.Helper()
	var listener net.Listener
	must(b.t, b.Do(to, func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprintf(":%d", port))
		return err
	}))
	defer listener.Close()
	sender, err := b.Dial(bounded(b.t), from, "tcp", fmt.Sprintf("%v:%d", b.Addr(to), port))
	must(b.t, err)
	receiver, err := listener.Accept()
	must(b.t, err)
	b.t.Cleanup(func() {
		sender.Close()
		receiver.Close()
	})
	arrived = new(atomic.Int64)
	go func() {
		block := make([]byte, 1024)
		ticks := time.Tick(10 * time.Millisecond)
		for relay(sender, receiver, block) == nil {
			arrived.Add(int64(len(block)))
			<-ticks
		}
	}()
	return arrived
}

func TestBulkTakesACircuitAndNothingElseDoes(t *testing.T) {
	b := up(t, idle("a", "b"))
	b.serveIperf3("b")
	before := map[string]string{"a": b.settledState("a"), "b": b.settledState("b")}
	b.start("a")
	b.start("b")
	port := b.capture(lab.Switch, "a-eth1", 64)
	primary := b.capture(lab.Network, "a-eth0", 64)
	trickled := b.trickle("a", "b", 7000)

	bulk := b.background("a", "iperf3", "-c", "b", "-t", "80")
	b.awaitMoved("a")
	b.awaitCircuits(fabric.Join(1, 2))
	b.sh("a", "ping -c 20 -i 0.01 b")
	b.awaitPrinted("a", "status", "eth1 > b/eth1", "moved onto the path to b")
	b.awaitPrinted("b", "flows", "ARRIVING", "198.18.0.2:5201")
	b.awaitPrinted(lab.Controller, "status", "ocs1 1-2", "a/eth1", "b/eth1")
	b.awaitPrinted(lab.Controller, "flows", "on circuit 1-2")
	// By now the trickle has sent more than an elephant's megabyte, only not within a second.
	b.await(func() error {
		return errorIf(trickled.Load() < 1100<<10, "the trickle has sent %d bytes", trickled.Load())
	})
	_ = bulk.Stop()
	b.awaitCircuits()
	b.await(func() error {
		count := primary.count(toTCPPort(7000))
		return errorIf(count < 1100, "%d packets of the trickle on the primary", count)
	})

	pings, strays := port.count(ipv4Protocol(unix.IPPROTO_ICMP)), port.count(toTCPPort(7000))
	if pings+strays > 0 {
		t.Errorf("%d pings and %d packets of the trickle went over the port", pings, strays)
	}
	pings = primary.count(ipv4Protocol(unix.IPPROTO_ICMP))
	if pings != 40 {
		t.Errorf("%d of 40 pings and replies went over the primary", pings)
	}
	// Only replies to what the primary carried itself belong there.
	moved, left := port.count(fromTCPPort(5201)), primary.count(fromTCPPort(5201))
	if moved < 4*(left-primary.count(toTCPPort(5201))) || moved < 100 {
		t.Errorf("%d replies followed the flow, and %d did not", moved, left)
	}
	for host, state := range before {
		must(t, b.StopDaemon(host))
		b.wantState(host, state)
	}
}

func TestACableNeedsOnlyAKeyAndAPort(t *testing.T) {
	for name, args := range map[string]string{
		"TCP over IPv4": "-c b",
		"TCP over IPv6": "-c b6",
		"UDP over IPv4": "-c b -u -b 100M",
		"UDP over IPv6": "-c b6 -u -b 100M",
	} {
		t.Run(name, func(t *testing.T) {
			// A veth claims 10 Gb/s, so the agent finds the flow slow and tries the primary for a moment.
			// Little fits there meanwhile.
			b := up(t, cable, idle("a", "b"), rates(testRate/4, testRate))
			for _, host := range b.HostNames() {
				b.startAgentAs(host, "--port", "eth1")
			}
			b.awaitPaths("a", 1)
			b.serveIperf3("b")
			var report struct {
				End struct {
					Received struct{ Bytes uint64 } `json:"sum_received"`
				}
			}
			sent := b.sentBy("a", []string{"eth1", "eth0"}, func() {
				must(t, json.Unmarshal([]byte(b.sh("a", "iperf3 -J -n 40M %s", args)), &report))
			})
			if sent[0] < 30<<20 || sent[1] > 10<<20 || report.End.Received.Bytes < 30<<20 {
				t.Errorf("of 40 MiB, %d bytes left by the port, %d by the primary, and %d arrived",
					sent[0], sent[1], report.End.Received.Bytes)
			}
			b.awaitHealthy("a")
		})
	}
}

// Hosts made with `ip netns` share a host name and /run, and must work without further flags all the same.
func TestAgentsInPlainNamespaces(t *testing.T) {
	b := up(t, cable, idle("a", "b"))
	inNamespace := func(host string, args ...string) []string {
		return append([]string{"netns", "exec", b.Namespace(host), program}, args...)
	}
	for _, host := range b.HostNames() {
		stop := startOutside(t, "ip", inNamespace(host, "agent", "--key-file", b.Path("fabric.key"), "--port", "eth1")...)
		defer stop()
	}
	b.send("a", "b")
	b.awaitMoved("a")
	b.await(func() error {
		status := runOutside(t, "ip", inNamespace("a", "status")...)
		return errorIf(!strings.Contains(status.stdout, "moved onto the path to "+b.Namespace("b")), "%v", status)
	})
}

func TestSixtyFourStreamsAllMove(t *testing.T) {
	b := upAlone(t, rates(fabric.Gbit, fabric.Gbit))
	b.serveIperf3("b")
	b.background("a", "iperf3", "-c", "b", "-P", "64", "-t", "80")
	b.await(func() error {
		moved := slices.DeleteFunc(b.status("a").Elephants, func(e core.ElephantStatus) bool { return !e.Moved })
		share := b.shareOn("a", "eth1", "eth0")
		if len(moved) != 64 || share < 0.995 {
			return fmt.Errorf("%d streams and %.1f%% of the bytes are moved", len(moved), 100*share)
		}
		return nil
	})
}

func TestSeveralPeersOnASecondSwitch(t *testing.T) {
	b := up(t, secondSwitch)
	b.send("a", "b")
	b.send("a", "c")
	b.send("c", "b")
	b.awaitMoved("a")
	b.awaitMoved("c")
}

func TestAFullQueueInTheSwitchIsNoBadCable(t *testing.T) {
	b := up(t, secondSwitch, rates(testRate/4, testRate/2))
	for _, host := range []string{"a", "c"} {
		b.transfer(lab.Route{From: host, To: "b", Congestion: "cubic"})
		b.awaitMoved(host)
	}
	before := b.traffic("b", "eth1").ReceivedBytes
	b.await(func() error {
		return errorIf(b.traffic("b", "eth1").ReceivedBytes < before+48<<20, "little has moved")
	})
	if strings.Contains(b.sh(lab.Switch, "tc -s qdisc show dev b-eth1"), "dropped 0,") {
		t.Error("the switch's queue was never full")
	}
	if strings.Contains(b.Log("a")+b.Log("b")+b.Log("c"), "path_lossy") {
		t.Error("a healthy path was found lossy")
	}
}

func TestTwoPortsOnOneSwitchAimAtDifferentPorts(t *testing.T) {
	b := up(t, secondSwitch, twoPorts, func(o *lab.Options) { o.Hosts = 2 })
	b.awaitPaths("a", 4)
	b.send("a", "b")
	b.send("a", "b")
	b.awaitOn("a", "eth1", "eth0")
	b.awaitOn("a", "eth2", "eth0")
	share := b.shareOn(lab.Switch, "b-eth1", "b-eth2")
	if share < 0.2 || share > 0.8 {
		t.Errorf("%.0f%% arrives at one of b's ports", 100*share)
	}
}

func TestAPortThatIsTheNarrowPlaceTakesOneSender(t *testing.T) {
	b := up(t, secondSwitch, rates(testRate/4, testRate/4), func(o *lab.Options) {
		o.Primaries = map[string]lab.Link{"c": {Rate: testRate}}
	})
	b.restart("c", "--mode", "balance")
	b.awaitPaths("c", 2)
	b.send("a", "c")
	b.awaitMoved("a")
	b.send("b", "c")
	b.awaitReason("b", "port_full")
	// They may change places, when a busy machine makes one try the primary.
	const looks = 40
	both, either := 0, 0
	for range looks {
		var fromB uint64
		fromA := b.sentBy("a", []string{"eth1"}, func() {
			fromB = b.sentBy("b", []string{"eth1"}, func() { time.Sleep(100 * time.Millisecond) })[0]
		})[0]
		if min(fromA, fromB) > 64<<10 {
			both++
		} else if max(fromA, fromB) > 64<<10 {
			either++
		}
	}
	if both > looks/5 || either < looks/2 {
		t.Errorf("in %d looks, both hosts used the port %d times, and one of them %d times", looks, both, either)
	}
}

func TestFlowsShareSeveralPortsAndOutliveOne(t *testing.T) {
	b := up(t, cable, twoPorts)
	b.send("a", "b")
	b.send("a", "b")
	b.awaitOn("a", "eth1", "eth0")
	b.awaitOn("a", "eth2", "eth0")
	b.fault("cut", "a/eth1")
	b.awaitOn("a", "eth2", "eth1")
	b.awaitOn("a", "eth2", "eth0")
}

func TestAnElephantOutlastsAPauseButNotItsHold(t *testing.T) {
	b := up(t, cable, agentArgs("--elephant-hold", "4s"))
	var listener net.Listener
	must(t, b.Do("b", func() (err error) {
		listener, err = net.Listen("tcp", ":7000")
		return err
	}))
	defer listener.Close()
	sender, err := b.Dial(bounded(t), "a", "tcp", b.Addr("b").String()+":7000")
	must(t, err)
	defer sender.Close()
	receiver, err := listener.Accept()
	must(t, err)
	defer receiver.Close()
	// Each block is answered, so that both ends send data and could keep each other on the path.
	exchange := func(blocks int) (onPort uint64) {
		return b.sentBy("a", []string{"eth1"}, func() {
			for block := make([]byte, 32<<10); blocks > 0; blocks-- {
				must(t, relay(sender, receiver, block))
				must(t, relay(receiver, sender, block[:1]))
			}
		})[0]
	}
	b.await(func() error {
		exchange(64)
		return errorIf(len(b.status("a").Elephants) == 0, "no elephant")
	})
	time.Sleep(1500 * time.Millisecond) // The pause, longer than the window.
	onPort := exchange(16)
	if onPort < 256<<10 {
		t.Errorf("after a pause, only %d of 512 KiB went over the port", onPort)
	}
	b.await(func() error {
		time.Sleep(200 * time.Millisecond)
		return errorIf(exchange(1) >= 32<<10 || len(b.status("a").Elephants) > 0,
			"a former elephant that only trickles is still on the port, or listed")
	})
}
