package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// BookingRoute is that of one booking.
func BookingRoute(id int) string { return fmt.Sprintf("%s/%d", BookingsRoute, id) }

// AwaitUp returns once a booking's circuit is up, or fails some time after its start.
// It outlasts a restart of the controller.
func AwaitUp(
	ctx context.Context, client *daemon.Client, status calendar.BookingStatus, timeout time.Duration,
) (calendar.BookingStatus, error) {
	deadline := time.Now().Add(max(0, time.Until(status.Start)) + timeout)
	for wait := 5 * time.Millisecond; status.State != circuits.Up; wait = min(2*wait, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return status, fmt.Errorf("booking %d is stored, but is not up after %s: %s; watch it with `lightpath circuit list`",
				status.ID, fabric.FormatSeconds(timeout.Seconds()), cmp.Or(status.Why, "it is "+string(status.State)))
		}
		daemon.Sleep(ctx, max(wait, min(time.Until(status.Start), time.Minute)))
		err := client.Get(ctx, BookingRoute(status.ID), &status)
		problem, refused := errors.AsType[*daemon.Problem](err)
		if ctx.Err() != nil || (refused && problem.Status != http.StatusServiceUnavailable) {
			return status, cmp.Or(ctx.Err(), err)
		}
		if err != nil {
			status.Why = err.Error()
		}
	}
	return status, nil
}

// FindBooking returns the number of the one booking between two hosts.
func FindBooking(ctx context.Context, client *daemon.Client, between [2]string) (int, error) {
	var all Bookings
	err := client.Get(ctx, BookingsRoute, &all)
	if err != nil {
		return 0, err
	}
	found := slices.DeleteFunc(all.Bookings, func(b calendar.BookingStatus) bool {
		return !booking.Joins(b.Ends, between)
	})
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("%s and %s have no pin or booking; an automatic circuit is removed once it is idle",
			between[0], between[1])
	case 1:
		return found[0].ID, nil
	default:
		return 0, fmt.Errorf("%s and %s have %d bookings; give the number of one, from `lightpath circuit list`",
			between[0], between[1], len(found))
	}
}

// Shorten ends a booking sooner, by a length or at a time. A time also gives a pin an end.
func Shorten(
	ctx context.Context, client *daemon.Client, id int, by time.Duration, end time.Time,
) (status calendar.BookingStatus, _ error) {
	err := client.Get(ctx, BookingRoute(id), &status)
	switch {
	case err != nil:
		return status, err
	case by != 0 && status.Pin():
		return status, fmt.Errorf("booking %d is a pin, which has no end to move; give it one with --until", id)
	case by != 0:
		end = status.End.Add(-by)
	case !status.Pin() && end.After(status.End):
		ends := status.End.Local().Format(time.DateTime + " MST")
		return status, fmt.Errorf("booking %d ends before that, at %s; use `lightpath circuit extend`", id, ends)
	}
	err = client.Post(ctx, BookingRoute(id)+"/extend", Extension{End: end}, &status)
	return status, err
}

// NeedLeader fails for a controller whose lists are empty because it does not lead.
func (s Status) NeedLeader() error {
	switch {
	case s.Leads:
		return nil
	case s.Leader != "":
		return fmt.Errorf("this controller stands by; ask the leader, which is %s", s.Leader)
	}
	return errors.New("no controller is known to lead; `lightpath doctor` says why")
}
