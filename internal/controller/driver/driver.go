// Package driver says what the controller needs of a circuit switch. Each kind of switch has a package below this one.
package driver

import (
	"context"

	"lightpath/internal/fabric"
)

// Driver talks to one switch, from one goroutine. It connects when it has to, and anew after any error.
type Driver interface {
	// List reads all of the switch's connections, whoever made them.
	List(ctx context.Context) ([]Connection, error)
	// Apply carries out a batch, removals first. After an error, circuits without a result may or may not have changed.
	Apply(ctx context.Context, batch Batch) ([]Result, error)
	Close()
}

// Settings are what a driver is given to reach its switch.
type Settings struct {
	Address  string
	Password string
}

// Connection is an entry of a switch's table.
type Connection struct {
	fabric.Circuit
	// Half says that only one direction is connected.
	Half bool
}

// Batch is a set of changes. A driver never takes over a port that is in use, and removes only exact matches.
type Batch struct{ Remove, Add []fabric.Circuit }

// Outcome is what became of one change.
type Outcome int

// The outcomes. After HalfDone, one direction has changed and the other has not.
const (
	Done Outcome = iota
	Refused
	HalfDone
)

// Result reports on one circuit of a batch.
type Result struct {
	fabric.Circuit
	Outcome Outcome
	// Detail is the switch's reason.
	Detail string
}
