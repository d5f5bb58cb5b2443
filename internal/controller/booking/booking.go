// Package booking gives ports to bookings, so that no two of them clash. It does no I/O and reads no clock,
// and it changes nothing: each request yields a change to the records, or a Refusal.
package booking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

const (
	// Max is the number of bookings that a fabric may have. To replace all of them is still one change.
	Max = record.MaxChange/2 - 1
	// Horizon is how far ahead a booking may reach.
	Horizon = 10 * 366 * 24 * time.Hour
	// lateness is how far in the past a start may be, as when it was written in whole minutes or by another clock.
	lateness = 2 * time.Minute
)

// Kind is a reason to refuse.
type Kind int

// The kinds.
const (
	Invalid Kind = iota
	NotFound
	Clash
)

// Refusal is a request's fault, with its remedy.
type Refusal struct {
	Kind Kind
	Text string
	// InTheWay is the booking that it clashes with, if any.
	InTheWay *record.Booking
}

func (r *Refusal) Error() string { return r.Text }

// Refuse words a Refusal.
func Refuse(kind Kind, format string, args ...any) *Refusal {
	return &Refusal{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

func clash(with record.Booking) *Refusal {
	const text = "%v, by %s, is in the way; choose another time or port, or remove booking %d"
	refusal := Refuse(Clash, text, with, with.Author, with.ID)
	refusal.InTheWay = &with
	return refusal
}

// Book is the bookings, and the fabric that they are for.
type Book struct {
	Bookings []record.Booking
	LastID   int
	// Ports lists by host those whose cabling is known.
	Ports map[string][]Port
}

// Port is a host's port, and what its switch has connected it to.
type Port struct {
	End    fabric.HostPort
	Switch string
	// Peer is the other end of the controller's circuit, if there is one.
	Peer    fabric.HostPort
	Foreign bool
}

// Request asks for a circuit between two hosts, each written as a or as a/eth1.
type Request struct {
	Between [2]string
	// Start is now if it is zero. With neither End nor Length, it is a pin.
	Start, End   time.Time
	Length       time.Duration
	Author, Note string
}

// Add books a circuit, unless it is pinned already. The booking is the first record that is put.
func (b Book) Add(now time.Time, request Request) (record.Change, error) {
	booking, err := request.draft(now)
	if err != nil {
		return record.Change{}, err
	}
	if len(b.Bookings) >= Max {
		return record.Change{}, Refuse(Invalid, "there are %d bookings, which is the limit; remove some", Max)
	}
	// A script that tries again must not use up a second pair of ports.
	for _, other := range b.Bookings {
		if booking.Pin() && other.Pin() && !booking.Start.After(now) &&
			!other.Start.After(now) && Joins(other.Ends, request.Between) {
			other.Note = cmp.Or(booking.Note, other.Note)
			return record.Change{Put: []record.Record{other}}, nil
		}
	}
	options, err := b.options(now, request.Between, booking, b.Bookings)
	if err != nil {
		return record.Change{}, err
	}
	booking.ID = b.LastID + 1
	booking.Ends = options[0].ends
	return record.Change{Put: []record.Record{booking, record.LastBooking{ID: booking.ID}}}, nil
}

func (r Request) draft(now time.Time) (record.Booking, error) {
	booking := record.Booking{Start: r.Start.UTC(), End: r.End.UTC(), Author: r.Author, Note: r.Note}
	if !r.Start.IsZero() && now.Sub(r.Start) > lateness {
		return booking, Refuse(Invalid, "the start, %s, has passed; give a later one, or none to start now",
			booking.Start.Format(time.RFC3339))
	}
	if r.Start.Before(now) {
		booking.Start = now.UTC().Truncate(time.Millisecond)
	}
	if r.Length != 0 && !r.End.IsZero() {
		return booking, Refuse(Invalid, "a booking has a length or an end, not both; leave one out")
	}
	if r.Length != 0 && !r.Start.IsZero() {
		booking.End = r.Start.UTC().Add(r.Length)
	} else if r.Length != 0 {
		booking.End = booking.Start.Add(r.Length)
	}
	return booking, checkTimes(now, booking)
}

func checkTimes(now time.Time, booking record.Booking) error {
	switch {
	case booking.Start.Sub(now) > Horizon || booking.End.Sub(now) > Horizon:
		return Refuse(Invalid, "that is more than ten years ahead; write a time before %s, or pin the circuit",
			now.Add(Horizon).UTC().Format(time.DateOnly))
	case !booking.Pin() && (!booking.End.After(booking.Start) || booking.Over(now)):
		return Refuse(Invalid, "the end, %s, has passed or is not after the start; give a later one",
			booking.End.Format(time.RFC3339))
	}
	return nil
}

// Extend moves a booking's end, by a length or to a time, which may be an earlier one. A pin that is given a time
// becomes a booking. The booking is the first record that is put, and the change is empty if it has that end already.
func (b Book) Extend(now time.Time, id int, by time.Duration, until time.Time) (record.Change, error) {
	i, err := b.find(now, id)
	if err != nil {
		return record.Change{}, err
	}
	booking := b.Bookings[i]
	switch {
	case (by == 0) == until.IsZero():
		return record.Change{}, Refuse(Invalid, "give either a length to add or a new end, and not both")
	case by != 0 && booking.Pin():
		return record.Change{}, Refuse(Invalid,
			"booking %d is a pin, which has no end to move; give it an end time instead", id)
	case by != 0:
		until = booking.End.Add(by)
	case until.Equal(booking.End):
		return record.Change{}, nil
	}
	booking.End = until.UTC()
	err = checkTimes(now, booking)
	if err != nil {
		return record.Change{}, err
	}
	other := inTheWay(booking, slices.Concat(b.Bookings[:i], b.Bookings[i+1:]))
	if other != nil {
		return record.Change{}, clash(*other)
	}
	return record.Change{Put: []record.Record{booking}}, nil
}

// Remove ends a booking.
func (b Book) Remove(now time.Time, id int) (record.Change, error) {
	i, err := b.find(now, id)
	if err != nil {
		return record.Change{}, err
	}
	return record.Change{Drop: []record.Record{b.Bookings[i]}}, nil
}

func (b Book) find(now time.Time, id int) (int, error) {
	i := slices.IndexFunc(b.Bookings, func(booking record.Booking) bool { return booking.ID == id && !booking.Over(now) })
	if i < 0 {
		return 0, Missing(id)
	}
	return i, nil
}

// Missing is the refusal for a number that no booking has.
func Missing(id int) error {
	return Refuse(NotFound, "there is no booking %d, or it has ended; `lightpath circuit list` shows the bookings", id)
}

// Joins says whether two ports are those of two hosts, each written as a or as a/eth1, in either order.
func Joins(ends [2]fabric.HostPort, between [2]string) bool {
	return (isOf(ends[0], between[0]) && isOf(ends[1], between[1])) ||
		(isOf(ends[0], between[1]) && isOf(ends[1], between[0]))
}

func isOf(end fabric.HostPort, name string) bool {
	host, port, named := strings.Cut(name, "/")
	return end.Host == host && (!named || end.Port == port)
}

func overlap(x, y record.Booking) bool { return !x.Over(y.Start) && !y.Over(x.Start) }

func inTheWay(booking record.Booking, others []record.Booking) *record.Booking {
	for i, other := range others {
		if overlap(booking, other) &&
			(slices.Contains(other.Ends[:], booking.Ends[0]) || slices.Contains(other.Ends[:], booking.Ends[1])) {
			return &others[i]
		}
	}
	return nil
}
