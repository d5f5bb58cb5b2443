package latency

import (
	"math"
	"math/rand/v2"
	"testing"
)

// generate makes a series of microseconds, 1 s apart, of which a few are lost.
func generate(random *rand.Rand, count int, micros func(i float64) float64) Series {
	s := Series{Interval: 1, Trips: make([]float64, count)}
	for i := range s.Trips {
		s.Trips[i] = math.Round(micros(float64(i))) / 1e6
		if random.IntN(50) == 0 {
			s.Trips[i] = math.NaN()
		}
	}
	return s
}

func noise(r *rand.Rand, kind, count int) func(float64) float64 {
	state := 0.0
	step := float64(r.IntN(count))
	return []func(float64) float64{
		func(float64) float64 { return 186 + 30*r.NormFloat64() },
		func(float64) float64 { return 71 + 231*r.Float64() },
		func(float64) float64 { return 100 + 50*r.ExpFloat64() },
		func(float64) float64 { return 100 / math.Pow(r.Float64(), 0.7) },
		func(float64) float64 {
			state += 5 * r.NormFloat64()
			return 2000 + state + 3*r.NormFloat64()
		},
		func(float64) float64 {
			state = 0.9*state + 10*r.NormFloat64()
			return 500 + state
		},
		func(i float64) float64 { return 300 + 10*r.NormFloat64() + 200*float64(min(1, int(i/(1+step)))) },
		func(i float64) float64 { return 300 + 3*r.NormFloat64() + i/2 },
		func(float64) float64 { return 100 * math.Round(123+0.6*r.NormFloat64()) },
		func(float64) float64 { // Bursts of spikes.
			if r.Float64() < 0.02+0.2*state {
				state = 1 - state
			}
			return 200 + 10*r.NormFloat64() + state*2000*r.Float64()
		},
	}[kind%10]
}

func TestNoiseHasNoCycle(t *testing.T) {
	found := 0
	for seed := range 200 {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		count := 60 + random.IntN(740)
		cycle := FindCycle(generate(random, count, noise(random, seed, count)))
		if cycle != nil {
			found++
			t.Logf("seed %d: %+v", seed, cycle)
		}
	}
	if found > 2 {
		t.Errorf("%d of 200 series of noise got a cycle", found)
	}
}

func TestPatternsAreFoundWithTheirPeriodAndSize(t *testing.T) {
	for seed := range 5 {
		source := new(rand.PCG)
		r := rand.New(source)
		during := func(i, period, length float64) float64 {
			if math.Mod(i+3, period) < length {
				return 1
			}
			return 0
		}
		for name, test := range map[string]struct {
			want   Cycle
			count  int
			micros func(float64) float64
		}{
			"spikes": {Cycle{Kind: Spikes, Period: 30, Size: 5000}, 300, func(i float64) float64 {
				return 200 + 30*r.ExpFloat64() + 5000*during(i, 30, 1)
			}},
			"few spikes": {Cycle{Kind: Spikes, Period: 60, Size: 900}, 400, func(i float64) float64 {
				return 200 + 20*r.NormFloat64() + 900*during(i, 60, 1)
			}},
			"long spikes": {Cycle{Kind: Spikes, Period: 47.3, Size: 900}, 600, func(i float64) float64 {
				return 200 + 20*r.NormFloat64() + 900*during(i, 47.3, 4)
			}},
			"frequent spikes": {Cycle{Kind: Spikes, Period: 4, Size: 900}, 200, func(i float64) float64 {
				return 200 + 20*r.NormFloat64() + 900*during(i, 4, 1)
			}},
			"hourly spikes": {Cycle{Kind: Spikes, Period: 3600, Size: 5000}, 40000, func(i float64) float64 {
				return 200 + 20*r.NormFloat64() + 5000*during(i, 3600, 1)
			}},
			"sawtooth": {Cycle{Kind: Sawtooth, Period: 50, Size: 200}, 300, func(i float64) float64 {
				return 100 + 4*math.Mod(i, 50) + 10*r.NormFloat64()
			}},
			"clean sawtooth": {Cycle{Kind: Sawtooth, Period: 20, Size: 200}, 300, func(i float64) float64 {
				return 100 + 10*math.Mod(i, 20)
			}},
			"noisy falling saw": {Cycle{Kind: Sawtooth, Period: 42.5, Size: 100}, 1000, func(i float64) float64 {
				return 300 - 100/42.5*math.Mod(i, 42.5) + 25*r.NormFloat64()
			}},
			"wave": {Cycle{Kind: Wave, Period: 25, Size: 100}, 400, func(i float64) float64 {
				return 300 + 50*math.Sin(2*math.Pi*i/25) + 15*r.NormFloat64()
			}},
			"the paper's diagonals": {Cycle{Kind: Diagonals, Period: 42.5, Size: 30.6}, 300, func(i float64) float64 {
				return math.Mod(0.72*i, 30.6) + 275 - 30.6*float64(r.IntN(7)) + 2*r.NormFloat64()
			}},
		} {
			source.Seed(uint64(seed), 2) // The cases come in any order.
			got := FindCycle(generate(r, test.count, test.micros))
			if got == nil || got.Kind != test.want.Kind || math.Abs(got.Period/test.want.Period-1) > 0.03 ||
				math.Abs(got.Size*1e6/test.want.Size-1) > 0.2 {
				t.Errorf("%s, seed %d: got %+v", name, seed, got)
			}
		}
	}
}
