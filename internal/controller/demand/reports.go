package demand

import (
	"time"

	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// newDemandAge is how long a path that is up gets to show that it takes a pair's elephants.
const newDemandAge = time.Second

// want is one entry of an agent's demand.
type want struct {
	*wire.Demand
	pair      *Pair
	direction int
	served    bool
	// earned says that the pair had enough demand before this report.
	earned bool
	// crowded says that its host's primary is full.
	crowded bool
}

// TakeReport replaces a session's part in the pairs' sums. It says whether a pair has come to want a circuit.
func (t *Table) TakeReport(s *roster.Session) (news bool) {
	wants := t.spare[:0]
	if t.roster.Named(s.Name) == s {
		wants = t.listWants(wants, s)
	}
	before := t.wants[s.ID]
	for _, w := range before {
		w.count(-1)
	}
	for _, w := range wants {
		w.count(+1)
		if t.Earns(w.pair, w.pair.Seen()) {
			news = news || !w.earned
			t.heat(w.pair)
		}
	}
	t.wants[s.ID] = wants
	t.spare = before
	return news
}

// Forget takes a session's part out of the sums.
func (t *Table) Forget(id roster.SessionID) {
	for _, w := range t.wants[id] {
		w.count(-1)
	}
	delete(t.wants, id)
}

func (t *Table) listWants(wants []want, s *roster.Session) []want {
	var pathless fabric.Rate
	for i := range s.Report.Demand {
		demand := &s.Report.Demand[i]
		host, obstacle := t.roster.Destination(s.Name, *demand)
		served := obstacle == "" && t.hasPath(s, host, *demand)
		if !served {
			pathless += demand.Rate
		}
		if obstacle != "" || (demand.Rate == 0 && !demand.Ended) {
			continue
		}
		p := t.coldPair(Between(s.Name, host))
		w := want{Demand: demand, pair: p, served: served, earned: t.Earns(p, p.Seen())}
		if host < s.Name {
			w.direction = 1
		}
		wants = append(wants, w)
	}
	crowded := t.policy.Crowded(pathless, s.Capacity())
	for i := range wants {
		wants[i].crowded = crowded
	}
	return wants
}

func (t *Table) hasPath(from *roster.Session, to string, demand wire.Demand) bool {
	inUse := min(t.policy.BusyRate(), demand.Rate/2+1)
	for _, port := range from.Report.Ports {
		for _, path := range port.Paths {
			if path.Up && path.Peer.Host == to && (path.Rate >= inUse || demand.Age < newDemandAge.Seconds()) {
				return true
			}
		}
	}
	return false
}

// count adds the entry to its pair, or takes it away.
func (w want) count(sign int) {
	p := w.pair
	if w.Ended {
		p.ended += sign
		return
	}
	if w.crowded {
		p.crowded += sign
	}
	if w.served {
		p.served += sign
	}
	p.wants += sign
	p.reported[w.direction] += fabric.Rate(sign) * w.Rate
	p.streams[w.direction] += sign * w.Streams
	p.age = max(p.age, fabric.Seconds(min(w.Age, 1e6)))
	if p.wants == 0 {
		p.age = 0
	}
}
