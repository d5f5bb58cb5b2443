package main

import (
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/traverse"

	"lightpath/internal/fabric"
)

// chordedRing is a ring in which each host has a third cable, to a random other one.
type chordedRing struct {
	hosts int
	// cables join hosts by their numbers, from 0.
	cables [][2]int
	// diameter is the number of hops between the farthest two hosts.
	diameter int
}

func newChordedRing(hosts int) (chordedRing, error) {
	r := chordedRing{hosts: hosts}
	for host := range hosts {
		r.cables = append(r.cables, [2]int{host, (host + 1) % hosts})
	}
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(hosts)
	for i := 0; i+1 < hosts; i += 2 {
		r.cables = append(r.cables, [2]int{shuffled[i], shuffled[i+1]})
	}

	mesh := simple.NewUndirectedGraph()
	for _, cable := range r.cables {
		mesh.SetEdge(simple.Edge{F: simple.Node(cable[0]), T: simple.Node(cable[1])})
	}
	for host := range hosts {
		var search traverse.BreadthFirst
		search.Walk(mesh, simple.Node(host), func(_ graph.Node, hops int) bool {
			r.diameter = max(r.diameter, hops)
			return false
		})
	}
	if r.diameter > fabric.MaxHops {
		return r, fmt.Errorf("two of %d hosts are %d hops apart; choose other chords", hosts, r.diameter)
	}
	return r, nil
}

// checkView fails unless an agent knows of all hosts, and of all paths as up.
func (r chordedRing) checkView(name string, hosts, pathsUp int) error {
	if hosts != r.hosts || pathsUp != len(r.cables) {
		return fmt.Errorf("%s knows %d of %d hosts, and %d of %d paths", name, hosts, r.hosts, pathsUp, len(r.cables))
	}
	return nil
}
