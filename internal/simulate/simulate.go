// Package simulate answers whether circuits would help some traffic. It runs the real scheduler, and three other
// policies, over a model in which flows share their hosts' links fairly and nothing else limits them.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
)

// longestRun is how much time a simulation may cover.
const longestRun = 90 * 24 * time.Hour

// Network describes what each host has.
type Network struct {
	PacketRate, CircuitRate fabric.Rate
	// Ports is the number of circuits that a host can have at once.
	Ports int
	// SetUp is the time from an order to a proven path.
	SetUp     time.Duration
	Policy    schedule.Policy
	Detection fabric.Detection
}

// DefaultNetwork has the agents' and the controller's default settings.
var DefaultNetwork = Network{
	PacketRate:  fabric.Gbit,
	CircuitRate: 10 * fabric.Gbit,
	Ports:       1,
	SetUp:       25 * time.Millisecond,
	Policy:      schedule.DefaultPolicy,
	Detection:   fabric.DefaultDetection,
}

// Check refuses what is out of range.
func (n Network) Check() error {
	if n.PacketRate == 0 || n.CircuitRate == 0 || n.Policy.MinRate == 0 || n.Policy.MaxWait == 0 {
		return errors.New("rates and --max-wait must be above zero")
	}
	if n.Ports < 1 || n.Ports > fabric.MaxPorts {
		return fmt.Errorf("--ports goes from 1 to %d", fabric.MaxPorts)
	}
	return nil
}

// Result compares the policies on one trace.
type Result struct {
	Hosts       int         `json:"hosts"`
	Flows       int         `json:"flows"`
	Bytes       fabric.Size `json:"total_bytes"`
	Span        float64     `json:"span_s"`
	PacketRate  fabric.Rate `json:"packet_bps"`
	CircuitRate fabric.Rate `json:"circuit_bps"`
	SetUp       float64     `json:"setup_s"`
	Policies    Policies    `json:"policies"`
}

// Policies holds an outcome for each way to use the circuits.
type Policies struct {
	PacketOnly  Outcome `json:"packet_only"`
	Accelerator Outcome `json:"accelerator_2004"`
	BestStatic  Outcome `json:"best_static"`
	Lightpath   Outcome `json:"lightpath"`
}

// Outcome is how the flows fared under one policy.
type Outcome struct {
	Name string `json:"-"`
	// CircuitShare is the part of all bytes that circuits carried.
	CircuitShare float64 `json:"circuit_share"`
	Mean         float64 `json:"mean_completion_s"`
	P50          float64 `json:"p50_completion_s"`
	P90          float64 `json:"p90_completion_s"`
	P99          float64 `json:"p99_completion_s"`
	Max          float64 `json:"max_completion_s"`
	// Reconfigurations counts the circuits that were made while the traffic ran.
	Reconfigurations int `json:"reconfigurations"`
}

// List gives the outcomes in their usual order.
func (p Policies) List() []Outcome {
	return []Outcome{p.PacketOnly, p.Accelerator, p.BestStatic, p.Lightpath}
}

// Run simulates all policies.
func Run(ctx context.Context, trace Trace, network Network) (Result, error) {
	result := Result{
		Hosts: len(trace.Hosts), Flows: len(trace.Flows), Span: trace.Flows[len(trace.Flows)-1].Start,
		PacketRate: network.PacketRate, CircuitRate: network.CircuitRate, SetUp: network.SetUp.Seconds(),
	}
	sent := make([]float64, len(trace.Hosts))
	received := make([]float64, len(trace.Hosts))
	for _, flow := range trace.Flows {
		sent[flow.Src] += flow.Bytes
		received[flow.Dst] += flow.Bytes
		result.Bytes += fabric.Size(flow.Bytes)
	}

	slowest := min(network.PacketRate, network.CircuitRate)
	needed := result.Span + 8*max(slices.Max(sent), slices.Max(received))/float64(slowest)
	if needed > longestRun.Seconds() {
		return Result{}, fmt.Errorf("at %v this trace could take %.0f days, and the limit is 90; "+
			"check the rates, and that start_s is in seconds", slowest, needed/86400)
	}

	group, ctx := errgroup.WithContext(ctx)
	simulate := func(outcome *Outcome, name string, p policy) {
		group.Go(func() (err error) {
			m := newModel(trace, network)
			err = m.run(ctx, p)
			if err == nil {
				*outcome = m.outcome(name, float64(result.Bytes))
			}
			return err
		})
	}
	simulate(&result.Policies.PacketOnly, "packet_only", packetOnly{})
	simulate(&result.Policies.Accelerator, "accelerator_2004", &accelerator{})
	simulate(&result.Policies.BestStatic, "best_static", bestStatic{})
	simulate(&result.Policies.Lightpath, "lightpath", &lightpath{})
	err := group.Wait()
	return result, err
}

func (m *model) outcome(name string, bytes float64) Outcome {
	slices.Sort(m.took)
	at := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, m.took, nil) }
	return Outcome{
		name, min(1, m.onCircuits/max(1, bytes)), stat.Mean(m.took, nil), at(0.5), at(0.9), at(0.99), at(1), m.made,
	}
}
