package cabling

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/roster"
	"lightpath/internal/controller/survey"
	"lightpath/internal/fabric"
)

// round is the trial circuits that stand at one time, in a search.
type round struct {
	sw       *switchSearch
	trials   []fabric.Circuit
	circuits []*circuits.Circuit
	// before are the paths that agents had at its start, and hosts the agents that were connected.
	before []survey.Sighting
	hosts  map[string]*roster.Session
	// made is when the switch had made all the circuits.
	began, made time.Time
	// seen counts the sightings, the last of which came at sighted.
	seen    int
	sighted time.Time
}

// sightings lists the hosts' ports that see each other, other than through a circuit that is no trial.
func (m *Map) sightings(except []survey.Sighting) (seen []survey.Sighting) {
	explained := func(end fabric.HostPort) bool {
		p := m.byEnd[end]
		return p != nil && p.Circuit != nil && !p.Circuit.IsTrial()
	}
	for s := range m.roster.Hosts {
		for _, port := range s.Report.Ports {
			end := fabric.HostPort{Host: s.Name, Port: port.Name}
			for _, path := range port.Paths {
				if !path.Up || s.Name >= path.Peer.Host || explained(end) || explained(path.Peer) {
					continue
				}
				sighting := survey.Sighting{end, path.Peer}
				if m.roster.Sees(path.Peer, end) && !slices.Contains(except, sighting) {
					seen = append(seen, sighting)
				}
			}
		}
	}
	return seen
}

func (m *Map) watchRound(now time.Time) {
	r := m.search.round
	if !r.sw.Reachable() {
		m.endRound(nil)
		return
	}
	isOnItsWay := func(c *circuits.Circuit) bool { return c.State() != circuits.Proving && c.State() != circuits.Gone }
	if slices.ContainsFunc(r.circuits, isOnItsWay) {
		return
	}
	if r.made.IsZero() {
		r.made = now
		for end := range m.roster.IdleEnds {
			m.out.Expect(end)
		}
	}
	seen := m.sightings(r.before)
	if len(seen) > r.seen {
		r.seen = len(seen)
		r.sighted = now
		r.sw.linkUp = max(r.sw.linkUp, now.Sub(r.made), time.Millisecond)
	}
	newcomers := m.roster.Count() > len(r.hosts)
	if !m.isComplete(r, seen, now) && now.Sub(r.made) < r.sw.trialTime(newcomers) {
		return
	}
	// An agent that has just connected may report a path from an earlier trial, which it was never asked to leave.
	isNew := func(end fabric.HostPort) bool { return r.hosts[end.Host] != m.roster.Named(end.Host) }
	if !slices.ContainsFunc(seen, func(s survey.Sighting) bool { return isNew(s[0]) || isNew(s[1]) }) {
		m.learn(r, seen, now)
	}
	m.endRound(seen)
	r.sw.unanswered = len(seen) < len(r.trials)
	m.search.fading = seen
	m.search.faded = now.Add(r.sw.ClearTime() + roster.FadeTime)
}

// isComplete says that no further sighting is worth waiting for.
func (m *Map) isComplete(r *round, seen []survey.Sighting, now time.Time) bool {
	if len(seen) == 0 {
		return false
	}
	unseen := func(end fabric.HostPort) bool {
		return !slices.ContainsFunc(seen, func(s survey.Sighting) bool { return s[0] == end || s[1] == end })
	}
	if len(seen) >= len(r.trials) || !slices.ContainsFunc(m.search.sought, unseen) {
		return true
	}
	// Hosts that meet after the end would not be asked to leave, so the sightings must have ceased.
	return r.sw.inquiry.Narrowing() && now.Sub(r.sighted) > 2*outbox.Tick
}

func (m *Map) learn(r *round, seen []survey.Sighting, now time.Time) {
	sw := r.sw
	if len(r.trials) == 1 && len(seen) == 1 {
		sw.NoteSetUp(now.Sub(r.began))
	}
	found := sw.inquiry.Learn(r.trials, seen, func(number int) fabric.HostPort { return m.plug(sw.Port(number)).believed })
	known := slices.ContainsFunc(found, func(finding survey.Finding) bool {
		own := m.plug(sw.Port(finding.Port))
		return own.believed == finding.End && !own.guess
	})
	for _, finding := range found {
		m.believe(sw.Port(finding.Port), finding.End, finding.Guess && !known, "a trial")
		if finding.Guess {
			sw.guessed = sw.rounds
		}
	}
	m.reindex()
}

// trialTime is how long hosts get to see each other. Until some have, links may be slow or ports dark,
// so both get their share.
func (sw *switchSearch) trialTime(newcomers bool) time.Duration {
	longest := max(sw.linkUp, sw.SetUp())
	switch {
	case longest > 0 && sw.failures > 0:
		// The wait doubles, and then starts over, since a dead cable must not keep ports in long trials for good.
		return min(sw.LinkUpTimeout, (2*longest+time.Second)<<((sw.failures-1)%5))
	case longest > 0:
		// Each dark port costs its round all of this time, so the first inquiry is brisk.
		// The next finds a host that was too slow.
		return min(sw.LinkUpTimeout, max(2*cmp.Or(sw.SetUp(), longest), longest)+200*time.Millisecond)
	case newcomers || (sw.rounds%8 != 3 && sw.failures == 0):
		return min(sw.LinkUpTimeout, time.Second)
	}
	return sw.LinkUpTimeout
}

// endRound has the hosts that met leave the trials, since their elephants may have moved there.
func (m *Map) endRound(seen []survey.Sighting) {
	r := m.search.round
	m.search.round = nil
	r.sw.rounds++
	for _, c := range r.circuits {
		c.Dismiss("the trial is over")
		if c.State() == circuits.Queued {
			m.table.Unqueue(c)
		}
		a := m.plug(c.Ports[0]).believed
		b := m.plug(c.Ports[1]).believed
		for _, sighting := range seen {
			if sighting == (survey.Sighting{a, b}) || sighting == (survey.Sighting{b, a}) {
				c.Met = sighting[:]
				break
			}
			if m.unplaced(sighting[0]) || m.unplaced(sighting[1]) {
				c.Met = append(c.Met, sighting[:]...)
			}
		}
	}
}
