// Package graph finds routes through a mesh of hosts and cables. A Graph does not change once it is made,
// so any goroutine may use it.
package graph

import (
	"cmp"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Host is a node.
type Host struct {
	Instance wire.Instance
	Name     string
	NoRelay  bool
	// MTU is the largest of its primaries'.
	MTU int
}

// End is a host's port. A Speed of zero is unknown.
type End struct {
	Host  wire.Instance
	Port  string
	Speed fabric.Rate
	MTU   int
}

// Cable is a path that may carry data. On a second switch, one port has many.
type Cable [2]End

// Graph is the mesh as one agent knows it.
type Graph struct {
	hosts []Host
	index map[wire.Instance]int
	ports []port
	// portsOf lists each host's.
	portsOf [][]int
	// speeds are those that ports have, the fastest first.
	speeds []fabric.Rate
}

type port struct {
	End
	host int
	far  []int
}

// New sorts what it is given, so that all agents find the same routes in the same mesh.
func New(hosts []Host, cables []Cable) *Graph {
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Compare(a.Instance, b.Instance) })
	g := &Graph{hosts: hosts, index: make(map[wire.Instance]int, len(hosts)), portsOf: make([][]int, len(hosts))}
	for i, host := range hosts {
		g.index[host.Instance] = i
	}
	for i, cable := range cables {
		if compareEnds(cable[0], cable[1]) > 0 {
			cables[i] = Cable{cable[1], cable[0]}
		}
	}
	slices.SortFunc(cables, func(a, b Cable) int { return cmp.Or(compareEnds(a[0], b[0]), compareEnds(a[1], b[1])) })
	for _, cable := range cables {
		a, b := g.portAt(cable[0]), g.portAt(cable[1])
		g.ports[a].far = append(g.ports[a].far, b)
		g.ports[b].far = append(g.ports[b].far, a)
	}
	for _, port := range g.ports {
		g.speeds = append(g.speeds, port.Speed)
	}
	slices.Sort(g.speeds)
	g.speeds = slices.Compact(g.speeds)
	slices.Reverse(g.speeds)
	return g
}

func compareEnds(a, b End) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
}

func (g *Graph) portAt(end End) int {
	host := g.index[end.Host]
	for _, known := range g.portsOf[host] {
		if g.ports[known].Port == end.Port {
			return known
		}
	}
	g.portsOf[host] = append(g.portsOf[host], len(g.ports))
	g.ports = append(g.ports, port{End: end, host: host})
	return len(g.ports) - 1
}

// Hosts lists them all.
func (g *Graph) Hosts() []Host { return g.hosts }

// Name is that of one of the hosts.
func (g *Graph) Name(host wire.Instance) string { return g.hosts[g.index[host]].Name }
