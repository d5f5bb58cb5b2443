package oneway

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stamp"
)

// trip is one request's times, in seconds. There and back each include the difference between the clocks.
type trip struct {
	position        int
	at, there, back float64
}

// trips takes the time at which a reply left from a later reply, where the reflector tells it.
func (r recording) trips(requests []reply) (trips []trip, offset time.Duration) {
	left := map[uint32]time.Time{}
	for _, x := range append(slices.Clone(r.replies), *cmp.Or(r.closing, &reply{})) {
		if x.FollowUp != nil {
			left[x.FollowUp.Sequence] = x.FollowUp.Sent
		}
	}
	// Clocks may be decades apart, which would cost a float its nanoseconds.
	offset = requests[0].Received.Sub(r.sent[0]).Truncate(time.Hour)
	for _, x := range requests {
		position := int(x.RequestSequence - r.first)
		sent := r.sent[position]
		trips = append(trips, trip{
			position: position,
			at:       sent.Sub(r.sent[0]).Seconds(),
			there:    (x.Received.Sub(sent) - offset).Seconds(),
			back:     (x.arrived.Sub(cmp.Or(left[x.Sequence], x.Sent)) + offset).Seconds(),
		})
	}
	return trips, offset
}

func (r recording) fillDelays(result *Result, requests []reply, clockError time.Duration) {
	trips, offset := r.trips(requests)
	there := func(t trip) float64 { return t.there }
	back := func(t trip) float64 { return t.back }
	result.RoundTrip = spreadOf(trips, func(t trip) float64 { return max(0, t.there+t.back) })
	forward := spreadOf(trips, there)
	backward := spreadOf(trips, back)

	result.Clocks = r.clocks(requests, clockError)
	clocks := &result.Clocks
	// No packet arrives before it has left.
	apart := max(-forward.Min-offset.Seconds(), -backward.Min+offset.Seconds())
	switch {
	case clocks.Error == nil:
		const remedy = "run NTP or PTP, or give --clock-error if you know that the clocks agree"
		result.note("%s, so one-way delay cannot be measured; %s", clocks.fault(), remedy)
	case apart > 0:
		const text = "the clocks are at least %s apart, so one-way delay cannot be measured; check NTP or PTP at both ends"
		result.note(text, fabric.FormatSeconds(apart))
	default:
		clocks.Synchronized = true
		result.Forward.Delay = forward
		result.Backward.Delay = backward
	}
	if !clocks.Synchronized {
		clocks.Drift = drift(trips)
	}
	result.Forward.fillVariation(trips, len(r.sent), func(t trip) float64 { return t.there - clocks.Drift*t.at })
	result.Backward.fillVariation(trips, len(r.sent), func(t trip) float64 { return t.back + clocks.Drift*t.at })
}

// clocks takes the worst that the reflector has said of itself.
func (r recording) clocks(replies []reply, clockError time.Duration) (c Clocks) {
	remote := stamp.Clock{Synchronized: true}
	for _, x := range replies {
		remote.Synchronized = remote.Synchronized && x.Clock.Synchronized
		remote.Error = max(remote.Error, x.Clock.Error)
	}
	if r.local.Synchronized {
		c.LocalError = seconds(r.local.Error)
	}
	if remote.Synchronized {
		c.RemoteError = seconds(remote.Error)
	}
	if clockError > 0 {
		c.Error = seconds(clockError)
	} else if r.local.Synchronized && remote.Synchronized {
		c.Error = seconds(r.local.Error + remote.Error)
	}
	return c
}

func (c Clocks) fault() string {
	switch {
	case c.LocalError != nil:
		return "the reflector's clock is not synchronized"
	case c.RemoteError != nil:
		return "this host's clock is not synchronized"
	}
	return "neither clock is synchronized"
}

// drift compares the quickest packets of the first and the last third.
// A clock that runs fast lengthens one direction as much as it shortens the other, and a queue does not.
func drift(trips []trip) float64 {
	// No working clock is further off than this.
	const most = 1000e-6
	third := len(trips) / 3
	if third == 0 {
		return 0
	}

	slope := func(delay func(trip) float64) float64 {
		quicker := func(a, b trip) int { return cmp.Compare(delay(a), delay(b)) }
		early := slices.MinFunc(trips[:third], quicker)
		late := slices.MinFunc(trips[len(trips)-third:], quicker)
		return (delay(late) - delay(early)) / (late.at - early.at)
	}
	there := slope(func(t trip) float64 { return t.there })
	back := -slope(func(t trip) float64 { return t.back })
	switch {
	case there > 0 && back > 0:
		return min(there, back, most)
	case there < 0 && back < 0:
		return max(there, back, -most)
	}
	return 0
}

func (d *Direction) fillVariation(trips []trip, sent int, delay func(trip) float64) {
	least := spreadOf(trips, delay).Min
	d.Variation = spreadOf(trips, func(t trip) float64 { return delay(t) - least })
	d.Variations = slices.Repeat([]float64{math.NaN()}, sent)
	var changes []float64
	for i, t := range trips {
		d.Variations[t.position] = delay(t) - least
		if i > 0 {
			changes = append(changes, math.Abs(delay(t)-delay(trips[i-1])))
		}
	}
	if len(changes) > 0 {
		d.Jitter = new(stat.Mean(changes, nil))
	}
}

func spreadOf(trips []trip, of func(trip) float64) *Spread {
	values := make([]float64, len(trips))
	for i, t := range trips {
		values[i] = of(t)
	}
	slices.Sort(values)
	at := func(q float64) float64 { return stat.Quantile(q, stat.Empirical, values, nil) }
	return &Spread{Min: at(0), P50: at(0.5), P95: at(0.95), P99: at(0.99), Max: at(1)}
}
