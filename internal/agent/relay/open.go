package relay

import (
	"slices"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// open is a route that this host is on. Either end may keep it open.
type open struct {
	label fabric.Label
	// stops go forward, and this host is at position. before and after are its paths; an end has only one.
	stops         wire.Stops
	position      int
	before, after fabric.PathID
	mtu           int
	until         time.Time
	// forward and backward are what each end has last said.
	forward, backward said
}

type said struct {
	serial uint64
	at     time.Time
	load
}

// load is what one end sends through a relay.
type load struct {
	loaded  bool
	in, out wire.Use
}

func (o *open) carried() bool { return o.before != 0 && o.after != 0 }

// Receive takes a setup whose signature has been checked, and the port that it came in by.
func (t *Table) Receive(now time.Time, port string, setup wire.Setup) {
	stops := setup.Stops
	position := 1 + len(setup.Others)/2
	switch {
	case stops[0].Host == t.config.Instance:
		t.cameBack(now, setup)
		return
	case stops[position].Host != t.config.Instance || stops[position].In != port:
		return
	}
	before, found := t.pathTo(port, stops[position-1].Host, stops[position-1].Out)
	switch {
	case !found || t.isReplay(setup):
	case position < stops.Hops():
		t.carry(now, setup, position, before)
	case t.keepOpen(now, setup, position, before.ID, 0) != nil:
		t.out.Setups = append(t.out.Setups, Message{Setup: setup})
	}
}

func (t *Table) isReplay(setup wire.Setup) bool {
	o := t.open[setup.Stops.Label()]
	return o != nil && setup.Serial <= o.saidBy(setup).serial
}

func (o *open) saidBy(setup wire.Setup) *said {
	if setup.Stops.Backward() {
		return &o.backward
	}
	return &o.forward
}

// carry passes a setup on. A route that is open stays so while a path is leaving, so that what is on its way arrives.
func (t *Table) carry(now time.Time, setup wire.Setup, position int, before peer.Path) {
	here, next := setup.Stops[position], setup.Stops[position+1]
	after, found := t.pathTo(here.Out, next.Host, next.In)
	mayOpen := before.State == peer.Up && after.State == peer.Up && here.In != here.Out
	if !found || t.config.NoRelay || (!mayOpen && t.open[setup.Stops.Label()] == nil) {
		return
	}
	o := t.keepOpen(now, setup, position, before.ID, after.ID)
	if o == nil {
		return
	}
	stated := load{loaded: setup.Loaded, in: setup.Uses[0], out: setup.Uses[1]}
	t.out.LoadChanged = t.out.LoadChanged || stated != o.saidBy(setup).load
	o.saidBy(setup).load = stated
	t.wakeAt(now.Add(loadTime))

	sender := setup.Stops[0].Host
	setup.Uses = setup.Uses[2:]
	setup.Others = append(slices.Clip(setup.Others),
		t.config.Others(here.In, false, sender), t.config.Others(here.Out, true, sender))
	t.out.Setups = append(t.out.Setups, Message{after.ID, setup})
}

// keepOpen fails if there is no room for the route, or if another has its label.
func (t *Table) keepOpen(now time.Time, setup wire.Setup, position int, before, after fabric.PathID) *open {
	fresh := &open{label: setup.Stops.Label(), stops: setup.Stops, position: position, before: before, after: after}
	if setup.Stops.Backward() {
		fresh.stops = setup.Stops.Reverse()
		fresh.position = setup.Stops.Hops() - position
		fresh.before, fresh.after = after, before
	}
	o := t.open[fresh.label]
	switch {
	case o != nil && !slices.Equal(o.stops, fresh.stops):
		return nil
	case o != nil:
	case fresh.carried() && len(t.ordered)-t.ending >= MaxCarried, !fresh.carried() && t.ending >= MaxEnding:
		return nil
	default:
		o = fresh
		t.open[o.label] = o
		t.ordered = append(t.ordered, o)
		if !o.carried() {
			t.ending++
		}
	}
	t.out.Changed = t.out.Changed || o.mtu != int(setup.MTU)
	o.mtu = int(setup.MTU)
	o.until = now.Add(openTime)
	o.saidBy(setup).serial = setup.Serial
	o.saidBy(setup).at = now
	t.wakeAt(o.until)
	return o
}

func (t *Table) lapse(now time.Time) {
	t.close(func(o *open) bool { return !now.Before(o.until) })
	for _, o := range t.ordered {
		t.wakeAt(o.until)
		for _, end := range []*said{&o.forward, &o.backward} {
			switch {
			case end.load == load{}:
			case now.Sub(end.at) >= loadTime:
				end.load = load{}
				t.out.LoadChanged = true
			default:
				t.wakeAt(end.at.Add(loadTime))
			}
		}
	}
}

func (t *Table) close(gone func(*open) bool) {
	t.ordered = slices.DeleteFunc(t.ordered, func(o *open) bool {
		if !gone(o) {
			return false
		}
		delete(t.open, o.label)
		if !o.carried() {
			t.ending--
		}
		t.out.Changed = true
		return true
	})
}

// Ending lists the open routes that have an end at this host.
func (t *Table) Ending() (routes []peer.Route) {
	for _, o := range t.ordered {
		if o.carried() {
			continue
		}
		route := peer.Route{Label: o.label, First: o.after, Peer: o.stops.Last().Host, MTU: o.mtu}
		backward := o.position > 0
		if backward {
			route.First = o.before
			route.Peer = o.stops[0].Host
		}
		route.Out = o.label.MAC(backward, 1)
		route.Back = o.label.MAC(!backward, o.stops.Hops())
		routes = append(routes, route)
	}
	return routes
}

// StopsOf lists those of a route that ends at this host, from here.
func (t *Table) StopsOf(label fabric.Label) wire.Stops {
	o := t.open[label]
	switch {
	case o == nil:
		return nil
	case o.position > 0:
		return o.stops.Reverse()
	}
	return o.stops
}

// Relays is what the kernel is to forward.
func (t *Table) Relays() map[forwarding.Labelled]fabric.PathID {
	relays := map[forwarding.Labelled]fabric.PathID{}
	for _, o := range t.ordered {
		if o.carried() {
			relays[forwarding.Labelled{Path: o.before, Label: o.label.MAC(false, o.position)}] = o.after
			relays[forwarding.Labelled{Path: o.after, Label: o.label.MAC(true, o.stops.Hops()-o.position)}] = o.before
		}
	}
	return relays
}

// Load is what other hosts send through this one: their use of its ports, and the paths that it goes on by.
func (t *Table) Load() (reservations []mesh.Reservation, onward []fabric.PathID) {
	add := func(sender wire.Instance, stated load, in, out string, path fabric.PathID) {
		if stated.loaded {
			onward = append(onward, path)
			reservations = append(reservations,
				mesh.Reservation{Port: in, Host: sender, Use: stated.in},
				mesh.Reservation{Port: out, Outbound: true, Host: sender, Use: stated.out})
		}
	}
	for _, o := range t.ordered {
		here := o.stops[o.position]
		add(o.stops[0].Host, o.forward.load, here.In, here.Out, o.after)
		add(o.stops.Last().Host, o.backward.load, here.Out, here.In, o.before)
	}
	return reservations, onward
}
