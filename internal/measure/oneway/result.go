// Package oneway measures delay, loss, duplicates and reordering in each direction of a path, by STAMP.
package oneway

import "time"

// Result is one measurement. What was not measured, or depends on clocks that cannot be trusted, is nil.
type Result struct {
	Host    string `json:"host"`
	Address string `json:"address"`
	// Stateful says that the reflector numbers its replies itself, which tells the direction of a loss.
	Stateful bool    `json:"stateful_reflector"`
	Interval float64 `json:"interval_s"`
	Size     int     `json:"size_bytes"`
	// Hops counts the routers on the way there.
	Hops *int `json:"hops"`

	// Sent requests, of which Lost got no reply. For Unplaced of those, the direction is not known.
	Sent      int     `json:"sent_packets"`
	Lost      int     `json:"lost_packets"`
	LossShare float64 `json:"loss_ratio"`
	Unplaced  int     `json:"unplaced_packets"`
	// RoundTrip leaves out the time in the reflector.
	RoundTrip *Spread `json:"round_trip"`

	Forward  Direction `json:"forward"`
	Backward Direction `json:"backward"`
	Clocks   Clocks    `json:"clocks"`

	Notes   []string `json:"notes"`
	Partial bool     `json:"partial"`
}

// Direction is the way to the reflector, or the way back.
type Direction struct {
	Lost       *int     `json:"lost_packets"`
	LossShare  *float64 `json:"loss_ratio"`
	Duplicates int      `json:"duplicate_packets"`
	// Reordered packets arrived after one that was sent later (RFC 4737).
	Reordered int     `json:"reordered_packets"`
	Delay     *Spread `json:"delay"`
	// Variation is each packet's delay above the least (RFC 5481). Jitter is the mean change from one to the next.
	Variation *Spread  `json:"variation"`
	Jitter    *float64 `json:"jitter_s"`
	// Variations has one for each request, and NaN for one without a reply.
	Variations []float64 `json:"-"`
}

// Spread sums up times.
type Spread struct {
	Min float64 `json:"min_s"`
	P50 float64 `json:"p50_s"`
	P95 float64 `json:"p95_s"`
	P99 float64 `json:"p99_s"`
	Max float64 `json:"max_s"`
}

// Clocks is what the two ends say of their time.
type Clocks struct {
	// Synchronized says that the delays are given, and Error by how much each may be off.
	Synchronized bool     `json:"synchronized"`
	Error        *float64 `json:"error_s"`
	// LocalError and RemoteError are nil for a clock that is not synchronized.
	LocalError  *float64 `json:"local_error_s"`
	RemoteError *float64 `json:"remote_error_s"`
	// Drift is how much faster the reflector's clock ran. It is taken out of the variation.
	Drift float64 `json:"drift_ratio"`
}

func seconds(d time.Duration) *float64 { return new(d.Seconds()) }
