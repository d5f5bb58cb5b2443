package latency

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const mostSpikes = 256

// spike is a run of points that stand far above the rest.
type spike struct{ at, height float64 }

func listSpikes(points []float64) (spikes []spike) {
	values := answered(points)
	middle := quantile(0.5, values)
	// The second term is for round trips that ping has rounded to few values.
	threshold := max(3*(quantile(0.75, values)-quantile(0.25, values)), 0.1*(quantile(0.995, values)-middle))
	inRun := false
	for i, point := range points {
		high := point-middle > threshold
		if high && !inRun {
			spikes = append(spikes, spike{at: float64(i)})
		}
		inRun = high || (inRun && math.IsNaN(point))
		if high {
			spikes[len(spikes)-1].height = max(spikes[len(spikes)-1].height, point-middle)
		}
	}
	slices.SortStableFunc(spikes, func(a, b spike) int { return cmp.Compare(b.height, a.height) })
	return spikes[:min(len(spikes), mostSpikes)]
}

// findSpikes tries every period, and looks for one at which more spikes share a phase than chance explains.
// A heavy tail hides the pattern among its own spikes, so the highest are also tried alone.
func findSpikes(points []float64) *Cycle {
	const shortest = 3
	spikes := listSpikes(points)
	length := float64(len(points))
	trials := length * math.Log(length/shortest) * math.Log2(float64(2+len(spikes)))
	var best []spike
	bestPeriod := 0.0
	bestChance := falseAlarms / trials
	for ; len(spikes) >= leastCycles; spikes = spikes[:2*len(spikes)/3] {
		phases := make([]float64, len(spikes))
		// Each step moves the last cycle by one point.
		firstPeriod := max(shortest, length/float64(3*len(spikes)))
		lastPeriod := length / (leastCycles - 1)
		for period := firstPeriod; period <= lastPeriod; period += period / length {
			for i, s := range spikes {
				phases[i] = s.at - period*math.Floor(s.at/period)
			}
			slices.Sort(phases)
			for _, width := range []float64{1, 2, max(3, period/25)} {
				start, count := densest(phases, period, width)
				if count < max(leastCycles, int(length/period/3)) || 3*width > period ||
					chanceOf(count, len(spikes), period, width) >= bestChance {
					continue
				}
				hits := oneEachCycle(spikes, period, start, width)
				if len(hits) >= leastCycles && chanceOf(len(hits), len(spikes), period, width) < bestChance {
					best = hits
					bestPeriod = period
					bestChance = chanceOf(len(hits), len(spikes), period, width)
				}
			}
		}
	}
	if best == nil {
		return nil
	}

	var cycles, times, heights []float64
	for _, s := range best {
		cycles = append(cycles, math.Round((s.at-best[0].at)/bestPeriod))
		times = append(times, s.at)
		heights = append(heights, s.height)
	}
	_, period := stat.LinearRegression(cycles, times, nil, false)
	return &Cycle{Kind: Spikes, Period: period, Size: quantile(0.5, heights)}
}

// densest finds the stretch of a circle that holds most of some sorted phases.
func densest(phases []float64, period, width float64) (start float64, count int) {
	at := func(i int) float64 { return phases[i%len(phases)] + period*float64(i/len(phases)) }
	for first, end := 0, 0; first < len(phases); first++ {
		for end < first+len(phases) && at(end) < phases[first]+width {
			end++
		}
		if end-first > count {
			start = phases[first]
			count = end - first
		}
	}
	return start, count
}

// chanceOf is how often so many of all spikes fall into one stretch, which starts at any of them.
func chanceOf(count, all int, period, width float64) float64 {
	others := distuv.Binomial{N: float64(all - 1), P: width / period}
	var tail float64
	for k := count - 1; k < min(all, count+8); k++ {
		tail += others.Prob(float64(k))
	}
	if float64(count-1) < 2*others.Mean() {
		return 1
	}
	return float64(all) * tail
}

// oneEachCycle keeps a burst of spikes from counting as many.
func oneEachCycle(spikes []spike, period, start, width float64) (hits []spike) {
	seen := map[float64]bool{}
	for _, s := range spikes {
		since := s.at - start + 1e-9
		cycle := math.Floor(since / period)
		if since-cycle*period < width && !seen[cycle] {
			seen[cycle] = true
			hits = append(hits, s)
		}
	}
	return hits
}
