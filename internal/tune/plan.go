package tune

import "lightpath/internal/fabric"

// Plan is what `lightpath tune` shows.
type Plan struct {
	Rate      fabric.Rate `json:"rate_bps"`
	Basis     string      `json:"rate_basis"`
	RoundTrip float64     `json:"rtt_s"`
	Product   fabric.Size `json:"bdp_bytes"`
	Interface string      `json:"interface"`
	// Fine says that no sysctl needed a change.
	Fine    bool     `json:"fine"`
	Changes []Change `json:"changes"`
	Advice  []Advice `json:"advice"`
	File    string   `json:"persisted_file"`
}

// NewPlan holds a host against a goal.
func NewPlan(goal Measured, host Host) Plan {
	changes := Changes(goal.Goal, host)
	return Plan{
		Rate: goal.Rate, Basis: goal.Basis, RoundTrip: goal.RoundTrip.Seconds(), Product: goal.Product(), Interface: host.Card.Name,
		Fine: len(changes) == 0, Changes: changes, Advice: Advise(goal.Goal, host),
	}
}
