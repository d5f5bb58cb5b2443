// Package tally adds up what a host's elephants send, and where, for its history. It does no I/O and reads no clock.
package tally

import (
	"net/netip"
	"time"

	"lightpath/internal/fabric"
)

// The reasons for staying that only the history has. The others are placement's.
const (
	// Starting is the first part of a transfer, before it is noticed and checked.
	Starting = "starting"
	// FellBack is what a moved transfer sent the usual way after a loss, or while its path had no lease.
	FellBack = "fell_back"
	// OtherNetwork is bulk for some address behind a router, which no cable could take.
	OtherNetwork = "other_network"
	// OutOfReach is bulk for a peer that cables led to, until one on the way failed or an agent stopped.
	OutOfReach = "out_of_reach"
	// NoCircuit is bulk for which the controller made none.
	NoCircuit = "no_circuit"
)

// Amount is some bulk traffic. Its bytes are payload, without retransmissions.
type Amount struct {
	Moved  fabric.Size `json:"moved_bytes"`
	Stayed fabric.Size `json:"stayed_bytes"`
	// Received came from peers over the ports.
	Received fabric.Size `json:"received_bytes"`
	// Saved estimates how much longer the primary alone would have taken, in seconds.
	Saved float64 `json:"estimated_saved_s"`
	// Relayed is the part of Moved that passed other hosts.
	Relayed fabric.Size `json:"relayed_bytes"`
	// Waited is the part of Stayed that met a full primary, and Full is for how many seconds.
	Waited fabric.Size `json:"waited_bytes"`
	Full   float64     `json:"primary_full_s"`
}

// Plus adds two amounts.
func (a Amount) Plus(other Amount) Amount {
	a.Moved += other.Moved
	a.Stayed += other.Stayed
	a.Received += other.Received
	a.Saved += other.Saved
	a.Relayed += other.Relayed
	a.Waited += other.Waited
	a.Full += other.Full
	return a
}

// Bytes is all of it.
func (a Amount) Bytes() fabric.Size { return a.Moved + a.Stayed + a.Received }

// Ends says between whom some traffic ran.
type Ends struct {
	// Peer is empty if the destination is behind no known host. Only then are Src, Dst and NextHop given.
	Peer     string
	Src, Dst netip.Addr
	NextHop  fabric.MAC
	Guest    fabric.Guest
	Service  string
}

// Subject is what traffic is added up by. Only what stayed has a Reason.
type Subject struct {
	Ends
	Reason string
}

// Transfer is a large elephant, as far as it has come. A long one has a piece for each hour,
// which starts at the End of the one before.
type Transfer struct {
	Ends
	Flow          string
	Start, End    time.Time
	Moved, Stayed fabric.Size
	// Route is the one that took the most. Reason is why the most stayed.
	Route, Reason string
}

// Fault is a time in which a cable had trouble. Several of a kind that follow each other closely are one,
// with more Times.
type Fault struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Lasts says that it is not over at End.
	Lasts bool   `json:"lasts"`
	Port  string `json:"port"`
	Peer  string `json:"peer"`
	// Code is that of its warning.
	Code  string `json:"code"`
	Times int    `json:"times"`
	// Down leaves out the time between them, in seconds.
	Down float64 `json:"down_s"`
}

// Batch is what has happened since the last one.
type Batch struct {
	Traffic   map[Subject]Amount
	Transfers []Transfer
	Faults    []Fault
}
