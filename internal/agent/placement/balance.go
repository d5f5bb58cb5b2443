package placement

import (
	"slices"
	"time"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// Each move reorders a few packets, so a flow that has a link moves only for a clear gain, and then stays a while.
	worthwhileGain = 1.2
	dwellTime      = 2 * SampleInterval
	// overbooking lets a port take all the flows of an equally fast uplink, in spite of rounding.
	overbooking = 1.02
)

// load is what runs through one interface, ours or a peer's, in one direction.
type load struct {
	// capacity is what others leave of its speed, and reserved the sum of our flows' baselines.
	capacity, reserved fabric.Rate
	// floor is the most that any one flow of those others needs.
	speed, floor fabric.Rate
	// Each greedy flow would take all that it can get. The others count with their rate, in modest.
	flows, greedy, others int
	modest                fabric.Rate
	greedyTo              map[wire.Instance]int
	// sending is the sum of our flows' rates.
	sending fabric.Rate
}

// share is what each greedy flow would get, with some more of them.
func (l *load) share(more int) float64 {
	if l.others > 0 {
		return float64(l.speed) / float64(max(1, l.greedy+more)+l.others)
	}
	afterModest := float64(l.capacity-l.modest) / float64(max(1, l.greedy+more))
	equal := float64(l.capacity) / float64(max(1, l.flows+more))
	return max(afterModest, equal)
}

// option is a link that a flow may use.
type option struct {
	fabric.Link
	// delay is its round trip, or zero if that is unknown.
	delay time.Duration
	// ends are the interfaces that it passes, two for each hop.
	ends []*load
	peer wire.Instance
}

func (o option) relays() int { return len(o.ends)/2 - 1 }

// sharedHops counts those on which it meets flows of other hosts, or to other peers.
func (o option) sharedHops() (count int) {
	for hop := range slices.Chunk(o.ends, 2) {
		if slices.ContainsFunc(hop, func(end *load) bool { return end.others > 0 || end.greedy > end.greedyTo[o.peer] }) {
			count++
		}
	}
	return count
}

// worth is its share, less for a route through relays that takes it from others. So under load, short routes win.
// A flow that joins a hop halves the rate of one that had it alone.
func (o option) worth(more int) float64 {
	if o.relays() == 0 {
		return o.share(more)
	}
	return o.share(more) / float64(max(1, 2*o.sharedHops()))
}

func (o option) isPrimary() bool { return o.Path == fabric.OnPrimary }

// longerThan allows for a millisecond, by which the agents' probes and TCP's own measure can differ.
func (o option) longerThan(other option) bool {
	return other.delay != 0 && o.delay > other.delay+other.delay/10+time.Millisecond
}

// share is what each of its greedy flows would get, with some more of them.
func (o option) share(more int) float64 {
	share := float64(o.Speed)
	for _, end := range o.ends {
		share = min(share, end.share(more))
	}
	return share
}

// unused is what our flows leave of the primary, apart from one that is there with some rate.
// That is more than a share if they are held back further on.
func (o option) unused(own fabric.Rate) float64 {
	if !o.isPrimary() {
		return 0
	}
	unused := o.Speed
	for _, end := range o.ends {
		// Rates count payload alone, so those on a full link add up to less than its speed.
		if float64(end.sending) > fullShare*float64(end.capacity) {
			return 0
		}
		unused = min(unused, end.capacity-end.sending+own)
	}
	return float64(unused)
}

// hasRoom reports whether it can give a flow some rate, beside all that it owes to others.
func (o option) hasRoom(e *Elephant, rate fabric.Rate) bool {
	full := func(end *load) bool { return !end.hasRoom(e, rate) }
	return o.isPrimary() || rate == 0 || !slices.ContainsFunc(o.ends, full)
}

func (l *load) hasRoom(e *Elephant, rate fabric.Rate) bool {
	if float64(l.reserved+rate) > overbooking*float64(l.capacity) {
		return false
	}
	if e.modest || l.floor == 0 {
		return true
	}
	// Nothing holds a greedy flow to its baseline. It takes an equal share, which must be enough for those who came first.
	equal := float64(l.speed) / float64(l.greedy+1+max(1, l.others))
	needed := l.floor
	if l.others > 0 {
		needed = max(needed, rate)
	}
	return float64(needed) <= overbooking*equal
}

