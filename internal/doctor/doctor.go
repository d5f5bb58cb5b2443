// Package doctor joins what a running daemon warns of with what an agent would meet on this host.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"lightpath/internal/agent"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// Question says what to check besides the daemon that runs. All of it may be empty.
type Question struct {
	Ports, Primaries []string
	// Config is an agent's file, and StateDir replaces the one in it.
	Config, StateDir string
}

// Diagnosis is the answer.
type Diagnosis struct {
	// Healthy says that there is no warning.
	Healthy  bool             `json:"healthy"`
	Warnings []health.Warning `json:"warnings"`
	// Unchecked says what the warnings cannot speak for.
	Unchecked []string `json:"unchecked,omitempty"`
	// Refusal is why an agent would not start with the config. Where there is no warning, Examine returns it instead.
	Refusal error `json:"-"`
	// Refused is its text.
	Refused string `json:"refusal,omitempty"`
}

// Examine changes nothing.
func Examine(ctx context.Context, q Question, connect func() (*daemon.Client, error)) (d Diagnosis, _ error) {
	asked := q.Config != "" || len(q.Ports) > 0
	if q.Config != "" {
		settings, err := agent.LoadConfig(q.Config, agent.Config{}, nil)
		if err != nil {
			return d, err
		}
		q.Ports = slices.Concat(q.Ports, settings.Ports)
		q.Primaries = slices.Concat(q.Primaries, settings.Primaries)
		settings.Primaries = q.Primaries
		settings.StateDir = cmp.Or(q.StateDir, settings.StateDir)
		d.Refusal = agent.CheckStart(ctx, settings)
		if d.Refusal != nil {
			d.Refused = d.Refusal.Error()
		}
	}

	client, err := connect()
	absent := errors.Is(err, daemon.ErrNoDaemon)
	if err == nil {
		err = client.Get(ctx, daemon.StatusRoute, &d)
	}
	if err != nil && !absent {
		return d, err
	}
	if absent || asked {
		found, err := agent.Examine(q.Ports, q.Primaries)
		if err != nil {
			return d, err
		}
		d.Warnings = append(d.Warnings, found...)
	}

	switch {
	case absent && !asked:
		d.Warnings = append(d.Warnings, health.NoAgent.Warn(health.About{}))
	case absent:
		d.Unchecked = []string{"the cables and the peers, which only a running agent can test"}
	case asked:
		d.Unchecked = append(d.Unchecked, "the cables and the peers of any port that the running agent does not use")
	}
	d.Warnings = health.Tidy(d.Warnings)
	d.Healthy = len(d.Warnings) == 0
	if d.Healthy {
		return d, d.Refusal
	}
	return d, nil
}
