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
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// BookingRoute is that of one booking.
func BookingRoute(id int) string { return fmt.Sprintf("%s/%d", BookingsRoute, id) }

// AwaitUp returns once a booking's circuit is up, or fails some time after its start. It outlasts a restart of the controller.
func AwaitUp(ctx context.Context, client *daemon.Client, status reconcile.BookingStatus, patience time.Duration) (reconcile.BookingStatus, error) {
	deadline := time.Now().Add(max(0, time.Until(status.Start)) + patience)
	for wait := 5 * time.Millisecond; status.State != reconcile.Up; wait = min(2*wait, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return status, fmt.Errorf("booking %d stands, but is not up after %s: %s; `lightpath circuit list` follows it",
				status.ID, fabric.FormatSeconds(patience.Seconds()), cmp.Or(status.Why, "it is "+string(status.State)))
		}
		daemon.Sleep(ctx, max(wait, min(time.Until(status.Start), time.Minute)))
		err := client.Get(ctx, BookingRoute(status.ID), &status)
		if problem, refused := errors.AsType[*daemon.Problem](err); ctx.Err() != nil || (refused && problem.Status != http.StatusServiceUnavailable) {
			return status, cmp.Or(ctx.Err(), err)
		} else if err != nil {
			status.Why = err.Error()
		}
	}
	return status, nil
}

// FindBooking returns the number of the one booking between two hosts.
func FindBooking(ctx context.Context, client *daemon.Client, between [2]string) (int, error) {
	var all Bookings
	if err := client.Get(ctx, BookingsRoute, &all); err != nil {
		return 0, err
	}
	switch found := slices.DeleteFunc(all.Bookings, func(b reconcile.BookingStatus) bool { return !booking.Joins(b.Ends, between) }); len(found) {
	case 0:
		return 0, fmt.Errorf("%s and %s have no pin or booking; a circuit that demand made goes by itself", between[0], between[1])
	case 1:
		return found[0].ID, nil
	default:
		return 0, fmt.Errorf("%s and %s have %d bookings; give the number of one, from `lightpath circuit list`", between[0], between[1], len(found))
	}
}
