package agent

import (
	"fmt"
	"slices"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/shaper"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// Status is what `lightpath status` shows of a host.
type Status struct {
	Role       daemon.Role       `json:"role"`
	Version    string            `json:"version"`
	Controller *ControllerStatus `json:"controller"`
	core.Status
	Classes  []shaper.Usage   `json:"classes"`
	Warnings []health.Warning `json:"warnings"`
	// Unchecked says what the warnings cannot speak for, or not yet.
	Unchecked []string `json:"unchecked,omitempty"`
}

// ControllerStatus describes the connection to the controller.
type ControllerStatus struct {
	Address   string `json:"address"`
	Connected bool   `json:"connected"`
}

func (a *agent) status(now time.Time) Status {
	status := Status{
		Role:      daemon.Agent,
		Version:   daemon.Version(),
		Status:    a.core.Status(now),
		Classes:   []shaper.Usage{},
		Warnings:  a.warnings(now),
		Unchecked: a.core.Unchecked(now),
	}
	followed := a.controllers.followed
	if followed.address != "" {
		status.Controller = &ControllerStatus{string(followed.address), followed.outbox != nil}
	}
	return status
}

// warnings adds those about the config and the controller to the core's.
func (a *agent) warnings(now time.Time) []health.Warning {
	warnings := append(a.core.Warnings(now), a.recorder.Warnings()...)
	warn := func(code health.Code, name, detail string) {
		warnings = append(warnings, code.Warn(health.About{Interface: name, Detail: detail}))
	}
	if a.reloadFailure != nil {
		warn(health.ReloadFailed, "", a.reloadFailure.Error())
	}
	if a.reservesInVain() {
		for _, primary := range a.host.Primaries {
			warn(health.NotShaped, primary.Name, "reservations are enforced only with `shape: true`")
		}
	}
	for i, rule := range a.rules {
		first := slices.IndexFunc(a.rules[:i], func(r fabric.Rule) bool { return r.Match.Includes(rule.Match) })
		if first >= 0 {
			const hidden = "rule %d never applies, since rule %d matches all of its packets"
			warn(health.RuleHidden, "", fmt.Sprintf(hidden, i+1, first+1))
		}
	}
	if a.controllers.followed.failure != nil && a.core.Uptime(now) > core.SettleTime {
		states := a.controllers.describe()
		warn(health.ControllerUnreachable, "", states)
		// One that is out of reach from here may well lead.
		if !slices.ContainsFunc(a.controllers.all, func(link controllerLink) bool { return !link.standby }) {
			warn(health.NoLeader, "", states)
		}
	}
	return health.Tidy(warnings)
}