// carry counts a flow in, or with a sign of -1 out again.
func (o option) carry(e *Elephant, reserved fabric.Rate, sign int) {
	if e.baseline == 0 {
		return
	}
	for _, end := range o.ends {
		end.flows += sign
		end.sending += fabric.Rate(sign) * e.Rate
		end.reserved += fabric.Rate(sign) * reserved
		if e.modest {
			end.modest += fabric.Rate(sign) * e.Rate
		} else {
			end.greedy += sign
			end.greedyTo[e.Peer.Instance] += sign
		}
	}
}

// balancer gives flows one link each, so that every link gets its part by capacity.
type balancer struct {
	loads map[loadKey]*load
	seats []*seat
}

// loadKey names one direction of a port, a peer's primary, or by its index an uplink.
type loadKey struct {
	way    mesh.Way
	uplink int
}

// seat is a flow that may take any of some options.
type seat struct {
	*Elephant
	options []option
	// forced says that it takes one of them even if none has room.
	forced bool
	// on is the one that it has, if seated is set.
	on     option
	seated bool
}

func (b *balancer) loadOf(key loadKey, end mesh.End) *load {
	if b.loads[key] == nil {
		b.loads[key] = &load{
			greedyTo: map[wire.Instance]int{},
			speed:    end.Speed,
			capacity: max(0, end.Speed-end.Others.Taken),
			floor:    end.Others.Floor,
			others:   end.Others.Flows,
		}
	}
	return b.loads[key]
}

// balance seats the flows. Those that have a link come first, and keep it while it has room.
func (b *balancer) balance(now time.Time) {
	for _, s := range b.seats {
		i := slices.IndexFunc(s.options, func(o option) bool { return len(s.Wanted) == 1 && s.Wanted[0].Path == o.Path })
		if i >= 0 && s.fits(s.options[i]) {
			s.sit(s.options[i])
		}
	}
	for _, s := range b.seats {
		if s.seated {
			continue
		}
		best, _, found := s.roomiest()
		if found {
			s.sit(best)
		}
	}
	for _, s := range b.seats {
		if s.seated && s.baseline > 0 && now.Sub(s.placed) >= dwellTime {
			s.improve(now)
		}
	}
}

// dwell is longer before a move to a route through relays while others are about, since news of their load
// takes a while. It differs between flows, or hosts that saw the same room would all go there and back.
func (s *seat) dwell(next option) time.Duration {
	if next.relays() == 0 || next.sharedHops()+s.on.sharedHops() == 0 {
		return dwellTime
	}
	const steps = 4
	mixed := (uint64(s.placed.UnixNano()) + uint64(s.Flow.Src.Port()) + uint64(s.Peer.Instance)) * 0x9e3779b97f4a7c15
	return dwellTime + dwellTime*time.Duration(mixed>>32%steps)
}

// An idle service has no baseline, but its next connections would take the link before anyone could object.
func (s *seat) fits(o option) bool {
	rate := s.baseline
	if s.Flow.IsService() {
		rate = max(rate, 1)
	}
	return s.forced || o.hasRoom(s.Elephant, rate)
}

func (s *seat) sit(o option) {
	if s.seated {
		s.on.carry(s.Elephant, s.baseline, -1)
	}
	s.on = o
	s.seated = true
	o.carry(s.Elephant, s.baseline, 1)
}

// roomiest finds the option, other than its own, on which a flow would get most. The first of equals wins.
func (s *seat) roomiest() (best option, most float64, found bool) {
	// Its own reservation must not keep it from a route that shares an end with the present one.
	if s.seated {
		s.on.carry(s.Elephant, s.baseline, -1)
		defer s.on.carry(s.Elephant, s.baseline, 1)
	}
	for _, o := range s.options {
		if (s.seated && o.Path == s.on.Path) || !s.fits(o) {
			continue
		}
		worth := o.worth(1)
		if s.seated {
			worth = max(worth, o.unused(0))
		}
		if !found || worth > most {
			best = o
			most = worth
			found = true
		}
	}
	return best, most, found
}

// improve moves a flow that would clearly gain. One that seems modest may only be starved by a greedy one,
// which an empty link shows.
func (s *seat) improve(now time.Time) {
	best, worth, found := s.roomiest()
	if !found || now.Sub(s.placed) < s.dwell(best) {
		return
	}
	has := max(s.on.worth(0), s.on.unused(s.Rate))
	if best.relays() < s.on.relays() && !best.isPrimary() && worth >= has {
		s.sit(best) // A cable that was cut is back.
		return
	}
	if s.modest {
		from := s.on.ends[0]
		if from.greedy == 0 || best.ends[0].flows > 0 {
			return
		}
		has = float64(from.capacity) / float64(from.flows)
	}
	if worth > worthwhileGain*has {
		s.sit(best)
	}
}
