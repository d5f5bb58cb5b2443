package placement

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
)

// A link with less than this part of the best one's speed would add too little to be worth any reordering.
const leastStripeShare = 8

// bearableDelay is by how much the round trips of two stripes may always differ. The data path evens that out.
const bearableDelay = 1500 * time.Microsecond

// Beyond that, the data path hides the gaps from a socket of this host. All data then waits for the longer link,
// which must neither use up the send buffer nor look like a timeout.
const (
	usualSendBuffer  = 4 << 20
	longestHiddenGap = 50 * time.Millisecond
)

const unequalDelays = "the delays of the links differ by "

// stripes returns the links that a flow could use at once, the best first. With fewer than two, it says why.
func (t *Table) stripes(now time.Time, e *Elephant, options []option) []option {
	if t.settings.Mode != Stripe || len(options) < 2 {
		return nil
	}
	if e.Flow.Protocol != fabric.TCP {
		e.Unstriped = "UDP would arrive out of order"
		return nil
	}
	best := options[0]
	stripes := []option{best}
	var why string
	for _, other := range options[1:] {
		sharesAnEnd := slices.ContainsFunc(stripes, func(o option) bool {
			return slices.ContainsFunc(o.ends, func(end *load) bool { return slices.Contains(other.ends, end) })
		})
		switch {
		case sharesAnEnd:
		case other.relays() > best.relays() && !e.mayDetour(now, other):
			why = "the longer routes are busy"
		case other.Speed*leastStripeShare < best.Speed:
			why = "the other links would add too little"
		case !e.bearsDelays(best, other):
			why = unequalDelays + fabric.FormatSeconds((other.delay - best.delay).Abs().Seconds())
		case len(stripes) < fabric.MaxLinks:
			stripes = append(stripes, other)
		}
	}
	// The kernel gives each link its part by speed, so the fullest one sets the pace of all.
	for len(stripes) > 1 && !t.always(e) {
		full := slices.IndexFunc(stripes, func(o option) bool { return !o.hasRoom(e, partOf(e, o, stripes)) })
		if full < 0 {
			break
		}
		stripes = slices.Delete(stripes, full, full+1)
		why = "a port is full"
	}
	if len(stripes) < 2 {
		e.Unstriped = why
		return nil
	}
	return stripes
}

// bearsDelays reports whether a flow might gain from the longer of two links. The data path knows its window, and
// has the last word.
func (e *Elephant) bearsDelays(a, b option) bool {
	shorter, longer := a, b
	if a.delay > b.delay {
		shorter, longer = b, a
	}
	// Replies keep to a longer primary, so no round trip is less than half of its own.
	if shorter.delay == 0 || longer.isPrimary() {
		return true
	}
	// TCP waits by itself for a multiple of the least round trip that it has seen, and it has seen the primary's.
	least := min(shorter.delay, e.RoundTrip)
	if longer.delay-shorter.delay <= max(least, shorter.delay/10)+bearableDelay {
		return true
	}
	fitsBuffer := fabric.RateOf(usualSendBuffer, longer.delay) > 2*shorter.Speed
	return e.RoundTrip != 0 && longer.delay <= longestHiddenGap && fitsBuffer
}

// mayDetour reports whether a flow may add a longer route to its stripes. It leaves one that others use, and for
// longer each time, since they may be on a detour themselves and have left at the same moment.
func (e *Elephant) mayDetour(now time.Time, o option) bool {
	busy := slices.ContainsFunc(o.ends, func(end *load) bool { return end.others > 0 })
	if busy && slices.Contains(e.Wanted, o.Link) {
		e.detours++
		e.detourAfter = now.Add(fabric.Backoff(e.detours, firstEviction, longestEviction))
	}
	return !busy && !now.Before(e.detourAfter)
}

// partOf is how much of a flow's baseline falls to one of its stripes.
func partOf(e *Elephant, one option, stripes []option) fabric.Rate {
	var sum fabric.Rate
	for _, o := range stripes {
		sum += o.Speed
	}
	return fabric.Rate(float64(e.baseline) * float64(one.Speed) / float64(sum))
}

func (t *Table) stripe(now time.Time, b *balancer, e *Elephant, stripes []option) {
	for _, o := range stripes {
		o.carry(e, partOf(e, o, stripes), 1)
	}
	t.move(now, b, e, linksOf(stripes))
}

func linksOf(options []option) []fabric.Link {
	links := make([]fabric.Link, len(options))
	for i, o := range options {
		links[i] = o.Link
	}
	return links
}
