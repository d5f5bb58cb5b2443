// Package relay opens routes through other hosts, and carries other hosts' routes.
//
// A route's first host sends a setup along it, from agent to agent. Each relay puts the route's labels into its
// kernel, and adds what else uses its two ports. The last host sends the setup back over the route itself.
// Setups are repeated for as long as the route is wanted, and all of it lapses without them.
//
// It does no I/O and reads no clock: feed a Table events, then call Advance and do what it returns.
package relay

import (
	"slices"
	"time"

	"lightpath/internal/agent/peer"
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

const (
	// MaxEnding is the number of routes that may end at a host.
	MaxEnding = fabric.MaxPaths / 2
	// MaxCarried is the number that it relays.
	MaxCarried = 16384

	// A setup is repeated at loadedInterval while its route has flows, at busyInterval while another to its peer has,
	// and otherwise at idleInterval.
	loadedInterval = 400 * time.Millisecond
	busyInterval   = time.Second
	idleInterval   = 2 * time.Second
	// newsInterval is the fastest that changes of load are told. That a route is taken or left is told at once.
	newsInterval = 200 * time.Millisecond
	firstRetry   = 25 * time.Millisecond
	// A route has failed when lostSetups in a row have not come back.
	lostSetups = 7
	// What a setup says of load holds for loadTime, and its route for openTime.
	loadTime = 3 * loadedInterval
	openTime = 5 * time.Second
)

// Config is what a Table needs of its surroundings.
type Config struct {
	Instance wire.Instance
	NoRelay  bool
	// Others is what a host must leave to all else on one of this host's ports.
	Others func(port string, outbound bool, host wire.Instance) wire.Others
}

// Table holds the routes that this host wants, and those that are open through it or to it.
type Table struct {
	config Config
	paths  []peer.Path

	wanted []*wanted
	serial uint64

	open map[fabric.Label]*open
	// ordered holds the same routes, oldest first, which makes every decision repeatable.
	ordered []*open
	ending  int
	// due is when a route next needs a look. Zero is never.
	due time.Time
	out Output
}

// Output is work for the caller. The kernel must learn of a change before the setups go.
type Output struct {
	// Changed says that Ending or Relays differ from before, and LoadChanged that Load or Heard does.
	Changed, LoadChanged bool
	Setups               []Message
}

// Message is a setup to send over a path. Without one, it goes back over its own route.
type Message struct {
	Path  fabric.PathID
	Setup wire.Setup
}

// NewTable returns a table without routes.
func NewTable(config Config) *Table { return &Table{config: config, open: map[fabric.Label]*open{}} }

// SetPaths gives those to proven neighbours.
func (t *Table) SetPaths(paths []peer.Path) {
	t.paths = paths
	known := map[fabric.PathID]bool{0: true}
	for _, path := range paths {
		known[path.ID] = true
	}
	t.close(func(o *open) bool { return !known[o.before] || !known[o.after] })
}

// Advance returns the work that is due.
func (t *Table) Advance(now time.Time) Output {
	if !t.due.IsZero() && !now.Before(t.due) {
		t.due = time.Time{}
		t.lapse(now)
		for _, w := range t.wanted {
			t.refresh(now, w)
		}
	}
	out := t.out
	t.out = Output{}
	return out
}

// Next is when to call Advance if nothing happens before. Zero is never.
func (t *Table) Next(now time.Time) time.Time {
	if t.out.Changed || t.out.LoadChanged || len(t.out.Setups) > 0 {
		return now
	}
	return t.due
}

func (t *Table) wakeAt(when time.Time) { t.due = fabric.Earliest(t.due, when) }

// pathTo finds the one from a port of this host to a neighbour's.
func (t *Table) pathTo(port string, host wire.Instance, farPort string) (path peer.Path, found bool) {
	i := slices.IndexFunc(t.paths, func(p peer.Path) bool {
		return p.Port.Name == port && p.Peer == host && p.PeerPort.Port == farPort
	})
	if i < 0 {
		return peer.Path{}, false
	}
	return t.paths[i], true
}
