package fabric

import (
	"bytes"
	"cmp"
	"net/netip"
)

// MaxEndpoints is the number that a host may have.
const MaxEndpoints = 4096

// Endpoint is an address, a network or a station that lives behind a host's uplink, with the VLAN and MAC that lead to
// it.
type Endpoint struct {
	VLAN uint16
	MAC  MAC
	// Prefix is zero for a station. Primary is then the position of the primary whose speed and MTU are its own.
	Prefix  netip.Prefix
	Primary uint8
}

// Station is the endpoint without its prefix.
func (e Endpoint) Station() Station { return Station{e.VLAN, e.MAC} }

// Compare orders endpoints by their prefixes first.
func (e Endpoint) Compare(other Endpoint) int {
	return cmp.Or(e.Prefix.Compare(other.Prefix), cmp.Compare(e.VLAN, other.VLAN), bytes.Compare(e.MAC[:], other.MAC[:]))
}

// LinkHeader says where a frame is, and holds all that it has below IP.
type LinkHeader struct {
	// Interface is the index of the uplink.
	Interface int
	Dst, Src  MAC
	// VLANType is the Ethernet type of the tag, or zero for none. VLANTag holds its priority and its VLAN.
	VLANType, VLANTag uint16
}

// VLAN is zero for a frame that is untagged, or whose tag holds only a priority.
func (h LinkHeader) VLAN() uint16 { return h.VLANTag & 0x0fff }

// SameWay reports whether two frames go the same way, whatever their priorities.
func (h LinkHeader) SameWay(other LinkHeader) bool {
	sameSegment := h.Interface == other.Interface && h.VLAN() == other.VLAN()
	sameTag := h.VLAN() == 0 || h.VLANType == other.VLANType
	return sameSegment && sameTag && h.Dst == other.Dst && h.Src == other.Src
}

// Reverse is the header of a reply.
func (h LinkHeader) Reverse() LinkHeader {
	h.Dst, h.Src = h.Src, h.Dst
	return h
}

// Template holds the fields of a flow's packets that its checks copy, so that the network treats both alike.
type Template struct {
	Sequence, Acknowledged uint32
	Window                 uint16
	DSCP                   DSCP
	TTL                    uint8
}

// AnySize is larger than any packet.
const AnySize = 0xffff

// Permit lets those frames of a flow take the paths to a peer that are like the ones which have reached it:
// with the same header and DSCP, and no more payload than Size. The zero Permit lets none.
type Permit struct {
	Peer   uint64
	Header LinkHeader
	DSCP   DSCP
	Size   uint16
	// Routed says that a router lies on the usual way, or may.
	Routed bool
}

// Arrival lets a peer send a flow over a path, and gives the header that its packets get back.
// The zero Arrival lets nobody.
type Arrival struct {
	Peer   uint64
	Header LinkHeader
	// Awaited, unless zero, asks for a sighting when a datagram of at least that size comes the usual way.
	Awaited uint16
}

// MaxOverlays is the number of UDP ports on which a host looks for inner flows.
const MaxOverlays = 16

// Overlay is a UDP port of VXLAN, or of Geneve.
type Overlay struct {
	Port   uint16
	Geneve bool
}
