// Package reconcile is the controller's mind: it maps demand to hosts, asks the scheduler which circuits are wanted,
// and steers each switch toward them. It does no I/O and reads no clock: feed a Fabric events, then call Advance.
package reconcile

import (
	"slices"
	"time"

	"lightpath/internal/controller/record"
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
	// Shared says that another controller may have led before, whose last order can still land.
	Shared bool
}

// Switch is a switch and the ports that the controller may use.
type Switch struct {
	Name  string
	Ports map[int]Plug
	// LinkUpTimeout is how long a circuit may go without a proven path.
	LinkUpTimeout time.Duration
	// PollInterval is how soon a change by hand, or a restart of the switch, is noticed.
	PollInterval time.Duration
	// NoTrials forbids circuits that only serve to find the cabling.
	NoTrials bool
}

// Plug is what the config says of a switch port.
type Plug struct {
	// Label is how the config writes its number.
	Label string
	// Written is empty if trials are to find it.
	Written fabric.HostPort
	NoAgent bool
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

// Event is a change, with its reason or its author.
type Event struct {
	Kind   string   `json:"kind" doc:"circuit, booking, demand, cabling, agent, leader or warning"`
	What   string   `json:"what"`
	Switch string   `json:"switch,omitempty"`
	Ports  []int    `json:"ports,omitempty"`
	Ends   []string `json:"ends,omitempty"`
	Reason string   `json:"reason,omitempty"`
	Author string   `json:"author,omitempty"`
}

// Fabric is all that a controller knows.
type Fabric struct {
	settings  Settings
	scheduler schedule.Scheduler
	// These are kept for their memory.
	spareWants []want
	question   question
	switches   []*switchState
	circuits   []*circuit
	hosts      hosts
	cabling    cabling
	search     search
	faults     []*fault
	pairs      map[pairKey]*pair
	hot        []*pair
	// swept is when the other pairs were last looked at.
	swept time.Time
	// bookings are in order of number.
	bookings    []record.Booking
	lastBooking int
	posted      map[string]record.Demand
	work        Work
}

// New returns a fabric that takes the recorded circuits to be its own, if the switches still have them.
// Records of switches or ports that are not in the settings are left alone.
func New(settings Settings, now time.Time, records []record.Record) *Fabric {
	f := &Fabric{
		settings: settings, scheduler: schedule.Scheduler{Policy: settings.Policy},
		hosts: newHosts(), search: newSearch(), pairs: map[pairKey]*pair{}, posted: map[string]record.Demand{},
	}
	for _, config := range settings.Switches {
		f.switches = append(f.switches, newSwitch(config))
	}
	var circuits []record.Circuit
	for _, stored := range records {
		if c, isCircuit := stored.(record.Circuit); isCircuit {
			circuits = append(circuits, c)
		} else if cable, isCable := stored.(record.Cable); isCable {
			f.recall(cable)
		}
	}
	f.indexCabling()
	f.Commit(record.Change{Put: records}, "")
	slices.SortStableFunc(circuits, func(x, y record.Circuit) int { return y.Ordered.Compare(x.Ordered) })
	for _, c := range circuits {
		f.inherit(now, c)
	}
	f.work.Events = nil
	return f
}

// Advance brings everything up to the given time, and returns the work that is due.
func (f *Fabric) Advance(now time.Time) Work {
	f.tallyDemand(now)
	f.observe(now)
	f.reviewFaults(now)
	f.holdBookings(now)
	f.decide(now)
	f.advanceSearch(now)
	f.keepWatch(now)
	for _, c := range f.circuits {
		f.retire(c, now)
	}
	for _, sw := range f.switches {
		f.dispatch(sw, now)
	}
	if len(f.circuits)+len(f.hot)+len(f.bookings)+len(f.search.sought)+len(f.faults) > 0 {
		f.wakeAt(now.Add(tick))
	} else if len(f.pairs) > 0 {
		f.wakeAt(now.Add(sweepInterval))
	}
	work := f.work
	f.work = Work{}
	return work
}

// tick is the resolution of the idle, drain and back-off timers.
const tick = 50 * time.Millisecond

func (f *Fabric) wakeAt(when time.Time) { f.work.Next = fabric.Earliest(f.work.Next, when) }

func (f *Fabric) switchNamed(name string) *switchState {
	if i := slices.IndexFunc(f.switches, func(sw *switchState) bool { return sw.Name == name }); i >= 0 {
		return f.switches[i]
	}
	return nil
}

func (f *Fabric) notify(end fabric.HostPort, message func(*wire.PortNotice) wire.Message) {
	if s := f.hosts.byName[end.Host]; s != nil {
		f.work.Notices = append(f.work.Notices, Notice{s.id, message(&wire.PortNotice{Port: end.Port})})
	}
}

func expect(port *wire.PortNotice) wire.Message { return wire.Message{Expect: port} }
func leave(port *wire.PortNotice) wire.Message  { return wire.Message{Leave: port} }
