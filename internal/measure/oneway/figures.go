package oneway

import (
	"fmt"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// NamedDirection has a name like "to dtn1".
type NamedDirection struct {
	Name string
	Direction
}

// Directions are the way there, and the way back.
func (r Result) Directions() []NamedDirection {
	return []NamedDirection{{"to " + r.Host, r.Forward}, {"from " + r.Host, r.Backward}}
}

// Figures draw each packet's delay, or without synchronized clocks, its part above the least.
func (r Result) Figures() []plot.Figure {
	if r.RoundTrip == nil {
		return nil
	}
	points := plot.Points{Step: r.Interval, Frame: plot.Frame{
		Title:    "Delay above the minimum, each way",
		Subtitle: fmt.Sprintf("%v of the round trips were lost.", fabric.Share(r.LossShare)),
		X:        "Seconds",
		Y:        "ms",
	}}
	if r.Clocks.Synchronized {
		points.Title = "Delay each way"
	}

	for _, d := range r.Directions() {
		least := 0.0
		if d.Delay != nil {
			least = d.Delay.Min
		}
		series := plot.Series{Name: d.Name}
		for _, variation := range d.Variations {
			series.Values = append(series.Values, 1e3*(least+variation))
		}
		points.Series = append(points.Series, series)
	}
	return []plot.Figure{points}
}
