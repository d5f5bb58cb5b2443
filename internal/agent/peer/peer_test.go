package peer

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

func loadedPair(seed uint64) (n *network, sender *simulatedHost) {
	n = newNetwork(seed, 2)
	n.hosts[0].sending = true
	n.run(time.Second, nil)
	return n, n.hosts[0]
}

func wantStates(t rapid.TB, h *simulatedHost, want ...State) {
	t.Helper()
	got := h.states()
	if !slices.Equal(got, want) {
		t.Fatalf("host %d has the paths %v, want %v", h.number, got, want)
	}
}

func drawWeather(t *rapid.T) weather {
	return weather{
		loss:      rapid.SampledFrom([]float64{0, 0, 0.01, 0.2, 0.7, 1}).Draw(t, "loss"),
		repeat:    rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "repeat"),
		delay:     time.Duration(rapid.IntRange(0, 60).Draw(t, "delay")) * time.Millisecond,
		jitter:    time.Duration(rapid.IntRange(0, 80).Draw(t, "jitter")) * time.Millisecond,
		mute:      rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "mute"),
		smallOnly: rapid.IntRange(0, 5).Draw(t, "small only") == 0,
	}
}

// Whatever has happened, a lease needs a link that lately worked, and a sound link is used again.
func TestAnyHistoryIsSafeAndEndsWell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, sender := loadedPair(rapid.Uint64().Draw(t, "seed"))
		worked := n.now
		for range rapid.IntRange(1, 8).Draw(t, "spells") {
			n.weather = drawWeather(t)
			h := n.hosts[rapid.IntRange(0, 1).Draw(t, "host")]
			switch rapid.IntRange(0, 7).Draw(t, "event") {
			case 0:
				n.boot(1, "host1", addressOf(1))
			case 1:
				h.Leave(n.now, "eth1")
			case 2:
				h.Expect(n.now, "eth1")
			case 3:
				ports := []Port{h.ports[0].Port}
				h.SetHost(n.now, h.primaries, nil)
				h.SetHost(n.now, h.primaries, ports)
			}
			n.run(time.Duration(rapid.IntRange(10, 1500).Draw(t, "length"))*time.Millisecond, func() {
				const longestTrip = 2 * (60 + 80 + 1) * time.Millisecond
				if n.loss < 1 && n.mute == 0 && !n.smallOnly {
					worked = n.now
				} else if sender.leased(n.now) && n.now.Sub(worked) > leaseTime+longestTrip {
					t.Fatalf("a lease holds %v after the link last worked", n.now.Sub(worked))
				}
			})
		}
		n.weather = weather{}
		n.run(12*time.Second, nil)
		wantStates(t, n.hosts[0], Up)
		wantStates(t, n.hosts[1], Up)
		if !sender.leased(n.now) || len(sender.Peers()) != 1 || sender.Peers()[0].Instance != n.hosts[1].config.Instance {
			t.Fatalf("no lease, or the wrong peers: %v", sender.Peers())
		}
	})
}

func TestDelayAndReorderingAreNoFault(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := newNetwork(rapid.Uint64().Draw(t, "seed"), 2)
		n.delay, n.jitter = time.Duration(rapid.IntRange(0, 150).Draw(t, "delay"))*time.Millisecond, 15*time.Millisecond
		n.repeat, n.hosts[0].sending = 0.1, true
		n.run(3*time.Second, nil)
		n.run(2*time.Second, func() {
			if !n.hosts[0].leased(n.now) {
				t.Fatalf("the lease lapsed; the paths are %v", n.hosts[0].states())
			}
		})
	})
}

func TestALoadedPathIsLeftWithin150ms(t *testing.T) {
	for name, test := range map[string]struct {
		weather
		want health.Code
	}{
		"silent": {weather{loss: 1}, health.Silent}, "mute": {weather{mute: 1}, health.Silent},
		"deaf": {weather{mute: 2}, health.Silent}, "small only": {weather{smallOnly: true}, health.FullSizeLost},
	} {
		for phase := range 20 {
			n, sender := loadedPair(1)
			n.run(time.Duration(phase)*time.Millisecond, nil)
			n.weather = test.weather
			n.run(150*time.Millisecond, nil)
			if sender.leased(n.now) {
				t.Fatalf("%s: the path still has its lease", name)
			}
			n.run(time.Second, nil)
			wantStates(t, sender, State(test.want))
		}
	}
}

func TestALossyPathIsKeptOff(t *testing.T) {
	for seed := range uint64(20) {
		n, sender := loadedPair(seed)
		n.loss = 0.05
		n.run(2*time.Second, nil)
		used := 0
		n.run(30*time.Second, func() {
			if sender.leased(n.now) {
				used++
			}
		})
		record := sender.paths[0].record
		if used > 0 || max(record.failures, n.hosts[1].paths[0].record.failures) < 3 {
			t.Errorf("seed %d: used for %d ms, with %+v", seed, used, record)
		}
	}
}

func TestLossBeforeASwitchsPortIsExcusedOnlyWhileThePortIsFull(t *testing.T) {
	const sent = 12 * fabric.Mbit
	for speed, blamed := range map[fabric.Rate]bool{sent: false, 2 * sent: true} {
		n := newNetwork(1, 3)
		n.speed = speed
		for i := range n.hosts {
			n.boot(i, fmt.Sprint("host", i), addressOf(i))
		}
		n.hosts[0].sending = true
		n.run(2*time.Second, nil)
		n.loss = 0.05
		n.run(10*time.Second, nil)
		failures := 0
		for _, p := range n.hosts[1].paths {
			failures += p.record.failures
		}
		if (failures > 0) != blamed {
			t.Errorf("a port of %v gave its paths %d failures", speed, failures)
		}
	}
}

