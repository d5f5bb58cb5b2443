// Package survey finds out which host is on which port of a switch, in rounds of trial circuits. It does no I/O.
//
// Agents say whom they see, but not through which circuit. So an inquiry first narrows a round down to one circuit
// that joins two hosts. A third host tells which of these twins is on which port. From then on each known port
// tries an unknown one, and the known ones double with each round.
package survey

import (
	"math/rand/v2"
	"slices"

	"lightpath/internal/fabric"
)

// View is a switch as the controller sees it before a round. It lists only ports that may be tried.
type View struct {
	// Lit ports are believed to have an agent behind them, and Targets are to be looked at. A port may be both.
	Lit, Targets []int
	// Sought are the hosts' ports that are being looked for.
	Sought []fabric.HostPort
}

// Sighting is two hosts' ports that came to see each other during a round.
type Sighting [2]fabric.HostPort

// Finding places a host's port.
type Finding struct {
	Port int
	End  fabric.HostPort
	// Guess says that it may be exchanged with the other finding of its round.
	Guess bool
}

// Inquiry trusts only what it has seen itself, since any belief from before may be the wrong one.
type Inquiry struct {
	random *rand.Rand
	sure   map[int]fabric.HostPort
	dark   map[int]bool
	// An agent does not see its own ports. missedBy holds the host to which a port was dark that may be its own.
	missedBy map[int]string
	sought   []fabric.HostPort
	twins    []Finding
	// suspects are circuits of which at least one joins two hosts.
	suspects []fabric.Circuit
	// Until there are any, all ports meet in turn, as in a tournament.
	seats  []int
	misses int
}

// New starts an inquiry.
func New(seed uint64) *Inquiry {
	return &Inquiry{
		random:   rand.New(rand.NewPCG(seed, 0)),
		sure:     map[int]fabric.HostPort{},
		dark:     map[int]bool{},
		missedBy: map[int]string{},
	}
}

// Reconsider makes dark ports worth another look, as after a new host has come.
func (q *Inquiry) Reconsider() {
	clear(q.dark)
	clear(q.missedBy)
	q.misses = 0
}

// Narrowing says that a round need only tell whether any hosts meet.
func (q *Inquiry) Narrowing() bool { return len(q.sure) == 0 }

// Twins are the guesses that no third host has settled yet.
func (q *Inquiry) Twins() []Finding { return q.twins }

// Plan returns the circuits of the next round, or none if there is no more to learn.
func (q *Inquiry) Plan(view View) (trials []fabric.Circuit) {
	settled := func(port int) bool {
		_, sure := q.sure[port]
		return sure || q.dark[port]
	}
	anchors := slices.DeleteFunc(slices.Clone(view.Lit), func(port int) bool {
		_, sure := q.sure[port]
		return !sure
	})
	targets := slices.DeleteFunc(slices.Clone(view.Targets), settled)
	q.sought = view.Sought
	if len(anchors) > 0 {
		for _, target := range targets {
			i := slices.IndexFunc(anchors, func(port int) bool { return q.sure[port].Host != q.missedBy[target] })
			if i >= 0 {
				trials = append(trials, fabric.Join(anchors[i], target))
				anchors = slices.Delete(anchors, i, i+1)
			}
		}
		return trials
	}
	pool := slices.DeleteFunc(slices.Clone(view.Lit), settled)
	lit := len(pool)
	pool = append(pool, slices.DeleteFunc(targets, func(port int) bool { return slices.Contains(view.Lit, port) })...)
	if q.twins != nil && slices.Contains(pool, q.twins[0].Port) && slices.Contains(pool, q.twins[1].Port) {
		others := slices.DeleteFunc(pool, func(port int) bool { return port == q.twins[0].Port || port == q.twins[1].Port })
		if len(others) == 0 || lit+len(view.Sought) <= 2 {
			return nil
		}
		if q.missedBy[others[0]] == q.twins[0].End.Host {
			return []fabric.Circuit{fabric.Join(q.twins[1].Port, others[0])}
		}
		return []fabric.Circuit{fabric.Join(q.twins[0].Port, others[0])}
	}
	q.twins = nil
	q.suspects = slices.DeleteFunc(q.suspects, func(c fabric.Circuit) bool {
		return !slices.Contains(pool, c.A) || !slices.Contains(pool, c.B)
	})
	switch {
	case len(q.suspects) > 0:
		return slices.Clone(q.suspects[:(len(q.suspects)+1)/2])
	case len(view.Targets) == 0 || len(pool) < 2 || lit+len(view.Sought) < 2:
		return nil
	case lit >= 2 && q.misses == 0:
		return []fabric.Circuit{fabric.Join(pool[0], pool[1])}
	}
	return q.meet(pool, lit+len(view.Sought))
}

