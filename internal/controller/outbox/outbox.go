// Package outbox collects what the controller's parts have to say, so that none of them does any I/O.
package outbox

import (
	"time"

	"lightpath/internal/fabric"
)

// Tick is the resolution of the controller's timers.
const Tick = 50 * time.Millisecond

// Event is a change, with its reason or its author.
type Event struct {
	Kind   string   `json:"kind" doc:"circuit, booking, demand, cabling, agent, leader or warning"`
	What   string   `json:"what"`
	Switch string   `json:"switch,omitempty"`
	Ports  []int    `json:"ports,omitempty"`
	Ends   []string `json:"ends,omitempty"`
	Reason string   `json:"reason,omitempty"`
	Author string   `json:"author,omitempty"`
}

// Removal is the event of a record that has gone. Without an author, it has run out.
func Removal(kind, name string, ends []string, author string) Event {
	if author == "" {
		return Event{Kind: kind, What: name + " ended", Ends: ends, Reason: "its time is over"}
	}
	return Event{Kind: kind, What: name + " removed", Ends: ends, Author: author}
}

// Notice tells an agent to expect a peer on one of its ports, or to take its traffic off that port.
type Notice struct {
	End   fabric.HostPort
	Leave bool
}

// Outbox is empty when it is zero.
type Outbox struct {
	Events  []Event
	Notices []Notice
	// Next is when a timer is due.
	Next time.Time
}

// Tell adds an event.
func (o *Outbox) Tell(event Event) { o.Events = append(o.Events, event) }

// Expect says that a port is getting a circuit.
func (o *Outbox) Expect(end fabric.HostPort) { o.Notices = append(o.Notices, Notice{End: end}) }

// Leave says that a port is about to lose its circuit.
func (o *Outbox) Leave(end fabric.HostPort) {
	o.Notices = append(o.Notices, Notice{End: end, Leave: true})
}

// WakeAt asks for another turn by then.
func (o *Outbox) WakeAt(when time.Time) { o.Next = fabric.Earliest(o.Next, when) }
