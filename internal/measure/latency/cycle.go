package latency

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

const (
	// falseAlarms is how often each of the three searches may find a pattern in noise.
	falseAlarms = 0.001
	// A pattern must repeat leastCycles times, and the searches look at up to mostPoints.
	leastCycles = 4
	leastPoints = 24
	mostPoints  = 4096
)

// Kind names a pattern.
type Kind string

// The patterns. Diagonals are parallel rising or falling lines, among which the round trips hop.
const (
	Spikes    Kind = "spikes"
	Sawtooth  Kind = "sawtooth"
	Diagonals Kind = "diagonals"
	Wave      Kind = "wave"
)

// Cycle is a pattern that repeats.
type Cycle struct {
	Kind   Kind    `json:"kind"`
	Period float64 `json:"period_s"`
	// Size is the height of a spike, tooth or wave, or the distance between two diagonals.
	Size float64 `json:"size_s"`
	// Slope is what a tooth or a diagonal climbs from one ping to the next.
	Slope *float64 `json:"slope_per_ping_s"`
}

// FindCycle returns nil for noise. Of a long series it searches the end, and then all of it at ever coarser scales.
func FindCycle(s Series) *Cycle {
	for stride := 1; ; stride = min(16*stride, (len(s.Trips)+mostPoints-1)/mostPoints) {
		trips := s.Trips[max(0, len(s.Trips)-stride*mostPoints):]
		median := func(v []float64) float64 { return quantile(0.5, v) }
		cycle := search(condense(trips, stride, slices.Max), condense(trips, stride, median))
		if cycle != nil {
			cycle.Period *= float64(stride) * s.Interval
			if cycle.Slope != nil {
				*cycle.Slope /= float64(stride)
			}
			return cycle
		}
		if len(trips) == len(s.Trips) {
			return nil
		}
	}
}

func condense(trips []float64, stride int, pick func([]float64) float64) (points []float64) {
	for chunk := range slices.Chunk(trips, stride) {
		points = append(points, math.NaN())
		if slices.ContainsFunc(chunk, func(v float64) bool { return !math.IsNaN(v) }) {
			points[len(points)-1] = pick(answered(chunk))
		}
	}
	return points
}

// search gives the period in points.
func search(peaks, middles []float64) *Cycle {
	if len(answered(middles)) < leastPoints {
		return nil
	}
	cycle := findSpikes(peaks)
	if cycle != nil {
		return cycle
	}
	wave, explained := findWave(middles)
	if explained < 0.7 {
		cycle := findDiagonals(middles)
		if cycle != nil {
			return cycle
		}
	}
	return wave
}

// findWave looks for a tone in the ranks, which outliers do not disturb.
// It also says how much of the variance that explains.
func findWave(points []float64) (cycle *Cycle, explained float64) {
	sorted := slices.Sorted(slices.Values(answered(points)))
	ranks := transformed(points, func(v float64) complex128 {
		rank, _ := slices.BinarySearch(sorted, v)
		return complex(float64(rank), 0)
	})
	found, ok := newAnalyser(len(points)).strongest(ranks, false, falseAlarms)
	if !ok {
		return nil, 0
	}

	period := 1 / found.frequency
	profile, explained := fold(points, period)
	cycle = &Cycle{Kind: Wave, Period: period, Size: slices.Max(profile) - slices.Min(profile)}
	climb, ok := fitRamp(profile)
	if ok {
		cycle.Kind = Sawtooth
		cycle.Size = math.Abs(climb)
		cycle.Slope = new(climb / period)
	} else {
		middle := quantile(0.5, profile)
		if middle-slices.Min(profile) < 0.15*cycle.Size {
			cycle.Kind = Spikes
			cycle.Size = slices.Max(profile) - middle
		}
	}
	return cycle, explained
}

// fold lays the cycles over each other, and returns the median of each part of one.
func fold(points []float64, period float64) (profile []float64, explained float64) {
	parts := make([][]float64, min(16, int(math.Round(period))))
	for i, point := range points {
		// Half a part keeps the points of a whole period off the edges.
		part := int(float64(i)/period*float64(len(parts))+0.5) % len(parts)
		if !math.IsNaN(point) {
			parts[part] = append(parts[part], point)
		}
	}
	var within, all []float64
	middle := quantile(0.5, answered(points))
	for _, part := range slices.DeleteFunc(parts, func(part []float64) bool { return len(part) == 0 }) {
		profile = append(profile, quantile(0.5, part))
		for _, point := range part {
			within = append(within, math.Abs(point-profile[len(profile)-1]))
			all = append(all, math.Abs(point-middle))
		}
	}
	return profile, 1 - math.Pow(quantile(0.75, within)/quantile(0.75, all), 2)
}

// fitRamp reports whether a cycle is one straight line and a jump, and what the line climbs in a whole cycle.
func fitRamp(profile []float64) (climb float64, ok bool) {
	const leastParts = 5
	best := 0.0
	for start := 0; start < len(profile) && len(profile) >= leastParts; start++ {
		// The part that holds the jump is left out.
		var phases, values []float64
		for i := range len(profile) - 1 {
			phases = append(phases, float64(i)/float64(len(profile)))
			values = append(values, profile[(start+i)%len(profile)])
		}
		fit := math.Abs(stat.Correlation(phases, values, nil))
		if fit > best {
			best = fit
			_, climb = stat.LinearRegression(phases, values, nil, false)
		}
	}
	return climb, best > 0.92
}

// findDiagonals wraps the round trips round a circle. If that is as long as the diagonals are apart, all of
// them become one, and the points turn round it at a steady rate.
func findDiagonals(points []float64) *Cycle {
	const mostLines, step = 24, 0.125
	values := answered(points)
	height := quantile(0.95, values) - quantile(0.05, values)
	hop := quantile(0.75, differences(values))
	var cycle *Cycle
	var strongest float64
	analyser := newAnalyser(len(points))
	for lines := 1.0; lines <= mostLines && height > 0; lines += step {
		// A mere drift also turns round any circle. Points on diagonals hop.
		apart := height / lines
		if hop < 0.7*apart {
			continue
		}
		found, ok := analyser.strongest(wrapped(points, apart), true, falseAlarms*step/mostLines)
		// Half the distance fits too, but never better.
		if ok && found.power > strongest && (cycle == nil || apart > 0.8*cycle.Size || found.power > 1.3*strongest) {
			strongest = found.power
			cycle = &Cycle{
				Kind: Diagonals, Period: 1 / math.Abs(found.frequency), Size: apart, Slope: new(apart * found.frequency),
			}
		}
	}
	return cycle
}

func wrapped(points []float64, circumference float64) []complex128 {
	return transformed(points, func(v float64) complex128 {
		sin, cos := math.Sincos(2 * math.Pi * v / circumference)
		return complex(cos, sin)
	})
}

// transformed has a mean of zero, which also stands in for what was lost.
func transformed(points []float64, change func(float64) complex128) []complex128 {
	signal := make([]complex128, len(points))
	sum := 0i
	count := 0i
	for i, point := range points {
		if !math.IsNaN(point) {
			signal[i] = change(point)
			sum += signal[i]
			count++
		}
	}
	for i, point := range points {
		if !math.IsNaN(point) {
			signal[i] -= sum / count
		}
	}
	return signal
}