// meet tries about as many circuits as it takes for one of them to join two hosts.
func (q *Inquiry) meet(pool []int, lit int) (trials []fabric.Circuit) {
	needed := max(1, len(pool)*len(pool)/(lit*lit))
	if q.misses > min(len(pool), 6*needed) {
		return nil
	}
	if !slices.Equal(slices.Sorted(slices.Values(pool)), slices.Sorted(slices.Values(q.seats))) {
		q.seats = pool
		q.random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	}
	trials = fabric.Tournament(q.seats, q.misses)
	q.random.Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
	return trials[:min(len(trials), needed<<min(q.misses, 16))]
}

// Learn takes the outcome of the round that Plan gave last. A guess agrees with what is believed, where it can.
func (q *Inquiry) Learn(trials []fabric.Circuit, seen []Sighting, believed func(port int) fabric.HostPort) []Finding {
	_, sureOfA := q.sure[trials[0].A]
	_, sureOfB := q.sure[trials[0].B]
	// If a twin's port shows a host that is neither twin, their sighting was of something else.
	ofTwin := func(twin Finding) bool {
		_, lit := peerOf(twin.End, seen)
		return lit
	}
	if len(seen) > 0 && !slices.ContainsFunc(q.twins, ofTwin) {
		q.twins = nil
	}
	switch {
	case sureOfA || sureOfB:
		return q.learnFromAnchors(trials, seen)
	case q.twins != nil:
		return q.tellTwinsApart(trials[0], seen)
	case len(seen) == 0 && len(q.suspects) > 0:
		q.suspects = q.suspects[len(trials):]
	case len(seen) == 0 || len(seen) > len(trials):
		q.suspects = nil
		q.misses++
	case len(trials) > 1:
		q.suspects = trials
	default:
		a := trials[0].A
		b := trials[0].B
		ends := seen[0]
		if believed(a) == ends[1] || believed(b) == ends[0] {
			a, b = b, a
		}
		q.suspects = nil
		q.twins = []Finding{{a, ends[0], true}, {b, ends[1], true}}
		return q.twins
	}
	return nil
}

func peerOf(end fabric.HostPort, seen []Sighting) (fabric.HostPort, bool) {
	for _, sighting := range seen {
		i := slices.Index(sighting[:], end)
		if i >= 0 {
			return sighting[1-i], true
		}
	}
	return fabric.HostPort{}, false
}

func (q *Inquiry) learnFromAnchors(trials []fabric.Circuit, seen []Sighting) (found []Finding) {
	for _, trial := range trials {
		anchor, target := trial.A, trial.B
		_, sure := q.sure[target]
		if sure {
			anchor, target = target, anchor
		}
		end, lit := peerOf(q.sure[anchor], seen)
		if lit {
			q.sure[target] = end
			found = append(found, Finding{Port: target, End: end})
		} else {
			host := q.sure[anchor].Host
			q.miss(target, host, slices.ContainsFunc(q.sought, func(end fabric.HostPort) bool { return end.Host == host }))
		}
	}
	return found
}

func (q *Inquiry) miss(port int, by string, mayBeItsOwn bool) {
	q.dark[port] = !mayBeItsOwn || q.missedBy[port] != ""
	q.missedBy[port] = by
}

func (q *Inquiry) tellTwinsApart(trial fabric.Circuit, seen []Sighting) []Finding {
	tried := slices.IndexFunc(q.twins, func(twin Finding) bool { return twin.Port == trial.A || twin.Port == trial.B })
	target := trial.A + trial.B - q.twins[tried].Port
	for i, twin := range q.twins {
		third, lit := peerOf(twin.End, seen)
		if lit && third != q.twins[1-i].End {
			found := []Finding{
				{Port: q.twins[tried].Port, End: twin.End},
				{Port: q.twins[1-tried].Port, End: q.twins[1-i].End},
				{Port: target, End: third},
			}
			for _, finding := range found {
				q.sure[finding.Port] = finding.End
			}
			q.twins = nil
			clear(q.missedBy)
			return found
		}
	}
	q.miss(target, q.twins[tried].End.Host, true)
	return nil
}
