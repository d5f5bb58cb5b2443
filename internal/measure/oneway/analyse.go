package oneway

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/measure/stamp"
)

// analyse does no I/O.
func (r recording) analyse(options Options) Result {
	result := Result{Interval: options.Interval.Seconds(), Size: options.Size, Sent: len(r.sent), Notes: []string{}}
	if r.opening.TTL > 0 {
		result.Hops = new(stamp.FirstTTL - r.opening.TTL)
	}

	// A reflection is one reply as it left the reflector. A request that arrived twice has two.
	reflections := distinct(r.replies, func(x reply) [3]int64 {
		return [3]int64{int64(x.RequestSequence), int64(x.Sequence), x.Received.UnixNano()}
	})
	result.Stateful = r.countsSoundly(reflections)
	result.Backward.Duplicates = len(r.replies) - len(reflections)
	byDeparture := order(result.Stateful, func(x reply) time.Time { return x.Sent })
	result.Backward.Reordered = countReordered(reflections, byDeparture)

	slices.SortStableFunc(reflections, order(result.Stateful, func(x reply) time.Time { return x.Received }))
	requests := distinct(reflections, func(x reply) uint32 { return x.RequestSequence })
	result.Forward.Duplicates = len(reflections) - len(requests)
	result.Forward.Reordered = countReordered(requests, byRequest)

	slices.SortFunc(requests, byRequest)
	result.Lost = len(r.sent) - len(requests)
	result.LossShare = float64(result.Lost) / float64(max(1, len(r.sent)))
	r.placeLosses(&result, reflections, requests)
	if len(requests) > 0 {
		r.fillDelays(&result, requests, options.ClockError)
	}
	return result
}

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// countsSoundly is false if the reflector copies the requests' numbers, has restarted, or counts other senders too.
func (r recording) countsSoundly(reflections []reply) bool {
	all := append([]reply{r.opening}, reflections...)
	if r.closing != nil {
		all = append(all, *r.closing)
	}
	if !slices.ContainsFunc(all, func(x reply) bool { return x.Sequence != x.RequestSequence }) {
		return false
	}

	slices.SortStableFunc(all, byReflection)
	// Cores that receive at the same time may swap two packets after they have been stamped.
	const swapped = 10 * time.Millisecond
	inOrder := slices.IsSortedFunc(all, byRequest)
	skipped := 0
	for i, x := range all[1:] {
		before := all[i]
		unseen := byReflection(x, before) - 1
		unanswered := max(0, int(x.RequestSequence)-int(before.RequestSequence)-1)
		if unseen < 0 || before.Received.Sub(x.Received) > swapped || (inOrder && unseen > unanswered) {
			return false
		}
		skipped += unseen
	}
	answered := len(distinct(reflections, func(x reply) uint32 { return x.RequestSequence }))
	return all[0].RequestSequence == r.opening.RequestSequence && skipped <= len(r.sent)-answered+r.closers
}

func byRequest(a, b reply) int { return cmp.Compare(a.RequestSequence, b.RequestSequence) }

// byReflection bears a count that wraps.
func byReflection(a, b reply) int { return int(int32(a.Sequence - b.Sequence)) }

// order is that at the reflector: by its count if it has one, since a clock may be coarse or be set.
func order(stateful bool, at func(reply) time.Time) func(a, b reply) int {
	if stateful {
		return byReflection
	}
	return func(a, b reply) int { return cmp.Or(at(a).Compare(at(b)), byRequest(a, b)) }
}

// distinct keeps the first reply of each kind.
func distinct[Key comparable](replies []reply, keyOf func(reply) Key) (firsts []reply) {
	seen := map[Key]bool{}
	for _, x := range replies {
		if !seen[keyOf(x)] {
			seen[keyOf(x)] = true
			firsts = append(firsts, x)
		}
	}
	return firsts
}

// countReordered counts the packets that arrived after one that left later.
func countReordered(arrivals []reply, departure func(a, b reply) int) (count int) {
	newest := 0
	for i := range arrivals {
		if departure(arrivals[i], arrivals[newest]) < 0 {
			count++
		} else {
			newest = i
		}
	}
	return count
}

// placeLosses goes by the reflector's count: a number that no reply has shown was lost on the way back.
func (r recording) placeLosses(result *Result, reflections, requests []reply) {
	if !result.Stateful && result.Lost > 0 {
		result.Unplaced = result.Lost
		result.note("the direction of the losses is not known, " +
			"because the reflector does not number its replies in one sequence (it may be stateless)")
		return
	}

	back := 0
	if result.Lost > 0 {
		back, result.Unplaced = r.lostOnTheWayBack(reflections, requests)
	}
	// A reply that is late may have been held up in either direction.
	late := min(r.late, max(0, back))
	back -= late
	result.Unplaced += late
	back = max(0, min(back, result.Lost-result.Unplaced))
	there := result.Lost - result.Unplaced - back
	if result.Unplaced > 0 {
		result.note("%d of the lost packets came late, or were the last ones; their direction is not known", result.Unplaced)
	}
	// Figures that leave out much of the loss would pass for a clean path.
	if result.Unplaced > result.Lost/10 {
		return
	}
	placed := result.Sent - result.Unplaced
	result.Forward.setLoss(there, placed)
	result.Backward.setLoss(back, placed-there)
}

func (r recording) lostOnTheWayBack(reflections, requests []reply) (lost, unplaced int) {
	last := r.opening
	tail := len(r.sent)
	if len(requests) > 0 {
		last = reflections[len(reflections)-1]
		tail -= int(requests[len(requests)-1].RequestSequence-r.first) + 1
	}
	lost = byReflection(last, r.opening) - len(reflections)
	if r.closing == nil {
		return lost, tail
	}
	// These were lost after the last reply. They answered the last requests, or the closing probes.
	later := byReflection(*r.closing, last) - 1
	switch {
	case r.closers == 0 || later == 0:
		return lost + later, 0
	case later == tail+r.closers:
		return lost + tail, 0
	}
	return lost, tail
}

func (d *Direction) setLoss(lost, sent int) {
	if sent > 0 {
		d.Lost = &lost
		d.LossShare = new(float64(lost) / float64(sent))
	}
}
