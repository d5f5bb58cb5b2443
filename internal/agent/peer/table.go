// Package peer finds the agents on a host's ports, and judges the paths to them by probing.
// It does no I/O and reads no clock: feed a Table events, then call Advance and do what it returns.
package peer

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// Config is what a Table needs of its surroundings.
type Config struct {
	Instance wire.Instance
	Name     string
	// MaxBackoff is the longest that a bad path is kept off before it is tried again.
	MaxBackoff time.Duration
	// Nonce returns a number that nobody can predict, never zero.
	Nonce    func() uint64
	Counters func(fabric.PathID) fabric.Counters
}

// Port is a port that can send and receive now.
type Port struct {
	Name  string
	Index int
	MAC   fabric.MAC
	MTU   int
	Speed fabric.Rate
	// Tunnel says that probes wait in the same queues as data, and are dropped with it.
	Tunnel bool
	// Paced says that it paces sockets as the host's uplinks do.
	Paced bool
}

// Output is work for the caller, to be done in this order.
type Output struct {
	// Changed says that Paths or Peers differ from before. The kernel must learn of that
	// before the frames go out, since they tell peers what it accepts.
	Changed bool
	// LoadChanged says that Heard does.
	LoadChanged bool
	Leases      []Lease
	Frames      []Frame
	// Left names ports, from Leave, whose last packet has arrived.
	Left []string
	// Next is when to call Advance if nothing happens before.
	Next time.Time
}

// Lease lets a path carry data until a time. The zero time ends it.
type Lease struct {
	Path  fabric.PathID
	Until time.Time
}

// Frame is a frame to send on a port.
type Frame struct {
	Port string
	wire.Frame
	path fabric.PathID
}

// Table holds the ports, peers and paths of one agent.
type Table struct {
	config    Config
	primaries []fabric.Primary
	revision  uint32
	objection State

	ports   []*port
	paths   []*path
	lastID  fabric.PathID
	records map[recordKey]*record
	// These follow from the paths: the peers, their newest greetings, and how many hosts have each name.
	peers                       []Peer
	revisions                   map[wire.Instance]uint32
	hostsNamed, neighboursNamed map[string]int
	// probesSent is where a new path's sequence starts, above all that went before.
	probesSent uint64
	leaving    map[string]bool
	out        Output
}

type port struct {
	Port
	// Greetings go out fast after a reason to expect a peer, and slow down as that reason ages.
	hopeful, greeted time.Time
	onRoutes         bool
	// overrun is when peers could last send it more than it takes.
	overrun time.Time
	// received is what its paths had brought when it was last metered.
	received uint64
	metered  time.Time
}

// NewTable returns a table without ports.
func NewTable(config Config) *Table {
	return &Table{config: config, revision: 1, records: map[recordKey]*record{}, leaving: map[string]bool{}}
}

// SetHost gives the host's primaries, and those of its ports that have a carrier.
func (t *Table) SetHost(now time.Time, primaries []fabric.Primary, ports []Port) {
	changed := !reflect.DeepEqual(primaries, t.primaries)
	t.primaries = primaries
	old := t.ports
	t.ports = nil
	for _, current := range ports {
		i := slices.IndexFunc(
			old,
			func(p *port) bool { return p.Name == current.Name && p.Index == current.Index && p.MAC == current.MAC },
		)
		kept := &port{hopeful: now}
		if i >= 0 {
			kept = old[i]
			old = slices.Delete(old, i, i+1)
		}
		changed = changed || kept.Port != current
		kept.Port = current
		t.ports = append(t.ports, kept)
	}
	t.forget(func(p *path) bool {
		lost := slices.Contains(old, p.port)
		if lost && !slices.ContainsFunc(ports, func(current Port) bool { return current.Index == p.port.Index }) {
			t.interrupt(p, now, health.NoCarrier)
		}
		return lost
	})
	if changed {
		t.revision++
		t.out.Changed = true
		for _, port := range t.ports {
			port.greeted = time.Time{}
		}
	}
}

// SetObjection keeps data off every path, in both directions, for the given reason. Up lifts that.
func (t *Table) SetObjection(reason State) { t.objection = reason }

// SetLoaded names the paths that have flows placed on them. Only those are probed fast enough to hold a lease.
func (t *Table) SetLoaded(loaded map[fabric.PathID]bool) {
	for _, p := range t.paths {
		p.loaded = loaded[p.id]
	}
}

// SetLoads gives what each path's probes say of capacity, and reports whether a peer must hear of that soon.
func (t *Table) SetLoads(loads map[fabric.PathID]wire.Load) (news bool) {
	for _, p := range t.paths {
		p.load = loads[p.id]
		news = news || (p.hasLoadToTell() && !p.relayed())
	}
	return news
}

