package simulate

// link is one direction of a host's primary: number 2h sends for host h, and 2h+1 receives.
type link struct {
	capacity float64
	// flows counts those that have no rate yet.
	flows int
	lanes []int32
}

// crossing is what sharing needs of a lane, kept together for speed.
type crossing struct {
	up, down int32
	count    int32
	rate     float64
}

type sharer struct {
	links     []link
	crossings []crossing
	tightest  queue
}

// share gives max-min fair rates: the link with the least for each flow fixes those flows' rates, and so on.
func (s *sharer) share(lanes []*lane, packetRate, circuitRate float64) {
	s.crossings = s.crossings[:0]
	var used []int32
	for i, l := range lanes {
		c := crossing{up: 2 * l.src, down: 2*l.dst + 1, count: int32(l.count)}
		if l.onCircuit() {
			s.crossings = append(s.crossings, crossing{rate: circuitRate / float64(l.count)})
			continue
		}
		s.crossings = append(s.crossings, c)
		for _, number := range [2]int32{c.up, c.down} {
			k := &s.links[number]
			if k.flows == 0 {
				k.capacity = packetRate
				k.lanes = k.lanes[:0]
				used = append(used, number)
			}
			k.flows += l.count
			k.lanes = append(k.lanes, int32(i))
		}
	}

	for _, number := range used {
		s.tightest.push(entry{packetRate / float64(s.links[number].flows), number})
	}
	for len(s.tightest) > 0 {
		// A link's share only grows, so one that is out of date is merely early.
		next := s.tightest.pop()
		k := &s.links[next.id]
		if k.flows == 0 {
			continue
		}
		fair := k.capacity / float64(k.flows)
		if fair > next.key*(1+1e-9) {
			s.tightest.push(entry{fair, next.id})
		} else {
			s.fix(k, fair)
		}
	}
	for i, l := range lanes {
		l.rate = s.crossings[i].rate
	}
}

func (s *sharer) fix(full *link, rate float64) {
	for _, i := range full.lanes {
		c := &s.crossings[i]
		if c.rate == 0 {
			c.rate = rate
			for _, number := range [2]int32{c.up, c.down} {
				s.links[number].capacity -= rate * float64(c.count)
				s.links[number].flows -= int(c.count)
			}
		}
	}
}
