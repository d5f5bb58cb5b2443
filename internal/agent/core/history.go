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

func (d describer) RouteOf(e *placement.Elephant) (name string, relayed bool) {
	var names []string
	for _, route := range d.routesOf(e) {
		names = append(names, d.routeName(route)+" on "+route.Near().Port)
		relayed = relayed || route.Hops() > 1
	}
	return strings.Join(names, ", "), relayed
}

// A host that moves nothing has no routes through relays either, and a new cable would not change that.
func (d describer) ReasonOf(e *placement.Elephant) placement.Reason {
	if e.Reason == placement.NoPath && e.Peer.Name != "" && d.objection() != peer.Up {
		return placement.Reason(d.objection())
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

// TakeSheet returns what has happened since the last call, for the history.
func (c *Core) TakeSheet(now time.Time) tally.Sheet {
	c.countHanded()
	sheet := c.tally.Take()
	sheet.Faults = c.cables.takeFaults(now)
	return sheet
}
