package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

// Each fault strikes a checksummed transfer that is on its path, and the transfer must return there by itself.

func TestCableFaults(t *testing.T) {
	t.Parallel()
	for fault, codes := range map[string][]health.Code{
		"cut a":        {health.NoCarrier},
		"cut b":        {health.Silent},
		"silent a":     {health.Silent},
		"mute a":       {health.Silent},
		"deaf a":       {health.Silent},
		"small-only a": {health.FullSizeLost},
		"loss a":       {health.Lossy},
		"flap a":       {health.Lossy, health.Silent},
		"unplug a":     {health.PortMissing},
		"unplug b":     {health.Silent},
	} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, cable)
			b.send("a", "b")
			b.awaitMoved("a")
			b.fault(strings.Fields(fault)...)
			b.awaitUnmoved("a")
			b.awaitWarning("a", codes...)
			b.wantUnmoved("a")
			must(t, b.Repair())
			b.awaitMoved("a")
			b.awaitHealthy("a")
		})
	}
}

// A frozen agent changes nothing in the kernel, so only the end of the lease can bring the transfer back.
func TestALeaseRunsOutWithNoHelpFromTheAgent(t *testing.T) {
	b := up(t, cable)
	transfer, _ := b.transfer(lab.Route{From: "a", To: "b"})
	b.awaitMoved("a")
	b.fault("freeze", "a")
	b.fault("freeze", "b")
	b.fault("silent", "a")
	b.awaitUnmoved("a")
	before := transfer.Received()
	for _, host := range b.HostNames() {
		// A host whose lease still ran would send its data, or its replies, out of the port.
		sent := b.sentBy(host, []string{"eth1"}, func() { b.wantUnmoved("a") })
		if sent[0] > 1000 {
			t.Errorf("%s sent %d bytes into the silent cable", host, sent[0])
		}
	}
	if transfer.Received() < before+16<<20 {
		t.Error("what left by the primary did not arrive")
	}
	must(t, b.Repair())
	b.awaitMoved("a")
}

func TestAFlappingCarrier(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	sent := b.sentBy("a", []string{"eth1", "eth0"}, func() {
		for range 15 {
			b.fault("cut", "a")
			time.Sleep(100 * time.Millisecond)
			must(t, b.Repair())
			time.Sleep(100 * time.Millisecond)
		}
	})
	if sent[0] > sent[1]/4 {
		t.Errorf("%d bytes left by the flapping port, and %d by the primary", sent[0], sent[1])
	}
	b.awaitMoved("a")
}

func TestBackOffGrows(t *testing.T) {
	b := up(t, cable, agentArgs("--max-backoff", "1m"))
	b.send("a", "b")
	b.awaitMoved("a")
	b.fault("loss", "a")
	b.await(func() error {
		held := max(b.status("a").Paths[0].HeldFor, b.status("b").Paths[0].HeldFor)
		return errorIf(held <= 4, "the path is held for only %.1f s", held)
	})
	b.wantUnmoved("a")
}

func TestAnIdlePathIsProbedSlowly(t *testing.T) {
	b := up(t, cable)
	finish := b.send("a", "b")
	b.awaitMoved("a")
	finish()
	b.await(func() error {
		before := b.traffic("a", "eth1").SentPackets
		time.Sleep(2 * time.Second)
		frames := b.traffic("a", "eth1").SentPackets - before
		return errorIf(frames == 0 || frames > 12, "%d frames in 2 s", frames)
	})
}

func TestSwitchFaults(t *testing.T) {
	t.Parallel()
	for fault, code := range map[string]health.Code{
		"connect-nothing": health.CircuitUnproven, "connect-wrong": health.Miswired,
	} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, func(o *lab.Options) { o.LinkUpTimeout = 2 * time.Second })
			b.send("a", "b")
			b.awaitMoved("a")
			b.fault(fault)
			b.awaitWarning(lab.Controller, code)
			made := b.connectionsMade()
			b.wantUnmoved("a")
			b.await(func() error { return errorIf(b.connectionsMade() == made, "the circuit is not tried again") })
			stray := b.traffic("c", "eth1").ReceivedBytes
			if stray > 1<<20 {
				t.Errorf("%d bytes went to the wrong host", stray)
			}
			must(t, b.Repair())
			b.awaitMoved("a")
			b.awaitHealthy(lab.Controller)
		})
	}
}

