// Package calendar carries the bookings out: it holds their ports when their time comes, and orders their circuits.
// Package booking decides which are accepted. It does no I/O and reads no clock.
package calendar

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/cabling"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
)

// Calendar holds the bookings that are stored.
type Calendar struct {
	table   *circuits.Table
	cabling *cabling.Map
	demand  *demand.Table
	roster  *roster.Roster
	out     *outbox.Outbox

	// bookings are in order of number. Ports point at them, so each stays where it is.
	bookings []*record.Booking
	lastID   int
}

// New returns an empty one.
func New(
	table *circuits.Table, cables *cabling.Map, pairs *demand.Table, agents *roster.Roster, out *outbox.Outbox,
) *Calendar {
	return &Calendar{table: table, cabling: cables, demand: pairs, roster: agents, out: out}
}

// Empty says that there is no booking.
func (c *Calendar) Empty() bool { return len(c.bookings) == 0 }

// Book returns what a change to the bookings is worked out from.
func (c *Calendar) Book() booking.Book {
	book := booking.Book{LastID: c.lastID, Ports: map[string][]booking.Port{}}
	for _, b := range c.bookings {
		book.Bookings = append(book.Bookings, *b)
	}
	for host, ports := range c.cabling.Hosts() {
		for _, p := range ports {
			entry := booking.Port{End: p.End, Switch: p.Switch.Name, Foreign: p.Foreign}
			if carries(p.Circuit) {
				entry.Peer = p.Switch.Port(p.Circuit.A + p.Circuit.B - p.Number).End
			}
			book.Ports[host] = append(book.Ports[host], entry)
		}
	}
	return book
}

// carries says that there is a circuit, which is neither a trial nor on its way out.
func carries(c *circuits.Circuit) bool { return c != nil && c.Standing() && !c.IsTrial() }

func (c *Calendar) find(id int) (place int, known bool) {
	return slices.BinarySearchFunc(c.bookings, id, func(b *record.Booking, id int) int { return b.ID - id })
}

func endsOf(b record.Booking) []string { return []string{b.Ends[0].String(), b.Ends[1].String()} }

// Put takes a booking that has been stored.
func (c *Calendar) Put(b record.Booking, author string) {
	i, known := c.find(b.ID)
	verb := "made"
	if known {
		verb = "changed"
		*c.bookings[i] = b
	} else {
		c.bookings = slices.Insert(c.bookings, i, &b)
	}
	c.NoteID(b.ID)
	what := fmt.Sprintf("%d %s, %s", b.ID, verb, b.Span())
	c.out.Tell(outbox.Event{Kind: "booking", What: what, Ends: endsOf(b), Reason: b.Note, Author: author})
}

// NoteID takes a number that no further booking may have.
func (c *Calendar) NoteID(id int) { c.lastID = max(c.lastID, id) }

// Drop takes a booking that is no longer stored.
func (c *Calendar) Drop(b record.Booking, author string) {
	i, known := c.find(b.ID)
	if !known {
		return
	}
	for _, end := range b.Ends {
		p := c.cabling.Find(end)
		if p != nil && p.Booked == c.bookings[i] {
			p.Booked = nil
		}
	}
	c.bookings = slices.Delete(c.bookings, i, i+1)
	c.out.Tell(outbox.Removal("booking", strconv.Itoa(b.ID), endsOf(b), author))
}

// Expired lists the bookings whose time is over.
func (c *Calendar) Expired(now time.Time) (expired []record.Record) {
	for _, b := range c.bookings {
		if b.Over(now) {
			expired = append(expired, *b)
		}
	}
	return expired
}

func (c *Calendar) portsOf(b *record.Booking) (x, y *circuits.Port, joinable bool) {
	x = c.cabling.Find(b.Ends[0])
	y = c.cabling.Find(b.Ends[1])
	return x, y, x != nil && y != nil && x.Switch == y.Switch
}

// Advance gives bookings their ports: first those that have begun, and then those that must be ordered now to be
// up in time.
func (c *Calendar) Advance(now time.Time) {
	for _, p := range c.table.Ports {
		p.Booked = nil
	}
	for _, begun := range []bool{true, false} {
		for _, b := range c.bookings {
			if b.Start.After(now) == begun || b.Over(now) {
				continue
			}
			x, y, joinable := c.portsOf(b)
			if joinable && x.Booked == nil && y.Booked == nil && b.Start.Sub(now) <= x.Switch.ClearTime() {
				x.Booked = b
				y.Booked = b
				c.meet(b, x, y, now)
			}
		}
	}
}

// meet clears a booking's ports of other circuits, and orders its own.
func (c *Calendar) meet(b *record.Booking, x, y *circuits.Port, now time.Time) {
	for _, p := range []*circuits.Port{x, y} {
		if carries(p.Circuit) && x.Circuit != y.Circuit {
			p.Circuit.Dismiss(fmt.Sprintf("it makes way for booking %d", b.ID))
		}
		if carries(p.Queued) && x.Queued != y.Queued {
			c.table.Unqueue(p.Queued)
		}
	}
	isHeld := func(p *circuits.Port) bool { return p.Queued != nil || (p.Circuit != nil && p.Circuit.Standing()) }
	free := !isHeld(x) && !isHeld(y) && x.Switch.Usable(now) && c.cabling.Open(x) && c.cabling.Open(y)
	if free && !now.Before(c.demand.Pair(demand.Joining(b.Ends)).Retry) {
		c.table.Enqueue(x, y, circuits.Traffic, "a booking")
	}
	for _, own := range []*circuits.Circuit{x.Circuit, x.Queued} {
		if carries(own) && own.Booking() == b {
			own.LastBooking = b.ID
		}
	}
}
