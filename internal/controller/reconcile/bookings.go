package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// The states of a booking that has no circuit.
const (
	Scheduled State = "scheduled"
	Waiting   State = "waiting"
)

// BookingStatus says how far a booking has been met.
type BookingStatus struct {
	record.Booking
	Switch string `json:"switch"`
	State  State  `json:"state" doc:"scheduled, waiting, or its circuit's state; up means that it is met"`
	Why    string `json:"why" doc:"What it is waiting for."`
}

// Book returns what a change to the bookings is worked out from.
func (f *Fabric) Book() booking.Book {
	book := booking.Book{Bookings: slices.Clone(f.bookings), LastID: f.lastBooking, Ports: map[string][]booking.Port{}}
	for host, ports := range f.cabling.byHost {
		for _, p := range ports {
			entry := booking.Port{End: p.end, Switch: p.sw.Name, Foreign: p.foreign}
			if c := p.circuit; c != nil && c.standing() && !c.trial {
				entry.Peer = p.sw.byNumber[c.A+c.B-p.number].end
			}
			book.Ports[host] = append(book.Ports[host], entry)
		}
	}
	return book
}

func (f *Fabric) portsOf(b *record.Booking) (x, y *port, joinable bool) {
	x, y = f.cabling.byEnd[b.Ends[0]], f.cabling.byEnd[b.Ends[1]]
	return x, y, x != nil && y != nil && x.sw == y.sw
}

// holdBookings gives bookings their ports: first those that have begun, and then those that must be ordered now to be up in time.
func (f *Fabric) holdBookings(now time.Time) {
	for p := range f.ports {
		p.booked = nil
	}
	for _, begun := range []bool{true, false} {
		for i := range f.bookings {
			b := &f.bookings[i]
			if b.Start.After(now) == begun || b.Over(now) {
				continue
			}
			if x, y, joinable := f.portsOf(b); joinable && x.booked == nil && y.booked == nil && b.Start.Sub(now) <= x.sw.lead() {
				x.booked, y.booked = b, b
				f.meet(b, x, y, now)
			}
		}
	}
}

// lead is how long before a booking its circuit is ordered.
func (sw *switchState) lead() time.Duration { return drainTime + 2*sw.setUp() }

func (f *Fabric) meet(b *record.Booking, x, y *port, now time.Time) {
	for _, p := range []*port{x, y} {
		if c := p.circuit; c != nil && c.standing() && !c.trial && (x.circuit != y.circuit) {
			c.dismiss(fmt.Sprintf("it makes way for booking %d", b.ID))
		}
		if p.queued != nil && !p.queued.trial && x.queued != y.queued {
			f.unqueue(p.queued)
		}
	}
	held := func(p *port) bool { return p.queued != nil || (p.circuit != nil && p.circuit.standing()) }
	if !held(x) && !held(y) && x.sw.usable(now) && f.open(x) && f.open(y) && !now.Before(f.pair(pairOf(x.end.Host, y.end.Host)).retry) {
		f.enqueue(x, y, bookedBy(b))
	}
}

func bookedBy(b *record.Booking) string { return fmt.Sprintf("booking %d, by %s", b.ID, b.Author) }

// Bookings lists those that have not ended, by number.
func (f *Fabric) Bookings(now time.Time) []BookingStatus {
	list := []BookingStatus{}
	for i := range f.bookings {
		if !f.bookings[i].Over(now) {
			list = append(list, f.describeBooking(&f.bookings[i], now))
		}
	}
	return list
}

func (f *Fabric) describeBooking(b *record.Booking, now time.Time) BookingStatus {
	status := BookingStatus{Booking: *b, State: Waiting}
	x, y, joinable := f.portsOf(b)
	if !joinable {
		status.Why = "its ports are no longer known to be on one switch"
		return status
	}
	status.Switch = x.sw.Name
	c, p := x.circuit, f.pairs[pairOf(x.end.Host, y.end.Host)]
	switch {
	case b.Start.After(now):
		status.State = Scheduled
	case c != nil && c == y.circuit && c.standing() && !c.trial:
		if status.State = c.state; c.state == Proving {
			status.Why = "probes do not pass"
			if said := f.testimony(b.Ends); said.witnesses < 2 || said.troubled {
				status.Why = "the switch has made it, but an agent is absent or cannot use its port"
			}
		}
	case !x.sw.reachable():
		status.Why = x.sw.Name + " is out of reach"
	case x.foreign || y.foreign:
		status.Why = "someone else has connected one of its ports"
	case p != nil && p.failures > 0:
		status.Why = p.failure.Cause
	default:
		status.Why = "its ports are being cleared"
	}
	return status
}

func (f *Fabric) bookingWarnings(now time.Time) (warnings []health.Warning) {
	for _, b := range f.Bookings(now) {
		grace := time.Duration(0)
		if sw := f.switchNamed(b.Switch); sw != nil {
			grace = sw.LinkUpTimeout
		}
		if b.State != Up && b.Why != "" && now.Sub(b.Start) > grace {
			warnings = append(warnings, health.BookingUnmet.Warn(health.About{Peer: fmt.Sprint("booking ", b.ID), Detail: b.Why}))
		}
	}
	return warnings
}

// Post works out the change that adds demand, or replaces that of the same name.
func (f *Fabric) Post(demand record.Demand) (record.Change, error) {
	const most = 16384
	_, replaces := f.posted[demand.Name]
	for _, host := range demand.Hosts {
		if f.cabling.byHost[host] == nil {
			return record.Change{}, booking.Uncabled(host)
		}
	}
	switch err := fabric.CheckName(demand.Name); {
	case err != nil:
		return record.Change{}, booking.Refuse(booking.Invalid, "%v", err)
	case demand.Hosts[0] == demand.Hosts[1]:
		return record.Change{}, booking.Refuse(booking.Invalid, "both ends are on %s; name two hosts", demand.Hosts[0])
	case len(f.posted) >= most && !replaces:
		return record.Change{}, booking.Refuse(booking.Invalid, "%d demands are posted, which is the limit; remove some", most)
	}
	return record.Change{Put: []record.Record{demand}}, nil
}

// Withdraw works out the change that removes posted demand.
func (f *Fabric) Withdraw(name string) (record.Change, error) {
	demand, posted := f.posted[name]
	if !posted {
		return record.Change{}, booking.Refuse(booking.NotFound, "no demand is posted as %q, or it has ended; list them with GET", name)
	}
	return record.Change{Drop: []record.Record{demand}}, nil
}

// Posted lists the demand that has been posted, by name.
func (f *Fabric) Posted() []record.Demand {
	return append([]record.Demand{}, slices.SortedFunc(maps.Values(f.posted), func(x, y record.Demand) int { return cmp.Compare(x.Name, y.Name) })...)
}
