package api

import (
	"context"
	"time"

	"lightpath/internal/campaign/report"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/fabric"
	"lightpath/internal/metrics"
)

func (r routes) fillMetrics(ctx context.Context, set *metrics.Set) error {
	status, err := r.Status(ctx)
	if err != nil {
		return err
	}
	set.Warnings(status.Warnings)
	if r.campaign != nil {
		_ = report.FillMetrics(ctx, r.campaign, set) // A history that cannot be read shows among the warnings.
	}
	hasLeader := status.Leads || status.Leader != ""
	set.Flag("controller_has_leader", "Whether this controller leads, or knows of one that does.", hasLeader, nil)
	set.Flag("controller_leads", "Whether this controller leads. A standby has no other figures.", status.Leads, nil)
	if !status.Leads {
		return nil
	}
	hosts := map[string]float64{"connected": 0, "absent": 0}
	bookings := map[string]float64{"scheduled": 0, "up": 0, "waiting": 0}
	for _, host := range status.Hosts {
		if host.Connected {
			hosts["connected"]++
		} else if !host.NoAgent {
			hosts["absent"]++
		}
	}
	for _, booking := range status.Bookings {
		if booking.State != calendar.Scheduled && booking.State != circuits.Up {
			booking.State = calendar.Waiting
		}
		bookings[string(booking.State)]++
	}
	for state, count := range hosts {
		set.Gauge("controller_hosts", "Hosts that have, or should have, an agent.", count, metrics.Labels{"state": state})
	}
	for state, count := range bookings {
		set.Gauge("controller_bookings", "Pins and bookings.", count, metrics.Labels{"state": state})
	}
	for _, sw := range status.Switches {
		measureSwitch(set, sw, status.Circuits)
	}
	return r.Read(ctx, func(f *reconcile.Fabric, now time.Time) {
		var waiting fabric.Rate
		for _, demand := range f.Demand(now) {
			if demand.Reason.Waits() {
				waiting += demand.Rate
			}
		}
		set.Rate("controller_waiting", "Demand that has earned a circuit and lacks one.", waiting, nil)
	})
}

func measureSwitch(set *metrics.Set, sw reconcile.SwitchStatus, all []reconcile.CircuitStatus) {
	labels := metrics.Labels{"switch": sw.Name}
	counts := map[circuits.State]float64{circuits.Up: 0, circuits.Foreign: 0, "changing": 0}
	var carried fabric.Rate
	for _, c := range all {
		if c.State != circuits.Up && c.State != circuits.Foreign {
			c.State = "changing"
		}
		if c.Switch == sw.Name {
			counts[c.State]++
			carried += c.Rate
		}
	}
	for state, count := range counts {
		set.Gauge("switch_circuits", "Circuits on a switch.",
			count, metrics.Labels{"switch": sw.Name, "state": string(state)})
	}
	set.Flag("switch_reachable", "Whether a switch answers.", sw.Reachable, labels)
	set.Gauge("switch_ports", "Ports that the controller may use.", float64(sw.Ports), labels)
	set.Gauge("switch_setup_seconds",
		"Time from an order to a proven path, or zero until that is measured.", sw.SetUp, labels)
	set.Rate("switch_carried", "What its circuits carry, both ways together.", carried, labels)
	set.Counter("switch_orders", "Circuits ordered since this controller began to lead.", sw.Orders, labels)
	set.Counter("switch_failures", "Those of them that failed.", sw.Failures, labels)
}
