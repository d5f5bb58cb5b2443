package peer

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// flapUnderTCP stalls the sender as TCP does, when its window and the probe for its tail are lost. It reports
// whether the first retransmission, or the answer to it, is sent into a gap.
func flapUnderTCP(period, phase, offset time.Duration) (lostAgain bool) {
	const windowTime, timeout = 5 * time.Millisecond, 205 * time.Millisecond
	n, sender := loadedPair(1)
	n.run(offset, nil)
	began, passed := n.now.Add(-phase), n.now
	n.run(time.Second, func() {
		n.loss = 0
		if n.now.Sub(began)/period%2 == 0 {
			n.loss = 1
		}
		silence := n.now.Sub(passed)
		switch {
		case silence == timeout:
			lostAgain = lostAgain || (n.loss == 1 && (sender.leased(n.now) || n.hosts[1].leased(n.now)))
			sender.sending, passed = true, n.now
		case sender.sending && (n.loss == 0 || !sender.leased(n.now)):
			passed = n.now
		case silence > windowTime:
			sender.sending, sender.paused = false, true
		}
	})
	return lostAgain
}

// Near 190 ms, a first gap can fall between two probes while the second begins just before the retransmission.
func TestTheFirstRetransmissionMissesTheNextGap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := time.Duration(
			rapid.SampledFrom([]int{20, 50, 70, 100, 100, 130, 150, 250}).Draw(t, "period"),
		) * time.Millisecond
		phase := period * time.Duration(rapid.IntRange(0, 99).Draw(t, "phase")) / 100
		if flapUnderTCP(period, phase, time.Duration(rapid.IntRange(0, 24).Draw(t, "offset"))*time.Millisecond) {
			t.Fatal("it is lost too")
		}
	})
}

// overflow has the sender's own queue drop its last packets.
func (h *simulatedHost) overflow() {
	h.counted.SentPackets += 2
	h.sending, h.paused = false, true
}

func TestAPauseAfterOurOwnQueueOverflowedIsNoFault(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := newNetwork(rapid.Uint64().Draw(t, "seed"), 2)
		sender, receiver := n.hosts[0], n.hosts[1]
		n.delay += time.Duration(rapid.SampledFrom([]int{0, 10, 25, 50}).Draw(t, "delay")) * time.Millisecond
		n.jitter, sender.sending, receiver.sending = n.delay/10, true, rapid.Bool().Draw(t, "both send")
		n.run(2*time.Second+time.Duration(rapid.IntRange(0, 24).Draw(t, "offset"))*time.Millisecond, nil)
		sender.overflow()
		var wary time.Duration
		n.run(time.Second, func() {
			if !sender.leased(n.now) || !receiver.leased(n.now) {
				t.Fatalf("a lease lapsed; the paths are %v", sender.states())
			}
			if receiver.paths[0].wary() {
				wary += time.Millisecond
			}
		})
		if wary < 200*time.Millisecond || wary > stallTime+2*loadedInterval {
			t.Fatalf("the receiver was wary for %v", wary)
		}
	})
}

func TestABurstySenderKeepsAPathThatLosesLittle(t *testing.T) {
	n, sender := loadedPair(1)
	n.loss = 0.001
	const bursts, burst, pause = 120, 200 * time.Millisecond, 300 * time.Millisecond
	var off time.Duration
	for range bursts {
		sender.sending = true
		n.run(burst, func() {
			if !sender.leased(n.now) {
				off += time.Millisecond
			}
		})
		sender.overflow()
		n.run(pause, nil)
	}
	if off > bursts*burst/4 {
		t.Errorf("the path was off for %v of %v", off, bursts*burst)
	}
}
