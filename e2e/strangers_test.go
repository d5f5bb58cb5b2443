package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
	"lightpath/internal/wire"
)

var anywhere = &packet.Addr{HardwareAddr: fabric.Broadcast[:]}

func (b *testbed) wantNoDataAt(host string) {
	b.t.Helper()
	port := b.capture(host, "eth1", 64)
	b.wantUnmoved("a")
	packets := port.count(ipv4Protocol(unix.IPPROTO_TCP))
	if packets > 0 {
		b.t.Errorf("%s attracted %d packets", host, packets)
	}
}

func TestAHostWithAnotherKeyIsNoPeer(t *testing.T) {
	b := up(t, cable, idle("b"))
	b.start("b", "--key-file", b.write("other.key", wire.NewKey()))
	b.send("a", "b")
	b.awaitWarning("a", health.WrongKey)
	b.wantNoDataAt("b")
	peers := b.status("a").Peers
	if len(peers) > 0 {
		t.Errorf("the peers are %v", peers)
	}
}

// All that b's agent said is played again from b's own port, once the agent has gone.
func TestARecordingIsNoPeer(t *testing.T) {
	b := up(t, cable, idle("b"))
	recorder := b.capture(lab.Switch, "b-eth1", 1514)
	b.start("b")
	b.send("a", "b")
	b.awaitMoved("a")
	mac := b.status("b").Ports[0].MAC
	b.fault("kill", "b")
	b.awaitUnmoved("a")
	recording := recorder.matching(func(frame []byte) bool {
		return binary.BigEndian.Uint16(frame[12:]) == wire.EtherType && bytes.Equal(frame[6:12], mac[:])
	})
	player := b.rawSocket("b", "eth1", 0, nil)
	b.repeat(20*time.Millisecond, func() {
		for _, frame := range recording {
			_, _ = player.WriteTo(frame, anywhere)
		}
	})
	b.wantNoDataAt("b")
	b.restart("a")
	b.awaitWarning("a", health.NoAnswer)
	b.wantNoDataAt("b")
	peers := b.status("a").Peers
	if len(peers) > 0 {
		t.Errorf("the peers are %v", peers)
	}
}

// Host c has no key, and sends a packet in b's name to a's port.
func TestAStrangersPacketIsNotHandedOver(t *testing.T) {
	b := up(t, secondSwitch, idle("c"))
	b.awaitPaths("a", 1)
	primary, port := b.capture("a", "eth0", 64), b.capture("a", "eth1", 64)
	b.sh("c", `ip link set eth1 up; ip address add %v/32 dev eth1; ip route add %v dev eth1
		ip neighbour add %[2]v lladdr %v dev eth1`, b.Addr("b"), b.Addr("a"), b.status("a").Ports[0].MAC)
	b.await(func() error {
		b.sh("c", "ping -I %v -c 3 -i 0.1 -W 0.2 %v || true", b.Addr("b"), b.Addr("a"))
		return errorIf(port.count(ipv4Protocol(unix.IPPROTO_ICMP)) < 3, "the pings have not come")
	})
	handed := primary.count(ipv4Protocol(unix.IPPROTO_ICMP))
	if handed > 0 {
		t.Errorf("%d packets were handed to the primary", handed)
	}
}

func TestTheKeyChangesWithoutAnOutage(t *testing.T) {
	b := up(t, idle("a", "b", "c"))
	oldKey, err := os.ReadFile(b.Path("fabric.key"))
	must(t, err)
	files := map[string]string{"a": "a.key", "b": "b.key", lab.Controller: "fabric.key"}
	newKey := wire.NewKey() + "\n"
	b.start("a", "--key-file", b.write("a.key", string(oldKey)))
	b.start("b", "--key-file", b.write("b.key", string(oldKey)))
	b.send("a", "b")
	b.awaitMoved("a")
	for step, keys := range []string{string(oldKey) + newKey, newKey + string(oldKey), newKey} {
		for node, file := range files {
			b.write(file, keys)
			b.Daemon(node).Signal(syscall.SIGHUP)
			b.await(func() error {
				return errorIf(strings.Count(b.Log(node), "keys reloaded") <= step, "%s has not reloaded", node)
			})
			b.awaitMoved("a")
		}
	}
	b.wantMade(1)
	if strings.Contains(b.Log("a")+b.Log("b"), string(health.WrongKey)) {
		t.Error("there was an outage")
	}
	withOldKey := append(b.DaemonArgs("c"), "--key-file", b.write("c.key", string(oldKey)))
	b.try("c", withOldKey...).wantRefusal(t, 1, "another key")
}

func TestTwoHostsClaimOneName(t *testing.T) {
	t.Parallel()
	for name, wiring := range map[string]option{"on a switch": secondSwitch, "at the controller": func(*lab.Options) {}} {
		t.Run(name, func(t *testing.T) {
			b := up(t, wiring, idle("c"))
			b.start("c", "--name", "b")
			b.awaitWarning(witnessOf(b), health.NameConflict)
			b.send("a", "b")
			b.wantUnmoved("a")
			b.restart("c")
			b.awaitMoved("a")
		})
	}
}

func TestTwoHostsClaimOneAddress(t *testing.T) {
	t.Parallel()
	for name, wiring := range map[string]option{"on a switch": secondSwitch, "at the controller": func(*lab.Options) {}} {
		t.Run(name, func(t *testing.T) {
			b := up(t, wiring)
			// The impostor answers no ARP request, so the LAN still finds the right host.
			b.nft("c", fmt.Sprintf("table arp quiet { chain out { type filter hook output priority 0; arp saddr ip %v drop; } }",
				b.Addr("b")))
			b.sh("c", "ip address add %v/32 dev eth0", b.Addr("b"))
			b.awaitWarning(witnessOf(b), health.AddressConflict)
			b.send("a", "b")
			b.awaitMoved("a")
			stolen := b.traffic("c", "eth1").ReceivedBytes
			if stolen > 1<<20 {
				t.Errorf("the impostor's port got %d bytes", stolen)
			}
			b.sh("c", "ip address del %v/32 dev eth0", b.Addr("b"))
			b.awaitHealthy(witnessOf(b))
		})
	}
}

func witnessOf(b *testbed) string {
	if b.Wiring == lab.Circuits {
		return lab.Controller
	}
	return "a"
}

// Memory is measured by the benchmarks. Here, an elephant must still be found and stay moved.
func TestFloodsHideNoElephant(t *testing.T) {
	// The flood leaves such a port room for the transfer.
	b := upAlone(t, secondSwitch, idle("c"), rates(testRate, fabric.Gbit))
	b.sh("c", "ip link set eth1 up")
	b.repeat(time.Millisecond, func() { _ = b.BadFrames(t.Context(), "c", 50) })
	must(t, b.SmallFlows(bounded(t), "a", "b", 500_000))
	b.send("a", "b")
	must(t, b.SmallFlows(bounded(t), "a", "b", 500_000))
	b.awaitMoved("a")
	elephants := b.status("a").Elephants
	if len(elephants) != 1 {
		t.Errorf("%d elephants, want 1", len(elephants))
	}
}
