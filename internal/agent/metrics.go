package agent

import (
	"context"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/metrics"
)

func (a *agent) fillMetrics(ctx context.Context, set *metrics.Set) (err error) {
	*set, err = daemon.Ask(ctx, a.calls, a.measure)
	return err
}

func (a *agent) measure() (set metrics.Set) {
	set.Warnings(a.warnings(time.Now()))
	set.Flag("agent_paused", "Whether the agent has been paused.", a.paused, nil)
	if a.controller.address != "" {
		set.Flag("agent_controller_connected", "Whether the agent follows a controller.", a.controller.outbox != nil, nil)
	}
	for name, total := range a.carried {
		set.Counter("agent_port_sent_bytes", "Bytes of moved flows that left by a port.", total.SentBytes, metrics.Labels{"port": name})
		set.Counter("agent_port_received_bytes", "Bytes of moved flows that arrived by a port.", total.ReceivedBytes, metrics.Labels{"port": name})
		paths := map[string]float64{"up": 0, "down": 0}
		for _, path := range a.paths {
			if path.Port.Name == name && path.State == peer.Up {
				paths["up"]++
			} else if path.Port.Name == name {
				paths["down"]++
			}
		}
		for state, count := range paths {
			set.Gauge("agent_paths", "Paths to proven peers.", count, metrics.Labels{"port": name, "state": state})
		}
	}
	counts, rates := map[string]float64{"port": 0, "primary": 0}, map[string]fabric.Rate{}
	for _, e := range a.elephants.Elephants() {
		on := map[bool]string{true: "port", false: "primary"}[e.Moved()]
		counts[on], rates[on] = counts[on]+1, rates[on]+e.Rate
	}
	for on, count := range counts {
		set.Gauge("agent_elephants", "Elephants that leave this host. A striped one counts as on a port.", count, metrics.Labels{"on": on})
		set.Rate("agent_elephant", "What those elephants send.", rates[on], metrics.Labels{"on": on})
	}
	return set
}
