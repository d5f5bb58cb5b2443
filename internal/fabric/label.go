package fabric

const (
	// MaxHops is the number of paths in the longest route.
	MaxHops = 15
	// MaxHosts is the size of the largest mesh.
	MaxHosts = 2048
)

// Label names a route through relays. It has 27 bits, and zero is none.
//
// A frame carries it in place of its source address, and so is no longer than it was:
//
//	0x4e 0x50 | label (27 bits) | backward (1) | hop (4)
//
// Each relay adds one to the hop, and none forwards the last. So no frame can loop, whatever the relays believe.
type Label uint32

// LabelOf makes one from a hash.
func LabelOf(hash uint64) Label { return Label(hash%(1<<27-1) + 1) }

// MAC is the source address of the route's frames on one of its hops, counted from 1 in their direction.
func (l Label) MAC(backward bool, hop int) MAC {
	bits := uint32(l)<<5 | uint32(hop)
	if backward {
		bits |= 1 << 4
	}
	return MAC{0x4e, 0x50, byte(bits >> 24), byte(bits >> 16), byte(bits >> 8), byte(bits)}
}

// WithoutHop is the part of a label's address that relays leave alone.
func (m MAC) WithoutHop() MAC {
	m[5] &^= MaxHops
	return m
}

// RelayedMAC makes the destination address of relayed frames from a hash.
func RelayedMAC(hash uint32) MAC {
	return MAC{0x4e, 0x51, byte(hash >> 24), byte(hash >> 16), byte(hash >> 8), byte(hash)}
}

// IsRelayed reports whether it is such an address.
func (m MAC) IsRelayed() bool { return m[0] == 0x4e && m[1] == 0x51 }
