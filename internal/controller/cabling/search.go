package cabling

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/survey"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

const (
	firstBackoff = time.Second
	// roundsForTwins is how many rounds a port that was guessed is kept for the trial that settles it.
	roundsForTwins = 4
)

// search is the state of finding the cabling. Only one switch has a round of trials at a time, since agents
// cannot say through which switch they see each other.
type search struct {
	// switches are by their Index.
	switches []*switchSearch
	sought   []fabric.HostPort
	// missed holds the ends that have been sought, and is true once an inquiry has ended without them.
	missed map[fabric.HostPort]bool
	round  *round
	// fading are the last round's sightings, which agents may still report until faded.
	fading []survey.Sighting
	faded  time.Time
}

// switchSearch is one switch's part of it.
type switchSearch struct {
	*circuits.Switch
	// unwritten says that the config leaves some ports to the trials.
	unwritten bool
	// linkUp is the longest that hosts took to see each other in a trial.
	linkUp time.Duration
	attempt
}

// attempt is the present inquiry, or the wait for the next.
type attempt struct {
	inquiry *survey.Inquiry
	// thorough puts all of the switch's ports in doubt, written or not.
	thorough bool
	// rounds counts those of the inquiry, and guessed is the one that last gave a guess.
	rounds, guessed int
	// failures counts the inquiries that missed something.
	failures int
	// unanswered says that in some trial of the last round, hosts may have met too late to be heard of.
	unanswered bool
	retry      time.Time
}

func newSearch(switches []*circuits.Switch) search {
	s := search{missed: map[fabric.HostPort]bool{}}
	for _, sw := range switches {
		unwritten := slices.ContainsFunc(sw.Ports, func(p *circuits.Port) bool { return !p.IsWritten() })
		s.switches = append(s.switches, &switchSearch{Switch: sw, unwritten: unwritten})
	}
	return s
}

func (m *Map) on(sw *circuits.Switch) *switchSearch { return m.search.switches[sw.Index] }

func (sw *switchSearch) searchable() bool { return sw.unwritten || sw.thorough }

func (sw *switchSearch) endBackOff() {
	sw.failures = 0
	sw.retry = time.Time{}
}

// Doubt takes a circuit that did not join the hosts that it should have.
func (m *Map) Doubt(c *circuits.Circuit) {
	sw, ends := m.on(c.Switch), c.Ends()
	if !m.lost[ends[0]] && !m.lost[ends[1]] {
		sw.attempt = attempt{}
		if m.search.round != nil {
			m.endRound(nil)
		}
	}
	m.lost[ends[0]] = true
	m.lost[ends[1]] = true
	sw.thorough = !sw.NoTrials
}

// SearchSoon ends the wait that follows trials which found nothing.
func (m *Map) SearchSoon(sw *circuits.Switch) { m.on(sw).endBackOff() }

// UnderInquiry says that a port is kept for the trials that will tell who is on it.
func (m *Map) UnderInquiry(p *circuits.Port) bool {
	sw := m.on(p.Switch)
	if sw.inquiry == nil {
		return false
	}
	return (sw.thorough && m.lost[p.End]) || (m.plug(p).guess && sw.rounds-sw.guessed <= roundsForTwins)
}

// Seeking says that some host's port has yet to be found.
func (m *Map) Seeking() bool { return len(m.search.sought) > 0 }

// Searching says that trials are under way on a switch.
func (m *Map) Searching(sw *circuits.Switch) bool { return m.on(sw).inquiry != nil }

// NeedsPorts says that trials are under way on a switch, or about to be.
func (m *Map) NeedsPorts(on *circuits.Switch, now time.Time) bool {
	sw := m.on(on)
	soon := sw.searchable() && m.Seeking() && sw.retry.Sub(now) < time.Second+2*sw.SetUp()
	return soon || m.Searching(on)
}

// Advance follows the round of trials, or starts the next. Before that, makeWay is asked to free what ports of the
// switch it can, and says whether they are yet to come free.
func (m *Map) Advance(now time.Time, makeWay func(*circuits.Switch, time.Time) bool) {
	s := &m.search
	if s.round != nil {
		m.watchRound(now)
		return
	}
	isFading := func(sighting survey.Sighting) bool { return slices.Contains(s.fading, sighting) }
	if now.Before(s.faded) && slices.ContainsFunc(m.sightings(nil), isFading) {
		return
	}
	s.sought = nil
	s.faded = time.Time{}
	if !slices.ContainsFunc(s.switches, (*switchSearch).searchable) {
		return
	}
	m.listSought()
	for _, sw := range s.switches {
		clearing := slices.ContainsFunc(sw.Ports, m.isClearing)
		if !clearing && sw.unanswered {
			// Their reports must not count toward the next round.
			sw.unanswered = false
			sw.retry = now.Add(2 * outbox.Tick)
		}
		due := sw.searchable() && sw.Usable(now) && !now.Before(sw.retry) && s.round == nil
		if due && !clearing && (len(s.sought) == 0 || !makeWay(sw.Switch, now)) {
			m.startRound(sw, now)
		}
	}
}

// isClearing says that a port still has a trial, or the circuit that put it in doubt.
func (m *Map) isClearing(p *circuits.Port) bool {
	return p.Circuit != nil && (p.Circuit.IsTrial() || (!p.Circuit.Standing() && m.lost[p.End]))
}

