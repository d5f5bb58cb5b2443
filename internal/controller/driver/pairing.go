package driver

import (
	"cmp"
	"fmt"
	"slices"

	"lightpath/internal/fabric"
)

// Pair is the two fibres of a port, in the device's numbers.
type Pair struct{ Ingress, Egress int }

// pairing translates between ports and a device's fibres.
type pairing struct {
	custom map[int]Pair
	offset int
	// byIngress and byEgress hold the ports that are given to the controller.
	byIngress, byEgress map[int]int
}

func newPairing(ports []int, custom map[int]Pair, offset int) (pairing, error) {
	p := pairing{custom: custom, offset: offset, byIngress: map[int]int{}, byEgress: map[int]int{}}
	for _, port := range ports {
		pair := p.of(port)
		other := cmp.Or(p.byIngress[pair.Ingress], p.byEgress[pair.Egress])
		if other != 0 {
			return pairing{}, fmt.Errorf("ports %d and %d share a fibre; correct `fibres`", other, port)
		}
		p.byIngress[pair.Ingress] = port
		p.byEgress[pair.Egress] = port
	}
	return p, nil
}

func (p pairing) of(port int) Pair {
	pair, custom := p.custom[port]
	if custom {
		return pair
	}
	return Pair{port, port + p.offset}
}

func (p pairing) fibre(from, to int) Fibre { return Fibre{p.of(from).Ingress, p.of(to).Egress} }

func (p pairing) fibres(c fabric.Circuit) []Fibre {
	return []Fibre{p.fibre(c.A, c.B), p.fibre(c.B, c.A)}
}

// ports names a fibre's ends. It takes other people's ports to have the usual cabling.
func (p pairing) ports(f Fibre) Fibre {
	usual := func(port int) int {
		_, custom := p.custom[port]
		if custom || port > fabric.MaxSwitchPort {
			return 0
		}
		return max(port, 0)
	}
	return Fibre{cmp.Or(p.byIngress[f.From], usual(f.From)), cmp.Or(p.byEgress[f.To], usual(f.To-p.offset))}
}

// connections joins the two directions of each circuit.
func (p pairing) connections(table []Entry) (connections []Connection) {
	type sighting struct {
		Connection
		// ways has a bit for each direction that is active.
		ways int
	}
	all := make([]sighting, 0, len(table))
	for _, entry := range table {
		ends := p.ports(entry.Fibre)
		circuit := fabric.Join(ends.From, ends.To)
		s := sighting{Connection: Connection{Circuit: circuit, Foreign: entry.Foreign, Bytes: entry.Bytes}}
		if !entry.Inactive {
			s.ways = 1 << (1 + cmp.Compare(ends.From, ends.To))
		}
		if s.B != 0 {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(x, y sighting) int {
		if x.Circuit != y.Circuit || x.Foreign == y.Foreign {
			return cmp.Or(x.A-y.A, x.B-y.B)
		}
		if x.Foreign {
			return 1
		}
		return -1
	})
	const bothWays = 1<<0 | 1<<2
	connections = slices.Grow(connections, len(all)/2)
	for i, s := range all {
		if i+1 < len(all) && all[i+1].Circuit == s.Circuit && all[i+1].Foreign == s.Foreign {
			all[i+1].ways |= s.ways
			all[i+1].Bytes += s.Bytes
			continue
		}
		s.Half = s.ways != bothWays || s.A == 0
		connections = append(connections, s.Connection)
	}
	return connections
}
