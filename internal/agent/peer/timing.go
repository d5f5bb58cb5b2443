package peer

import "time"

const (
	// leaseTime is how long a path carries data after the last probe that was answered. TCP first
	// retransmits after 200 ms and next after 600, so the first must already find the primary.
	leaseTime = 140 * time.Millisecond
	// A path is silent when this many rounds of probes, the first of them silenceTime old, are unanswered.
	// Counting rounds keeps an agent that was itself held up from blaming the path.
	silenceTime   = 120 * time.Millisecond
	silenceRounds = 5
	// A peer that is only held up answers every probe in the end, and a broken cable none. The lease runs out
	// either way, so the verdict can wait this much longer.
	lateTime = 500 * time.Millisecond

	// relayQueues is the longest that a route's lease allows for its probes to wait in relays.
	relayQueues = 200 * time.Millisecond

	// A path under load is probed at steadyInterval while its answers come at once, and otherwise at loadedInterval.
	// Each round wakes both agents, which a host whose processor is the limit pays for.
	steadyInterval = 60 * time.Millisecond
	loadedInterval = 25 * time.Millisecond
	silentInterval = 250 * time.Millisecond
	idleInterval   = time.Second
	// newsInterval is the fastest that changes of load are told.
	newsInterval = 2 * time.Millisecond
	// seekInterval limits the greetings that new elephants cause.
	seekInterval = 100 * time.Millisecond
	// firstGreetingInterval is the fastest that a port greets while it waits for a circuit to come up.
	firstGreetingInterval = 2 * time.Millisecond

	// A probe is lost when a later one has been answered and it is this old. Less would
	// mistake frames that overtook each other on different CPUs.
	lossGrace = 30 * time.Millisecond
	// A path is lossy when lossLimit of the last lossWindow probes were lost.
	lossLimit  = 3
	lossWindow = 128
	// queueDelay more than the least round trip shows a queue.
	queueDelay = time.Millisecond
	// A sign of loss starts an inquiry: enough probes, quickly, to judge before TCP's timer fires.
	inquiryRounds   = 8
	inquiryProbes   = 12
	inquiryInterval = 5 * time.Millisecond
	// Data that stops after a loss may be waiting for TCP's timer. For stallTime, probes go at an inquiry's
	// pace and leases last stallLease, so that the retransmission does not meet the next gap of a flapping link.
	stallTime  = 300 * time.Millisecond
	stallLease = 20 * time.Millisecond
	// stallNotice is how long after a gap the stall shows, since that takes two answers.
	stallNotice = 2*steadyInterval + loadedInterval

	// A path that failed under traffic is kept off for firstBackoff, doubling with each failure. In the
	// last probationTime of that, it must answer probationProbes in a row.
	firstBackoff    = time.Second
	probationTime   = time.Second
	probationProbes = 90
	// People are told sooner that a lossy path is repaired: when it has answered repairedProbes in a row, which takes 3 s.
	repairedProbes = 240
	// backoffResetTime of good service clears a path's past failures.
	backoffResetTime = 30 * time.Second
	// harmTime is how lately a path must have carried data for an outage to count against it.
	harmTime = time.Second

	// A new path's first round trips may be a busy host's, so its delay is the least of delayProbes.
	// If that is long enough to keep flows off the path, fast probing goes on up to doubtProbes.
	delayProbes = 8
	doubtProbes = 64

	leaveTime  = 3 * time.Second
	forgetTime = 10 * time.Second
	recordTime = 2 * time.Minute
	// answerTime is the longest round trip that a path may have.
	answerTime = 2 * time.Second
)