// unplaced says that it is not known, or in doubt, where a host's port is.
func (m *Map) unplaced(end fabric.HostPort) bool { return m.byEnd[end] == nil || m.lost[end] }

func (m *Map) listSought() {
	s := &m.search
	maps.DeleteFunc(s.missed, func(end fabric.HostPort, _ bool) bool { return !m.unplaced(end) || !m.roster.CanUse(end) })
	for end := range m.roster.IdleEnds {
		if !m.unplaced(end) {
			continue
		}
		s.sought = append(s.sought, end)
		_, known := s.missed[end]
		if known {
			continue
		}
		s.missed[end] = false
		// A port that was only put in doubt must not end the back-off, or a dead cable would cause trials without end.
		if m.byEnd[end] != nil {
			continue
		}
		for _, sw := range s.switches {
			sw.endBackOff()
			if sw.inquiry != nil {
				sw.inquiry.Reconsider()
			}
		}
	}
}

// view lists the ports that trials may use.
func (m *Map) view(sw *switchSearch) survey.View {
	view := survey.View{Sought: m.search.sought}
	var others []int
	for _, p := range sw.Ports {
		own := m.plug(p)
		lost := m.lost[own.believed]
		if !p.Empty() || p.Foreign || p.Unfit != "" || p.NoAgent || (p.Booked != nil && !lost) {
			continue
		}
		lit := m.roster.CanUse(own.believed) && !lost
		if lit {
			view.Lit = append(view.Lit, p.Number)
		}
		if lost {
			view.Targets = append(view.Targets, p.Number)
		} else if sw.thorough || own.guess || (!lit && !p.IsWritten()) {
			others = append(others, p.Number)
		}
	}
	view.Targets = append(view.Targets, others...)
	return view
}

// unsettled says that an inquiry which is under way has guesses left to settle.
func (m *Map) unsettled(sw *switchSearch) bool {
	if sw.inquiry == nil {
		return false
	}
	isGuess := func(p *circuits.Port) bool { return m.plug(p).guess }
	return sw.inquiry.Twins() != nil || (!sw.inquiry.Narrowing() && slices.ContainsFunc(sw.Ports, isGuess))
}

func (m *Map) startRound(sw *switchSearch, now time.Time) {
	if !m.Seeking() && !m.unsettled(sw) {
		m.finish(sw)
		return
	}
	if sw.inquiry == nil {
		sw.inquiry = survey.New(uint64(now.UnixNano()))
	}
	view := m.view(sw)
	r := &round{sw: sw, trials: sw.inquiry.Plan(view), began: now}
	if len(r.trials) == 0 {
		m.giveUp(sw, view, now)
		return
	}
	for _, trial := range r.trials {
		c := m.table.Enqueue(sw.Port(trial.A), sw.Port(trial.B), circuits.Trial, "a trial, to find the cabling")
		r.circuits = append(r.circuits, c)
	}
	r.hosts = m.roster.Snapshot()
	r.before = m.sightings(nil)
	m.search.round = r
}

func (m *Map) finish(sw *switchSearch) {
	failures := sw.failures
	if sw.inquiry != nil {
		failures++
	}
	sw.attempt = attempt{}
	// A host that met another only after its round reports that path for a while, and is then sought again.
	if len(m.search.missed) > 0 {
		sw.failures = failures
	}
}

func (m *Map) giveUp(sw *switchSearch, view survey.View, now time.Time) {
	failures := sw.failures + 1
	wait := fabric.Backoff(failures, firstBackoff, 10*m.settings.MaxBackoff)
	sw.attempt = attempt{failures: failures, retry: now.Add(wait)}
	for _, end := range m.search.sought {
		m.search.missed[end] = true
	}
	// With keep_idle, no known port might ever be free to try with.
	i := slices.IndexFunc(sw.Ports, func(p *circuits.Port) bool {
		return p.Circuit != nil && p.Booked == nil && p.Circuit.Idle(now) > m.settings.IdleTimeout
	})
	if i >= 0 && len(view.Lit) == 0 && len(view.Targets) > 0 && len(view.Sought) > 0 {
		sw.Ports[i].Circuit.Dismiss("it is idle, and trials need a port")
	}
}

func (m *Map) searchWarnings() (warnings []health.Warning) {
	switches := m.search.switches
	searching := slices.ContainsFunc(switches, func(sw *switchSearch) bool {
		return sw.inquiry != nil && sw.failures == 0
	})
	unwritten := slices.ContainsFunc(switches, func(sw *switchSearch) bool { return sw.unwritten })
	// One host alone has nobody to be seen by.
	if searching || !unwritten || m.roster.Count() < 2 {
		return nil
	}
	for _, end := range m.search.sought {
		if m.search.missed[end] && m.byEnd[end] == nil {
			about := health.About{Peer: end.Host, Interface: end.Port, Detail: m.describeUnfit()}
			warnings = append(warnings, health.PortNotFound.Warn(about).Of(end.String()))
		}
	}
	return warnings
}

// describeUnfit names a port that trials could not try, if there is one.
func (m *Map) describeUnfit() string {
	for _, p := range m.table.Ports {
		if p.Unfit != "" && p.End == circuits.Nobody {
			return "; " + circuits.DescribeUnfit(p)
		}
	}
	return ""
}
