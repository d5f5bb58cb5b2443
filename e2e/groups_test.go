package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/workload"
)

const objectPort = 8080

func (b *testbed) serveObjects(objects workload.Objects) *workload.Store {
	b.t.Helper()
	objects.Port = objectPort
	objects.Size = 64 << 10
	store, err := objects.Serve(b.Lab)
	must(b.t, err)
	b.t.Cleanup(store.Close)
	return store
}

// shareOfObjects transfers some, and returns the part of what a sends meanwhile that leaves by the port.
func (b *testbed) shareOfObjects(store *workload.Store, count int) float64 {
	b.t.Helper()
	sent := b.sentBy("a", []string{"eth1", "eth0"}, func() {
		_, err := store.Transfer(bounded(b.t), count)
		must(b.t, err)
	})
	return float64(sent[0]) / float64(sent[0]+sent[1])
}

func (b *testbed) awaitObjectsMove(store *workload.Store) {
	b.t.Helper()
	b.await(func() error {
		share := b.shareOfObjects(store, 40)
		return errorIf(share < 0.9, "only %.0f%% of the objects' bytes leave by the port", 100*share)
	})
}

func (b *testbed) awaitServiceReason(store *workload.Store, reason string) {
	b.t.Helper()
	b.await(func() error {
		share := b.shareOfObjects(store, 40)
		if share > 0.1 {
			b.t.Fatalf("%.0f%% of the objects' bytes leave by the port", 100*share)
		}
		services := b.status("a").Services
		return errorIf(len(services) != 1 || string(services[0].Reason) != reason, "the services are %+v", services)
	})
}

func TestShortTransfersMoveWithTheirService(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		upload  bool
		service string
	}{
		"downloads": {false, "tcp 198.18.0.1:8080 > 198.18.0.2:*"},
		"uploads":   {true, "tcp 198.18.0.1:* > 198.18.0.2:8080"},
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable)
			store := b.serveObjects(workload.Objects{From: "a", To: "b", Upload: test.upload})
			b.awaitObjectsMove(store)
			b.awaitPrinted("a", "flows", "SERVICE", test.service, "each new connection moves")

			b.fault("silent", "a")
			b.shareOfObjects(store, 40)
			must(t, b.Repair())
			b.awaitObjectsMove(store)
		})
	}
}

func TestAGuestsShortTransfersMove(t *testing.T) {
	b := up(t, cable, guests(lab.Bridged))
	b.awaitObjectsMove(b.serveObjects(workload.Objects{From: "a-1", To: "b-1"}))
}

func TestShortTransfersKeepOffALongerPath(t *testing.T) {
	b := up(t, cable, rates(50*fabric.Mbit, testRate), func(o *lab.Options) { o.Ports[0].Delay = 10 * time.Millisecond })
	b.awaitServiceReason(b.serveObjects(workload.Objects{From: "a", To: "b"}), "path_longer")
	b.send("a", "b")
	b.awaitMoved("a")
}

func TestShortTransfersStayBehindAStatefulFirewall(t *testing.T) {
	b := up(t, cable)
	b.sh(lab.Network, "sysctl -w net.bridge.bridge-nf-call-iptables=1")
	b.nft(lab.Network, "table ip t { chain c { type filter hook forward priority 0; ct state invalid drop; } }")
	store := b.serveObjects(workload.Objects{From: "a", To: "b"})
	b.await(func() error {
		b.shareOfObjects(store, 40)
		services := b.status("a").Services
		return errorIf(len(services) == 0 || services[0].Reason == "checking", "the services are %+v", services)
	})
	share := b.shareOfObjects(store, 100)
	if share > 0.1 {
		t.Errorf("%.0f%% of the objects' bytes leave by the port", 100*share)
	}
}

// The sender goes on as if its SYN had been answered.
func TestAnACLHoldsForOneConnectionOfAService(t *testing.T) {
	const deniedPort, syn, ack = 5555, 0x02, 0x10
	b := up(t, cable)
	b.nft(lab.Network,
		fmt.Sprintf("table bridge t { chain c { type filter hook forward priority 0; tcp sport %d drop; } }", deniedPort))
	b.nft("b", fmt.Sprintf("table inet host { counter denied {}; chain c { type filter hook prerouting priority -400; "+
		"tcp sport %d counter name denied; } }", deniedPort))
	port := b.capture(lab.Switch, "a-eth1", 64)
	store := b.serveObjects(workload.Objects{From: "a", To: "b", Upload: true})
	raw, err := b.Dial(bounded(t), "a", "ip4:tcp", b.Addr("b").String())
	must(t, err)
	defer raw.Close()
	send := func(flags byte, sequence, payload int) {
		segment := make([]byte, 20+payload)
		binary.BigEndian.PutUint64(segment, deniedPort<<48|objectPort<<32|uint64(sequence))
		segment[12], segment[13] = 5<<4, flags
		_, err := raw.Write(segment)
		must(t, err)
	}
	b.await(func() error {
		b.awaitObjectsMove(store)
		send(syn, 0, 0)
		for i := range 20 {
			send(ack, 1+1400*i, 1400)
		}
		return errorIf(port.count(fromTCPPort(deniedPort)) < 10, "the denied connection borrows no path")
	})
	b.awaitObjectsMove(store)
	arrived := b.nftCounter("b", "denied")
	if arrived > 0 {
		t.Errorf("%d forbidden segments arrived", arrived)
	}
}

