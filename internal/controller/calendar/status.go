package calendar

import (
	"cmp"
	"fmt"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/record"
	"lightpath/internal/health"
)

// The states of a booking that has no circuit.
const (
	Scheduled circuits.State = "scheduled"
	Waiting   circuits.State = "waiting"
)

// BookingStatus says how far a booking has been met.
type BookingStatus struct {
	record.Booking
	Switch string         `json:"switch"`
	State  circuits.State `json:"state" doc:"scheduled, waiting, or its circuit's state; up means that it is met"`
	Why    string         `json:"why" doc:"What it is waiting for."`
}

// List has those that have not ended, by number. It is never nil.
func (c *Calendar) List(now time.Time) []BookingStatus {
	list := []BookingStatus{}
	for _, b := range c.bookings {
		if !b.Over(now) {
			list = append(list, c.describe(b, now))
		}
	}
	return list
}

func (c *Calendar) describe(b *record.Booking, now time.Time) BookingStatus {
	status := BookingStatus{Booking: *b, State: Waiting}
	x, y, joinable := c.portsOf(b)
	if !joinable {
		status.Why = "its ports are no longer known to be on one switch"
		return status
	}
	status.Switch = x.Switch.Name
	pair := c.demand.Find(demand.Joining(b.Ends))
	unfit := circuits.DescribeUnfit(x, y)
	switch {
	case b.Start.After(now):
		status.State = Scheduled
	case carries(x.Circuit) && x.Circuit == y.Circuit:
		status.State = x.Circuit.State()
		if status.State == circuits.Proving {
			status.Why = cmp.Or(unfit, c.whyUnproven(b))
		}
	case !x.Switch.Reachable():
		status.Why = x.Switch.Name + " is out of reach"
	case unfit != "":
		status.Why = unfit
	case x.Foreign || y.Foreign:
		status.Why = "someone else has connected one of its ports"
	case pair != nil && pair.Failures > 0:
		status.Why = pair.Failure.Cause
	default:
		status.Why = "its ports are being cleared"
	}
	return status
}

func (c *Calendar) whyUnproven(b *record.Booking) string {
	if c.roster.Link(b.Ends).Testable() {
		return "probes do not pass"
	}
	return "the switch has made it, but an agent is absent or cannot use its port"
}

// Warnings names the bookings that have had their time to come up, and are not.
func (c *Calendar) Warnings(now time.Time) (warnings []health.Warning) {
	for _, b := range c.List(now) {
		var grace time.Duration
		warning := health.BookingUnmet.Warn(health.About{Peer: fmt.Sprint("booking ", b.ID), Detail: b.Why})
		x, y, joinable := c.portsOf(&b.Booking)
		if joinable {
			grace = x.Switch.LinkUpTimeout
			warning = circuits.About(warning, x, y)
		}
		if b.State != circuits.Up && b.Why != "" && now.Sub(b.Start) > grace {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}
