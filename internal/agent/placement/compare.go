package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Probes miss a light loss, a slow hop, and a delay that is too long for the sockets' buffers. So when the flows to
// a peer do worse than they should, the mode's plan is tried against a plainer one, and the better is kept.

const (
	// roundSamples make one round. The first is left out, since TCP is still adapting.
	roundSamples = 3
	// A result holds for firstRest, doubling each time that it is repeated.
	firstRest   = 15 * time.Second
	longestRest = 5 * time.Minute

	// Moved flows that get less than poorShare of the primary's speed might do better there.
	// They must by clearGain, since they then weigh on the small flows again.
	poorShare = 0.6
	clearGain = 1.3
	// No single link delivers beyondOne of its speed as payload, so striping that does has proven itself.
	// Either plan must be better by stripeGain. A link that delivers fullShare is saturated.
	beyondOne  = 0.995
	stripeGain = 1.1
	fullShare  = 0.85
)

// phase is where a comparison stands. endRound has the transitions:
//
//	watching   -> trying      the mode's plan has done poorly for a round
//	trying     -> trying      another link might do better still
//	trying     -> confirming  a single link did clearly better, but the sender may just have had more to send
//	trying     -> settled     none did
//	confirming -> settled     the mode's plan has had its second round
//	settled    -> watching    the rest is over, or the rate has changed so much that the result is void
type phase int

const (
	watching phase = iota
	trying
	confirming
	settled
)

// plan says how the flows to one peer use their links. The zero plan is the mode's own.
type plan struct {
	// only, if set, is the one link for them all.
	only *fabric.Link
	// unstriped gives each flow a link of its own.
	unstriped bool
	reason    Reason
}

// comparisonKey has the peer's name, and so outlasts its restarts.
type comparisonKey struct {
	peer   string
	uplink int
	// stripes holds the interfaces of striped flows.
	stripes [fabric.MaxLinks]int
}

// comparison tries the mode's plan against single links: the primary, or for striped flows each of theirs.
type comparison struct {
	striped bool
	singles []fabric.Link
	used    time.Time
	// Stripes are not judged for warmUp, in which windows grow to suit the longest port. running is the time so far.
	warmUp, running time.Duration

	phase phase
	// trial is the single link on trial, or the one that has won.
	trial int
	won   bool
	// doubted says that the last round has spoken against the result.
	doubted bool
	rests   int
	until   time.Time

	// Since the last sample: the payload without retransmissions, and whether the network held a moved flow back.
	delivered      uint64
	networkLimited bool
	// The samples of this round, and how many of them were limited by the network.
	samples        []fabric.Rate
	limitedSamples int
	// What the mode's plan delivered, and the best single link.
	usual, single fabric.Rate
	best          int
}

// compare puts a flow under its peer's comparison, and returns the plan that it is to follow for now.
func (t *Table) compare(now time.Time, b *balancer, e *Elephant, stripes []option) plan {
	if t.settings.Observe || (t.always(e) && len(stripes) == 0) {
		return plan{}
	}
	key := comparisonKey{peer: e.Peer.Name, uplink: e.Header.Interface}
	for i, o := range stripes {
		key.stripes[i] = o.Interface
	}
	c := t.comparisons[key]
	if c == nil {
		c = &comparison{striped: len(stripes) > 0}
		t.comparisons[key] = c
	}
	e.comparison = c
	c.used = now
	c.singles = linksOf(stripes)
	c.warmUp = warmUpOf(stripes)
	if !c.striped {
		c.singles = []fabric.Link{t.primaryOption(b, e).Link}
	}

	var current plan
	var unstriped string
	switch {
	case c.phase == trying:
		current = plan{only: &c.singles[c.trial], reason: Comparing}
		unstriped = "one link is being tried, for comparison"
	case c.phase == settled && c.won:
		current = plan{only: &c.singles[c.best], reason: PathWorse}
		unstriped = c.finding()
	case c.phase == settled && c.striped && !c.beats(c.usual, c.single):
		current = plan{unstriped: true}
		unstriped = "one link delivers as much"
	}
	if c.striped {
		e.Unstriped = unstriped
	}
	return current
}

func warmUpOf(stripes []option) (longest time.Duration) {
	const roundTrips = 64
	for _, o := range stripes {
		if !o.isPrimary() {
			longest = max(longest, roundTrips*o.delay)
		}
	}
	return longest
}

// credit takes what a flow has delivered since its last sample. UDP sends as much on any link, and so tells nothing.
func (c *comparison) credit(e *Elephant, sample fabric.Sample) {
	if e.Flow.Protocol != fabric.TCP {
		return
	}
	before := e.Bytes - e.ResentBytes
	fresh := max(before, sample.Bytes-sample.ResentBytes) - before
	c.delivered += fresh
	c.networkLimited = c.networkLimited || (fresh > 0 && e.Moved() && networkLimited(e.Sample, sample))
}

// networkLimited reports whether the network holds a flow back.
// One that its sender holds back would gain nothing anywhere.
func networkLimited(before, now fabric.Sample) bool {
	const (
		// A burst of a slow sender waits less than this.
		queueDelay = 4 * time.Millisecond
		// A fast host drops a packet now and then. With a short round trip, TCP makes up for that at once.
		shortRoundTrip = 2 * time.Millisecond
		lightLoss      = 1000
	)
	resent := now.ResentBytes - before.ResentBytes
	heavyLoss := resent*lightLoss > now.Bytes-before.Bytes
	costlyLoss := resent > 0 && now.SmoothedRoundTrip > shortRoundTrip
	delayed := now.RoundTrip > 0 && now.SmoothedRoundTrip > 2*now.RoundTrip+queueDelay
	return heavyLoss || costlyLoss || delayed
}

