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
	status := a.status(time.Now())
	set.Warnings(status.Warnings)
	set.Flag("agent_paused", "Whether the agent has been paused.", status.Paused, nil)
	if status.Controller != nil {
		set.Flag("agent_controller_connected", "Whether the agent follows a controller.", status.Controller.Connected, nil)
	}
	for _, port := range a.host.portNames() {
		a.measurePort(&set, port)
	}

	counts := map[string]float64{"port": 0, "primary": 0}
	rates := map[string]fabric.Rate{}
	for _, e := range status.Elephants {
		on := "primary"
		if e.Moved {
			on = "port"
		}
		counts[on]++
		rates[on] += e.Rate
	}
	for on, count := range counts {
		labels := metrics.Labels{"on": on}
		set.Gauge("agent_elephants", "Elephants that leave this host. A striped one counts as on a port.", count, labels)
		set.Rate("agent_elephant", "What those elephants send.", rates[on], labels)
	}
	return set
}

func (a *agent) measurePort(set *metrics.Set, port string) {
	moved := a.core.Moved(port)
	labels := metrics.Labels{"port": port}
	set.Counter("agent_port_sent_bytes", "Bytes of moved flows that left by a port.", moved.SentBytes, labels)
	set.Counter("agent_port_received_bytes", "Bytes of moved flows that arrived by a port.", moved.ReceivedBytes, labels)
	paths := map[string]float64{"up": 0, "down": 0}
	for _, path := range a.core.Paths() {
		switch {
		case path.Port.Name != port:
		case path.State == peer.Up:
			paths["up"]++
		default:
			paths["down"]++
		}
	}
	for state, count := range paths {
		set.Gauge("agent_paths", "Paths to proven peers.", count, metrics.Labels{"port": port, "state": state})
	}
}
