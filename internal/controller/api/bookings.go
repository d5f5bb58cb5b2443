package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// Bookings lists them by number.
type Bookings struct {
	Bookings []calendar.BookingStatus `json:"bookings"`
}

// NewBooking asks for a circuit. With neither a length nor an end, it is pinned.
type NewBooking struct {
	Between []string  `json:"between" minItems:"2" maxItems:"2" nullable:"false" doc:"Two hosts, each as a or as a/eth1."`
	Start   time.Time `json:"start,omitzero" doc:"Now, unless it is given."`
	End     time.Time `json:"end,omitzero"`
	Length  float64   `json:"for_s,omitempty" minimum:"1" maximum:"1e9"`
	Note    string    `json:"note,omitempty" maxLength:"200" pattern:"^[^\\x00-\\x1f\\x7f-\\x9f]*$" patternDescription:"one line of text"`
}

// Extension moves a booking's end. It has one of its fields.
type Extension struct {
	Length float64   `json:"for_s,omitempty" minimum:"1" maximum:"1e9" doc:"What to add."`
	End    time.Time `json:"end,omitzero" doc:"Earlier or later than the present one. It makes a pin a booking."`
}

// Topology is all the circuits that are to be pinned.
type Topology struct {
	Circuits [][2]string `json:"circuits" nullable:"false"`
	DryRun   bool        `json:"dry_run,omitempty" doc:"Only say what would change."`
}

// Applied is how a Topology differs from the pins before it.
type Applied struct {
	Added   []record.Booking `json:"added"`
	Removed []record.Booking `json:"removed"`
}

// Numbered is the part of a request that names a booking.
type Numbered struct {
	ID int `path:"id"`
}

func (r routes) addBookings() {
	view(r, BookingsRoute, "list-bookings", "The bookings and pins", func(f *reconcile.Fabric, now time.Time) Bookings {
		return Bookings{f.Bookings(now)}
	})
	register(r, http.MethodGet, BookingsRoute+"/{id}", "get-booking", "One booking, and whether its circuit is up",
		func(ctx context.Context, in *Numbered) (calendar.BookingStatus, error) { return r.booking(ctx, in.ID) })
	register(r, http.MethodPost, BookingsRoute, "add-booking", "Book or pin a circuit", r.add)
	register(r, http.MethodPost, BookingsRoute+"/{id}/extend", "extend-booking", "Move a booking's end", r.extend)
	register(r, http.MethodDelete, BookingsRoute+"/{id}", "remove-booking", "Remove a booking or a pin", r.remove)
	register(r, http.MethodPut, TopologyRoute, "apply-topology", "Replace all pins at once", r.apply)
}

func (r routes) booking(ctx context.Context, id int) (status calendar.BookingStatus, _ error) {
	var all []calendar.BookingStatus
	err := r.Read(ctx, func(f *reconcile.Fabric, now time.Time) { all = f.Bookings(now) })
	if err != nil {
		return status, err
	}
	i := slices.IndexFunc(all, func(b calendar.BookingStatus) bool { return b.ID == id })
	if i < 0 {
		return status, booking.Missing(id)
	}
	return all[i], nil
}

// booked answers an Edit whose first record is a booking. Once that is stored, the request has succeeded.
func (r routes) booked(ctx context.Context, change record.Change, err error) (calendar.BookingStatus, error) {
	if err != nil {
		return calendar.BookingStatus{}, err
	}
	made := change.Put[0].(record.Booking)
	status, err := r.booking(ctx, made.ID)
	if err == nil {
		return status, nil
	}
	return calendar.BookingStatus{Booking: made, State: calendar.Waiting}, nil
}

func (r routes) add(ctx context.Context, in *struct {
	Caller
	Body NewBooking
},
) (calendar.BookingStatus, error) {
	change, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, now time.Time) (record.Change, error) {
		return f.Book().Add(now, booking.Request{
			Between: [2]string(in.Body.Between),
			Start:   in.Body.Start,
			End:     in.Body.End,
			Length:  fabric.Seconds(in.Body.Length),
			Author:  in.author,
			Note:    in.Body.Note,
		})
	})
	return r.booked(ctx, change, err)
}

func (r routes) extend(ctx context.Context, in *struct {
	Caller
	Numbered
	Body Extension
},
) (calendar.BookingStatus, error) {
	change, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, now time.Time) (record.Change, error) {
		return f.Book().Extend(now, in.ID, fabric.Seconds(in.Body.Length), in.Body.End)
	})
	if err == nil && change.Empty() {
		return r.booking(ctx, in.ID)
	}
	return r.booked(ctx, change, err)
}

func (r routes) remove(ctx context.Context, in *struct {
	Caller
	Numbered
},
) (record.Booking, error) {
	change, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, now time.Time) (record.Change, error) {
		return f.Book().Remove(now, in.ID)
	})
	if err != nil {
		return record.Booking{}, err
	}
	return change.Drop[0].(record.Booking), nil
}

func (r routes) apply(ctx context.Context, in *struct {
	Caller
	Body Topology
},
) (applied Applied, _ error) {
	_, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, now time.Time) (record.Change, error) {
		change, err := f.Book().Apply(now, in.Body.Circuits, in.author)
		applied = Applied{record.Only[record.Booking](change.Put), record.Only[record.Booking](change.Drop)}
		if in.Body.DryRun {
			return record.Change{}, err
		}
		return change, err
	})
	return applied, err
}
