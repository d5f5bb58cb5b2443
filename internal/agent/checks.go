package agent

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/agent/reach"
	"lightpath/internal/wire"
)

// see takes a check, or an awaited datagram, that has come the usual way.
func (a *agent) see(sighting datapath.Sighting) {
	if !sighting.IsCheck {
		a.reach.DatagramSeen(sighting.Flow)
		return
	}
	token, err := a.keys.Load().OpenToken(sighting.Flow, sighting.Token)
	if err == nil {
		check := wire.Check{Token: token, Flow: sighting.Flow, Header: sighting.Header, Template: sighting.Template}
		a.reach.Checked(time.Now(), check)
	}
}

func (a *agent) reachHost() reach.Host {
	view := reach.Host{
		Uplinks:         map[int]reach.Uplink{},
		Peers:           map[wire.Instance]bool{},
		RoutedOverPorts: a.host.routedOverPorts,
	}
	for _, uplink := range a.host.Uplinks {
		view.Uplinks[uplink.Index] = reach.Uplink{MAC: uplink.MAC, MemberMACs: uplink.MemberMACs(), Refusal: string(uplink.Policy)}
	}
	for _, path := range a.paths {
		view.Peers[path.Peer] = true
	}
	return view
}

// advanceChecks brings the kernel up to date before any answer goes, since that invites the flow's packets.
func (a *agent) advanceChecks(now time.Time) (next time.Time, err error) {
	work := a.reach.Advance(now)
	a.placeDue = a.placeDue || work.Changed
	err = errors.Join(a.datapath.SetPermits(work.Permits), a.datapath.SetArrivals(work.Arrivals, work.Awaiting))
	if err != nil {
		return next, fmt.Errorf("update the kernel's flows: %w", err)
	}
	keys := a.keys.Load()
	for _, check := range work.Checks {
		// One that cannot go is repeated, like one that is lost.
		socket := a.host.sockets[check.Header.Interface]
		if socket != nil {
			socket.send(keys.SealCheck(check))
		}
	}
	for peer, answers := range work.Answers {
		frame, reachable := a.peers.FrameTo(peer)
		if !reachable {
			continue
		}
		for some := range slices.Chunk(answers, wire.MaxAnswers) {
			frame.Answers = &wire.Answers{From: a.instance, To: peer, List: some}
			if err := a.sendFrame(frame); err != nil {
				return next, err
			}
		}
	}
	return work.Next, nil
}
