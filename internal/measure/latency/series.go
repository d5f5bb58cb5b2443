// Package latency measures round trips with ICMP, or reads them from ping's output, and finds the patterns in them.
package latency

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// MaxPings is the length of the longest series.
const MaxPings = 5_000_000

// Series is round trips at a steady interval, all in seconds. One that was lost is NaN.
type Series struct {
	Interval float64
	Trips    []float64
}

// Summary is the statistics of a series. The times are nil if nothing was answered.
type Summary struct {
	Sent      int      `json:"sent_packets"`
	Received  int      `json:"received_packets"`
	LossShare float64  `json:"loss_ratio"`
	Min       *float64 `json:"min_s"`
	Mean      *float64 `json:"mean_s"`
	P50       *float64 `json:"p50_s"`
	P90       *float64 `json:"p90_s"`
	P99       *float64 `json:"p99_s"`
	Max       *float64 `json:"max_s"`
	Deviation *float64 `json:"stddev_s"`
	// Jitter is the mean difference between one round trip and the next.
	Jitter *float64 `json:"jitter_s"`
}

// Result is a series, summed up.
type Result struct {
	Host     string  `json:"host"`
	Interval float64 `json:"interval_s"`
	Summary
	// Cycle is nil unless something repeats.
	Cycle   *Cycle   `json:"cycle"`
	Load    []Step   `json:"load,omitempty"`
	Notes   []string `json:"notes"`
	Partial bool     `json:"partial"`
	// Trips has one for each request, and nil for one that was lost.
	Trips []*float64 `json:"rtts_s"`
}

// Result analyses the series.
func (s Series) Result(host string) Result {
	result := Result{
		Host:     host,
		Interval: s.Interval,
		Summary:  s.Summary(),
		Cycle:    FindCycle(s),
		Notes:    []string{},
		Trips:    make([]*float64, len(s.Trips)),
	}
	for i, trip := range s.Trips {
		if !math.IsNaN(trip) {
			result.Trips[i] = &s.Trips[i]
		}
	}
	return result
}

func answered(trips []float64) []float64 { return slices.DeleteFunc(slices.Clone(trips), math.IsNaN) }

func quantile(q float64, values []float64) float64 {
	return stat.Quantile(q, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}

func differences(values []float64) []float64 {
	steps := make([]float64, len(values)-1)
	for i := range steps {
		steps[i] = math.Abs(values[i+1] - values[i])
	}
	return steps
}

// Summary works out the statistics.
func (s Series) Summary() Summary {
	trips := answered(s.Trips)
	summary := Summary{
		Sent: len(s.Trips), Received: len(trips), LossShare: float64(len(s.Trips)-len(trips)) / float64(max(1, len(s.Trips))),
	}
	if len(trips) == 0 {
		return summary
	}
	if len(trips) > 1 {
		summary.Jitter = new(stat.Mean(differences(trips), nil))
	}

	slices.Sort(trips)
	at := func(q float64) *float64 { return new(stat.Quantile(q, stat.Empirical, trips, nil)) }
	mean, deviation := stat.PopMeanStdDev(trips, nil)
	if math.IsNaN(deviation) { // Rounding can make a variance of zero negative.
		deviation = 0
	}

	summary.Mean = &mean
	summary.Deviation = &deviation
	summary.Min = at(0)
	summary.P50 = at(0.5)
	summary.P90 = at(0.9)
	summary.P99 = at(0.99)
	summary.Max = at(1)
	return summary
}
