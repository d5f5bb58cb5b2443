package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

const (
	// Rejected agents are shown for rejectionTime, up to maxRejections of them. They try again every second.
	rejectionTime = 5 * time.Second
	maxRejections = 32
	// settleTime is how long into a term a host that has not connected is no news.
	settleTime     = 2 * time.Second
	reviewInterval = time.Second
)

type rejection struct {
	reason string
	at     time.Time
}

func (l *leader) reject(address string, reason error) {
	_, known := l.rejected[address]
	if known || len(l.rejected) < maxRejections {
		l.rejected[address] = rejection{reason.Error(), time.Now()}
	}
}

func (l *leader) settling(now time.Time) bool { return now.Sub(l.began) < settleTime }

// warnings are those that only a leader has.
func (l *leader) warnings(now time.Time) []health.Warning {
	warnings := slices.DeleteFunc(l.fabric.Warnings(now), func(w health.Warning) bool {
		return (w.Code == health.HostAbsent || w.Code == health.BookingUnmet) && l.settling(now)
	})
	maps.DeleteFunc(l.rejected, func(_ string, r rejection) bool { return now.Sub(r.at) > rejectionTime })
	for address, r := range l.rejected {
		warnings = append(warnings, health.AgentRejected.Warn(health.About{Peer: address, Detail: r.reason}))
	}
	return append(warnings, l.store.warnings()...)
}

// ownWarnings are those that a controller has whether or not it leads.
func (c *controller) ownWarnings(r *role) (warnings []health.Warning) {
	if r.trouble != nil {
		warnings = append(warnings, health.NoLeader.Warn(health.About{Detail: r.trouble.Error()}))
	}
	if r.lead != nil && r.lead.Standbys() > 0 {
		c.hadPeer.Store(true)
	} else if r.lead != nil && c.hadPeer.Load() {
		warnings = append(warnings, health.StandbyLost.Warn(health.About{}))
	}
	if c.etcd != nil {
		for _, outage := range c.etcd.Outages() {
			about := health.About{Peer: outage.Endpoint, Detail: outage.Reason}
			warnings = append(warnings, health.EtcdMemberDown.Warn(about))
		}
	}
	for _, trouble := range []*health.Warning{c.campaignTrouble.Load(), c.siteTrouble.Load()} {
		if trouble != nil {
			warnings = append(warnings, *trouble)
		}
	}
	return warnings
}

// reviewWarnings tells of each warning once, when it appears.
func (c *controller) reviewWarnings(ctx context.Context) {
	var told health.Log
	for daemon.Sleep(ctx, reviewInterval); ctx.Err() == nil; daemon.Sleep(ctx, reviewInterval) {
		var warnings []health.Warning
		// A standby is refused, and has only its own.
		_ = c.asLeader(ctx, func(ctx context.Context, l *leader) error {
			return l.read(ctx, func(_ *reconcile.Fabric, now time.Time) { warnings = l.warnings(now) })
		})
		c.journal.Review(&told, health.Tidy(append(warnings, c.ownWarnings(c.role.Load())...)))
	}
}
