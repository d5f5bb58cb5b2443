package latency

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
)

// oversampling finds tones that lie between two of a series' own frequencies.
const oversampling = 4

// analyser finds tones in signals of one length.
type analyser struct {
	length int
	buffer []complex128
}

// tone has its frequency in cycles a point. It is negative if a complex signal turns backward.
type tone struct{ frequency, power float64 }

func newAnalyser(length int) *analyser {
	return &analyser{length, make([]complex128, 1<<bits.Len(uint(oversampling*length-1)))}
}

func (a *analyser) power(frequency float64) float64 {
	value := a.buffer[int(math.Round((frequency+1)*float64(len(a.buffer))))%len(a.buffer)]
	return real(value)*real(value) + imag(value)*imag(value)
}

// strongest returns the strongest tone that noise would show less often than falseAlarms,
// or the fundamental of which it is an overtone.
func (a *analyser) strongest(signal []complex128, bothWays bool, falseAlarms float64) (best tone, found bool) {
	clear(a.buffer[copy(a.buffer, signal):])
	fourier.CoefficientsRadix2(a.buffer)
	size := float64(len(a.buffer))
	length := float64(a.length)
	var energy float64
	for _, value := range signal {
		energy += real(value * cmplx.Conj(value))
	}

	lowest := 0
	if bothWays {
		lowest = -len(a.buffer) / 2
	}
	for i := lowest; i <= len(a.buffer)/2; i++ {
		frequency := float64(i) / size
		cycles := math.Abs(frequency) * length
		power := a.power(frequency)
		// White noise has the signal's energy at each frequency.
		// Slow cycles have few neighbours, so each octave gets an equal part of the risk.
		if power > max(best.power, 6*energy) && cycles > leastCycles-0.25 &&
			power >= max(a.power(frequency-1/size), a.power(frequency+1/size)) &&
			a.chance(frequency) < falseAlarms/(4*cycles*math.Log(length)) {
			best = tone{frequency, power}
			found = true
		}
	}
	if !found {
		return best, false
	}

	for divisor := 6.0; divisor >= 2 && !bothWays; divisor-- {
		lower := best.frequency / divisor
		if lower*length > leastCycles-0.25 && a.power(lower) > best.power/4 && a.chance(lower) < falseAlarms {
			return tone{a.refine(best.frequency) / divisor, best.power}, true
		}
	}
	return tone{a.refine(best.frequency), best.power}, true
}

// refine takes the top of a parabola through a peak.
func (a *analyser) refine(frequency float64) float64 {
	step := 1 / float64(len(a.buffer))
	below := a.power(frequency - step)
	top := a.power(frequency)
	above := a.power(frequency + step)
	bend := below - 2*top + above
	if bend < 0 {
		return frequency + step*(below-above)/(2*bend)
	}
	return frequency
}

// chance is how often noise has a power that stands so far above its neighbours'.
// Comparing only with neighbours keeps drifts and steps, which raise all low frequencies, from passing as tones.
// Powers of noise are exponential, which gives the product.
func (a *analyser) chance(frequency float64) float64 {
	spacing := 1 / float64(a.length)
	var neighbours []float64
	for i := 1.0; i <= min(24, math.Abs(frequency)/spacing-0.75); i++ {
		neighbours = append(neighbours, a.power(frequency-i*spacing), a.power(frequency+i*spacing))
	}
	slices.Sort(neighbours)
	rank := 2 * len(neighbours) / 3
	excess := a.power(frequency) / neighbours[rank-1]
	chance := 1.0
	for i := range rank {
		chance *= float64(len(neighbours)-i) / (float64(len(neighbours)-i) + excess)
	}
	return chance
}
