// Package reconcile joins the controller's parts, and steers the switches toward the circuits that are wanted.
// Like them, it does no I/O and reads no clock: feed a Fabric events, then call Advance.
//
//	roster    the agents, and what they report
//	demand    what each pair of hosts wants
//	circuits  the switches, and each circuit's life
//	cabling   who is on which port, and the trials that find out
//	calendar  the bookings
//	faults    bad cables
package reconcile

import (
	"time"

	"lightpath/internal/controller/cabling"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/faults"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
	"lightpath/internal/wire"
)

// Settings describe a fabric.
type Settings struct {
	Policy schedule.Policy
	// MaxBackoff is the longest wait before a pair whose circuits fail gets another.
	MaxBackoff time.Duration
	Switches   []circuits.Config
	// Shared says that another controller may have led before, whose last order can still land.
	Shared bool
}

// Work is what the caller should do.
type Work struct {
	Notices []Notice
	// Jobs go to their switches. Each must be answered through Finished.
	Jobs   []circuits.Job
	Events []outbox.Event
	// Next is when to call Advance if nothing happens before.
	Next time.Time
}

// Notice is a message for the agent on a connection.
type Notice struct {
	Session roster.SessionID
	Message wire.Message
}

// Fabric is all that a controller knows.
type Fabric struct {
	settings  Settings
	scheduler schedule.Scheduler
	out       outbox.Outbox

	roster   *roster.Roster
	demand   *demand.Table
	table    *circuits.Table
	cabling  *cabling.Map
	calendar *calendar.Calendar
	faults   *faults.Finder

	// served saves looking up each circuit's pair. It is by the Index of the first port.
	served []*demand.Pair
	// These are kept for their memory.
	observed []observation
	question question
}

// New returns a fabric that takes the recorded circuits to be its own, if the switches still have them.
// Records of switches or ports that are not in the settings are left alone.
func New(settings Settings, now time.Time, records []record.Record) *Fabric {
	policy := settings.Policy
	f := &Fabric{settings: settings, scheduler: schedule.Scheduler{Policy: policy}, roster: roster.New()}
	f.demand = demand.New(policy, settings.MaxBackoff, f.roster, &f.out)
	f.table = circuits.New(circuits.Settings{
		Switches: settings.Switches,
		BusyRate: policy.BusyRate(),
		Shared:   settings.Shared,
		Failed: func(ends [2]fabric.HostPort, failure health.Warning, now time.Time) {
			f.demand.BackOff(demand.Joining(ends), failure, now)
		},
		Vanished: func(ends [2]fabric.HostPort) { f.faults.Vanished(ends) },
	}, f.roster, &f.out)
	search := cabling.Settings{IdleTimeout: policy.IdleTimeout, MaxBackoff: settings.MaxBackoff}
	f.cabling = cabling.New(search, f.table, f.roster, &f.out, record.Only[record.Cable](records))
	f.calendar = calendar.New(f.table, f.cabling, f.demand, f.roster, &f.out)
	finding := faults.Settings{BusyRate: policy.BusyRate(), MaxBackoff: settings.MaxBackoff}
	f.faults = faults.New(finding, f.table, f.cabling, f.demand, f.roster)
	f.served = make([]*demand.Pair, len(f.table.Ports))
	f.question.places = make([]int, len(f.table.Ports))

	f.Commit(record.Change{Put: records}, "")
	f.table.Inherit(now, record.Only[record.Circuit](records))
	f.out.Events = nil
	return f
}

// Connected takes a new connection of an agent.
func (f *Fabric) Connected(id roster.SessionID, hello wire.Hello, address string) {
	f.roster.Connect(id, hello, address)
}

// Disconnected takes the end of a connection.
func (f *Fabric) Disconnected(id roster.SessionID) {
	f.roster.Disconnect(id)
	f.demand.Forget(id)
}

// Heard takes a message from an agent. It says whether that is worth an Advance before the next is due.
func (f *Fabric) Heard(id roster.SessionID, message wire.Message) (urgent bool) {
	s := f.roster.Session(id)
	if s == nil {
		return false
	}
	if message.Report != nil {
		changed := f.roster.SetReport(s, *message.Report)
		urgent = f.demand.TakeReport(s) || changed
	}
	if message.Stations != nil {
		// Demand for them is resolved with the next report, which a flow soon causes.
		f.roster.SetStations(s, message.Stations.List)
	}
	if message.Left != nil {
		f.table.Left(fabric.HostPort{Host: s.Name, Port: message.Left.Port})
		return true
	}
	return urgent
}

// Finished takes the outcome of a switch's job.
func (f *Fabric) Finished(now time.Time, name string, outcome circuits.Outcome) {
	f.table.Finished(now, name, outcome)
}

// Advance brings everything up to the given time, and returns the work that is due.
// Bookings have the first pick of the ports, then demand, then trials, and last the watches on bad cables.
func (f *Fabric) Advance(now time.Time) Work {
	f.demand.Recount(now)
	f.observe(now)
	f.faults.Review(now)
	f.calendar.Advance(now)
	f.decide(now)
	f.cabling.Advance(now, f.faults.EndWatches)
	f.faults.KeepWatch(now)
	jobs := f.table.Advance(now)

	busy := len(f.table.Circuits)+len(f.demand.Hot()) > 0
	if busy || !f.calendar.Empty() || f.cabling.Seeking() || !f.faults.Empty() {
		f.out.WakeAt(now.Add(outbox.Tick))
	} else if !f.demand.Empty() {
		f.out.WakeAt(now.Add(demand.SweepInterval))
	}
	work := Work{Notices: f.address(f.out.Notices), Jobs: jobs, Events: f.out.Events, Next: f.out.Next}
	f.out = outbox.Outbox{}
	return work
}

// address drops the notices for hosts that are not connected.
func (f *Fabric) address(notices []outbox.Notice) (addressed []Notice) {
	for _, notice := range notices {
		s := f.roster.Named(notice.End.Host)
		if s == nil {
			continue
		}
		port := &wire.PortNotice{Port: notice.End.Port}
		message := wire.Message{Expect: port}
		if notice.Leave {
			message = wire.Message{Leave: port}
		}
		addressed = append(addressed, Notice{s.ID, message})
	}
	return addressed
}

// pairOf returns the hosts that a circuit joins, and keeps their pair hot.
func (f *Fabric) pairOf(c *circuits.Circuit) *demand.Pair {
	key := demand.Joining(c.Ends())
	p := f.served[c.Ports[0].Index]
	if p == nil || !p.Hot() || p.Key != key {
		p = f.demand.Pair(key)
		f.served[c.Ports[0].Index] = p
	}
	return p
}
