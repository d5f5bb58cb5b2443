package plot

import (
	"math"
	"slices"
)

// Scaled is a value in a chart's unit, or a gap for what was not measured.
func Scaled[T ~int64 | ~uint64 | ~float64](value *T, factor float64) float64 {
	if value == nil {
		return math.NaN()
	}
	return float64(*value) * factor
}

// Gaps are the values of a series that is yet to be filled in.
func Gaps(count int) []float64 { return slices.Repeat([]float64{math.NaN()}, count) }
