package core

import (
	"strings"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/agent/tally"
	"lightpath/internal/fabric"
)

// describer is the core as a tally.Describer.
type describer struct{ *Core }

func (d describer) SenderOf(e *placement.Elephant) fabric.Guest { return d.senderOf(e) }

func (d describer) PeerOf(e *placement.Elephant) string {
	if e.Peer.Name == "" && e.Reason == placement.NoPath {
		return d.mesh.LostOwner(e.Seen, e.Header.Dst)
	}
	return e.Peer.Name
}

func (d describer) RouteOf(e *placement.Elephant) (name string, relayed bool) {
	var names []string
	for _, route := range d.routesOf(e) {
		names = append(names, d.routeName(route)+" on "+route.Near().Port)
		relayed = relayed || route.Hops() > 1
	}
	return strings.Join(names, ", "), relayed && d.cables.troubleTo(e.Peer.Name) == ""
}

// ReasonOf says no_path only where a new cable would help.
func (d describer) ReasonOf(e *placement.Elephant) placement.Reason {
	if e.Reason != placement.NoPath {
		return e.Reason
	}
	name := d.PeerOf(e)
	switch {
	case name != "" && d.objection() != peer.Up:
		// A host that moves nothing has no routes through relays either.
		return placement.Reason(d.objection())
	case d.controller.Configured:
		return tally.NoCircuit
	case d.cables.troubleTo(name) != "":
		return placement.Reason(d.cables.troubleTo(name))
	case name != "" && d.mesh.Name(e.Peer.Instance) == "":
		return tally.OutOfReach
	}
	return e.Reason
}

// handedMeter is what a path or a route had brought for this host at its last reading.
type handedMeter struct {
	peer  string
	bytes uint64
}

// countHanded tallies what the ways of the last call have brought since, and takes up those that there are now.
func (c *Core) countHanded() {
	for id, last := range c.handed {
		c.tally.Receive(last.peer, c.config.Kernel.Handed(id)-last.bytes)
	}
	clear(c.handed)
	for _, way := range c.ways() {
		c.handed[way.ID] = handedMeter{way.PeerPort.Host, c.config.Kernel.Handed(way.ID)}
	}
}

// TakeBatch returns what has happened since the last call, for the history.
func (c *Core) TakeBatch(now time.Time) tally.Batch {
	c.countHanded()
	batch := c.tally.Take()
	batch.Faults = c.cables.takeFaults(now)
	return batch
}
