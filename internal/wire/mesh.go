package wire

import (
	"net/netip"
	"slices"

	"lightpath/internal/fabric"
)

// Each host keeps a record of itself: its name, its paths, its endpoints and its notes. Every change to it has the
// next version. Neighbours pass the changes on, so a whole record and a single change travel in the same way.

// Update gives a neighbour the changes that it lacks.
type Update struct {
	From Instance `cbor:"1,keyasint"`
	To   Instance `cbor:"2,keyasint"`
	// Serial rises with each update, and comes back in the receipt.
	Serial uint64  `cbor:"3,keyasint"`
	Deltas []Delta `cbor:"4,keyasint"`
}

// Delta holds the changes to one host's record between two versions. With none, it only asks for a receipt.
type Delta struct {
	_              struct{} `cbor:",toarray"`
	Host           Instance
	After, Through uint64
	// Latest is the version of the sender's copy. It has forgotten the removals up to Forgotten.
	Latest, Forgotten uint64
	Changes           []Change
}

// Receipt says which version its sender now has of each host in an update.
type Receipt struct {
	From     Instance `cbor:"1,keyasint"`
	To       Instance `cbor:"2,keyasint"`
	Serial   uint64   `cbor:"3,keyasint"`
	Versions []uint64 `cbor:"4,keyasint"`
}

// Change adds, replaces or removes one of four things.
type Change struct {
	Version  uint64    `cbor:"1,keyasint"`
	Removed  bool      `cbor:"2,keyasint,omitempty"`
	Host     *Host     `cbor:"3,keyasint,omitempty"`
	Link     *Link     `cbor:"4,keyasint,omitempty"`
	Endpoint *Endpoint `cbor:"5,keyasint,omitempty"`
	Note     *Note     `cbor:"6,keyasint,omitempty"`
}

// Host is what a record says of its host.
type Host struct {
	Name      string           `cbor:"1,keyasint"`
	Primaries []fabric.Primary `cbor:"2,keyasint"`
	NoRelay   bool             `cbor:"3,keyasint,omitempty"`
}

// Link is a host's end of a path that answers.
type Link struct {
	_        struct{} `cbor:",toarray"`
	Port     string
	Peer     Instance
	PeerPort string
	// Objection, if any, is the code of the reason why it carries no data.
	Objection string
	// MTU and Speed are the port's. Load is roughly what the host sends over the path.
	MTU         uint16
	Speed, Load fabric.Rate
}

// Endpoint is a prefix, or without one a station, which has a Primary instead.
type Endpoint struct {
	_       struct{} `cbor:",toarray"`
	VLAN    uint16
	MAC     fabric.MAC
	Prefix  netip.Prefix
	Primary uint8
}

const (
	// UpdateRoom is what a frame has for deltas. It leaves room for a tunnel's headers.
	UpdateRoom = 1200
	// DeltaSize is the most that one takes without its changes.
	DeltaSize = 49
)

// Size is the most that a change takes of a frame.
func (c Change) Size() int {
	switch {
	case c.Host != nil:
		return 24 + len(c.Host.Name) + 64*len(c.Host.Primaries)
	case c.Link != nil:
		return 50 + len(c.Link.Port) + len(c.Link.PeerPort) + len(c.Link.Objection)
	case c.Note != nil:
		return 16 + c.Note.Size()
	}
	return 45
}

func (u *Update) valid() bool {
	for _, delta := range u.Deltas {
		version := delta.After
		for _, change := range delta.Changes {
			if change.Version <= version || !change.valid() {
				return false
			}
			version = change.Version
		}
		if delta.Host == 0 || delta.Through < version || delta.Latest < delta.Through {
			return false
		}
	}
	return true
}

func (c Change) valid() bool {
	switch {
	case c.Note != nil:
		return c.Host == nil && c.Link == nil && c.Endpoint == nil && c.Note.valid()
	case c.Host != nil:
		fits := len(c.Host.Primaries) <= MaxPrimaries && validPrimaries(c.Host.Primaries)
		return c.Link == nil && c.Endpoint == nil && !c.Removed && fits && fabric.CheckName(c.Host.Name) == nil
	case c.Link != nil:
		named := validPorts(c.Link.Port, c.Link.PeerPort) && objectionPattern.MatchString(c.Link.Objection)
		return c.Endpoint == nil && named && min(c.Link.Speed, c.Link.Load) >= 0
	case c.Endpoint != nil:
		return c.Endpoint.Prefix == netip.Prefix{} || validPrefixes([]netip.Prefix{c.Endpoint.Prefix})
	}
	return false
}

func validPorts(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return fabric.CheckInterfaceName(name) != nil })
}
