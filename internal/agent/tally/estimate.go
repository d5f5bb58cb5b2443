package tally

import (
	"slices"
	"time"

	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

// The time saved is that which the primary would have needed for all of an uplink's bulk, less the time that it took.
// So transfers that run side by side save it together, and one that the primary could have kept up with saves none.
// A program that sends in bursts is taken to pause as long between them on any link.

const (
	// A primary is full if what stays needs fullShare of the time.
	fullShare = 0.85
	// mostSlack is about the depth of a queue.
	mostSlack = 30 * time.Millisecond
	// A burst below leastBurst fits into a socket's buffer, so its program would not have waited for the primary.
	leastBurst = 512 << 10
)

// estimate gives each reading its part of the time saved, and of that in which the primary was full.
func (m *Meter) estimate(now time.Time, uplink int, readings []*reading, activity fabric.Activity) {
	all := map[*placement.Elephant]uint64{}
	staying := map[*placement.Elephant]uint64{}
	var moved, stayed uint64
	var from, to time.Time
	for _, r := range readings {
		all[r.Elephant] = r.moved + r.stayed
		staying[r.Elephant] = r.stayed
		moved += r.moved
		stayed += r.stayed
		from = fabric.Earliest(from, r.flow.read)
		// A flow that goes on is only between two packets.
		until := now
		if r.Closed {
			until = r.Seen
		}
		if until.After(to) {
			to = until
		}
	}
	took := max(0, to.Sub(from))
	busy := m.elephants.TimeUnmoved(uplink, staying)
	sending := took
	if moved+stayed >= activity.Bursts*leastBurst && !slices.ContainsFunc(readings, waitsForAnswers) {
		// The kernel sees packets enter the queues, and they may take longer to leave.
		sending = max(activity.Busy, busy, placement.TimeOnLinks(all))
	}
	if took-sending < fabric.Pause {
		sending = took
	}
	saved := m.elephants.TimeUnmoved(uplink, all) - sending - m.slack[uplink]
	m.slack[uplink] = min(max(0, -saved), mostSlack)
	for _, r := range readings {
		if saved > 0 && moved > 0 {
			r.saved = saved.Seconds() * float64(r.moved) / float64(moved)
		}
		if busy > 0 && float64(busy) >= fullShare*float64(took) {
			r.full = took.Seconds() * float64(r.stayed) / float64(stayed)
		}
	}
}

// waitsForAnswers reports whether a flow's pauses may be its round trips, which no faster link shortens.
func waitsForAnswers(r *reading) bool { return r.RoundTrip > fabric.Pause/2 }
