package reconcile

import (
	"cmp"
	"slices"
	"time"

	"lightpath/internal/controller/survey"
	"lightpath/internal/fabric"
)

// round is the trial circuits that stand at one time, in a search.
type round struct {
	sw       *switchState
	trials   []fabric.Circuit
	circuits []*circuit
	before   []survey.Sighting
	// hosts were connected at its start.
	hosts map[string]*session
	// made is when the switch had made all the circuits.
	began, made time.Time
	// seen counts the sightings, the last of which came at sighted.
	sighted time.Time
	seen    int
}

// sightings lists the hosts' ports that see each other, other than through a circuit that is no trial.
func (f *Fabric) sightings(except []survey.Sighting) (seen []survey.Sighting) {
	explained := func(end fabric.HostPort) bool {
		p := f.cabling.byEnd[end]
		return p != nil && p.circuit != nil && !p.circuit.trial
	}
	for name, s := range f.hosts.byName {
		for i := 0; s != nil && i < len(s.report.Ports); i++ {
			end := fabric.HostPort{Host: name, Port: s.report.Ports[i].Name}
			for _, path := range s.report.Ports[i].Paths {
				sighting := survey.Sighting{end, path.Peer}
				if path.Up && name < path.Peer.Host && !explained(end) && !explained(path.Peer) && f.hosts.sees(path.Peer, end) && !slices.Contains(except, sighting) {
					seen = append(seen, sighting)
				}
			}
		}
	}
	return seen
}

func (f *Fabric) watchRound(now time.Time) {
	r := f.search.round
	if !r.sw.reachable() {
		f.endRound(nil)
		return
	} else if slices.ContainsFunc(r.circuits, func(c *circuit) bool { return c.state != Proving && c.state != gone }) {
		return
	}
	if r.made.IsZero() {
		r.made = now
		for end := range f.idleEnds {
			f.notify(end, expect)
		}
	}
	seen := f.sightings(r.before)
	if len(seen) > r.seen {
		r.seen, r.sighted, r.sw.linkUp = len(seen), now, max(r.sw.linkUp, now.Sub(r.made), time.Millisecond)
	}
	unseen := func(end fabric.HostPort) bool {
		return !slices.ContainsFunc(seen, func(s survey.Sighting) bool { return s[0] == end || s[1] == end })
	}
	complete := len(seen) >= len(r.trials) || (len(seen) > 0 && !slices.ContainsFunc(f.search.sought, unseen))
	// Hosts that meet after the end would not be asked to leave, so the sightings must have ceased.
	complete = complete || (len(seen) > 0 && r.sw.search.inquiry.Narrowing() && now.Sub(r.sighted) > 2*tick)
	if !complete && now.Sub(r.made) < r.sw.trialTime(len(f.hosts.byName) > len(r.hosts)) {
		return
	}
	// An agent that has just connected may report a path from an earlier trial, which it was never asked to leave.
	newcomer := func(end fabric.HostPort) bool { return r.hosts[end.Host] != f.hosts.byName[end.Host] }
	if !slices.ContainsFunc(seen, func(s survey.Sighting) bool { return newcomer(s[0]) || newcomer(s[1]) }) {
		f.learn(r, seen, now)
	}
	f.endRound(seen)
	r.sw.search.unanswered = len(seen) < len(r.trials)
	f.search.fading, f.search.faded = seen, now.Add(drainTime+strangerTime+2*r.sw.setUp())
}

func (f *Fabric) learn(r *round, seen []survey.Sighting, now time.Time) {
	if len(r.trials) == 1 && len(seen) == 1 {
		r.sw.noteSetUp(now.Sub(r.began))
	}
	found := r.sw.search.inquiry.Learn(r.trials, seen, func(number int) fabric.HostPort { return r.sw.byNumber[number].believed })
	known := slices.ContainsFunc(found, func(finding survey.Finding) bool {
		p := r.sw.byNumber[finding.Port]
		return p.believed == finding.End && !p.guess
	})
	for _, finding := range found {
		f.believe(r.sw.byNumber[finding.Port], finding.End, finding.Guess && !known, "a trial")
		if finding.Guess {
			r.sw.search.guessed = r.sw.search.rounds
		}
	}
	f.indexCabling()
}

// trialTime is how long hosts get to see each other. Until some have, links may be slow or ports dark, so both get their share.
func (sw *switchState) trialTime(newcomers bool) time.Duration {
	if longest := max(sw.linkUp, sw.setUp()); longest > 0 && sw.search.failures > 0 {
		// The wait doubles, and then starts over, since a dead cable must not keep ports in long trials for good.
		return min(sw.LinkUpTimeout, (2*longest+time.Second)<<((sw.search.failures-1)%5))
	} else if longest > 0 {
		// Each dark port costs its round all of this time, so the first inquiry is brisk. The next finds a host that was too slow.
		return min(sw.LinkUpTimeout, max(2*cmp.Or(sw.setUp(), longest), longest)+200*time.Millisecond)
	} else if newcomers || (sw.search.rounds%8 != 3 && sw.search.failures == 0) {
		return min(sw.LinkUpTimeout, time.Second)
	}
	return sw.LinkUpTimeout
}

// endRound has the hosts that met leave the trials, since their elephants may have moved there.
func (f *Fabric) endRound(seen []survey.Sighting) {
	r := f.search.round
	f.search.round = nil
	r.sw.search.rounds++
	for _, c := range r.circuits {
		if c.dismiss("the trial is over"); c.state == Queued {
			f.unqueue(c)
		}
		for _, sighting := range seen {
			a, b := c.ports[0].believed, c.ports[1].believed
			if sighting == (survey.Sighting{a, b}) || sighting == (survey.Sighting{b, a}) {
				c.met = sighting[:]
				break
			} else if f.cabling.byEnd[sighting[0]] == nil || f.search.lost[sighting[0]] || f.cabling.byEnd[sighting[1]] == nil || f.search.lost[sighting[1]] {
				c.met = append(c.met, sighting[:]...)
			}
		}
	}
}
