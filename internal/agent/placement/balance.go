package placement

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
)

const (
	// Each move reorders a few packets, so a flow that has a link moves only for a clear gain, and then stays a while.
	worthwhileGain = 1.2
	dwellTime      = 2 * SampleInterval
)

// load is what runs on one interface. A flow that takes far less than its share is held back by
// something else, and counts with its rate. Each of the others would take all that it can get.
type load struct {
	flows, greedy int
	modest        fabric.Rate
}

// share is what each greedy flow would get, with some more of them.
func (l *load) share(capacity fabric.Rate, more int) float64 {
	greedy := float64(max(1, l.greedy+more))
	return max(float64(capacity-l.modest)/greedy, float64(capacity)/float64(max(1, l.flows+more)))
}

// balancer gives flows one link each, so that every link gets its part by capacity.
type balancer struct {
	loads           map[int]*load
	pinned, offered []*seat
}

type seat struct {
	*Elephant
	options []option
	// at is the option that the flow has, or -1.
	at     int
	greedy bool
	// settled says that it sends, on the link that it had before.
	settled bool
}

func (b *balancer) loadOf(o option) *load {
	if b.loads[o.Interface] == nil {
		b.loads[o.Interface] = &load{}
	}
	return b.loads[o.Interface]
}

// pin counts a flow whose links are settled.
func (b *balancer) pin(e *Elephant, links []fabric.Link) {
	for _, link := range links {
		b.pinned = append(b.pinned, &seat{Elephant: e, options: []option{{Link: link, capacity: link.Speed}}})
	}
}

// offer adds a flow that may take any of the options. It starts on the one that it had.
func (b *balancer) offer(e *Elephant, options []option) {
	at := slices.IndexFunc(options, func(o option) bool { return len(e.Wanted) == 1 && e.Wanted[0].Path == o.Path })
	b.offered = append(b.offered, &seat{Elephant: e, options: options, at: at})
}

// balance returns the offered flows, each with its link.
func (b *balancer) balance(now time.Time) []*seat {
	seated := slices.DeleteFunc(slices.Concat(b.pinned, b.offered), func(s *seat) bool { return s.at < 0 })
	for _, s := range seated {
		if s.Rate > 0 {
			b.loadOf(s.options[s.at]).flows++
		}
	}
	for _, s := range seated {
		on := s.options[s.at]
		l := b.loadOf(on)
		s.settled = !s.Closed && s.Rate > 0
		if s.greedy = s.settled && (now.Sub(s.placed) < dwellTime || s.Rate*fabric.Rate(4*l.flows) > on.capacity); s.greedy {
			l.greedy++
		} else if !s.Closed {
			l.modest += s.Rate
		}
	}
	for _, s := range b.offered {
		if s.at < 0 {
			best, _ := b.roomiest(s)
			b.sit(s, best)
		}
	}
	for _, s := range b.offered {
		if s.settled && now.Sub(s.placed) >= dwellTime {
			b.improve(s)
		}
	}
	return b.offered
}

// improve moves a flow that would clearly gain. One that seems modest may only be starved by a greedy one, which an empty link shows.
func (b *balancer) improve(s *seat) {
	on := s.options[s.at]
	from := b.loadOf(on)
	best, share := b.roomiest(s)
	switch {
	case s.greedy && share > worthwhileGain*min(from.share(on.capacity, 0), float64(on.Speed)):
		from.greedy--
	case !s.greedy && from.greedy > 0 && b.loadOf(s.options[best]).flows == 0 && share > worthwhileGain*float64(on.capacity)/float64(from.flows):
		from.modest -= s.Rate
	default:
		return
	}
	from.flows--
	b.sit(s, best)
}

// roomiest finds the option, other than its own, on which a flow would get most. The first of equals wins.
func (b *balancer) roomiest(s *seat) (best int, most float64) {
	for i, o := range s.options {
		if share := min(b.loadOf(o).share(o.capacity, 1), float64(o.Speed)); i != s.at && share > most {
			best, most = i, share
		}
	}
	return best, most
}

func (b *balancer) sit(s *seat, at int) {
	l := b.loadOf(s.options[at])
	l.flows++
	l.greedy++
	s.at = at
}