func TestABurstThatCrossesAProbeIsNoLoss(t *testing.T) {
	for phase := range 50 {
		n := newNetwork(1, 2)
		n.delay = 5 * time.Millisecond
		sender := n.hosts[0]
		sender.paused = true
		n.run(time.Second+time.Duration(phase)*time.Millisecond, nil)
		sender.counted.SentPackets += 20
		n.hosts[1].counted.ReceivedPackets += 20
		n.run(500*time.Millisecond, func() { wantStates(t, sender, Up) })
		sender.counted.SentPackets += 20
		n.run(500*time.Millisecond, nil)
		wantStates(t, sender, State(health.DataLost))
	}
}

func TestAnIdlePathCostsThreeFramesASecond(t *testing.T) {
	n := newNetwork(1, 2)
	n.run(2*time.Second, nil)
	before := n.hosts[0].frames
	n.run(10*time.Second, nil)
	frames := n.hosts[0].frames - before
	if frames < 20 || frames > 33 {
		t.Errorf("%d frames in 10 s", frames)
	}
	wantStates(t, n.hosts[0], Up)
}

func TestAQueueAtTheStartIsNotTakenForALongPath(t *testing.T) {
	n := newNetwork(1, 2)
	n.delay = 10 * time.Millisecond
	n.run(500*time.Millisecond, nil)
	n.delay = 100 * time.Microsecond
	n.run(100*time.Millisecond, nil)
	delay := n.hosts[0].Paths()[0].Delay
	if delay == 0 || delay > 2*time.Millisecond {
		t.Errorf("the delay is %v", delay)
	}
}

func TestAnObjectionThatWasJustWithdrawnIsNotWarnedOf(t *testing.T) {
	n := newNetwork(1, 2)
	n.hosts[1].SetObjection("paused")
	n.run(time.Second, nil)
	warnings := n.hosts[0].Warnings()
	if len(warnings) != 1 {
		t.Fatalf("while it holds, the warnings are %v", warnings)
	}
	n.hosts[1].SetObjection(Up)
	n.advance(n.hosts[1])
	for _, d := range n.flight {
		n.hosts[d.to].Receive(n.now, "eth1", d.frame)
	}
	warnings = n.hosts[0].Warnings()
	if len(warnings) > 0 {
		t.Errorf("the warnings are %v", warnings)
	}
}

func TestLeavingIsConfirmedAndHeldAgainstNobody(t *testing.T) {
	n, sender := loadedPair(1)
	sender.Leave(n.now, "eth1")
	n.run(time.Millisecond, nil)
	if sender.leased(n.now) || len(sender.left) > 0 {
		t.Fatalf("the lease holds, or the port was left before the peer's count came: %v", sender.left)
	}
	n.run(100*time.Millisecond, nil)
	if !slices.Equal(sender.left, []string{"eth1"}) {
		t.Fatalf("left %v", sender.left)
	}
	n.loss = 1
	n.run(time.Second, nil)
	wantStates(t, sender)
	n.loss = 0
	sender.Expect(n.now, "eth1")
	n.run(15*time.Millisecond, nil)
	wantStates(t, sender, Up)
}

func TestANameThatTwoHostsHaveGoesToNeither(t *testing.T) {
	n := newNetwork(1, 3)
	witness := n.hosts[0]
	n.boot(2, "host1", addressOf(2))
	n.run(time.Second, nil)
	wantStates(t, witness, State(health.NameConflict), State(health.NameConflict))
}

func TestTheReplayWindowAdmitsNothingTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var window replayWindow
		seen, newest := map[uint64]bool{}, uint64(0)
		for _, sequence := range rapid.SliceOf(rapid.Uint64Range(1, 200)).Draw(t, "sequences") {
			want := !seen[sequence] && sequence+64 > newest
			if window.admit(sequence) != want {
				t.Fatalf("admit(%d) is not %v", sequence, want)
			}
			seen[sequence], newest = true, max(newest, sequence)
		}
	})
}

// held keeps a host from running, as a busy processor would. What is sent to it waits.
func (n *network) hold(h *simulatedHost, duration time.Duration, check func()) {
	h.heldUntil = n.now.Add(duration)
	n.run(duration+time.Second, check)
}

func TestAHostThatIsHeldUpIsNoBadCable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, sender := loadedPair(1)
		n.run(time.Duration(rapid.IntRange(0, 24).Draw(t, "offset"))*time.Millisecond, nil)
		held := n.hosts[rapid.IntRange(0, 1).Draw(t, "host")]
		n.hold(held, time.Duration(rapid.IntRange(50, 550).Draw(t, "ms"))*time.Millisecond, func() {
			wantStates(t, n.hosts[0], Up)
			wantStates(t, n.hosts[1], Up)
			if n.now.Sub(held.heldUntil) > 30*time.Millisecond && !sender.leased(n.now) {
				t.Fatal("the path is not in use again")
			}
		})
	})
}

func TestAProbeThatNeverLeftIsNotLost(t *testing.T) {
	n, sender := loadedPair(1)
	sender.unsent = 0.2
	n.run(10*time.Second, func() { wantStates(t, sender, Up) })
}

func TestAPathThatBecomesLongerIsMeasuredAgain(t *testing.T) {
	n := newNetwork(1, 2)
	n.run(2*time.Second, nil)
	n.delay = 10 * time.Millisecond
	n.run(20*time.Second, nil)
	delay := n.hosts[0].Paths()[0].Delay
	if delay < 20*time.Millisecond || delay > 22*time.Millisecond {
		t.Errorf("the delay is %v", delay)
	}
}
