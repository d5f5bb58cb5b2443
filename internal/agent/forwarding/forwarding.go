// Package forwarding describes what the agent wants of the kernel, and what it can read there.
// The core speaks these terms, and both the real data path and its fake follow them.
package forwarding

import (
	"cmp"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// State is the wanted state of the kernel, in the order in which to apply it. What it leaves out stays as it is.
type State struct {
	// Topology is whole, and the data path writes the difference. A new path carries nothing until it has a lease.
	Topology *Topology
	// Leases let paths carry packets until a time. The zero time ends one.
	Leases map[fabric.PathID]time.Time

	// There can be many flows, so these hold only those whose entry is to change. A zero value removes one.
	Steering map[fabric.Flow]fabric.Steering
	Permits  map[fabric.Flow]fabric.Permit
	Arrivals map[fabric.Flow]fabric.Arrival
	// Awaiting says that some arrival waits for a datagram.
	Awaiting bool
	// FullUplinks is whole, and holds their indexes.
	FullUplinks []int
}

// Topology is all that the kernel must know to send over paths and to receive from them.
type Topology struct {
	Paths map[fabric.PathID]Path
	// Relays holds the onward path for the frames of other hosts' routes.
	Relays map[Labelled]fabric.PathID
	// Uplinks holds their speeds, by index.
	Uplinks map[int]fabric.Rate
	// PeerMACs are those of the peers' primaries. Bulk that goes there and cannot move is counted.
	PeerMACs map[fabric.MAC]bool
}

// Labelled is the frames that come over a path with a label as their source address.
type Labelled struct {
	Path  fabric.PathID
	Label fabric.MAC
}

// Path is a port and a proven peer on it, or a proven route through relays.
type Path struct {
	Peer uint64
	Port int
	// PortMAC and PeerMAC are the addresses that frames leave with. On a route, the first is its label.
	PortMAC, PeerMAC fabric.MAC
	// RelayedMAC takes the place of PeerMAC in the frames that are relayed onto a path.
	RelayedMAC fabric.MAC
	// A route also has the path to its first relay, which counts its packets too,
	// and the label that frames come back with.
	First     fabric.PathID
	LabelBack fabric.MAC
	// MTU is the size that probes have proven. Larger packets stay on the primary.
	MTU   int
	Speed fabric.Rate
	Delay time.Duration
}

// Sender is the source address of the frames that arrive over it.
func (p Path) Sender() fabric.MAC { return cmp.Or(p.LabelBack, p.PeerMAC) }

// SameWire says that a lease for one holds for the other.
func (p Path) SameWire(other Path) bool {
	p.Speed = other.Speed
	p.Delay = other.Delay
	return p == other
}

// Sighting is a check, or an awaited datagram, that has come the usual way.
type Sighting struct {
	Flow     fabric.Flow
	Header   fabric.LinkHeader
	Template fabric.Template
	// Token is that of a check, and has not been verified.
	IsCheck bool
	Token   [wire.TokenSize]byte
}

// StationNews says that a MAC address has sent a frame by an uplink. If it is Gone, one has come from it instead.
type StationNews struct {
	fabric.Station
	// Uplink and CameInBy are interfaces. The second brought the frame into this host, or is zero.
	Uplink, CameInBy int
	Gone             bool
}

// Counters reads what the kernel has counted. None of its methods waits or changes anything.
type Counters interface {
	// Sample reads a flow. The kernel forgets those that it saw least recently.
	Sample(fabric.Flow) (sample fabric.Sample, found bool)
	// Received counts the packets of a peer's flow that have come over paths.
	Received(fabric.Flow) uint64
	// Handed counts the payload that has come over a path or a route for this host and its guests.
	Handed(fabric.PathID) uint64
	// Activity is that of all elephants together.
	Activity() fabric.Activity
	// Carried is what a path has carried. It does not start at zero when an ID is used again.
	Carried(fabric.PathID) fabric.Counters
}
