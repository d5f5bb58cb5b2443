package simulate

import (
	"fmt"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// Setting words what was simulated.
func (r Result) Setting() string {
	return fmt.Sprintf("%d flows with %v between %d hosts; packets at %v, circuits at %v, set-up in %s",
		r.Flows, r.Bytes, r.Hosts, r.PacketRate, r.CircuitRate, fabric.FormatSeconds(r.SetUp))
}

// Figures shows the policies side by side.
func (r Result) Figures() []plot.Figure {
	times := plot.Bars{Frame: plot.Frame{Title: "Completion time", Subtitle: r.Setting(), Y: "seconds"}, Labels: []string{"mean", "median", "90th percentile", "99th percentile"}}
	shares := plot.Bars{Frame: plot.Frame{Title: "Bytes on circuits", Y: "percent"}, Series: []plot.Series{{}}}
	for _, o := range r.Policies.List() {
		times.Series = append(times.Series, plot.Series{Name: o.Name, Values: []float64{o.Mean, o.P50, o.P90, o.P99}})
		shares.Labels = append(shares.Labels, fmt.Sprintf("%s, %d changes", o.Name, o.Reconfigurations))
		shares.Series[0].Values = append(shares.Series[0].Values, 100*o.CircuitShare)
	}
	return []plot.Figure{times, shares}
}

// Verdict says in one sentence whether circuits help.
func (r Result) Verdict() string {
	without, ours, static := r.Policies.PacketOnly.Mean, r.Policies.Lightpath.Mean, r.Policies.BestStatic.Mean
	const worthwhile = 1.1
	switch {
	case without < worthwhile*min(ours, static) || without == 0:
		return "Circuits would not help this traffic."
	case ours > worthwhile*static:
		return fmt.Sprintf("Fixed cables would serve this traffic best: flows end %.3g times as fast on average, and %.3g times with Lightpath.", without/static, without/ours)
	}
	return fmt.Sprintf("With Lightpath, flows end %.3g times as fast on average, and %.3g times with the best fixed cables.", without/ours, without/static)
}
