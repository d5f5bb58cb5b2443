package simulate

import (
	"fmt"
	"math"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// Setting words what was simulated.
func (r Result) Setting() string {
	flows := fmt.Sprint(r.Flows, " flows")
	if r.Flows == 1 {
		flows = "1 flow"
	}
	return fmt.Sprintf("%s with %v between %d hosts; packets at %v, circuits at %v, set-up in %s",
		flows, r.Bytes, r.Hosts, r.PacketRate, r.CircuitRate, fabric.FormatSeconds(r.SetUp))
}

// Figures shows the policies side by side.
func (r Result) Figures() []plot.Figure {
	figuresOf := func(o Outcome) []float64 { return []float64{o.Mean, o.P50, o.P90, o.P99} }
	// Times differ by orders of magnitude, so each is shown against its own without circuits.
	without := figuresOf(r.Policies.PacketOnly)
	times := plot.Bars{Frame: plot.Frame{
		Title: "Completion time", Subtitle: r.Setting(), X: "Labelled with the time without circuits",
		Y: "percent of that time",
	}}
	for i, name := range []string{"mean", "median", "90th percentile", "99th percentile"} {
		times.Labels = append(times.Labels, name+", "+fabric.FormatSeconds(without[i]))
	}

	shares := plot.Bars{Frame: plot.Frame{Title: "Bytes on circuits", Y: "percent"}, Series: []plot.Series{{}}}
	for _, o := range r.Policies.List() {
		values := figuresOf(o)
		for i := range values {
			values[i] = math.Round(100 * values[i] / max(without[i], 1e-12))
		}
		times.Series = append(times.Series, plot.Series{Name: o.Name, Values: values})
		shares.Labels = append(shares.Labels, fmt.Sprintf("%s, %d changes", o.Name, o.Reconfigurations))
		shares.Series[0].Values = append(shares.Series[0].Values, 100*o.CircuitShare)
	}
	return []plot.Figure{times, shares}
}

// Verdict says in one sentence whether circuits help.
func (r Result) Verdict() string {
	without := r.Policies.PacketOnly.Mean
	ours := r.Policies.Lightpath.Mean
	static := r.Policies.BestStatic.Mean
	const worthwhile = 1.1
	switch {
	case without < worthwhile*min(ours, static) || without == 0:
		return "Circuits would not help this traffic."
	case ours > worthwhile*static:
		return fmt.Sprintf("Fixed cables would serve this traffic best: flows finish %.3g times as fast on average, "+
			"and %.3g times with Lightpath.", without/static, without/ours)
	}
	return fmt.Sprintf("With Lightpath, flows finish %.3g times as fast on average, "+
		"and %.3g times with the best fixed cables.", without/ours, without/static)
}
