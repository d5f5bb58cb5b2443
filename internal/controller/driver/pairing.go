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
		if other := cmp.Or(p.byIngress[pair.Ingress], p.byEgress[pair.Egress]); other != 0 {
			return pairing{}, fmt.Errorf("ports %d and %d share a fibre; correct `fibres`", other, port)
		}
		p.byIngress[pair.Ingress], p.byEgress[pair.Egress] = port, port
	}
	return p, nil
}

func (p pairing) of(port int) Pair {
	if pair, custom := p.custom[port]; custom {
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
		if _, custom := p.custom[port]; custom || port > fabric.MaxSwitchPort {
			return 0
		}
		return max(port, 0)
	}
	return Fibre{cmp.Or(p.byIngress[f.From], usual(f.From)), cmp.Or(p.byEgress[f.To], usual(f.To-p.offset))}
}

// connections joins the two directions of each circuit.
func (p pairing) connections(table []Entry) (connections []Connection) {
	present, bytes := map[Entry]bool{}, map[fabric.Circuit]uint64{}
	for _, entry := range table {
		entry.Fibre = p.ports(entry.Fibre)
		bytes[fabric.Join(entry.From, entry.To)] += entry.Bytes
		entry.Bytes = 0
		present[entry] = true
	}
	seen := map[Connection]bool{}
	for entry := range present {
		circuit := fabric.Join(entry.From, entry.To)
		both := present[Entry{Fibre: entry.Fibre, Foreign: entry.Foreign}] && present[Entry{Fibre: entry.Reverse(), Foreign: entry.Foreign}]
		connection := Connection{Circuit: circuit, Half: !both || circuit.A == 0 || circuit.A == circuit.B, Foreign: entry.Foreign, Bytes: bytes[circuit]}
		if circuit.B != 0 && !seen[connection] {
			seen[connection], connections = true, append(connections, connection)
		}
	}
	slices.SortFunc(connections, func(x, y Connection) int { return cmp.Or(x.A-y.A, x.B-y.B) })
	return connections
}
