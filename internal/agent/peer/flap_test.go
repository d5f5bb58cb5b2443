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
		if n.loss = 0; n.now.Sub(began)/period%2 == 0 {
			n.loss = 1
		}
		switch silence := n.now.Sub(passed); {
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
		period := time.Duration(rapid.SampledFrom([]int{20, 50, 70, 100, 100, 130, 150, 250}).Draw(t, "period")) * time.Millisecond
		phase := period * time.Duration(rapid.IntRange(0, 99).Draw(t, "phase")) / 100
		if flapUnderTCP(period, phase, time.Duration(rapid.IntRange(0, 24).Draw(t, "offset"))*time.Millisecond) {
			t.Fatal("it is lost too")
		}
	})
}

func TestAPauseAfterOurOwnQueueOverflowedIsNoFault(t *testing.T) {
	n, sender := loadedPair(1)
	sender.counted.SentPackets += 2
	sender.sending, sender.paused = false, true
	wary := 0
	n.run(time.Second, func() {
		if !sender.leased(n.now) || !n.hosts[1].leased(n.now) {
			t.Fatalf("a lease lapsed; the paths are %v", sender.states())
		} else if n.hosts[1].paths[0].wary() {
			wary++
		}
	})
	if wary < 200 || wary > 300 {
		t.Errorf("the receiver was wary for %d ms", wary)
	}
}
