package controller

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/health"
)

const (
	// Rejected agents are shown for rejectionTime, up to maxRejections of them. They try again every second.
	rejectionTime = 5 * time.Second
	maxRejections = 32
	// settleTime is how long into a term a host that has not connected is no news.
	settleTime = 2 * time.Second
)

type rejection struct {
	reason string
	at     time.Time
}

func (l *leader) reject(address string, reason error) {
	if _, known := l.rejected[address]; known || len(l.rejected) < maxRejections {
		l.rejected[address] = rejection{reason.Error(), time.Now()}
	}
}

func (l *leader) currentWarnings(now time.Time) []health.Warning {
	warnings := slices.DeleteFunc(l.fabric.Warnings(now), func(w health.Warning) bool {
		return (w.Code == health.HostAbsent || w.Code == health.BookingUnmet) && now.Sub(l.began) < settleTime
	})
	maps.DeleteFunc(l.rejected, func(_ string, r rejection) bool { return now.Sub(r.at) > rejectionTime })
	for address, r := range l.rejected {
		warnings = append(warnings, health.AgentRejected.Warn(health.About{Peer: address, Detail: r.reason}))
	}
	if l.unstored != nil {
		warnings = append(warnings, health.StoreFailed.Warn(health.About{Detail: l.unstored.Error()}))
	}
	return health.Tidy(warnings)
}

// reviewWarnings tells of each warning once, when it appears.
func (l *leader) reviewWarnings(now time.Time) {
	current := l.currentWarnings(now)
	for _, warning := range current {
		if _, told := slices.BinarySearchFunc(l.warned, warning, health.Compare); !told {
			l.journal.Warn(warning)
		}
	}
	l.warned = current
}
