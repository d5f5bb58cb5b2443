package graph

import (
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// MaxRoutes is the number of routes through relays that two hosts have between them.
const MaxRoutes = 4

// Route lists the ports that a frame passes, two for each hop.
type Route []End

// Stops is the route as agents tell it to each other.
func (r Route) Stops() wire.Stops {
	stops := wire.Stops{{Host: r[0].Host}}
	for hop := range slices.Chunk(r, 2) {
		stops[len(stops)-1].Out = hop[0].Port
		stops = append(stops, wire.Stop{Host: hop[1].Host, In: hop[1].Port})
	}
	return stops
}

// Speed is that of the slowest port whose speed is known.
func (r Route) Speed() (speed fabric.Rate) {
	for _, end := range r {
		speed = fabric.Slower(speed, end.Speed)
	}
	return speed
}

// MTU is the least of its ports'.
func (r Route) MTU() int {
	mtu := r[0].MTU
	for _, end := range r {
		mtu = min(mtu, end.MTU)
	}
	return mtu
}

// Routes finds those through relays. None shares a port with a cable between the two hosts. First come those that
// share none with each other either: the faster, and among those the shorter. Then come variants of them.
func (g *Graph) Routes(from, to wire.Instance) []Route {
	// Both ends search in the same direction, and so find the same routes.
	first, knowsFirst := g.index[min(from, to)]
	last, knowsLast := g.index[max(from, to)]
	if !knowsFirst || !knowsLast || from == to {
		return nil
	}
	s := search{Graph: g, first: first, last: last, seed: int((from ^ to) >> 40)}
	routes := s.all(min(g.hosts[first].MTU, g.hosts[last].MTU))
	if len(routes) == 0 {
		// One with too small an MTU may still serve guests, or explain why a flow stays.
		routes = s.all(0)
	}
	if from > to {
		for _, route := range routes {
			slices.Reverse(route)
		}
	}
	return routes
}

type search struct {
	*Graph
	first, last int
	// seed lets different pairs of hosts choose differently among equal routes.
	seed int
	// direct marks the ports of the cables between the two, and taken all that the search must keep off.
	direct, taken []bool
}

func (s *search) all(mtu int) (routes []Route) {
	s.direct = make([]bool, len(s.ports))
	for _, near := range s.portsOf[s.first] {
		for _, far := range s.ports[near].far {
			if s.ports[far].host == s.last {
				s.direct[near] = true
				s.direct[far] = true
			}
		}
	}
	for _, ports := range s.withVariants(s.disjoint(mtu), mtu) {
		var route Route
		for _, port := range ports {
			route = append(route, s.ports[port].End)
		}
		routes = append(routes, route)
	}
	return routes
}

func (s *search) take(ports []int) {
	for _, port := range ports {
		s.taken[port] = true
	}
}

func (s *search) disjoint(mtu int) (found [][]int) {
	s.taken = slices.Clone(s.direct)
	for _, speed := range s.speeds {
		for len(found) < MaxRoutes {
			ports := s.shortest(func(p port) bool { return p.MTU >= mtu && (p.Speed == 0 || p.Speed >= speed) })
			if ports == nil {
				break
			}
			s.take(ports)
			found = append(found, ports)
		}
	}
	return found
}

// withVariants adds routes that are no longer than the first, and go round one of its hops. Parallel cables in the
// middle would otherwise stay idle, behind a single port or beside one that another host fills.
func (s *search) withVariants(found [][]int, mtu int) [][]int {
	for hop := 0; len(found) > 0 && hop < len(found[0]); {
		s.taken = slices.Clone(s.direct)
		for _, ports := range found {
			if hop < len(ports) {
				s.take(ports[hop : hop+2])
			}
		}
		ports := s.shortest(func(p port) bool { return p.MTU >= mtu })
		known := slices.ContainsFunc(found, func(other []int) bool { return slices.Equal(other, ports) })
		if ports == nil || known || len(ports) > len(found[0]) || len(found) == MaxRoutes {
			hop += 2
		} else {
			found = append(found, ports)
		}
	}
	return found
}

// arrival is a port that the search has reached, and how.
type arrival struct {
	port, from int
	// before is the position of the arrival at the host that it came from.
	before, hops int
}

// shortest searches breadth first, from port to port, since a relay never sends a frame back where it came in.
func (s *search) shortest(fits func(port) bool) []int {
	const none = -1
	closed := slices.Clone(s.taken)
	arrivals := []arrival{{port: none, before: none}}
	for next := 0; next < len(arrivals) && arrivals[next].hops < fabric.MaxHops; next++ {
		at, host := arrivals[next], s.first
		if at.port != none {
			host = s.ports[at.port].host
		}
		exits := s.portsOf[host]
		for i := range exits {
			exit := exits[(i+s.seed)%len(exits)]
			if exit == at.port || s.taken[exit] || !fits(s.ports[exit]) {
				continue
			}
			for j := range s.ports[exit].far {
				far := s.ports[exit].far[(j+s.seed)%len(s.ports[exit].far)]
				farHost := s.ports[far].host
				deadEnd := farHost != s.last && s.hosts[farHost].NoRelay
				if closed[far] || deadEnd || !fits(s.ports[far]) || s.passed(arrivals, next, farHost) {
					continue
				}
				closed[far] = true
				arrivals = append(arrivals, arrival{port: far, from: exit, before: next, hops: at.hops + 1})
				if farHost == s.last {
					return portsTo(arrivals, len(arrivals)-1)
				}
			}
		}
	}
	return nil
}

// passed reports whether the way to an arrival has been through a host.
func (s *search) passed(arrivals []arrival, position, host int) bool {
	for ; position > 0; position = arrivals[position].before {
		if s.ports[arrivals[position].port].host == host {
			return true
		}
	}
	return host == s.first
}

func portsTo(arrivals []arrival, position int) (ports []int) {
	for ; position > 0; position = arrivals[position].before {
		ports = append(ports, arrivals[position].port, arrivals[position].from)
	}
	slices.Reverse(ports)
	return ports
}