// Heard is what the peer on each path last said of capacity.
func (t *Table) Heard() map[fabric.PathID]wire.Load {
	heard := make(map[fabric.PathID]wire.Load, len(t.paths))
	for _, p := range t.paths {
		heard[p.id] = p.remote.Load
	}
	return heard
}

// Hears reports whether any agent is heard on a port, proven or not.
func (t *Table) Hears(port string) bool {
	return slices.ContainsFunc(t.paths, func(p *path) bool { return p.port.Name == port && !p.relayed() })
}

// Seek greets soon on all ports, because a peer would be useful now.
func (t *Table) Seek(now time.Time) {
	for _, port := range t.ports {
		if now.Sub(port.greeted) > seekInterval {
			port.greeted = time.Time{}
		}
	}
}

// Expect says that a circuit has just been made on a port.
func (t *Table) Expect(now time.Time, name string) {
	delete(t.leaving, name)
	port := t.port(name)
	if port != nil {
		port.hopeful, port.greeted = now, time.Time{}
	}
	for _, p := range t.paths {
		if p.port.Name == name {
			p.leaveUntil, p.probeNow = time.Time{}, true
		}
	}
}

// Leave takes data off a port whose circuit is about to go. If the circuit stays, so that
// its probes still pass after leaveTime, it is used again.
func (t *Table) Leave(now time.Time, name string) {
	t.leaving[name] = true
	for _, p := range t.paths {
		if p.port.Name == name {
			p.leaveUntil = now.Add(leaveTime)
		}
	}
}

// Advance judges every path at the given time, and returns the work that is due.
func (t *Table) Advance(now time.Time) Output {
	t.findCrowds(now)
	t.forget(func(p *path) bool { return !t.judge(p, now) })
	if t.out.Changed {
		t.collectPeers()
	}
	t.out.Next = now.Add(idleInterval)
	for _, name := range slices.Sorted(maps.Keys(t.leaving)) {
		if !slices.ContainsFunc(t.paths, func(p *path) bool { return p.port.Name == name && !t.drained(p, now) }) {
			delete(t.leaving, name)
			t.out.Left = append(t.out.Left, name)
		}
	}
	for _, port := range t.ports {
		t.greet(port, now)
	}
	for _, p := range t.paths {
		t.publish(p, now)
		t.speak(p, now)
	}
	maps.DeleteFunc(t.records, func(_ recordKey, r *record) bool { return now.Sub(r.used) > recordTime })
	out := t.out
	t.out = Output{}
	return out
}

// Address makes a frame of a message to a peer, over the path or route that answered last.
func (t *Table) Address(peer wire.Instance, message wire.Frame) (Frame, bool) {
	var best *path
	for _, p := range t.paths {
		if p.proven() && p.greeting.From == peer && (best == nil || p.prober.answered.After(best.prober.answered)) {
			best = p
		}
	}
	if best == nil {
		return Frame{}, false
	}
	return best.address(message), true
}

// Unsent takes back a frame that this host had no room to send. That says nothing about the path.
func (t *Table) Unsent(frame Frame) {
	if frame.Probe == nil {
		return
	}
	p := t.byID(frame.path)
	if p != nil {
		p.prober.takeBack(frame.Probe.Nonce)
	}
}

// Drained reports whether no data is on its way over any path, in either direction.
func (t *Table) Drained(now time.Time) bool {
	return !slices.ContainsFunc(t.paths, func(p *path) bool {
		return !t.drained(p, now) || (p.answering() && now.Sub(p.carried) < 2*loadedInterval)
	})
}

func (t *Table) drained(p *path, now time.Time) bool {
	sent := t.config.Counters(p.id).SentPackets
	allAccounted := p.lossCounters.settledSent == sent || p.lossCounters.allArrived == sent
	return !p.answering() || (!p.lease.After(now) && allAccounted)
}

func (t *Table) port(name string) *port {
	i := slices.IndexFunc(t.ports, func(p *port) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	return t.ports[i]
}

func (t *Table) forget(gone func(*path) bool) {
	t.paths = slices.DeleteFunc(t.paths, func(p *path) bool {
		if !gone(p) {
			return false
		}
		if p.proven() {
			t.out.Changed = true
			t.out.Leases = append(t.out.Leases, Lease{Path: p.id})
		}
		return true
	})
}

func (t *Table) wakeAt(when time.Time) { t.out.Next = fabric.Earliest(t.out.Next, when) }