func TestALostCircuitIsMadeAgain(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"remove-circuits", "restart switch", "slow-link-up"} {
		t.Run(fault, func(t *testing.T) {
			b := up(t)
			b.send("a", "b")
			b.awaitMoved("a")
			b.fault(strings.Fields(fault)...)
			b.await(func() error { return errorIf(b.connectionsMade() < 2, "no second circuit") })
			b.awaitMoved("a")
			b.wantMade(2)
		})
	}
}

func TestStandingCircuitsNeedNeitherControllerNorConsole(t *testing.T) {
	t.Parallel()
	for fault, witness := range map[string]struct {
		node string
		code health.Code
	}{
		"freeze controller":  {"a", health.ControllerUnreachable},
		"isolate controller": {"a", health.ControllerUnreachable},
		"isolate a":          {"a", health.ControllerUnreachable},
		"isolate b":          {lab.Controller, health.HostAbsent},
		"freeze switch":      {lab.Controller, health.SwitchUnreachable},
		"isolate switch":     {lab.Controller, health.SwitchUnreachable},
	} {
		t.Run(fault, func(t *testing.T) {
			b := up(t, rates(testRate/2, testRate/2))
			finish := b.send("a", "b")
			b.awaitMoved("a")
			b.fault(strings.Fields(fault)...)
			b.awaitWarning(witness.node, witness.code)
			b.awaitMoved("a")
			must(t, b.Repair())
			b.awaitHealthy(witness.node)
			b.awaitMoved("a")
			finish()
			b.awaitCircuits()
			b.wantMade(1)
		})
	}
}

func TestAgentFaults(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"kill a", "kill b", "freeze a", "freeze b", "stop a", "stop b"} {
		t.Run(fault, func(t *testing.T) {
			b := up(t)
			b.send("a", "b")
			b.awaitMoved("a")
			b.fault(strings.Fields(fault)...)
			b.awaitUnmoved("a")
			b.wantUnmoved("a")
			must(t, b.Repair())
			b.awaitMoved("a")
			b.fault("restart", strings.Fields(fault)[1])
			b.awaitMoved("a")
		})
	}
}

func TestAPortThatIsLateAtTheStart(t *testing.T) {
	b := up(t, cable, idle("a"))
	b.send("a", "b")
	b.fault("unplug", "a")
	agent := b.background("a", append(b.DaemonArgs("a"), "--interface-wait", "1m")...)
	b.wantUnmoved("a")
	must(t, b.Repair())
	b.awaitMoved("a")
	must(t, agent.Stop())
}

var droppedPattern = regexp.MustCompile(`dropped (\d+)`)

// Probes must not queue behind data, or a full link would look like a broken one.
func TestAFloodedPortIsNoFault(t *testing.T) {
	b := upAlone(t, cable, rates(testRate/4, testRate/4))
	b.serveIperf3("b")
	b.background("a", "iperf3", "-c", "b", "-u", "-b", "200M", "-w", "400k", "-t", "50")
	b.awaitMoved("a")
	b.await(func() error {
		dropped, _ := strconv.Atoi(droppedPattern.FindStringSubmatch(b.sh("a", "tc -s qdisc show dev eth1"))[1])
		return errorIf(dropped < 20_000, "the port's queue has dropped only %d packets", dropped)
	})
	log := b.Log("a")
	if strings.Contains(log, "state="+string(health.Lossy)) || strings.Contains(log, "state="+string(health.DataLost)) {
		t.Error("the path was blamed")
	}
}

func TestAPathThatPassesOnlyProbes(t *testing.T) {
	b := up(t, cable)
	b.send("a", "b")
	b.awaitMoved("a")
	b.sh("a", "tc qdisc replace dev eth1 root handle 2: bfifo limit 1")
	b.awaitWarning("a", health.DataLost)
	b.awaitUnmoved("a")
	b.sh("a", "tc qdisc del dev eth1 root")
	b.awaitMoved("a")
}

func TestPauseAndResume(t *testing.T) {
	b := up(t)
	b.send("a", "b")
	b.awaitMoved("a")
	for _, host := range []string{"a", "b"} {
		b.try(host, "lightpath", "pause").wantSuccess(t, "Paused")
		b.awaitCircuits()
		b.try(lab.Controller, "lightpath", "doctor").wantSuccess(t)
		b.restart(host)
		b.awaitWarning(host, health.Paused)
		b.wantUnmoved("a")
		b.try(host, "lightpath", "resume").wantSuccess(t, "Resumed")
		b.awaitMoved("a")
		b.awaitCircuits(fabric.Join(1, 2))
	}
}
