package history

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
)

// Status is what came of a test. Scripts and stored files rely on the spellings.
type Status string

// The statuses. The first four have a measurement.
const (
	OK Status = "ok"
	// Low is clearly worse than usual, and Dropped the third of those in a row, or a later one.
	Low     Status = "low"
	Dropped Status = "dropped"
	// Competed is as bad as Low, but the host's other traffic explains it. Or it was Shared.
	Competed Status = "competed"
	Failed   Status = "failed"
	Skipped  Status = "skipped"
)

// Series names one test of one site.
type Series struct {
	Site string `json:"site"`
	Test string `json:"test"`
}

// Result is one test of one site in one round.
type Result struct {
	Series
	Round  time.Time `json:"round"`
	Status Status    `json:"status"`
	Details
}

// Details are stored as JSON, so their keys are fixed.
type Details struct {
	Kind    string    `json:"kind"`
	Time    time.Time `json:"time"`
	Seconds float64   `json:"duration_s"`
	// Reason says why the status is not OK, or that the route has changed.
	Reason string `json:"reason,omitempty"`

	Goodput     *fabric.Rate `json:"goodput_bps,omitempty"`
	RoundTrip   *float64     `json:"rtt_s,omitempty"`
	LossShare   *float64     `json:"loss_ratio,omitempty"`
	Retransmits *int64       `json:"retransmits,omitempty"`
	// UsualGoodput, or for latency UsualRoundTrip, is what the result was held against.
	UsualGoodput   *fabric.Rate    `json:"usual_goodput_bps,omitempty"`
	UsualRoundTrip *float64        `json:"usual_rtt_s,omitempty"`
	OtherTraffic   fabric.Rate     `json:"other_traffic_bps"`
	Limit          *diagnose.Limit `json:"limit,omitempty"`

	// Only results with the same Settings and AtOnce are compared, so the wording of Settings is fixed too.
	Settings string `json:"settings"`
	AtOnce   bool   `json:"at_once,omitempty"`
	// Moved says that an agent took some of the test off the routed interface.
	Moved   bool   `json:"moved,omitempty"`
	Address string `json:"address,omitempty"`
	// Route has an address for each hop, or * for one that says nothing.
	Route []string `json:"route,omitempty"`

	// Campaign is the Owner's name.
	Campaign string `json:"campaign,omitempty"`
	// Shared says that other tests ran at the same time, at either end.
	Shared bool `json:"shared,omitempty"`
	// Jitter is that of UDP.
	Jitter *float64 `json:"jitter_s,omitempty"`
	// Forward and Backward are of a one-way test, as is ClockError, by which their delays may be off.
	Forward    *Way     `json:"forward,omitempty"`
	Backward   *Way     `json:"backward,omitempty"`
	ClockError *float64 `json:"clock_error_s,omitempty"`
	// MTU, BlackHole and RouteChange are of a path test.
	MTU         int          `json:"mtu_bytes,omitempty"`
	UsualMTU    int          `json:"usual_mtu_bytes,omitempty"`
	BlackHole   bool         `json:"black_hole,omitempty"`
	RouteChange *RouteChange `json:"route_change,omitempty"`
}

// Way is one direction of a one-way test. Delay is the median, and Variation the 99th percentile above the least.
type Way struct {
	Delay      *float64 `json:"delay_s,omitempty"`
	Variation  float64  `json:"variation_s"`
	LossShare  *float64 `json:"loss_ratio,omitempty"`
	Duplicates int      `json:"duplicate_packets"`
	Reordered  int      `json:"reordered_packets"`
}

// RouteChange is the latest that a series has seen.
type RouteChange struct {
	Time   time.Time `json:"time"`
	Before []string  `json:"before"`
}

// Value is what is charted: the goodput, or without one, the round trip.
func (d Details) Value() *float64 {
	if d.Goodput != nil {
		return new(float64(*d.Goodput))
	}
	return d.RoundTrip
}
