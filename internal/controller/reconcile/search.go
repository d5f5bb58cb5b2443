package reconcile

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/survey"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// search is the state of finding the cabling. Only one switch has a round of trials at a time, since agents
// cannot say through which switch they see each other.
type search struct {
	// lost are ends that may not be where they are believed to be.
	lost   map[fabric.HostPort]bool
	sought []fabric.HostPort
	// missed holds the ends that have been sought, and is true once an inquiry has ended without them.
	missed map[fabric.HostPort]bool
	round  *round
	// fading are the last round's sightings, which agents may still report until faded.
	fading []survey.Sighting
	faded  time.Time
}

func newSearch() search {
	return search{lost: map[fabric.HostPort]bool{}, missed: map[fabric.HostPort]bool{}}
}

// switchSearch is one switch's part of it.
type switchSearch struct {
	inquiry *survey.Inquiry
	// thorough puts all of its ports in doubt, written or not.
	thorough bool
	// rounds counts those of the present inquiry, and failures the inquiries that missed something.
	rounds, failures int
	// guessed is the round that last gave a guess.
	guessed int
	// unanswered says that in some trial of the last round, hosts may have met too late to be heard of.
	unanswered bool
	retry      time.Time
}

// doubt takes a circuit that did not join the hosts that it should have.
func (f *Fabric) doubt(c *circuit) {
	ends := c.ends()
	if !f.search.lost[ends[0]] && !f.search.lost[ends[1]] {
		c.sw.search = switchSearch{}
		if f.search.round != nil {
			f.endRound(nil)
		}
	}
	f.search.lost[ends[0]], f.search.lost[ends[1]], c.sw.search.thorough = true, true, !c.sw.NoTrials
}

// underInquiry keeps a port for the trials that will tell who is on it.
func (f *Fabric) underInquiry(p *port) bool {
	const roundsForTwins = 4
	own := &p.sw.search
	return own.inquiry != nil && ((own.thorough && f.search.lost[p.end]) || (p.guess && own.rounds-own.guessed <= roundsForTwins))
}

func (f *Fabric) advanceSearch(now time.Time) {
	if f.search.round != nil {
		f.watchRound(now)
		return
	}
	if now.Before(f.search.faded) && slices.ContainsFunc(f.sightings(nil), func(s survey.Sighting) bool { return slices.Contains(f.search.fading, s) }) {
		return
	}
	f.search.sought, f.search.faded = nil, time.Time{}
	if !slices.ContainsFunc(f.switches, (*switchState).searchable) {
		return
	}
	f.listSought()
	for _, sw := range f.switches {
		clearing := slices.ContainsFunc(sw.ports, func(p *port) bool {
			return p.circuit != nil && (p.circuit.trial || (!p.circuit.standing() && f.search.lost[p.end]))
		})
		if !clearing && sw.search.unanswered {
			// Their reports must not count toward the next round.
			sw.search.unanswered, sw.search.retry = false, now.Add(2*tick)
		}
		due := sw.searchable() && sw.usable(now) && !now.Before(sw.search.retry) && f.search.round == nil
		if due && !clearing && (len(f.search.sought) == 0 || !f.endWatches(sw, now)) {
			f.startRound(sw, now)
		}
	}
}

func (sw *switchState) searchable() bool { return sw.unwritten || sw.search.thorough }

// idleEnds yields the usable ports of all agents that reach no peer.
func (f *Fabric) idleEnds(yield func(fabric.HostPort) bool) {
	for name, s := range f.hosts.byName {
		for i := 0; s != nil && i < len(s.report.Ports); i++ {
			report := &s.report.Ports[i]
			if report.Problem == "" && !slices.ContainsFunc(report.Paths, func(path wire.PathReport) bool { return path.Up }) &&
				!yield(fabric.HostPort{Host: name, Port: report.Name}) {
				return
			}
		}
	}
}

