package overview

import (
	"cmp"
	"maps"
	"slices"

	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// pair is two ports that have a path, or had one until it failed.
type pair struct {
	ends [2]fabric.HostPort
	// speeds and loads are those of each end, and troubles what each says is wrong.
	speeds, loads [2]fabric.Rate
	troubles      [2]health.Code
	// answers says that it has a path now, and objection is why that carries no data, if not for a trouble.
	answers   bool
	objection string
	// stopped says that an end's agent has said goodbye, and repaired that an end is waiting to trust it again.
	stopped, repaired bool
}

func (p *pair) bad() bool { return p.troubles != [2]health.Code{} && !p.stopped }

func comparePorts(a, b fabric.HostPort) int {
	return cmp.Or(fabric.CompareNames(a.Host, b.Host), fabric.CompareNames(a.Port, b.Port))
}

type pairs map[[2]fabric.HostPort]*pair

// between finds or adds a pair. It also says which of its ends the first port is.
func (all pairs) between(near, far fabric.HostPort) (p *pair, side int) {
	ends := [2]fabric.HostPort{near, far}
	if comparePorts(near, far) > 0 {
		ends = [2]fabric.HostPort{far, near}
		side = 1
	}
	if all[ends] == nil {
		all[ends] = &pair{ends: ends}
	}
	return all[ends], side
}

func pairsOf(paths [][2]mesh.PathEnd, notes map[string][]*wire.Note) []*pair {
	all := pairs{}
	inUse := map[fabric.HostPort]bool{}
	for _, ends := range paths {
		for i, end := range ends {
			near := fabric.HostPort{Host: end.Name, Port: end.Port}
			p, side := all.between(near, fabric.HostPort{Host: ends[1-i].Name, Port: end.PeerPort})
			p.answers = true
			p.speeds[side] = end.Speed
			// What fills a queue goes in faster than the cable takes it.
			p.loads[side] = min(end.Load, cmp.Or(end.Speed, end.Load))
			if !health.Code(end.Objection).OfCable() {
				p.objection = cmp.Or(p.objection, end.Objection)
			}
			inUse[near] = true
		}
	}
	remembered := map[*pair][2]bool{}
	for host, said := range notes {
		for _, note := range said {
			if note.Cable == nil {
				continue
			}
			near := fabric.HostPort{Host: host, Port: note.Cable.Port}
			p, side := all.between(near, fabric.HostPort{Host: note.Cable.Peer, Port: note.Cable.PeerPort})
			p.take(side, note.Cable)
			by := remembered[p]
			by[side] = true
			remembered[p] = by
		}
	}
	// A port that works and does not miss a cable has been plugged anew, which the cable's other end cannot know.
	maps.DeleteFunc(all, func(ends [2]fabric.HostPort, p *pair) bool {
		replugged := func(side int) bool { return inUse[ends[side]] && !remembered[p][side] }
		return !p.answers && (replugged(0) || replugged(1))
	})
	return slices.SortedFunc(maps.Values(all), func(a, b *pair) int {
		return cmp.Or(comparePorts(a.ends[0], b.ends[0]), comparePorts(a.ends[1], b.ends[1]))
	})
}

func (p *pair) take(side int, note *wire.CableNote) {
	for i := range p.speeds {
		p.speeds[i] = cmp.Or(p.speeds[i], note.Speed)
	}
	switch {
	case note.Trouble == string(peer.Stopping):
		p.stopped = true
	case note.Repaired:
		p.repaired = true
	default:
		p.troubles[side] = health.Code(note.Trouble)
	}
}
