package route

import (
	"fmt"

	"lightpath/internal/measure/plot"
)

// mostAddressed is how many hops have room for their addresses under a chart.
const mostAddressed = 6

// Figures draw each hop's round trip and loss.
func (r Result) Figures() []plot.Figure {
	if len(r.Hops) == 0 {
		return nil
	}
	var labels []string
	var loss plot.Series
	least := plot.Series{Name: "least"}
	median := plot.Series{Name: "median"}
	for _, hop := range r.Hops {
		label := fmt.Sprint(hop.Number)
		if len(r.Hops) <= mostAddressed && len(hop.Addresses) > 0 {
			label += ": " + hop.Addresses[0]
		}
		labels = append(labels, label)
		least.Values = append(least.Values, plot.Scaled(hop.Min, 1e3))
		median.Values = append(median.Values, plot.Scaled(hop.P50, 1e3))
		loss.Values = append(loss.Values, plot.Scaled(hop.LossShare, 100))
	}

	delays := plot.Bars{
		Frame:  plot.Frame{Title: "Round trips on the way to " + r.Host, X: "Hop", Y: "ms"},
		Labels: labels,
		Series: []plot.Series{least, median},
	}
	losses := plot.Bars{Frame: plot.Frame{Title: "Loss", X: "Hop", Y: "%"}, Labels: labels, Series: []plot.Series{loss}}
	if r.MTU != nil {
		losses.Subtitle = r.lossFinding()
		delays.Subtitle = r.mtuFinding()
	}
	return []plot.Figure{delays, losses}
}
