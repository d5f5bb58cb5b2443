package circuits

import (
	"fmt"
	"slices"
	"time"
)

// State is the stage of a circuit's life.
type State string

const (
	// Queued means decided on, and waiting for its ports or for the switch.
	Queued State = "queued"
	// Ordering means recorded, with the order on its way.
	Ordering State = "ordering"
	// Unconfirmed means recorded, after a restart, a lost reply or an order that has not landed.
	// The switch's table will tell.
	Unconfirmed State = "unconfirmed"
	// Proving means on the switch, while probes do not pass.
	Proving State = "proving"
	// Up means that probes pass.
	Up State = "up"
	// Leaving means that its agents are taking their traffic off it.
	Leaving State = "leaving"
	// Removing means that the switch is to remove it.
	Removing State = "removing"
	// Gone means that it holds no port.
	Gone State = "gone"

	// Foreign is the state of a connection that the controller did not make, and so never touches.
	Foreign State = "foreign"
)

// transitions lists the states that can follow each. A circuit begins as Queued, or as Unconfirmed if another run
// of the controller ordered it. The switch can lose it in any state.
var transitions = map[State][]State{
	Queued:      {Ordering, Gone},
	Ordering:    {Proving, Unconfirmed, Gone},
	Unconfirmed: {Proving, Gone},
	Proving:     {Up, Leaving, Gone},
	Up:          {Proving, Leaving, Gone},
	Leaving:     {Removing, Gone},
	Removing:    {Unconfirmed, Gone},
}

func (c *Circuit) enter(state State, now time.Time) {
	if !slices.Contains(transitions[c.state], state) {
		panic(fmt.Sprintf("circuit %v cannot go from %s to %s", c.Circuit, c.state, state))
	}
	c.state = state
	c.Since = now
}

// Purpose is what a circuit was ordered for.
type Purpose int

const (
	// Traffic is demand or a booking.
	Traffic Purpose = iota
	// Trial joins two ports to find who is on them.
	Trial
	// Watch stands on a suspected cable, so that probes show its repair. It then becomes Traffic.
	Watch
)
