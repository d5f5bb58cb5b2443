package relay

import (
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Want is a route that this host may send over.
type Want struct {
	Stops wire.Stops
	MTU   int
	// Busy says that there are elephants for its peer, and Loaded that some are on this route.
	Busy, Loaded bool
	// Uses is this host's use of the relays' ports, two for each. It is left out unless the route is Loaded.
	Uses []wire.Use
}

// Heard is what has come back of a route's setups.
type Heard struct {
	// Others is what else uses the relays' ports, two for each. It is nil until a setup has come back.
	Others []wire.Others
	Failed bool
}

type wanted struct {
	Want
	label fabric.Label
	heard []wire.Others
	// news says that the relays have not been told of the latest Want.
	news bool
	sent time.Time
	// The setups after the serial answered have not come back. There are unanswered of them.
	answered   uint64
	unanswered int
}

// SetWanted replaces the routes that this host wants.
func (t *Table) SetWanted(now time.Time, wants []Want) {
	before := make(map[fabric.Label]*wanted, len(t.wanted))
	for _, w := range t.wanted {
		before[w.label] = w
	}
	earlier := t.wanted
	t.wanted = nil
	for _, want := range wants {
		label := want.Stops.Label()
		w := before[label]
		delete(before, label)
		if w == nil {
			w = &wanted{label: label, answered: t.serial}
		}
		if w.Loaded != want.Loaded {
			w.sent = time.Time{}
		}
		w.news = w.news || (want.Busy && !w.Busy) || !slices.Equal(w.Uses, want.Uses)
		w.Want = want
		t.wanted = append(t.wanted, w)
		t.wakeAt(w.nextSetup(now))
	}
	// A relay that is stopping waits to hear that nothing more will come.
	for _, w := range earlier {
		if before[w.label] != nil && w.Loaded {
			w.Want = Want{Stops: w.Stops, MTU: w.MTU}
			t.send(now, w)
		}
	}
}

func (w *wanted) nextSetup(now time.Time) time.Time {
	interval := idleInterval
	switch {
	case w.sent.IsZero():
		return now
	case w.news:
		interval = newsInterval
	case w.Loaded:
		interval = loadedInterval
	case w.Busy:
		interval = busyInterval
	}
	if w.unanswered > 0 {
		// On an open route, the way back may only be waiting in a queue.
		first := firstRetry
		if w.heard != nil {
			first = loadedInterval
		}
		interval = min(interval, fabric.Backoff(w.unanswered, first, idleInterval))
	}
	return w.sent.Add(interval)
}

func (t *Table) refresh(now time.Time, w *wanted) {
	if !now.Before(w.nextSetup(now)) {
		t.send(now, w)
	}
	t.wakeAt(w.nextSetup(now))
}

func (t *Table) send(now time.Time, w *wanted) {
	w.sent = now
	w.news = false
	w.unanswered++
	t.out.LoadChanged = t.out.LoadChanged || w.unanswered == lostSetups
	first, found := t.pathTo(w.Stops[0].Out, w.Stops[1].Host, w.Stops[1].In)
	if !found {
		return
	}
	t.serial++
	setup := wire.Setup{Serial: t.serial, Stops: w.Stops, MTU: uint16(w.MTU), Loaded: w.Loaded}
	setup.Uses = make([]wire.Use, 2*(w.Stops.Hops()-1))
	copy(setup.Uses, w.Uses)
	t.out.Setups = append(t.out.Setups, Message{first.ID, setup})
}

// cameBack takes one of this host's own setups.
func (t *Table) cameBack(now time.Time, setup wire.Setup) {
	w := t.find(setup.Stops.Label())
	if w == nil || setup.Serial <= w.answered || len(setup.Uses) > 0 || !slices.Equal(w.Stops, setup.Stops) {
		return
	}
	first, found := t.pathTo(w.Stops[0].Out, w.Stops[1].Host, w.Stops[1].In)
	if !found || t.keepOpen(now, setup, 0, 0, first.ID) == nil {
		return
	}
	t.out.LoadChanged = t.out.LoadChanged || w.unanswered >= lostSetups || !slices.Equal(w.heard, setup.Others)
	w.heard = setup.Others
	w.answered = setup.Serial
	w.unanswered = 0
}

func (t *Table) find(label fabric.Label) *wanted {
	i := slices.IndexFunc(t.wanted, func(w *wanted) bool { return w.label == label })
	if i < 0 {
		return nil
	}
	return t.wanted[i]
}

// Heard is for one of the wanted routes.
func (t *Table) Heard(label fabric.Label) Heard {
	w := t.find(label)
	if w == nil {
		return Heard{}
	}
	return Heard{Others: w.heard, Failed: w.unanswered >= lostSetups}
}
