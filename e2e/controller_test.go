package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

func (b *testbed) connectionsMade() int { return strings.Count(b.Log(lab.Switch), `msg="connected`) }

// wantMade counts the circuits so far.
func (b *testbed) wantMade(want int) {
	b.t.Helper()
	made := b.connectionsMade()
	if made != want {
		b.t.Errorf("%d circuits were made, want %d", made, want)
	}
}

func TestAFlowThatFoundItsPathTooLongTriesAgain(t *testing.T) {
	b := up(t, func(o *lab.Options) { o.Hosts, o.Ports[0].Delay = 2, 20*time.Millisecond })
	b.send("a", "b")
	b.awaitReason("a", "path_longer")
	b.awaitCircuits()
	b.awaitPaths("a", 0)
	b.awaitReason("a", "path_longer")
	made := b.connectionsMade()
	b.await(func() error { return errorIf(b.connectionsMade() == made, "no further circuit is ordered") })
}

func TestTwoPeersWantOnePort(t *testing.T) {
	b := up(t)
	finishFirst := b.send("a", "b")
	b.awaitMoved("a")
	second, _ := b.transfer(lab.Route{From: "a", To: "c"})
	b.await(func() error { return errorIf(second.Received() < 80<<20, "the second transfer is slow") })
	b.awaitPrinted(lab.Controller, "flows", "waiting for a port")
	b.awaitCircuits(fabric.Join(1, 2))

	finishFirst()
	b.awaitCircuits(fabric.Join(1, 3))
	b.awaitMoved("a")
	b.wantMade(2)
}

func TestASlowElephantEarnsNoCircuit(t *testing.T) {
	b := up(t, controllerConfig("min_rate: 5gbit"))
	b.send("a", "b")
	b.awaitReason("a", "no_path")
	b.wantUnmoved("a")
	b.awaitPrinted(lab.Controller, "flows", "less than 5 Gb/s")
}

func TestKeepIdleHoldsACircuitUntilItsPortIsWanted(t *testing.T) {
	b := up(t, controllerConfig("keep_idle: true"))
	finish := b.send("a", "b")
	b.awaitMoved("a")
	finish()
	b.await(func() error {
		status, err := b.ControllerStatus(bounded(t))
		must(t, err)
		if len(status.Circuits) != 1 {
			t.Fatalf("the circuit is gone: %+v", status)
		}
		return errorIf(status.Circuits[0].Idle < 4, "not idle for long yet")
	})
	b.send("c", "b")
	b.awaitCircuits(fabric.Join(2, 3))
}

func TestACircuitMadeByHandIsUsedAndLeftAlone(t *testing.T) {
	b := up(t)
	must(t, b.ByHand(bounded(t), driver.Batch{Add: []fabric.Circuit{fabric.Join(1, 2)}}))
	b.awaitPaths("a", 1)
	finish := b.send("a", "b")
	b.awaitMoved("a")
	finish()
	b.restart(lab.Controller)
	second, _ := b.transfer(lab.Route{From: "a", To: "c"})
	b.await(func() error { return errorIf(second.Received() < 100<<20, "the second transfer is slow") })
	b.awaitCircuits(fabric.Join(1, 2))
	b.awaitPrinted(lab.Controller, "status", "foreign")
}

func TestARestartedControllerAdoptsItsCircuits(t *testing.T) {
	b := up(t)
	finish := b.send("a", "b")
	b.awaitMoved("a")
	b.fault("kill", lab.Controller)
	b.awaitWarning("a", health.ControllerUnreachable)
	b.awaitMoved("a")
	must(t, b.Repair())
	must(t, b.AwaitFabric(bounded(t)))
	b.awaitMoved("a")
	finish()
	b.awaitCircuits()
	b.wantMade(1)
}

// stopOnceIdle stops the controller just after it has removed an idle circuit.
func (b *testbed) stopOnceIdle() {
	b.t.Helper()
	b.await(func() error {
		return errorIf(!strings.Contains(b.Log(lab.Controller), `reason="idle for`), "the circuit stands")
	})
	must(b.t, b.StopDaemon(lab.Controller))
}

// A record of a circuit that has gone would keep its ports waiting at the next start.
func TestAControllerThatStopsLeavesNoRecordOfARemovedCircuit(t *testing.T) {
	b := up(t)
	finish := b.send("a", "b")
	b.awaitMoved("a")
	finish()
	b.stopOnceIdle()
	stored, err := store.Open(bounded(t), b.Path(lab.Controller))
	must(t, err)
	defer stored.Close()
	records, err := stored.Load(bounded(t))
	isCircuit := func(r record.Record) bool {
		_, is := r.(record.Circuit)
		return is
	}
	if err != nil || slices.ContainsFunc(records, isCircuit) {
		t.Errorf("the records are %v: %v", records, err)
	}
}

func TestASlowSwitch(t *testing.T) {
	b := up(t, func(o *lab.Options) { o.SwitchDelay, o.LinkUp = 25*time.Millisecond, time.Second })
	b.send("a", "b")
	b.awaitMoved("a")
	b.await(func() error {
		status, err := b.ControllerStatus(bounded(t))
		return errorIf(err != nil || status.Switches[0].SetUp < 1.025,
			"the set-up time leaves out the link-up: %+v", status)
	})
}

// Numbered datagrams run on while the controller takes their circuit away. No link has a queue that could overflow.
func TestPlannedTeardownLosesNoPacket(t *testing.T) {
	b := up(t, rates(0, 0), controllerConfig("min_rate: 100mbit"), agentArgs("--elephant-hold", "10m"))
	b.serveIperf3("b")
	stream := b.datagrams(netip.AddrPortFrom(b.Addr("b"), 7000), 1400, nil)
	port := b.capture(lab.Switch, "a-eth1", 64)
	for range 2 {
		bulk := b.background("a", "iperf3", "-c", "b", "-b", "200M", "-t", "50")
		before := port.count(ipv4Protocol(unix.IPPROTO_UDP))
		b.await(func() error {
			return errorIf(port.count(ipv4Protocol(unix.IPPROTO_UDP)) < before+100, "the datagrams are not on the circuit")
		})
		_ = bulk.Stop()
		b.awaitCircuits()
	}
	stream.wantAllArrived()
}

func TestTheAPIWantsItsToken(t *testing.T) {
	b := up(t)
	ask := func(tokenFile string) outcome {
		return b.try(lab.Controller, "lightpath", "status", "--json",
			"--api", "http://127.0.0.1:7401", "--token-file", tokenFile)
	}
	ask(b.Path(lab.Controller, "token")).wantSuccess(t, `"role": "controller"`, `"name": "c"`)
	ask(b.Path("fabric.key")).wantRefusal(t, 1, "token is missing or wrong")
}
