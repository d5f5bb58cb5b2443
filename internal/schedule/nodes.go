package schedule

import "slices"

// nodes groups ports that can stand in for each other: the open ones of one host on one switch.
// A closed port is a node of its own, which no demand can find. The lists are linked by number, and end in -1.
type nodes struct {
	// first is a host's first node, and next the one after a node.
	first, next []int32
	onSwitch    []int
	ofPort      []int32
	// firstPort is a node's first port, and nextPort the one after a port.
	firstPort, nextPort []int32

	// room counts the ports that are still to be decided on, and busy those of them that carry traffic.
	room, busy []int32
	reserved   []bool
}

func (n *nodes) reset(in Input) {
	count := len(in.Ports)
	n.first = filled(n.first, in.Hosts, -1)
	n.ofPort = resized(n.ofPort, count)
	n.nextPort = resized(n.nextPort, count)
	n.next = n.next[:0]
	n.onSwitch = n.onSwitch[:0]
	n.firstPort = n.firstPort[:0]
	n.room = n.room[:0]
	for i, port := range slices.Backward(in.Ports) {
		node := n.find(port.Host, port.Switch)
		if node < 0 || port.Closed {
			node = int32(len(n.room))
			n.next = append(n.next, n.first[port.Host])
			n.onSwitch = append(n.onSwitch, port.Switch)
			n.firstPort = append(n.firstPort, -1)
			n.room = append(n.room, 0)
			if !port.Closed {
				n.first[port.Host] = node
			}
		}
		n.ofPort[i] = node
		n.nextPort[i] = n.firstPort[node]
		n.firstPort[node] = int32(i)
		n.room[node]++
	}
	n.busy = filled(n.busy, len(n.room), 0)
	n.reserved = filled(n.reserved, len(n.room), false)
}

func (n *nodes) find(host, onSwitch int) int32 {
	node := n.first[host]
	for node >= 0 && n.onSwitch[node] != onSwitch {
		node = n.next[node]
	}
	return node
}

func (n *nodes) take(e edge) {
	n.room[e.u]--
	n.room[e.v]--
}

// spare says that an edge would break no busy circuit.
func (n *nodes) spare(e edge) bool { return n.room[e.u] > n.busy[e.u] && n.room[e.v] > n.busy[e.v] }

// ease ranks an edge by what stands in its way.
func (n *nodes) ease(e edge) int {
	switch {
	case n.spare(e):
		return 2
	case n.room[e.u] > 0 && n.room[e.v] > 0:
		return 1
	}
	return 0
}
