package demo

import (
	"fmt"
	"slices"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// WithTotal lists the senders, and last their sum.
func (t Timeline) WithTotal() []Sender {
	total := Sender{Host: "total", Rates: make([]fabric.Rate, len(t.Senders[0].Rates))}
	for _, sender := range t.Senders {
		total.Before += sender.Before
		total.After += sender.After
		for i, rate := range sender.Rates {
			total.Rates[i] += rate
		}
	}
	return append(slices.Clone(t.Senders), total)
}

// Figure draws each sender's rate over time.
func (t Timeline) Figure(title string) plot.Figure {
	frame := plot.Frame{Title: title, Subtitle: "Assumption: " + t.Assumption, X: "Seconds", Y: "Mb/s"}
	steps := len(t.Senders[0].Rates)
	lines := plot.Lines{Frame: frame, Shown: int(float64(steps)*t.Step) + 1}
	for i := range steps + 1 {
		lines.Labels = append(lines.Labels, fmt.Sprint(float64(i)*t.Step))
	}
	for _, sender := range t.WithTotal() {
		// A rate is drawn at the end of its step, so there is none at zero.
		series := plot.Series{Name: sender.Host, Values: plot.Gaps(1)}
		for _, rate := range sender.Rates {
			series.Values = append(series.Values, plot.Scaled(&rate, 1e-6))
		}
		lines.Series = append(lines.Series, series)
	}
	return lines
}
