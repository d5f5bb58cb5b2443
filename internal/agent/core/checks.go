package core

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/agent/reach"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

func (c *Core) reachHost() reach.Host {
	view := reach.Host{
		Uplinks:         map[int]reach.Uplink{},
		Peers:           map[wire.Instance]bool{},
		RoutedOverPorts: c.host.RoutedOverPorts,
	}
	for _, uplink := range c.host.Uplinks {
		view.Uplinks[uplink.Index] = reach.Uplink{
			MAC:        uplink.MAC,
			MemberMACs: uplink.MemberMACs(),
			Refusal:    string(uplink.Policy),
		}
	}
	for _, peer := range c.paths.Peers() {
		view.Peers[peer.Instance] = true
	}
	return view
}

func (c *Core) advanceChecks(now time.Time, out *Output) {
	work := c.checks.Advance(now)
	c.due.placement = c.due.placement || work.Changed
	for flow, permit := range work.Permits {
		put(&out.Kernel.Permits, flow, permit)
	}
	for flow, arrival := range work.Arrivals {
		put(&out.Kernel.Arrivals, flow, arrival)
	}
	out.Kernel.Awaiting = work.Awaiting
	out.Checks = append(out.Checks, work.Checks...)
	out.Next = fabric.Earliest(out.Next, work.Next)
	if len(work.Answers) == 0 {
		return
	}
	for _, peer := range slices.Sorted(maps.Keys(work.Answers)) {
		for some := range slices.Chunk(work.Answers[peer], wire.MaxAnswers) {
			c.send(out, peer, wire.Frame{Answers: &wire.Answers{From: c.config.Instance, To: peer, List: some}})
		}
	}
}
