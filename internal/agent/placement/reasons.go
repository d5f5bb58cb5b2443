package placement

import (
	"fmt"
	"slices"
	"strings"

	"lightpath/internal/agent/reach"
	"lightpath/internal/health"
)

// Reason says why an elephant runs where it does: one of those below, a policy, or the state of its route.
type Reason string

// The reasons that placement itself gives.
const (
	Moved           Reason = "moved"
	MovedByRule     Reason = "moved_by_rule"
	Balanced        Reason = "balanced"
	Striped         Reason = "striped"
	PathLonger      Reason = "path_longer"
	PortFull        Reason = "port_full"
	Comparing       Reason = "comparing"
	WouldMove       Reason = "would_move"
	ForbiddenByRule Reason = "forbidden_by_rule"
	ForeignSource   Reason = "foreign_source"
	Multicast       Reason = "multicast"
	NoPath          Reason = "no_path"

	PathWorse   = Reason(health.PathWorse)
	Contested   = Reason(health.AddressConflict)
	PortMTU     = Reason(health.PortMTU)
	PortSlower  = Reason(health.PortSlower)
	PortUnpaced = Reason(health.PortUnpaced)
	PeerObjects = Reason(health.PeerObjects)

	Unconfirmed   = Reason(reach.Checking)
	Blocked       = Reason(reach.Blocked)
	Stalled       = Reason(reach.Stalled)
	BehindRouter  = Reason(reach.BehindRouter)
	Firewalled    = Reason(reach.Firewalled)
	SourceRefused = Reason(reach.SourceRefused)
	PeerFull      = Reason(reach.PeerFull)
)

// Mode says which links elephants may use.
type Mode string

// The modes.
// Offload keeps elephants off the primary, Balance gives each one link of all, and Stripe gives TCP all at once.
const (
	Offload Mode = "offload"
	Balance Mode = "balance"
	Stripe  Mode = "stripe"
)

// Set parses a flag or a config value.
func (m *Mode) Set(text string) error {
	*m = Mode(strings.ToLower(text))
	if !slices.Contains([]Mode{Offload, Balance, Stripe}, *m) {
		return fmt.Errorf("%q is not a mode; choose offload, balance or stripe", text)
	}
	return nil
}

func (m Mode) String() string { return string(m) }

// Type names the value in help texts.
func (*Mode) Type() string { return "mode" }
