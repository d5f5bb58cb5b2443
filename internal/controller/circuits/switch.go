package circuits

import (
	"maps"
	"slices"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

const setUpSamples = 5

// Nobody is the end of a port whose host is not known.
var Nobody fabric.HostPort

// Config is a switch and the ports that the controller may use.
type Config struct {
	Name  string
	Plugs map[int]Plug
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

// IsWritten says that the config names its host.
func (p Plug) IsWritten() bool { return p.Written != Nobody }

// Port is a switch port that the controller may use.
type Port struct {
	Plug
	Switch *Switch
	Number int
	// Index is its place among the ports of all switches, by which other packages keep what they know of it.
	Index int

	// End is the host's port that is plugged into it. Package cabling sets it.
	End fabric.HostPort
	// Booked is the booking that holds it now. Package calendar sets it.
	Booked *record.Booking

	// Queued gets the port when Circuit has gone.
	Circuit, Queued *Circuit
	// Foreign says that someone else has connected it.
	Foreign bool
	// Unfit is "disabled" or "failed" if the switch says so.
	Unfit string
}

// Empty says that it has no circuit of ours, and waits for none.
func (p *Port) Empty() bool { return p.Circuit == nil && p.Queued == nil }

// Switch is one that the controller drives.
type Switch struct {
	Config
	// Index is its place in the config.
	Index int
	// Ports are in order of number.
	Ports []*Port
	// Err is why its last job failed, if it did.
	Err error
	// Orders counts the circuits that were ordered, and Failures those that did not work.
	Orders, Failures uint64

	byNumber map[int]*Port
	queue    []*Circuit
	// job is the one that it is doing, since asked.
	job   *Job
	asked time.Time
	// table is what it had at listed.
	table  []driver.Connection
	listed time.Time
	// answering is since when listings have succeeded, and zero if the last did not.
	answering time.Time
	// unstored says that the last change to its records failed.
	unstored bool
	// forget are records that wait for the next write, since forgot.
	forget []fabric.Circuit
	forgot time.Time
	// strays are recorded and not on the switch. Their ports are free, and they are adopted if they turn up.
	strays map[fabric.Circuit]time.Time

	setUps     []time.Duration
	savedSetUp time.Duration
}

func (t *Table) addSwitch(config Config) {
	sw := &Switch{
		Config:   config,
		Index:    len(t.Switches),
		byNumber: map[int]*Port{},
		strays:   map[fabric.Circuit]time.Time{},
	}
	for _, number := range slices.Sorted(maps.Keys(config.Plugs)) {
		p := &Port{Plug: config.Plugs[number], Switch: sw, Number: number, Index: len(t.Ports)}
		sw.Ports = append(sw.Ports, p)
		sw.byNumber[number] = p
		t.Ports = append(t.Ports, p)
	}
	t.Switches = append(t.Switches, sw)
}

// Port returns nil for one that is not in the config.
func (sw *Switch) Port(number int) *Port { return sw.byNumber[number] }

// Subject stands for the switch in a warning. No host or port can have that name.
func (sw *Switch) Subject() string { return "switch " + sw.Name }

// Reachable says that its last listing succeeded.
func (sw *Switch) Reachable() bool { return !sw.answering.IsZero() }

// Usable says that it answers, and is not long overdue with a job.
func (sw *Switch) Usable(now time.Time) bool {
	return sw.Reachable() && (sw.job == nil || now.Sub(sw.asked) < max(time.Second, 2*sw.SetUp()))
}

// Idle says that it answers, and that no order waits for it.
func (sw *Switch) Idle() bool { return sw.Reachable() && sw.job == nil && len(sw.queue) == 0 }

// Queue returns a copy of the circuits that wait for it.
func (sw *Switch) Queue() []*Circuit { return slices.Clone(sw.queue) }

// PollNow makes its next listing due.
func (sw *Switch) PollNow() { sw.listed = time.Time{} }

// NoteSetUp takes the time from an order to a proven path.
func (sw *Switch) NoteSetUp(took time.Duration) {
	sw.setUps = append(sw.setUps[max(0, len(sw.setUps)-setUpSamples+1):], took)
}

// SetUp is the median of the last few, since one slow proof may be the hosts' doing. It is zero before the first.
func (sw *Switch) SetUp() time.Duration {
	if len(sw.setUps) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(sw.setUps))[(len(sw.setUps)-1)/2]
}

// ClearTime is how long it takes to get a port out of one circuit and into the next.
func (sw *Switch) ClearTime() time.Duration { return DrainTime + 2*sw.SetUp() }

// Foreign lists the connections that someone else has made.
func (sw *Switch) Foreign() (connections []fabric.Circuit) {
	for _, connection := range sw.table {
		p := sw.byNumber[connection.A]
		if connection.Foreign || p == nil || p.Circuit == nil || p.Circuit.Circuit != connection.Circuit {
			connections = append(connections, connection.Circuit)
		}
	}
	return connections
}

func (sw *Switch) markForeign() {
	for _, p := range sw.Ports {
		p.Foreign = false
	}
	for _, connection := range sw.Foreign() {
		for _, p := range []*Port{sw.byNumber[connection.A], sw.byNumber[connection.B]} {
			if p != nil {
				p.Foreign = true
			}
		}
	}
}
