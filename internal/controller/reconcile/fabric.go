// Package reconcile is the controller's mind: it maps demand to hosts, asks the scheduler which circuits are wanted,
// and steers each switch toward them. It does no I/O and reads no clock: feed a Fabric events, then call Advance.
package reconcile

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

// Settings describe a fabric.
type Settings struct {
	Policy schedule.Policy
	// MaxBackoff is the longest wait before a pair whose circuits fail gets another.
	MaxBackoff time.Duration
	Switches   []Switch
}

// Switch is a switch and the ports that the controller may use.
type Switch struct {
	Name  string
	Ports map[int]fabric.HostPort
	// LinkUpTimeout is how long a circuit may go without a proven path.
	LinkUpTimeout time.Duration
	// PollInterval is how soon a change by hand, or a restart of the switch, is noticed.
	PollInterval time.Duration
}

// Work is what the caller should do.
type Work struct {
	Notices []Notice
	// Jobs go to their switches. Each must be answered through Finished.
	Jobs   []Job
	Events []Event
	// Next is when to call Advance if nothing happens before.
	Next time.Time
}

// Notice is a message for the agent on a connection.
type Notice struct {
	Session SessionID
	Message wire.Message
}

// Event is a change to a circuit, for the log.
type Event struct {
	Circuit schedule.Circuit
	Ends    [2]fabric.HostPort
	What    string
}

// Fabric is all that a controller knows.
type Fabric struct {
	settings Settings
	switches []*switchState
	circuits []*circuit
	hosts    hosts
	pairs    map[schedule.Pair]*pairState
	work     Work
}

// New returns a fabric that takes the recorded circuits to be its own, if the switches still have them.
// Records of switches or ports that are not in the settings are left alone.
func New(settings Settings, recorded map[schedule.Circuit]time.Time) *Fabric {
	f := &Fabric{settings: settings, hosts: newHosts(), pairs: map[schedule.Pair]*pairState{}}
	for _, config := range settings.Switches {
		sw := &switchState{Switch: config}
		f.switches = append(f.switches, sw)
		for record, ordered := range recorded {
			_, hasA := config.Ports[record.A]
			if _, hasB := config.Ports[record.B]; record.Switch == config.Name && hasA && hasB {
				f.circuits = append(f.circuits, &circuit{Circuit: record, sw: sw, state: Unconfirmed, ordered: ordered})
			}
		}
	}
	slices.SortStableFunc(f.circuits, func(x, y *circuit) int { return x.A - y.A })
	return f
}

// Advance brings everything up to the given time, and returns the work that is due.
func (f *Fabric) Advance(now time.Time) Work {
	f.tallyDemand(now)
	for _, c := range f.circuits {
		f.observe(c, now)
	}
	wanted := map[schedule.Circuit]bool{}
	order := f.settings.Policy.Wanted(f.scheduleInput(now))
	for _, c := range order {
		wanted[c] = true
	}
	for _, c := range f.circuits {
		f.retire(c, now, wanted[c.Circuit])
	}
	for _, sw := range f.switches {
		f.dispatch(sw, now, order)
	}
	if len(f.circuits)+len(f.pairs) > 0 {
		f.wakeAt(now.Add(tick))
	}
	work := f.work
	f.work = Work{}
	return work
}

// tick is the resolution of the idle, drain and back-off timers.
const tick = 50 * time.Millisecond

func (f *Fabric) wakeAt(when time.Time) { f.work.Next = fabric.Earliest(f.work.Next, when) }

func (f *Fabric) scheduleInput(now time.Time) schedule.Input {
	in := schedule.Input{Ports: map[string][]schedule.Port{}}
	connected := map[schedule.Pair]bool{}
	for _, c := range f.circuits {
		if c.standing() {
			connected[c.pair()] = true
			in.Standing = append(in.Standing, schedule.Standing{Circuit: c.Circuit, Idle: c.idle(now), SetUp: c.sw.setUp()})
		}
	}
	for pair, state := range f.pairs {
		if connected[pair] || state.served || state.rate < f.settings.Policy.MinRate || now.Before(state.retry) {
			state.waiting = time.Time{}
			continue
		}
		if state.waiting.IsZero() {
			state.waiting = now
		}
		in.Demand = append(in.Demand, schedule.Demand{Pair: pair, Rate: state.rate, Waited: now.Sub(state.waiting)})
	}
	if len(in.Demand) == 0 {
		return in
	}
	for _, sw := range f.switches {
		foreign := f.foreignPorts(sw)
		for _, number := range slices.Sorted(maps.Keys(sw.Ports)) {
			if end := sw.Ports[number]; sw.reachable() && !foreign[number] && f.hosts.canUse(end) {
				in.Ports[end.Host] = append(in.Ports[end.Host], schedule.Port{Switch: sw.Name, Number: number})
			}
		}
	}
	return in
}
