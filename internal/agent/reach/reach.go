// Package reach lets a flow move only while it is known to reach its peer the usual way.
//
// The sender puts a check on the uplink: a packet with all the flow's headers. Whatever would drop the flow
// drops that too. The receiver learns from it the header to restore, and answers over a path. Checks go on for
// as long as the flow does, so a filter that is added later holds as well.
//
// It does no I/O and reads no clock: feed a Table events, then call Advance and do what it returns.
package reach

import (
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// Config is what a Table needs of its surroundings.
type Config struct {
	Instance wire.Instance
	// Routed lets flows move that pass a router.
	Routed bool
	// Received counts the packets of a peer's flow that have come over paths.
	Received func(fabric.Flow) uint64
	// LastSent is when one of this host's flows last sent data.
	LastSent func(fabric.Flow) time.Time
}

// Host is what a Table must know of this host.
type Host struct {
	// Uplinks are keyed by interface index.
	Uplinks map[int]Uplink
	Peers   map[wire.Instance]bool
	// RoutedOverPorts are peers' prefixes that a route sends out of a port. What comes from there is the port's own.
	RoutedOverPorts []netip.Prefix
}

// Uplink is an interface that flows leave by and arrive on.
type Uplink struct {
	MAC fabric.MAC
	// MemberMACs are those of a bond's members.
	MemberMACs []fabric.MAC
	// Refusal, if any, is the code of the reason why its traffic must not move.
	Refusal string
}

// Output is work for the caller, to be done in this order.
type Output struct {
	// Permits and Arrivals hold the changes. A zero value removes one.
	Permits  map[fabric.Flow]fabric.Permit
	Arrivals map[fabric.Flow]fabric.Arrival
	// Awaiting says that some arrival waits for a datagram.
	Awaiting bool
	Checks   []wire.Check
	Answers  map[wire.Instance][]wire.Answer
	// Changed says that some Verdict differs from before.
	Changed bool
	// Next is when to call Advance if nothing happens before. Zero is never.
	Next time.Time
}

// Table holds the flows that this host checks, and those that peers have checked with it.
type Table struct {
	config Config
	host   Host

	outgoing map[fabric.Flow]*outgoing
	// ordered holds the same flows, oldest first, which makes every decision repeatable.
	ordered []*outgoing
	pending map[uint64]sentCheck
	serial  uint64
	// due is when outgoing flows next need a look. Zero is never.
	due time.Time

	incoming map[fabric.Flow]*incoming
	awaited  int
	swept    time.Time
	arriveOn map[int]bool

	out Output
}

// NewTable returns a table without flows.
func NewTable(config Config) *Table {
	return &Table{
		config:   config,
		outgoing: map[fabric.Flow]*outgoing{},
		pending:  map[uint64]sentCheck{},
		incoming: map[fabric.Flow]*incoming{},
	}
}

// SetHost replaces the view of the host.
func (t *Table) SetHost(now time.Time, host Host) {
	t.host = host
	t.sweep(now)
}

// Advance returns the work that is due.
func (t *Table) Advance(now time.Time) Output {
	if now.Sub(t.swept) >= sweepInterval {
		t.sweep(now)
	}
	if !t.due.IsZero() && !now.Before(t.due) {
		t.advanceOutgoing(now)
	}
	out := t.out
	t.out = Output{}
	out.Awaiting = t.awaited > 0
	out.Next = t.due
	return out
}

// Involve reports whether any checked flow comes from, or goes to, one of some MAC addresses on this host.
func (t *Table) Involve(macs map[fabric.MAC]bool) bool {
	for _, known := range t.incoming {
		if macs[known.Header.Dst] {
			return true
		}
	}
	return slices.ContainsFunc(t.ordered, func(o *outgoing) bool { return macs[o.Header.Src] })
}

func (t *Table) wakeAt(when time.Time) { t.due = fabric.Earliest(t.due, when) }

// put adds to a map that is only made when it is needed, since most calls of Advance have no work.
func put[K comparable, V any](changes *map[K]V, key K, value V) {
	if *changes == nil {
		*changes = map[K]V{}
	}
	(*changes)[key] = value
}
