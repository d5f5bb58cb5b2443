package reconcile

import (
	"fmt"
	"slices"
	"time"

	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// Housekeeping works out the change that stores what has been found, and drops what has ended.
func (f *Fabric) Housekeeping(now time.Time) record.Change {
	change := f.cablingChange()
	for _, sw := range f.switches {
		if (sw.setUp() - sw.savedSetUp).Abs() > max(sw.savedSetUp/4, 50*time.Millisecond) {
			change.Put = append(change.Put, record.Switch{Name: sw.Name, SetUp: sw.setUp().Seconds()})
		}
	}
	for _, b := range f.bookings {
		if b.Over(now) {
			change.Drop = append(change.Drop, b)
		}
	}
	for _, demand := range f.posted {
		if !now.Before(demand.End) {
			change.Drop = append(change.Drop, demand)
		}
	}
	const most = record.MaxChange / 2
	return record.Change{Drop: change.Drop[:min(len(change.Drop), most)], Put: change.Put[:min(len(change.Put), most)]}
}

// Leftovers works out the change that drops the records of circuits that have gone, for a controller that stops.
// The next run would hold their ports, in case their orders were still to land.
func (f *Fabric) Leftovers() (change record.Change) {
	for _, sw := range f.switches {
		change.Drop = append(change.Drop, circuitRecords(sw.Name, sw.forget, time.Time{})...)
	}
	return record.Change{Drop: change.Drop[:min(len(change.Drop), record.MaxChange)]}
}

// Records is what must be stored before the job's batch is applied.
func (j Job) Records(now time.Time) record.Change {
	return record.Change{Drop: circuitRecords(j.Switch, j.Forget, time.Time{}), Put: circuitRecords(j.Switch, j.Add, now)}
}

func circuitRecords(onSwitch string, circuits []fabric.Circuit, ordered time.Time) (records []record.Record) {
	for _, c := range circuits {
		records = append(records, record.Circuit{Switch: onSwitch, Ports: [2]int{c.A, c.B}, Ordered: ordered.UTC()})
	}
	return records
}

// Commit takes a change that has been stored. Without an author, what goes has run out.
func (f *Fabric) Commit(change record.Change, author string) {
	removed, reason := "removed", ""
	if author == "" {
		removed, reason = "ended", "its time is over"
	}
	for _, dropped := range change.Drop {
		switch r := dropped.(type) {
		case record.Booking:
			f.bookings = slices.DeleteFunc(f.bookings, func(b record.Booking) bool { return b.ID == r.ID })
			for _, c := range f.circuits {
				if c.why == bookedBy(&r) {
					c.why = fmt.Sprintf("it is left from booking %d, until it is idle", r.ID)
				}
			}
			f.noteBooking(r, fmt.Sprint(r.ID, " ", removed), reason, author)
		case record.Demand:
			delete(f.posted, r.Name)
			f.work.Events = append(f.work.Events, Event{Kind: "demand", What: r.Name + " " + removed, Ends: r.Hosts[:], Reason: reason, Author: author})
		case record.Cable:
			f.portAt(r.Switch, r.Port).saved = record.Cable{}
		}
	}
	for _, put := range change.Put {
		f.put(put, author)
	}
}

func (f *Fabric) put(put record.Record, author string) {
	switch r := put.(type) {
	case record.Booking:
		i, known := slices.BinarySearchFunc(f.bookings, r.ID, func(b record.Booking, id int) int { return b.ID - id })
		what := "changed"
		if !known {
			what, f.bookings = "made", slices.Insert(f.bookings, i, r)
		}
		f.bookings[i] = r
		f.noteBooking(r, fmt.Sprintf("%d %s, %s", r.ID, what, r.Span()), r.Note, author)
	case record.Switch:
		if sw := f.switchNamed(r.Name); sw != nil {
			if sw.savedSetUp = fabric.Seconds(r.SetUp); sw.setUps == nil {
				sw.noteSetUp(sw.savedSetUp)
			}
		}
	case record.LastBooking:
		f.lastBooking = r.ID
	case record.Demand:
		f.posted[r.Name] = r
		what := fmt.Sprintf("%s posted, %v until %s", r.Name, r.Rate, r.End.Format(time.RFC3339))
		f.work.Events = append(f.work.Events, Event{Kind: "demand", What: what, Ends: r.Hosts[:], Author: author})
	case record.Cable:
		if p := f.portAt(r.Switch, r.Port); p != nil {
			p.saved = r
		}
	}
}

func (f *Fabric) noteBooking(b record.Booking, what, reason, author string) {
	f.work.Events = append(f.work.Events, Event{Kind: "booking", What: what, Ends: []string{b.Ends[0].String(), b.Ends[1].String()}, Reason: reason, Author: author})
}

// inherit takes a circuit that an earlier run recorded. One whose ports a later record has can only be a stray.
func (f *Fabric) inherit(now time.Time, stored record.Circuit) {
	a, b := f.portAt(stored.Switch, stored.Ports[0]), f.portAt(stored.Switch, stored.Ports[1])
	if a == nil || b == nil || a == b {
		return
	}
	c := newCircuit(a, b, Unconfirmed)
	if c.ordered, c.inherited, c.why = stored.Ordered, true, "an earlier run of the controller made it"; a.circuit == nil && b.circuit == nil {
		f.own(c)
	} else {
		c.sw.strays[c.Circuit] = now
	}
}
