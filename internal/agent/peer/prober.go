package peer

import (
	"slices"
	"time"
)

// prober keeps the account of one path's probes: which were answered, how fast, and which were lost.
type prober struct {
	// queuesOnTheWay says that probes wait behind data in relays.
	queuesOnTheWay bool

	pending []question
	asked   uint64
	// newest is the latest full-size probe that was answered.
	newest question
	// newestSmall is when the latest small probe that was answered was sent.
	newestSmall time.Time
	// answered is when any probe, of either size, last was.
	answered time.Time

	// rounds counts the rounds of full-size probes since newest.
	rounds                int
	firstRound, lastRound time.Time

	// outcomes counts the full-size probes that were answered or lost, and losses holds the numbers of the lost.
	outcomes uint64
	losses   []uint64
	// lastLost is when the latest of those was sent.
	lastLost time.Time

	// The least round trips in this batch of answers and the one before. More than that is queueing or scheduling.
	fastest       [2]time.Duration
	answers       int
	least, latest time.Duration
	// idleLeast is the least of the last idleAnswers round trips that no data was in the way of.
	idleLeast   time.Duration
	idleAnswers int
	// queued is when an answer last took clearly longer than the least.
	queued time.Time
}

// question is a probe that was sent. A size of zero is a small one.
type question struct {
	number, nonce uint64
	sent          time.Time
	size          int
	sentPackets   uint64
}

func (p *prober) ask(now time.Time, nonce uint64, size int, sentPackets uint64) {
	p.asked++
	p.pending = append(p.pending, question{p.asked, nonce, now, size, sentPackets})
	if size > 0 {
		p.countRound(now)
	}
}

func (p *prober) countRound(sent time.Time) {
	if p.rounds == 0 {
		p.firstRound = sent
	} else if sent.Sub(p.lastRound) < loadedInterval*3/4 {
		return
	}
	p.rounds++
	p.lastRound = sent
}

// takeBack forgets a probe that never left, so that it is not counted as lost.
func (p *prober) takeBack(nonce uint64) {
	p.pending = slices.DeleteFunc(p.pending, func(q question) bool { return q.nonce == nonce })
}

// answer matches an echo with its probe. Each nonce matches once.
func (p *prober) answer(now time.Time, nonce uint64) (question, bool) {
	i := slices.IndexFunc(p.pending, func(q question) bool { return q.nonce == nonce })
	if i < 0 {
		return question{}, false
	}
	asked := p.pending[i]
	p.pending = slices.Delete(p.pending, i, i+1)
	p.answered = now
	p.noteRoundTrip(now.Sub(asked.sent))
	if p.latest > p.least+queueDelay {
		p.queued = now
	}
	if asked.size == 0 {
		if asked.sent.After(p.newestSmall) {
			p.newestSmall = asked.sent
		}
		return asked, true
	}
	p.outcomes++
	if asked.number > p.newest.number {
		p.newest, p.rounds = asked, 0
		for _, later := range p.pending[i:] {
			if later.size > 0 {
				p.countRound(later.sent)
			}
		}
	}
	return asked, true
}

func (p *prober) noteRoundTrip(took time.Duration) {
	const batch = 64
	if p.answers == 0 {
		p.fastest[0], p.least = took, took
	}
	if p.answers%batch == 0 {
		p.fastest = [2]time.Duration{took, p.fastest[0]}
	}
	p.answers, p.latest = p.answers+1, took
	p.fastest[0] = min(p.fastest[0], took)
	p.least = min(p.least, took)
}

// noteIdle takes the latest round trip as one of the empty path. Those alone can show that the path has become longer.
func (p *prober) noteIdle() {
	if p.idleAnswers == 0 || p.latest < p.idleLeast {
		p.idleLeast = p.latest
	}
	p.idleAnswers++
	if p.idleAnswers < delayProbes {
		return
	}
	p.idleAnswers = 0
	if p.idleLeast > p.least+queueDelay {
		p.least = p.idleLeast
		p.answers = delayProbes // A busy host could be the cause, so it is measured as on a new path.
	}
}

func (p *prober) roundTrip() time.Duration { return min(p.fastest[0], p.fastest[1]) }

// lag is how long an answer may be on its way. It follows the queues of a long path, in which a tunnel's probes wait
// with the data, as TCP's timer does. On a short path such a wait is a busy host's, and no guide.
func (p *prober) lag() time.Duration {
	longest := 3 * p.roundTrip()
	if p.queuesOnTheWay {
		longest += relayQueues
	}
	return min(max(p.latest, p.roundTrip()), longest)
}

// delay is the round trip of the empty path, to a tenth of a millisecond. It is zero until enough probes agree.
func (p *prober) delay() time.Duration {
	if p.answers < delayProbes {
		return 0
	}
	const step = 100 * time.Microsecond
	return max(step, p.least.Truncate(step))
}

// measuring says that a few more probes might find the delay shorter.
func (p *prober) measuring() bool {
	return p.answers < delayProbes || (p.least > queueDelay && p.answers < doubtProbes)
}

// expire gives up on probes that were overtaken or are too old, and returns how many of them count as lost.
func (p *prober) expire(now time.Time) (lost int) {
	p.pending = slices.DeleteFunc(p.pending, func(q question) bool {
		age := now.Sub(q.sent)
		overtaken := q.number < p.newest.number && age > lossGrace+2*p.roundTrip()
		if overtaken && q.size > 0 {
			lost++
			p.outcomes++
			p.losses, p.lastLost = append(p.losses, p.outcomes), q.sent
		}
		return overtaken || age > answerTime
	})
	p.losses = slices.DeleteFunc(p.losses, func(outcome uint64) bool { return outcome+lossWindow <= p.outcomes })
	return lost
}

// forgive forgets the losses so far, and those to come among the probes already overtaken.
func (p *prober) forgive() {
	p.losses, p.lastLost = nil, time.Time{}
	p.pending = slices.DeleteFunc(p.pending, func(q question) bool { return q.number < p.newest.number })
}

func (p *prober) waiting() bool { return len(p.pending) > 0 }
func (p *prober) lossy() bool   { return len(p.losses) >= lossLimit }

// expected is when the oldest probe that is waiting should have had its answer.
func (p *prober) expected() time.Time { return p.pending[0].sent.Add(p.lag() + loadedInterval) }

func (p *prober) overdue(now time.Time) bool {
	return p.rounds >= silenceRounds && now.Sub(p.firstRound) >= silenceTime+p.lag()
}

// givenUp says that the answers are too late even for a peer that is held up.
func (p *prober) givenUp(now time.Time) bool {
	return p.overdue(now.Add(-lateTime)) && p.rounds >= 2*silenceRounds
}

// skipped counts the full-size probes that a later one has overtaken.
func (p *prober) skipped() (count int) {
	for _, q := range p.pending {
		if q.size > 0 && q.number < p.newest.number {
			count++
		}
	}
	return count
}

// smallOnesPass reports whether small probes are answered that went well after the overdue full-size ones.
func (p *prober) smallOnesPass() bool {
	return p.newestSmall.Sub(p.firstRound) > silenceTime/2 && p.lastRound.Sub(p.newestSmall) < 2*silentInterval+p.lag()
}