func TestShortTransfersDoNotGetRoundAFilterOnSize(t *testing.T) {
	b := up(t, cable)
	b.nft(lab.Network, fmt.Sprintf("table bridge t { chain c { type filter hook forward priority 0; "+
		"tcp dport %d meta length > 1000 drop; } }", objectPort))
	port := b.capture(lab.Switch, "a-eth1", 64)
	var listener net.Listener
	must(t, b.Do("b", func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(":", objectPort))
		return err
	}))
	defer listener.Close()
	b.repeat(2*time.Millisecond, func() {
		conn, err := b.Dial(bounded(t), "a", "tcp", net.JoinHostPort(b.Addr("b").String(), fmt.Sprint(objectPort)))
		if err != nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, _ = conn.Write(make([]byte, 14<<10))
		_ = conn.Close()
		accepted, err := listener.Accept()
		if err == nil {
			_ = accepted.Close()
		}
	})
	b.await(func() error { return errorIf(b.traffic("a", "eth0").SentBytes < 12<<20, "too little was tried") })
	moved := port.count(toTCPPort(objectPort))
	if moved > 0 {
		t.Errorf("%d segments took the port", moved)
	}
}

func TestAFilterThatIsAddedLaterStopsAService(t *testing.T) {
	t.Parallel()
	for name, match := range map[string]string{
		"on size": "meta length > 1000", "on all but SYNs": "tcp flags & syn == 0",
	} {
		t.Run(name, func(t *testing.T) {
			b := up(t, cable)
			store := b.serveObjects(workload.Objects{From: "a", To: "b"})
			b.awaitObjectsMove(store)
			b.nft(lab.Network, fmt.Sprintf(
				"table bridge t { chain c { type filter hook forward priority 0; tcp sport %d %s drop; } }", objectPort, match))
			b.await(func() error {
				conn, err := b.Dial(bounded(t), "b", "tcp", store.Addr())
				must(t, err)
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
				_, err = io.CopyN(io.Discard, conn, int64(store.Size))
				return errorIf(!errors.Is(err, os.ErrDeadlineExceeded), "an object got round the filter: %v", err)
			})
			b.sh(lab.Network, "nft flush ruleset")
		})
	}
}

func TestModestFlowsMoveTogetherAndSmallTalkStays(t *testing.T) {
	const heartbeatPort = 5405
	b := up(t, cable)
	port := b.capture(lab.Switch, "a-eth1", 64)
	heartbeats, err := b.Dial(bounded(t), "a", "udp", net.JoinHostPort(b.Addr("b").String(), fmt.Sprint(heartbeatPort)))
	must(t, err)
	defer heartbeats.Close()
	b.repeat(2*time.Millisecond, func() { _, _ = heartbeats.Write(bytes.Repeat([]byte{1}, 200)) })

	routes := slices.Repeat([]lab.Route{{From: "a", To: "b", Pacing: 2 * fabric.Mbit}}, 24)
	_, finish, err := b.StartTransfers(bounded(t), routes...)
	must(t, err)
	defer func() { must(t, finish()) }()
	b.awaitMoved("a")
	inAggregate := func(e core.ElephantStatus) bool { return e.GroupedBy == fabric.ByAggregate }
	elephants := b.status("a").Elephants
	if !slices.ContainsFunc(elephants, inAggregate) {
		t.Errorf("the elephants are %+v", elephants)
	}
	moved := port.count(toUDPPort(heartbeatPort))
	if moved > 0 {
		t.Errorf("%d heartbeats took the port", moved)
	}
}

func TestModestFlowsLeaveAFullPrimary(t *testing.T) {
	b := up(t, cable, rates(5*fabric.Mbit, testRate))
	// Together they stay below the threshold.
	routes := slices.Repeat([]lab.Route{{From: "a", To: "b", Congestion: "cubic", Pacing: 1500 * fabric.Kbit}}, 4)
	_, finish, err := b.StartTransfers(bounded(t), routes...)
	must(t, err)
	defer func() { must(t, finish()) }()
	b.await(func() error { return errorIf(b.traffic("a", "eth1").SentBytes < 2<<20, "they stay") })
	b.awaitPrinted("a", "flows", "on a full primary")
}
