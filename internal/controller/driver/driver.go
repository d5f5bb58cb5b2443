// Package driver changes circuit switches with the same care, whatever their protocol. Each protocol is
// a Device, in a package below this one.
package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lightpath/internal/fabric"
)

// Device speaks one switch's protocol, from one goroutine, in the switch's own port numbers. It connects when it
// has to, and anew after any error. It checks nothing: Switch does that.
type Device interface {
	Identify(ctx context.Context) (Identity, error)
	// List reads the whole table, whoever made it. An entry that it cannot read is an error.
	List(ctx context.Context) ([]Entry, error)
	// Connect is given both fibres of each circuit. A refusal is the switch's reason for not making all of them.
	// After an error, nothing is known.
	Connect(ctx context.Context, fibres []Fibre) (refusal string, err error)
	// Disconnect is given only fibres that the last List returned.
	Disconnect(ctx context.Context, fibres []Fibre) (refusal string, err error)
	Close()
}

// Meter is a Device that reports optical power.
type Meter interface {
	Power(ctx context.Context, fibre Fibre) (Power, error)
}

// ErrStale marks the failure of a connection that had worked, as when a switch has logged an idle user out.
var ErrStale = errors.New("the connection was lost")

// Identity is what a switch says of itself.
type Identity struct {
	Model string
	// EgressOffset is what the usual cabling adds to a port's number to give its egress fibre.
	EgressOffset int
	// Has reports whether both ends exist. It is nil if the switch does not say.
	Has func(Fibre) bool
}

// Fibre is one direction: what enters the switch at From leaves it at To. Zero is an end that has no number.
type Fibre struct{ From, To int }

// Reverse is the other direction.
func (f Fibre) Reverse() Fibre { return Fibre{f.To, f.From} }

// Circuits is for devices that connect both directions at once.
func Circuits(fibres []Fibre) (circuits []fabric.Circuit) {
	for _, fibre := range fibres {
		circuit := fabric.Join(fibre.From, fibre.To)
		if !slices.Contains(circuits, circuit) {
			circuits = append(circuits, circuit)
		}
	}
	return circuits
}

// Entry is a line of a device's table.
type Entry struct {
	Fibre
	// Inactive says that it holds its ports and passes nothing.
	Inactive bool
	// Foreign says that it is marked as someone else's. Most switches keep no such mark.
	Foreign bool
	// Bytes is what the fibre has carried, if the switch counts that.
	Bytes uint64
}

// Power is in dBm, where a fibre enters the switch and where it leaves. An end without a meter has nil.
type Power struct {
	In  *float64 `json:"in_dbm"`
	Out *float64 `json:"out_dbm"`
}

func (p Power) String() string {
	var parts []string
	if p.In != nil {
		parts = append(parts, fmt.Sprintf("%.1f dBm in", *p.In))
	}
	if p.Out != nil {
		parts = append(parts, fmt.Sprintf("%.1f dBm out", *p.Out))
	}
	return strings.Join(parts, " and ")
}

// IsPower reports whether a meter's number can be one of dBm, which NaN and infinity cannot.
func IsPower(dBm float64) bool { return dBm > -1000 && dBm < 1000 }

// Light is the power on one direction of a circuit.
type Light struct {
	From int `json:"from_port"`
	To   int `json:"to_port"`
	Power
}

// Connection is a circuit in a switch's table, or a part of one. Port zero is a fibre that belongs to no port.
type Connection struct {
	fabric.Circuit
	// Half says that it does not carry both directions.
	Half    bool
	Foreign bool
	// Bytes is the sum of its entries'.
	Bytes uint64
}

// Batch is a set of changes.
type Batch struct{ Remove, Add []fabric.Circuit }

// Outcome is what became of one change.
type Outcome int

// The outcomes.
const (
	Done Outcome = iota
	// Refused leaves the circuit as it was.
	Refused
	// HalfDone means that one direction has changed, and that this could not be undone.
	HalfDone
	// Unlisted means that the switch took the order and does not show the circuit, or not yet.
	Unlisted
)

// Result reports on one circuit of a batch.
type Result struct {
	fabric.Circuit
	Outcome Outcome
	// Detail is the reason.
	Detail string
}
