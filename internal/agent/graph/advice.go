package graph

import (
	"cmp"
	"slices"

	"lightpath/internal/fabric"
)

const (
	// noRoute is the distance of hosts that are too far apart, or not joined at all.
	noRoute = fabric.MaxHops + 1
	// mostSteps keeps the search for advice to about a second. It is exact for up to about 200 hosts.
	mostSteps = 1 << 29
)

// Advice is the one new cable that would shorten the most routes.
type Advice struct {
	From, To Host
	// Shortened counts the pairs of hosts that would come closer, or get a route at all. Pairs counts them all.
	Shortened, Pairs int
	// hopsSaved decides between equals.
	hopsSaved int
	// Exact is false if the mesh is so large that only the cables between the farthest hosts were tried.
	Exact bool
}

// BestNewCable finds none if every host is next to every other.
func (g *Graph) BestNewCable() (best Advice, found bool) {
	distances := make([][]uint8, len(g.hosts))
	var candidates [][2]int
	for a := range g.hosts {
		distances[a] = g.distancesFrom(a)
		for b := range a {
			if distances[a][b] > 1 {
				candidates = append(candidates, [2]int{a, b})
			}
		}
	}
	if len(candidates) == 0 {
		return Advice{}, false
	}
	pairs := len(g.hosts) * (len(g.hosts) - 1) / 2
	distance := func(ends [2]int) uint8 { return distances[ends[0]][ends[1]] }
	slices.SortStableFunc(candidates, func(x, y [2]int) int { return cmp.Compare(distance(y), distance(x)) })
	tried := candidates[:min(len(candidates), mostSteps/pairs)]
	for _, ends := range tried {
		advice := g.withCable(distances, ends[0], ends[1])
		if advice.better(best) {
			best = advice
		}
	}
	best.Pairs = pairs
	best.Exact = len(tried) == len(candidates)
	return best, true
}

// better goes by the names among equals, so that every host gives the same advice.
func (a Advice) better(other Advice) bool {
	byName := cmp.Or(cmp.Compare(other.From.Name, a.From.Name), cmp.Compare(other.To.Name, a.To.Name))
	return cmp.Or(cmp.Compare(a.Shortened, other.Shortened), cmp.Compare(a.hopsSaved, other.hopsSaved), byName) > 0
}

// withCable looks at each pair once: only one of its hosts can be the closer to a.
func (g *Graph) withCable(distances [][]uint8, a, b int) Advice {
	advice := Advice{From: g.hosts[a], To: g.hosts[b]}
	if advice.From.Name > advice.To.Name {
		advice.From, advice.To = advice.To, advice.From
	}
	for x, toA := range distances[a] {
		if toA+1 >= distances[b][x] || (x != a && g.hosts[a].NoRelay) {
			continue
		}
		for y, fromB := range distances[b] {
			saved := int(distances[x][y]) - int(toA+1+fromB)
			if saved > 0 && (y == b || !g.hosts[b].NoRelay) {
				advice.Shortened++
				advice.hopsSaved += saved
			}
		}
	}
	return advice
}

// distancesFrom counts the hops to each host.
func (g *Graph) distancesFrom(start int) []uint8 {
	distances := slices.Repeat([]uint8{noRoute}, len(g.hosts))
	distances[start] = 0
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		host := queue[0]
		if host != start && g.hosts[host].NoRelay {
			continue
		}
		for _, near := range g.portsOf[host] {
			for _, far := range g.ports[near].far {
				next := g.ports[far].host
				if distances[host]+1 < distances[next] {
					distances[next] = distances[host] + 1
					queue = append(queue, next)
				}
			}
		}
	}
	return distances
}
