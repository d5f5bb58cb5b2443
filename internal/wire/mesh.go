package wire

import (
	"net/netip"
	"slices"

	"lightpath/internal/fabric"
)

// PageSize is the number of changes that fit one frame.
const PageSize = 32

// Pull asks a peer for the changes to its endpoints.
type Pull struct {
	From Instance `cbor:"1,keyasint"`
	To   Instance `cbor:"2,keyasint"`
	// Serial rises with each pull, and comes back in the page.
	Serial uint64 `cbor:"3,keyasint"`
	// After is the version up to which the sender has all changes. Base is the one at which it began with none.
	After uint64 `cbor:"4,keyasint,omitempty"`
	Base  uint64 `cbor:"5,keyasint,omitempty"`
}

// Page answers a Pull with the oldest changes that it lacks.
type Page struct {
	From   Instance `cbor:"1,keyasint"`
	To     Instance `cbor:"2,keyasint"`
	Serial uint64   `cbor:"3,keyasint"`
	// Restart says that the page is the first of the whole table, and that all before it is void.
	Restart bool `cbor:"4,keyasint,omitempty"`
	// Through is the version that the page reaches, and Latest that of the table.
	Through uint64   `cbor:"5,keyasint"`
	Latest  uint64   `cbor:"6,keyasint"`
	Changes []Change `cbor:"7,keyasint,omitempty"`
}

// Change adds an endpoint, or removes one.
type Change struct {
	_    struct{} `cbor:",toarray"`
	VLAN uint16
	MAC  fabric.MAC
	// Prefix is zero for a station, which has a Primary instead.
	Prefix  netip.Prefix
	Primary uint8
	Removed bool
}

func (p *Page) valid() bool {
	return !slices.ContainsFunc(p.Changes, func(c Change) bool {
		return c.Prefix != netip.Prefix{} && !validPrefixes([]netip.Prefix{c.Prefix})
	})
}

// Claim is what an agent sends to a peer.
type Claim struct {
	// Flows counts its busy elephants to the peer, moved or not. Demand is what its own uplinks would give them.
	Flows  int         `cbor:"1,keyasint,omitempty"`
	Demand fabric.Rate `cbor:"2,keyasint,omitempty"`
	// PortFlows of them go to the peer's port on this path. Reserved is what those would get if nothing moved.
	PortFlows int         `cbor:"3,keyasint,omitempty"`
	Reserved  fabric.Rate `cbor:"4,keyasint,omitempty"`
}

// Offer is what an agent can receive from a peer, given all else that it receives.
type Offer struct {
	// Share is what the peer's elephants would get together from its uplinks if nothing moved. Zero is unknown.
	Share fabric.Rate `cbor:"1,keyasint,omitempty"`
	// Taken is the part of its port on this path that is not the peer's to use. OtherFlows arrive there from others.
	Taken      fabric.Rate `cbor:"2,keyasint,omitempty"`
	OtherFlows int         `cbor:"3,keyasint,omitempty"`
	// Floor is the most that any one flow needs of what is Taken.
	Floor fabric.Rate `cbor:"4,keyasint,omitempty"`
}

// Load is what the two ends of a path tell each other of their capacity.
type Load struct {
	Claim Claim `cbor:"1,keyasint,omitzero"`
	Offer Offer `cbor:"2,keyasint,omitzero"`
}

func (l Load) valid() bool {
	return min(l.Claim.Flows, l.Claim.PortFlows, l.Offer.OtherFlows) >= 0 &&
		min(l.Claim.Demand, l.Claim.Reserved, l.Offer.Share, l.Offer.Taken, l.Offer.Floor) >= 0
}
