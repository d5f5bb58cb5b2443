package mesh

import (
	"math"
	"slices"
	"time"

	"lightpath/internal/agent/graph"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// surveyTimePerHost spaces surveys out, each of which looks at the whole mesh.
	surveyTimePerHost = 50 * time.Microsecond
	// forgetTime is how long the record of a host that is out of reach is kept.
	forgetTime = 10 * time.Second
	// A path's load is only for people to see. It is told at loadInterval, if it has changed by a part in loadStep.
	loadInterval = time.Second
	loadStep     = 10
)

// SetPaths gives those to proven neighbours.
func (t *Table) SetPaths(paths []peer.Path) {
	t.paths = paths
	before := t.self.version
	var neighbours []wire.Instance
	gone := slices.Clone(t.self.links)
	for _, path := range paths {
		if path.Silent {
			continue
		}
		neighbours = append(neighbours, path.Peer)
		link := linkOf(path)
		i := slices.IndexFunc(gone, func(old *wire.Link) bool { return sameLink(old, link) })
		if i < 0 || unloaded(gone[i]) != *link {
			t.say(wire.Change{Link: link})
		}
		if i >= 0 {
			gone = slices.Delete(gone, i, i+1)
		}
	}
	for _, link := range gone {
		t.say(wire.Change{Link: link, Removed: true})
	}
	t.setNeighbours(neighbours)
	if t.self.version != before {
		t.Hurry()
	}
}

func linkOf(path peer.Path) *wire.Link {
	link := &wire.Link{
		Port:     path.Port.Name,
		Peer:     path.Peer,
		PeerPort: path.PeerPort.Port,
		MTU:      uint16(min(path.Port.MTU, math.MaxUint16)),
		Speed:    path.Port.Speed,
	}
	if path.State != peer.Up {
		link.Objection = string(path.State)
	}
	return link
}

// SetLoads gives what this host sends over each path.
func (t *Table) SetLoads(now time.Time, sending func(fabric.PathID) fabric.Rate) {
	if now.Sub(t.loadsTold) < loadInterval {
		return
	}
	t.loadsTold = now
	for _, path := range t.paths {
		link := linkOf(path)
		link.Load = sending(path.ID)
		i := slices.IndexFunc(t.self.links, func(old *wire.Link) bool { return sameLink(old, link) })
		if i < 0 {
			continue
		}
		told := t.self.links[i].Load
		change := max(told, link.Load) - min(told, link.Load)
		if change > max(told, link.Speed/loadStep)/loadStep || (told > 0 && link.Load == 0) {
			t.say(wire.Change{Link: link})
		}
	}
}

// farEnd finds the other host's end of a path. A path counts only while both hosts have it.
func (t *Table) farEnd(r *record, link *wire.Link) (*record, *wire.Link) {
	far := t.records[link.Peer]
	if far == nil || far.Name == "" {
		return nil, nil
	}
	for _, back := range far.links {
		if back.Peer == r.Instance && back.Port == link.PeerPort && back.PeerPort == link.Port {
			return far, back
		}
	}
	return nil, nil
}

// survey finds out which hosts are in reach.
func (t *Table) survey(now time.Time) {
	if !t.surveyDue {
		return
	}
	if now.Before(t.surveyAfter) {
		t.wakeAt(t.surveyAfter)
		return
	}
	t.surveyDue = false
	t.surveyAfter = now.Add(time.Duration(len(t.ordered)) * surveyTimePerHost)
	t.graph = nil
	t.out.GraphChanged = true

	reached := make(map[*record]bool, len(t.ordered))
	reached[t.self] = true
	ends := 0
	for queue := []*record{t.self}; len(queue) > 0; queue = queue[1:] {
		for _, link := range queue[0].links {
			far, back := t.farEnd(queue[0], link)
			if far != nil && link.Objection+back.Objection == "" {
				ends++
			}
			if far != nil && !reached[far] {
				reached[far] = true
				queue = append(queue, far)
			}
		}
	}
	t.hostCount = len(reached)
	t.pathsUp = ends / 2
	t.sharedNames = nil
	names := make(map[string]bool, len(reached))
	for _, r := range t.ordered {
		if reached[r] && names[r.Name] {
			t.sharedNames = append(t.sharedNames, r.Name)
		}
		names[r.Name] = names[r.Name] || reached[r]
		if r.Silent == reached[r] {
			r.Silent = !reached[r]
			r.lost = now
			t.ownersChanged()
			t.spread(r, true)
		}
	}
}

func (t *Table) forgetLostHosts(now time.Time) {
	t.ordered = slices.DeleteFunc(t.ordered, func(r *record) bool {
		// A neighbour's record may wait for its path to be proven at the other end.
		if !r.Silent || now.Sub(r.lost) < forgetTime || t.neighbour(r.Instance) != nil {
			return false
		}
		t.rememberLost(r)
		t.clear(r)
		delete(t.records, r.Instance)
		for _, n := range t.neighbours {
			delete(n.has, r.Instance)
		}
		return true
	})
}

// Size counts the hosts in reach, this one included, and the paths between them that are up.
func (t *Table) Size() (hosts, pathsUp int) { return t.hostCount, t.pathsUp }

// Hosts lists those in reach, this one first.
func (t *Table) Hosts() (hosts []Host) {
	for _, r := range t.ordered {
		if !r.Silent {
			hosts = append(hosts, r.Host)
		}
	}
	return hosts
}

// Name is that of a host in reach, or nothing.
func (t *Table) Name(host wire.Instance) string {
	r := t.records[host]
	if r == nil || r.Silent {
		return ""
	}
	return r.Name
}

// PathEnd is one host's view of a path.
type PathEnd struct {
	Host wire.Instance
	Name string
	wire.Link
}

// Paths lists those between the hosts in reach, each once.
func (t *Table) Paths() (paths [][2]PathEnd) {
	for _, r := range t.ordered {
		for _, link := range r.links {
			far, back := t.farEnd(r, link)
			if far != nil && !r.Silent && !far.Silent && r.Instance < far.Instance {
				paths = append(paths, [2]PathEnd{{r.Instance, r.Name, *link}, {far.Instance, far.Name, *back}})
			}
		}
	}
	return paths
}

// Graph holds the paths that are up. It is only made when it is needed, which on most hosts is seldom.
func (t *Table) Graph() *graph.Graph {
	if t.graph != nil {
		return t.graph
	}
	var hosts []graph.Host
	for _, host := range t.Hosts() {
		node := graph.Host{Instance: host.Instance, Name: host.Name, NoRelay: host.NoRelay}
		for _, primary := range host.Primaries {
			node.MTU = max(node.MTU, primary.MTU)
		}
		hosts = append(hosts, node)
	}
	var cables []graph.Cable
	for _, ends := range t.Paths() {
		if ends[0].Objection+ends[1].Objection == "" {
			cables = append(cables, graph.Cable{ends[0].End(), ends[1].End()})
		}
	}
	t.graph = graph.New(hosts, cables)
	return t.graph
}

// End is the same in a graph.
func (e PathEnd) End() graph.End {
	return graph.End{Host: e.Host, Port: e.Port, Speed: e.Speed, MTU: int(e.MTU)}
}
