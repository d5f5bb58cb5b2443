package throughput

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"lightpath/internal/measure/plot"
)

// Name is like "to dtn1" or "from dtn1".
func (t Transfer) Name() string {
	if t.Direction == Receive {
		return "from " + t.Host
	}
	return "to " + t.Host
}

// Figures draw the goodput over time, or as bars if the test was too short for that.
func (r Result) Figures() []plot.Figure {
	if r.Goodput == nil {
		return nil
	}
	frame := plot.Frame{
		Title:    fmt.Sprint("Goodput: ", *r.Goodput),
		Subtitle: fmt.Sprintf("Limit: %s", r.Limit.Cause),
		Y:        "Mb/s",
	}
	if len(r.Transfers) == 1 {
		frame.Title = fmt.Sprintf("Goodput %s: %v", r.Transfers[0].Name(), *r.Goodput)
	}
	longest := slices.MaxFunc(r.Transfers, func(a, b Transfer) int { return len(a.Intervals) - len(b.Intervals) })
	if len(longest.Intervals) < 2 {
		return []plot.Figure{r.bars(frame)}
	}
	return []plot.Figure{r.lines(frame, longest.Intervals)}
}

func (r Result) bars(frame plot.Frame) plot.Bars {
	bars := plot.Bars{Frame: frame, Series: make([]plot.Series, 1)}
	for _, t := range r.Transfers {
		bars.Labels = append(bars.Labels, t.Name())
		bars.Series[0].Values = append(bars.Series[0].Values, plot.Scaled(t.Goodput, 1e-6))
	}
	return bars
}

func (r Result) lines(frame plot.Frame, intervals []Interval) plot.Lines {
	lines := plot.Lines{Frame: frame}
	lines.X = "Seconds"
	for _, interval := range intervals {
		// Adding zero turns the -0 at the end of a warm-up into 0.
		lines.Labels = append(lines.Labels, fmt.Sprint(math.Round(interval.End*10)/10+0))
	}

	total := plot.Series{Name: "total", Values: make([]float64, len(intervals))}
	for _, t := range r.Transfers {
		series := plot.Series{Name: t.Name(), Values: plot.Gaps(len(intervals))}
		for i, interval := range t.Intervals {
			series.Values[i] = plot.Scaled(&interval.Rate, 1e-6)
			total.Values[i] += series.Values[i]
		}
		lines.Series = append(lines.Series, series)
		if t.UDP != nil && t.Direction == Send {
			lines.Y = "Mb/s (as offered, where this host sends)"
		}
	}
	if len(lines.Series) > 1 {
		lines.Series = append(lines.Series, total)
	}
	return lines
}

// RequestFigures draw the percentiles of the time from a request to its response.
func (r Result) RequestFigures() []plot.Figure {
	bars := plot.Bars{
		Frame:  plot.Frame{Title: "From request to response", X: "Percentile", Y: "ms"},
		Labels: []string{"min", "50", "90", "99", "99.9"},
	}
	var rates []string
	for _, t := range r.Transfers {
		times := t.Requests
		if times == nil {
			continue
		}
		values := []float64{1e3 * times.Min, 1e3 * times.P50, 1e3 * times.P90, 1e3 * times.P99, 1e3 * times.P999}
		bars.Series = append(bars.Series, plot.Series{Name: t.Host, Values: values})
		rates = append(rates, fmt.Sprintf("%s: %.0f requests a second", t.Host, times.Rate))
	}
	if len(rates) == 0 {
		return nil
	}
	bars.Subtitle = strings.Join(rates, "; ")
	return []plot.Figure{bars}
}
