package graph

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

type mesh struct {
	hosts  []Host
	cables []Cable
}

func newMesh(hosts int) *mesh {
	m := &mesh{}
	for i := range hosts {
		m.hosts = append(m.hosts, Host{Instance: wire.Instance(i + 1), Name: fmt.Sprintf("h%02d", i+1), MTU: 1500})
	}
	return m
}

func (m *mesh) join(a, b int) *Cable {
	port := fmt.Sprint("p", len(m.cables))
	m.cables = append(m.cables, Cable{
		{wire.Instance(a), port, fabric.Gbit, 1500}, {wire.Instance(b), port, fabric.Gbit, 1500},
	})
	return &m.cables[len(m.cables)-1]
}

func (m *mesh) graph() *Graph { return New(slices.Clone(m.hosts), slices.Clone(m.cables)) }

func drawMesh(t *rapid.T) *mesh {
	m := newMesh(rapid.IntRange(3, 9).Draw(t, "hosts"))
	for i := range m.hosts {
		m.hosts[i].NoRelay = rapid.IntRange(0, 5).Draw(t, "opts out") == 5
	}
	for range rapid.IntRange(2, 14).Draw(t, "cables") {
		ends := rapid.SliceOfNDistinct(rapid.IntRange(1, len(m.hosts)), 2, 2, rapid.ID).Draw(t, "ends")
		m.join(ends[0], ends[1])
	}
	return m
}

// hops is the plain twin of the searches: it relaxes every cable until nothing changes.
func (m *mesh) hops(from, to wire.Instance) int {
	hops := map[wire.Instance]int{from: 0}
	for range m.hosts {
		for _, cable := range m.cables {
			for _, ends := range []Cable{cable, {cable[1], cable[0]}} {
				here, reached := hops[ends[0].Host]
				there, known := hops[ends[1].Host]
				passes := ends[0].Host == from || !m.hosts[ends[0].Host-1].NoRelay
				if reached && passes && (!known || here+1 < there) {
					hops[ends[1].Host] = here + 1
				}
			}
		}
	}
	if hops[to] == 0 {
		return noRoute
	}
	return hops[to]
}

func TestRoutesAreShortAndTheSameFromBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMesh(t)
		routes, hops := m.graph().Routes(1, 2), m.hops(1, 2)
		if hops > 1 && (len(routes) > 0) != (hops < noRoute) {
			t.Fatalf("%d hops apart, with the routes %v", hops, routes)
		}
		if hops > 1 && hops < noRoute && len(routes[0]) != 2*hops {
			t.Fatalf("the first route is %v, and the shortest has %d hops", routes[0], hops)
		}
		slices.Reverse(m.cables)
		back := m.graph().Routes(2, 1)
		used := map[End]bool{}
		for i, route := range routes {
			stops := route.Stops()
			if !reflect.DeepEqual(stops.Reverse(), back[i].Stops()) || stops.Label() != back[i].Stops().Label() {
				t.Fatalf("%v comes back as %v", route, back[i])
			}
			for j, end := range route {
				needless := used[end] && len(route) > len(routes[0])
				if needless || (j > 0 && j < len(route)-1 && m.hosts[end.Host-1].NoRelay) {
					t.Fatalf("%v must not be in %v", end, routes)
				}
				used[end] = true
			}
		}
	})
}

func TestAFastOrJumboRouteGoesBeforeAShortOne(t *testing.T) {
	for name, narrow := range map[string]func(*End){
		"slow":      func(end *End) { end.Speed /= 10 },
		"small MTU": func(end *End) { end.MTU = 1400 },
	} {
		m := newMesh(4)
		m.join(1, 2)
		narrow(&m.join(2, 4)[0])
		m.join(2, 3)
		m.join(3, 4)
		routes := m.graph().Routes(1, 4)
		if len(routes) == 0 || routes[0].Stops().Hops() != 3 {
			t.Errorf("%s: the routes are %v", name, routes)
		}
	}
}

func TestEachOfSomeParallelCablesHasARoute(t *testing.T) {
	m := newMesh(3)
	m.join(1, 2)
	for range 3 {
		m.join(2, 3)
	}
	farPorts := map[End]bool{}
	for _, route := range m.graph().Routes(1, 3) {
		farPorts[route[3]] = true
	}
	if len(farPorts) != 3 {
		t.Errorf("the routes end at %v", farPorts)
	}
}

func TestNoRouteIsLongerThanALabelCounts(t *testing.T) {
	m := newMesh(fabric.MaxHops + 2)
	for i := 1; i < len(m.hosts); i++ {
		m.join(i, i+1)
	}
	longest, tooLong := m.graph().Routes(1, fabric.MaxHops+1), m.graph().Routes(1, fabric.MaxHops+2)
	if len(longest) != 1 || len(tooLong) != 0 {
		t.Errorf("the routes are %v and %v", longest, tooLong)
	}
}

func TestNoNewCableBeatsTheAdvice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMesh(t)
		advice, _ := m.graph().BestNewCable()
		var pairs [][2]wire.Instance
		before := map[[2]wire.Instance]int{}
		for i, a := range m.hosts {
			for _, b := range m.hosts[:i] {
				pair := [2]wire.Instance{b.Instance, a.Instance}
				pairs = append(pairs, pair)
				before[pair] = m.hops(pair[0], pair[1])
			}
		}
		for _, ends := range pairs {
			with := &mesh{m.hosts, slices.Clone(m.cables)}
			with.join(int(ends[0]), int(ends[1]))
			shortened := 0
			for _, pair := range pairs {
				if with.hops(pair[0], pair[1]) < before[pair] {
					shortened++
				}
			}
			advised := ends == [2]wire.Instance{advice.From.Instance, advice.To.Instance}
			if shortened > advice.Shortened || (advised && shortened != advice.Shortened) {
				t.Fatalf("%v shortens %d, and the advice is %+v", ends, shortened, advice)
			}
		}
	})
}