// advance takes one sample, and reports whether the comparison is worth keeping.
func (c *comparison) advance(now time.Time, elapsed time.Duration) bool {
	rate := fabric.RateOf(c.delivered, elapsed)
	if c.networkLimited {
		c.limitedSamples++
	}
	c.delivered = 0
	c.networkLimited = false
	proven := c.striped && float64(rate) > beyondOne*float64(c.singles[0].Speed)
	c.running += elapsed
	switch {
	case c.phase == settled && now.After(c.until):
		c.enter(watching)
	case c.phase == settled && rate == 0:
	case rate == 0:
		c.enter(watching)
	case proven && (c.phase == watching || c.phase == confirming):
		c.rests = 0
		c.enter(watching)
	case c.phase == watching && c.running < c.warmUp:
	default:
		c.samples = append(c.samples, rate)
		if len(c.samples) == roundSamples {
			c.endRound(now, c.samples[1:])
		}
	}
	return now.Sub(c.used) < longestRest
}

func (c *comparison) enter(next phase) {
	c.phase = next
	c.samples = nil
	c.running = 0
	c.limitedSamples = 0
	c.won = c.won && next == settled
}

func (c *comparison) endRound(now time.Time, samples []fabric.Rate) {
	var mean fabric.Rate
	for _, sample := range samples {
		mean += sample / fabric.Rate(len(samples))
	}
	// A bad path gives no good sample, while a host that stalls now and then does.
	usual := slices.Max(samples)
	if c.striped {
		usual = mean
	}

	next := c.phase
	switch c.phase {
	case watching:
		if c.suspect(mean) {
			c.usual = usual
			c.single = 0
			c.trial = 0
			next = trying
		}
	case trying:
		next = c.endTrial(mean)
	case confirming:
		c.usual = max(c.usual, usual)
		next = settled
	case settled:
		// One poor round may be a transfer's start or end, and is not worth another trial of the primary.
		void := c.void(usual)
		if void && (c.doubted || c.won || c.striped) {
			next = watching
		}
		c.doubted = void
	}
	if next == settled && c.phase != settled {
		c.settle(now)
	}
	c.enter(next)
}

// suspect says that the mode's plan may be doing harm. Striping is, unless it has proven itself.
func (c *comparison) suspect(rate fabric.Rate) bool {
	if c.striped {
		return true
	}
	if float64(rate) >= poorShare*float64(c.singles[0].Speed) {
		c.rests = 0
		return false
	}
	return c.limitedSamples >= roundSamples-1
}

func (c *comparison) endTrial(rate fabric.Rate) phase {
	if rate > c.single {
		c.single = rate
		c.best = c.trial
	}
	next := c.trial + 1
	switch {
	case next < len(c.singles) && float64(c.single) < fullShare*float64(c.singles[next].Speed):
		c.trial = next
		return trying
	case c.beats(c.single, c.usual):
		return confirming
	}
	return settled
}

func (c *comparison) settle(now time.Time) {
	c.won = c.beats(c.single, c.usual)
	c.doubted = false
	c.rests++
	c.until = now.Add(fabric.Backoff(c.rests, firstRest, longestRest))
	// The sender is the limit. Asking again would only bounce its flows between the links.
	if !c.won && !c.striped {
		c.until = now.Add(longestRest)
	}
}

// void says that the result no longer tells which plan is better.
func (c *comparison) void(rate fabric.Rate) bool {
	switch {
	case c.won:
		// That link has filled up since, or the sender has slowed down.
		return rate < c.usual && !c.striped
	case c.striped && !c.beats(c.usual, c.single):
		// The sender has more to send.
		return float64(rate) > stripeGain*stripeGain*float64(c.single)
	}
	// The mode's plan now does worse than the single link did.
	return c.beats(c.single, rate) && (c.striped || c.limitedSamples >= roundSamples-1)
}

func (c *comparison) beats(a, b fabric.Rate) bool {
	if c.striped {
		return float64(a) > stripeGain*float64(b)
	}
	return float64(a) > clearGain*float64(b)
}

func (c *comparison) finding() string {
	if c.striped {
		return fmt.Sprintf("the links delivered %v together, and one of them %v alone, "+
			"so another link probably has loss or more delay", c.usual, c.single)
	}
	return fmt.Sprintf("they reached at most %v on the ports and %v on the primary, "+
		"so a path has loss or delay, or is slower than its NIC reports", c.usual, c.single)
}

// Warnings names the peers for which striping, or any move, was found to do harm.
func (t *Table) Warnings() (warnings []health.Warning) {
	for key, c := range t.comparisons {
		code := health.PathWorse
		if c.striped {
			code = health.StripeStopped
		}
		if c.won {
			warnings = append(warnings, code.Warn(health.About{Peer: key.peer, Detail: c.finding()}))
		}
	}
	warned := map[string]bool{}
	for _, e := range t.ordered {
		if strings.HasPrefix(e.Unstriped, unequalDelays) && !warned[e.Peer.Name] {
			warned[e.Peer.Name] = true
			warnings = append(warnings, health.StripeStopped.Warn(health.About{Peer: e.Peer.Name, Detail: e.Unstriped}))
		}
	}
	return warnings
}