func (f *Fabric) listSought() {
	s := &f.search
	wanting := func(end fabric.HostPort) bool { return f.cabling.byEnd[end] == nil || s.lost[end] }
	maps.DeleteFunc(s.missed, func(end fabric.HostPort, _ bool) bool { return !wanting(end) || !f.hosts.canUse(end) })
	for end := range f.idleEnds {
		if !wanting(end) {
			continue
		}
		s.sought = append(s.sought, end)
		if _, known := s.missed[end]; known {
			continue
		}
		// A port that was only put in doubt must not end the back-off, or a dead cable would cause trials without end.
		if s.missed[end] = false; f.cabling.byEnd[end] == nil {
			for _, sw := range f.switches {
				if sw.search.failures, sw.search.retry = 0, (time.Time{}); sw.search.inquiry != nil {
					sw.search.inquiry.Reconsider()
				}
			}
		}
	}
}

func (f *Fabric) view(sw *switchState) survey.View {
	view := survey.View{Sought: f.search.sought}
	var others []int
	for _, p := range sw.ports {
		lost := f.search.lost[p.believed]
		if p.circuit != nil || p.queued != nil || p.foreign || p.NoAgent || (p.booked != nil && !lost) {
			continue
		}
		lit := f.hosts.canUse(p.believed) && !lost
		if lit {
			view.Lit = append(view.Lit, p.number)
		}
		if lost {
			view.Targets = append(view.Targets, p.number)
		} else if sw.search.thorough || p.guess || (!lit && !p.written()) {
			others = append(others, p.number)
		}
	}
	view.Targets = append(view.Targets, others...)
	return view
}

func (f *Fabric) startRound(sw *switchState, now time.Time) {
	own := &sw.search
	// An inquiry that is under way also settles what was guessed.
	unsettled := own.inquiry != nil && (own.inquiry.Twins() != nil || (!own.inquiry.Narrowing() && slices.ContainsFunc(sw.ports, func(p *port) bool { return p.guess })))
	if len(f.search.sought) == 0 && !unsettled {
		// A host that met another only after its round reports that path for a while, and is then sought again.
		failures := own.failures
		if own.inquiry != nil {
			failures++
		}
		if *own = (switchSearch{}); len(f.search.missed) > 0 {
			own.failures = failures
		}
		return
	} else if own.inquiry == nil {
		own.inquiry = survey.New(uint64(now.UnixNano()))
	}
	view := f.view(sw)
	r := &round{sw: sw, trials: own.inquiry.Plan(view), began: now, hosts: maps.Clone(f.hosts.byName)}
	if len(r.trials) == 0 {
		f.giveUp(sw, view, now)
		return
	}
	for _, trial := range r.trials {
		c := f.enqueue(sw.byNumber[trial.A], sw.byNumber[trial.B], "a trial, to find the cabling")
		c.trial, r.circuits = true, append(r.circuits, c)
	}
	r.before, f.search.round = f.sightings(nil), r
}

func (f *Fabric) giveUp(sw *switchState, view survey.View, now time.Time) {
	failures := sw.search.failures + 1
	sw.search = switchSearch{failures: failures, retry: now.Add(fabric.Backoff(failures, firstBackoff, 10*f.settings.MaxBackoff))}
	for _, end := range f.search.sought {
		f.search.missed[end] = true
	}
	// With keep_idle, no known port might ever be free to try with.
	i := slices.IndexFunc(sw.ports, func(p *port) bool {
		return p.circuit != nil && p.booked == nil && p.circuit.idle(now) > f.settings.Policy.IdleTimeout
	})
	if i >= 0 && len(view.Lit) == 0 && len(view.Targets) > 0 && len(view.Sought) > 0 {
		sw.ports[i].circuit.dismiss("it is idle, and trials need a port")
	}
}

func (f *Fabric) searchWarnings() (warnings []health.Warning) {
	searching := slices.ContainsFunc(f.switches, func(sw *switchState) bool { return sw.search.inquiry != nil && sw.search.failures == 0 })
	// One host alone has nobody to be seen by.
	if searching || len(f.hosts.byName) < 2 {
		return nil
	}
	for _, end := range f.search.sought {
		if f.search.missed[end] && f.cabling.byEnd[end] == nil && slices.ContainsFunc(f.switches, func(sw *switchState) bool { return sw.unwritten }) {
			warnings = append(warnings, health.PortNotFound.Warn(health.About{Peer: end.Host, Interface: end.Port}))
		}
	}
	return warnings
}
