package latency

import (
	"fmt"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// Describe words a pattern and its likely cause. The nil Cycle is none.
func (c *Cycle) Describe() string {
	if c == nil {
		return "No repeating pattern was found."
	}
	format := "A wave of %v repeats every %v."
	switch c.Kind {
	case Spikes:
		format = "Spikes of %v come every %v. Look for a periodic job, or a Wi-Fi scan."
	case Sawtooth:
		format = "A sawtooth of %v repeats every %v. " +
			"Look for a queue that fills and drains, or a timer that drifts against the pings."
	case Diagonals:
		format = "Parallel diagonals %v apart repeat every %v. " +
			"Look for a timer that drifts against the pings, such as interrupt coalescing."
	}
	return fmt.Sprintf(format, fabric.FormatSeconds(c.Size), fabric.FormatSeconds(c.Period))
}

// Figures draw each round trip, and under load also a summary of each step.
func (r Result) Figures() []plot.Figure {
	if r.Received == 0 {
		return nil
	}
	if r.Load != nil {
		return []plot.Figure{r.loadBars(), r.points(r.Load)}
	}
	points := r.points([]Step{{Summary: r.Summary}})
	points.Subtitle = fmt.Sprintf("%v lost. %s", fabric.Share(r.LossShare), r.Cycle.Describe())
	return []plot.Figure{points}
}

func (r Result) points(steps []Step) plot.Points {
	points := plot.Points{Step: r.Interval, Frame: plot.Frame{Title: "Round trips to " + r.Host, X: "Seconds", Y: "ms"}}
	done := 0
	for _, step := range steps {
		series := plot.Series{Name: step.Name, Values: plot.Gaps(r.Sent)}
		for range step.Sent {
			series.Values[done] = plot.Scaled(r.Trips[done], 1e3)
			done++
		}
		points.Series = append(points.Series, series)
	}
	return points
}

func (r Result) loadBars() plot.Bars {
	frame := plot.Frame{Title: "Pings to " + r.Host + " beside a bulk flow", X: "Load, and the pings lost", Y: "ms"}
	median := plot.Series{Name: "median"}
	tail := plot.Series{Name: "99th percentile"}
	var labels []string
	for _, step := range r.Load {
		labels = append(labels, fmt.Sprintf("%s (%v)", step.Name, fabric.Share(step.LossShare)))
		median.Values = append(median.Values, plot.Scaled(step.P50, 1e3))
		tail.Values = append(tail.Values, plot.Scaled(step.P99, 1e3))
	}
	return plot.Bars{Frame: frame, Labels: labels, Series: []plot.Series{median, tail}}
}
