package diagnose

import (
	"fmt"

	"lightpath/internal/fabric"
)

// Cause names what limits a transfer. Scripts rely on the spellings.
type Cause string

// The causes. docs/reference/measurements.md gives the evidence for each.
const (
	SendBuffer    Cause = "send_buffer"
	ReceiveBuffer Cause = "receive_buffer"
	SlowReceiver  Cause = "receiver"
	Application   Cause = "application"
	DelayedAck    Cause = "delayed_ack"
	Loss          Cause = "loss"
	Reordering    Cause = "reordering"
	MTU           Cause = "mtu"
	Pacing        Cause = "pacing"
	CPU           Cause = "cpu"
	Link          Cause = "link"
	Unknown       Cause = "unknown"
)

// Limit is a verdict.
type Limit struct {
	Cause    Cause  `json:"cause"`
	Evidence string `json:"evidence"`
	Remedy   string `json:"remedy"`
	// SetBy says of a buffer whether the `program` or a `sysctl` has set its size, if that is known.
	SetBy string `json:"set_by,omitempty"`
}

// Because makes a verdict. The evidence is a format for args.
func (c Cause) Because(remedy, evidence string, args ...any) Limit {
	return Limit{Cause: c, Evidence: fmt.Sprintf(evidence, args...), Remedy: remedy}
}

// Common gives the verdict that two thirds of some connections share.
func Common(limits []Limit) Limit {
	if len(limits) == 0 {
		return Unknown.Because("", "nothing was measured")
	}
	counts := map[Cause]int{}
	for _, limit := range limits {
		counts[limit.Cause]++
		if 3*counts[limit.Cause] >= 2*len(limits) {
			return limit
		}
	}
	var tally string
	for _, limit := range limits {
		count := counts[limit.Cause]
		if count > 0 {
			tally += fmt.Sprintf(", %d %s", count, limit.Cause)
			delete(counts, limit.Cause)
		}
	}
	return Unknown.Because("measure one connection at a time", "the connections have different limits: %s", tally[2:])
}

func percent(share float64) string { return fabric.Share(min(share, 1)).String() }
