package reconcile

import (
	"slices"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/record"
)

// A change is worked out by one of these, then stored, and only then given to Commit.

// Book returns what a change to the bookings is worked out from.
func (f *Fabric) Book() booking.Book { return f.calendar.Book() }

// Post works out the change that adds demand, or replaces that of the same name.
func (f *Fabric) Post(posted record.Demand) (record.Change, error) {
	for _, host := range posted.Hosts {
		if f.cabling.Hosts()[host] == nil {
			return record.Change{}, booking.Uncabled(host)
		}
	}
	return f.demand.Post(posted)
}

// Withdraw works out the change that removes posted demand.
func (f *Fabric) Withdraw(name string) (record.Change, error) { return f.demand.Withdraw(name) }

// Housekeeping works out the change that stores what has been found, and drops what has ended.
func (f *Fabric) Housekeeping(now time.Time) record.Change {
	const most = record.MaxChange / 2
	cables := f.cabling.Unsaved()
	put := slices.Concat(cables.Put, f.table.UnsavedSetUps())
	drop := slices.Concat(cables.Drop, f.calendar.Expired(now), f.demand.Expired(now))
	return record.Change{Drop: drop[:min(len(drop), most)], Put: put[:min(len(put), most)]}
}

// Leftovers works out the change that drops the records of circuits that have gone, for a controller that stops.
// The next run would hold their ports, in case their orders were still to land.
func (f *Fabric) Leftovers() record.Change {
	drop := f.table.Leftovers()
	return record.Change{Drop: drop[:min(len(drop), record.MaxChange)]}
}

// Commit takes a change that has been stored. Without an author, what goes has run out.
func (f *Fabric) Commit(change record.Change, author string) {
	for _, dropped := range change.Drop {
		switch r := dropped.(type) {
		case record.Booking:
			f.calendar.Drop(r, author)
		case record.Demand:
			f.demand.Drop(r, author)
		case record.Cable:
			f.cabling.Drop(r)
		}
	}
	for _, put := range change.Put {
		switch r := put.(type) {
		case record.Booking:
			f.calendar.Put(r, author)
		case record.LastBooking:
			f.calendar.NoteID(r.ID)
		case record.Demand:
			f.demand.Put(r, author)
		case record.Cable:
			f.cabling.Put(r)
		case record.Switch:
			f.table.PutSetUp(r)
		}
	}
}
