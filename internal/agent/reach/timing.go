package reach

import (
	"time"

	"lightpath/internal/fabric"
)

const (
	// UDP is checked at each sample, since only checks show that its packets do not arrive, and TCP at every other.
	// With many flows the checks are spread out, to 250 and 100 a second.
	shortestInterval    = 180 * time.Millisecond
	shortestIntervalTCP = 380 * time.Millisecond
	longestInterval     = 10 * time.Second
	intervalPerTCP      = 10 * time.Millisecond
	intervalPerUDP      = 4 * time.Millisecond
	// No more than burstChecks go at once, and more follow after burstGap.
	burstChecks = 256
	burstGap    = 10 * time.Millisecond

	// An unanswered check is repeated after firstRetry and two round trips, doubling up to lastRetry.
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// A permit is withdrawn when lostChecks in a row, the first of them withdrawTime old, are unanswered.
	// Counting checks keeps an agent that was itself held up from blaming the network.
	lostChecks   = 4
	withdrawTime = 500 * time.Millisecond
	// blockedTime is longer than it takes to find a path silent, which loses the answers too.
	blockedTime = 1500 * time.Millisecond
	// answerTime is how long a check can be answered.
	answerTime = 5 * time.Second

	// A guest's flow is checked only within presentTime of its last packet, which no migration is as quick as.
	// If that puts a check off until uncheckedTime after the last, the permit goes. That is before
	// the peer lets another host claim the flow.
	presentTime   = 40 * time.Millisecond
	uncheckedTime = ownerTime * 3 / 4
	// lookPerFlow spaces the looks at such flows out, when there are many.
	lookPerFlow = 100 * time.Microsecond

	// A service without a permit is checked only within recentTime of its last packet.
	recentTime = time.Second

	// drainTime lets packets that have left with one header arrive, before the peer learns another.
	drainTime = 200 * time.Millisecond

	// Packets that have not arrived after deliveryTime and a round trip are lost.
	// TCP gets longer, since a full queue can stop it until its timeout, and the kernel watches it too.
	deliveryTime    = 60 * time.Millisecond
	deliveryTimeTCP = 400 * time.Millisecond
	// A flow that stalls on its path stays off it for firstHold, and four times as long after each further stall.
	// One that has run for holdResetTime since starts afresh.
	firstHold     = 500 * time.Millisecond
	longestHold   = 5 * time.Minute
	holdResetTime = time.Second

	// A peer's flow is forgotten forgetTime after its last check. For ownerTime, no other peer can claim it.
	forgetTime    = fabric.ArrivalMemory - 2*sweepInterval
	ownerTime     = 2 * time.Second
	sweepInterval = time.Second
)
