package placement

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
)

const (
	// closeTime is how long a closed connection stays placed after its last data, for retransmits.
	closeTime = time.Second
	// retireTime is how long a former elephant is held on the primary. Its replies stop following it
	// in that time. Otherwise it would follow them in turn, and neither would ever leave the path.
	retireTime = 2 * fabric.FollowTime

	firstEviction   = 500 * time.Millisecond
	longestEviction = 30 * time.Second
)

// State is where an elephant is in its life. Place alone changes it:
//
//	any                 -> Staying   something keeps it on the primary; its Reason says what
//	Staying, Placed     -> Checking  it has a route, and its check has no answer yet
//	Staying, Checking   -> Placed    it is confirmed, and has the links that suit it best
//	any                 -> Retiring  it has closed, or sent no bulk for its hold; new bulk brings it back
//	Retiring            -> gone      after retireTime, or at once if it has closed
type State int

// The states of an elephant.
const (
	Staying State = iota
	Checking
	Placed
	Retiring
)

// Elephant is a flow worth moving, and where it runs. It may be a service, whose links its new connections borrow.
type Elephant struct {
	fabric.Sample
	Rate   fabric.Rate
	State  State
	Reason Reason
	// Links is never empty once Place has seen the flow.
	// Wanted is where it would run, were it confirmed and not only observed.
	Links, Wanted []fabric.Link
	// Unstriped is why the flow keeps to one link in stripe mode, if it does.
	Unstriped string
	// Peer is the host that owns the destination, if there is one.
	Peer mesh.Owner

	// sampled is when the rate was last worked out, from sampledBytes.
	sampled      time.Time
	sampledBytes uint64
	// uplinkSpeed is zero if it is unknown.
	uplinkSpeed fabric.Rate
	// estimated says that Rate is still that of its first burst.
	estimated bool
	// busySamples counts those in a row that had a rate.
	busySamples int
	// unmovedRoundTrip is TCP's last estimate before any packet took a path.
	unmovedRoundTrip time.Duration
	// placed is when it got its present links, and steered what the kernel was last told.
	placed, retired time.Time
	steered         fabric.Steering

	// Each Place brings these up to date.
	routes     []mesh.Route
	baseline   fabric.Rate
	modest     bool
	comparison *comparison

	refusal refusal
	// It has had to leave a full port evictions times, and asks for none until restUntil.
	evictions int
	restUntil time.Time
	// The same holds for a longer route that it was striped over.
	detours     int
	detourAfter time.Time
}

// Moved says that a port is among its links.
func (e *Elephant) Moved() bool {
	return slices.ContainsFunc(e.Links, func(link fabric.Link) bool { return link.Path != fabric.OnPrimary })
}

// Baseline is what it would get if no host moved anything.
func (e *Elephant) Baseline() fabric.Rate { return e.baseline }

// packetSize is about that of its largest recent packet. It is zero for fragments, which are not measured.
func (e *Elephant) packetSize() int {
	const leastHeaders = 28
	if e.Largest == fabric.AnySize {
		return 0
	}
	return leastHeaders + int(e.Largest)
}

// evict keeps a flow off the ports, for longer each time, so that traffic which comes and goes does not bounce it.
func (e *Elephant) evict(now time.Time) {
	if now.Sub(e.placed) > longestEviction {
		e.evictions = 0
	}
	e.evictions++
	e.restUntil = now.Add(fabric.Backoff(e.evictions, firstEviction, longestEviction))
}

// busy says that it takes capacity. One that a rule has made an elephant has no rate until it is sampled.
// The first bytes of a service may be those of long transfers, which are counted as themselves from then on.
func (e *Elephant) busy(now time.Time) bool {
	if e.Flow.IsService() {
		return e.State != Retiring && e.busySamples > 1
	}
	return !e.Closed && e.State != Retiring && (e.Rate > 0 || now.Sub(e.Seen) < SampleInterval)
}

// speed is the most that its links can carry, or its uplink, which it may just have left.
func (e *Elephant) speed() fabric.Rate {
	var sum fabric.Rate
	for _, link := range e.Links {
		sum += link.Speed
	}
	return max(sum, e.uplinkSpeed)
}

// firstRate estimates the rate of a flow that has just been announced. The kernel counts bytes as they enter the
// qdisc, so a first burst can seem many times faster than the link. A link of unknown speed sets no limit.
func (t *Table) firstRate(sample fabric.Sample) fabric.Rate {
	limit := t.view.Uplinks[sample.Header.Interface].Speed
	if limit == 0 {
		return sample.FirstRate
	}
	// It may have borrowed the links of its service.
	if sample.MovedPackets > 0 {
		limit = t.view.fastest
	}
	return min(sample.FirstRate, limit)
}

// update takes a sample of the kernel's counters.
func (e *Elephant) update(now time.Time, sample fabric.Sample) {
	sample.Started = e.Started
	sample.RoundTrip = cmp.Or(e.RoundTrip, sample.RoundTrip)
	if e.comparison != nil {
		e.comparison.credit(e, sample)
	}
	retransmits := sample.ResentBytes > e.ResentBytes
	e.Sample = sample
	elapsed := now.Sub(e.sampled)
	if elapsed >= SampleInterval/2 {
		total := max(e.sampledBytes, sample.NewBytes())
		e.Rate = fabric.RateOf(total-e.sampledBytes, elapsed)
		// Before a loss, TCP has sent more than the link could take.
		if retransmits && e.uplinkSpeed > 0 {
			e.Rate = min(e.Rate, e.speed())
		}
		e.estimated = false
		e.sampled = now
		e.sampledBytes = total
		e.busySamples++
	}
	if e.Rate == 0 {
		e.busySamples = 0
	}
}

// age retires an elephant that has ended, and reports whether it is gone.
func (e *Elephant) age(now time.Time, detection fabric.Detection) (gone bool) {
	lifetime := detection.Lifetime()
	if e.Flow.IsService() {
		lifetime = detection.ServiceMemory()
	}
	ended := now.Sub(e.Bulk) > lifetime || (e.Closed && now.Sub(e.Seen) > closeTime)
	switch {
	case ended && e.State != Retiring:
		e.State = Retiring
		e.retired = now
	case !ended && e.State == Retiring:
		e.State = Staying
	}
	return e.State == Retiring && (e.Closed || now.Sub(e.retired) >= retireTime)
}
