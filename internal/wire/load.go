package wire

import "lightpath/internal/fabric"

// Use is what an agent sends through one port, in one direction, to all peers together.
type Use struct {
	// Flows counts its greedy elephants there. Reserved is what all of them would get if nothing moved.
	Flows    int         `cbor:"1,keyasint,omitempty"`
	Reserved fabric.Rate `cbor:"2,keyasint,omitempty"`
}

// Others is what all else takes of that port.
type Others struct {
	// Taken is the part that is not the agent's to use. Flows are the greedy elephants of other hosts.
	Taken fabric.Rate `cbor:"1,keyasint,omitempty"`
	Flows int         `cbor:"2,keyasint,omitempty"`
	// Floor is the most that any one flow needs of what is Taken. Traffic that is none of Lightpath's counts as one.
	Floor fabric.Rate `cbor:"3,keyasint,omitempty"`
}

// Claim is what an agent sends to a peer.
type Claim struct {
	// Flows counts its busy elephants to the peer, moved or not. Demand is what its own uplinks would give them.
	Flows  int         `cbor:"1,keyasint,omitempty"`
	Demand fabric.Rate `cbor:"2,keyasint,omitempty"`
	// Port is its use of the peer's port on this path.
	Port Use `cbor:"3,keyasint,omitzero"`
}

// Offer is what an agent can receive from a peer, given all else that it receives.
type Offer struct {
	// Share is what the peer's elephants would get together from its uplinks if nothing moved. Zero is unknown.
	Share fabric.Rate `cbor:"1,keyasint,omitempty"`
	Port  Others      `cbor:"2,keyasint,omitzero"`
}

// Load is what the two ends of a path tell each other of their capacity.
type Load struct {
	Claim Claim `cbor:"1,keyasint,omitzero"`
	Offer Offer `cbor:"2,keyasint,omitzero"`
}

func (u Use) valid() bool    { return u.Flows >= 0 && u.Reserved >= 0 }
func (o Others) valid() bool { return o.Flows >= 0 && min(o.Taken, o.Floor) >= 0 }

func (l Load) valid() bool {
	return l.Claim.Flows >= 0 && min(l.Claim.Demand, l.Offer.Share) >= 0 && l.Claim.Port.valid() && l.Offer.Port.valid()
}
