package peer

import "time"

// lossCounters compares the data packets that we sent on a path with those that the peer received.
// Probes overtake the port's queue, so under load the difference is mostly queue. It is exact only
// when neither count moves, which is just when TCP has stalled on a loss.
type lossCounters struct {
	checked        time.Time
	sent, received uint64
	// delivered is the peer's count since the first check.
	delivered uint64

	settledSent, settledDelivered uint64
	// allArrived is our count when the peer's last matched it. Without a loss, that shows an empty queue at once.
	allArrived uint64

	// sentAtDelivery is our count when the peer's last moved, and stuck is since when more has been sent in vain.
	sentAtDelivery uint64
	stuck          time.Time
}

type finding int

const (
	inOrder finding = iota
	// someLost may also be our own queue's doing, so probes must confirm it.
	someLost
	noneArrives
)

// check takes our count when a probe was sent, the peer's in its answer, and ours now. The peer's may
// include what was sent after the probe, so only what is sent from now on is known to be still owed.
func (l *lossCounters) check(asked time.Time, sent, received, sentNow uint64) finding {
	const fewestStuck = 3 // One or two may be the tail of an overflowing queue.
	counting := !l.checked.IsZero() && received >= l.received
	if counting && sentNow-l.settledSent == l.delivered-l.settledDelivered+received-l.received {
		l.allArrived = sentNow
	}
	if asked.Sub(l.checked) < loadedInterval*3/4 {
		return inOrder
	}
	// The peer's count starts anywhere, and anew if it has forgotten the path.
	if l.checked.IsZero() || received < l.received {
		l.received, l.sentAtDelivery = received, sentNow
	}
	result := inOrder
	switch {
	case received != l.received:
		l.delivered += received - l.received
		l.sentAtDelivery, l.stuck = sentNow, time.Time{}
	case sent < l.sentAtDelivery+fewestStuck:
	case l.stuck.IsZero():
		l.stuck = asked
	case asked.Sub(l.stuck) >= silenceTime:
		l.sentAtDelivery = sentNow
		l.stuck = time.Time{}
		result = noneArrives
	}
	if sent == l.sent && received == l.received {
		if result == inOrder && sent-l.settledSent > l.delivered-l.settledDelivered {
			result = someLost
		}
		l.settledSent, l.settledDelivered = sent, l.delivered
	}
	l.checked = asked
	l.sent = sent
	l.received = received
	return result
}

// doubtful says that the next check may find a loss, and so should come soon.
func (l *lossCounters) doubtful() bool { return !l.stuck.IsZero() }
