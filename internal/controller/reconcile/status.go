package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/faults"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// HostStatus describes a host that is connected or in the config.
type HostStatus struct {
	Name      string         `json:"name"`
	Connected bool           `json:"connected"`
	NoAgent   bool           `json:"no_agent"`
	Address   string         `json:"address"`
	Prefixes  []netip.Prefix `json:"prefixes"`
	Ports     []string       `json:"ports"`
	Demand    fabric.Rate    `json:"demand_bps"`
}

// SwitchStatus describes a switch. SetUp is zero until it has been measured.
type SwitchStatus struct {
	Name      string  `json:"name"`
	Reachable bool    `json:"reachable"`
	Ports     int     `json:"port_count"`
	SetUp     float64 `json:"setup_s"`
	Orders    uint64  `json:"orders" doc:"Circuits ordered since this controller began to lead."`
	Failures  uint64  `json:"failures"`
}

// CircuitStatus describes a connection on a switch. An end is empty if its port is not in the config.
type CircuitStatus struct {
	Switch string         `json:"switch"`
	Ports  [2]int         `json:"ports"`
	Ends   [2]string      `json:"ends"`
	State  circuits.State `json:"state"`
	Rate   fabric.Rate    `json:"rate_bps"`
	Age    float64        `json:"age_s"`
	Idle   float64        `json:"idle_s"`
	Speed  fabric.Rate    `json:"speed_bps" doc:"That of its slower port, or zero if it is unknown."`
	Why    string         `json:"why" doc:"The reason for it, or for its end once that is decided."`
	Lost   bool           `json:"lost,omitempty" doc:"It was proven, and is not now."`
	// Booking is the number of the one that holds it, if any does.
	Booking int           `json:"booking,omitempty"`
	Recent  []fabric.Rate `json:"recent_bps,omitempty" doc:"In the overview: the last 60 seconds' rates."`
	// Light is there while the path is not proven, if the switch has meters.
	Light []driver.Light `json:"light,omitempty"`
}

// CableStatus says what is on a switch port.
type CableStatus struct {
	Switch string `json:"switch"`
	Port   int    `json:"port"`
	Label  string `json:"label" doc:"The port as the config writes it."`
	End    string `json:"end"`
	Source string `json:"source" enum:"written,found,guessed,unknown"`
	// Found is what trials showed instead of what is written.
	Found   string `json:"found,omitempty"`
	NoAgent bool   `json:"no_agent"`
	Unfit   string `json:"unfit,omitempty" enum:"disabled,failed" doc:"What the switch says of its port."`

	Fault  faults.Verdict `json:"fault,omitempty" enum:"suspect,bad" doc:"A suspect cable is one of two that may be bad."`
	Remedy string         `json:"remedy,omitempty" doc:"What to do about the fault."`
}

// Hosts lists the hosts by name.
func (f *Fabric) Hosts() []HostStatus {
	names := slices.AppendSeq(f.roster.Names(), maps.Keys(f.cabling.Hosts()))
	slices.Sort(names)
	list := []HostStatus{}
	for _, name := range slices.Compact(names) {
		list = append(list, f.describeHost(name))
	}
	return list
}

func (f *Fabric) describeHost(name string) HostStatus {
	status := HostStatus{Name: name, Prefixes: []netip.Prefix{}, Ports: []string{}}
	status.NoAgent = slices.ContainsFunc(f.cabling.Hosts()[name], func(p *circuits.Port) bool { return p.NoAgent })
	s := f.roster.Named(name)
	if s == nil {
		return status
	}
	status.Connected = true
	status.Address = s.Address
	for _, primary := range s.Report.Primaries {
		status.Prefixes = append(status.Prefixes, primary.Prefixes...)
	}
	for _, port := range s.Report.Ports {
		status.Ports = append(status.Ports, port.Name)
	}
	for _, demand := range s.Report.Demand {
		status.Demand += demand.Rate
	}
	return status
}

// Switches lists the switches in the order of the config.
func (f *Fabric) Switches() []SwitchStatus {
	list := []SwitchStatus{}
	for _, sw := range f.table.Switches {
		list = append(list, SwitchStatus{
			Name:      sw.Name,
			Reachable: sw.Reachable(),
			Ports:     len(sw.Ports),
			SetUp:     sw.SetUp().Seconds(),
			Orders:    sw.Orders,
			Failures:  sw.Failures,
		})
	}
	return list
}

// Circuits lists our circuits and the foreign ones.
func (f *Fabric) Circuits(now time.Time) []CircuitStatus {
	list := []CircuitStatus{}
	for _, c := range f.table.Circuits {
		list = append(list, f.describeCircuit(c, now))
	}
	for _, sw := range f.table.Switches {
		for _, connection := range sw.Foreign() {
			list = append(list, f.describeConnection(sw, connection))
		}
	}
	slices.SortFunc(list, func(x, y CircuitStatus) int {
		return cmp.Or(cmp.Compare(x.Switch, y.Switch), x.Ports[0]-y.Ports[0])
	})
	return list
}

// CircuitsWithHistory adds to Circuits what each has lately carried.
func (f *Fabric) CircuitsWithHistory(now time.Time) []CircuitStatus {
	list := f.Circuits(now)
	for i, status := range list {
		if status.State != circuits.Foreign {
			list[i].Recent = slices.Clone(f.table.Port(status.Switch, status.Ports[0]).Circuit.Recent)
		}
	}
	return list
}

// describeConnection says what is known of any, whoever made it.
func (f *Fabric) describeConnection(sw *circuits.Switch, ports fabric.Circuit) CircuitStatus {
	var ends [2]fabric.HostPort
	for i, p := range []*circuits.Port{sw.Port(ports.A), sw.Port(ports.B)} {
		if p != nil {
			ends[i] = p.End
		}
	}
	link := f.roster.Link(ends)
	return CircuitStatus{
		Switch: sw.Name,
		Ports:  [2]int{ports.A, ports.B},
		Ends:   [2]string{ends[0].String(), ends[1].String()},
		State:  circuits.Foreign,
		Rate:   link.Moved + link.Other,
		Speed:  link.Speed,
		Why:    "someone else made it",
	}
}

func (f *Fabric) describeCircuit(c *circuits.Circuit, now time.Time) CircuitStatus {
	status := f.describeConnection(c.Switch, c.Circuit)
	status.State = c.State()
	status.Rate = c.Rate
	status.Age = now.Sub(c.Ordered).Seconds()
	status.Idle = c.Idle(now).Seconds()
	status.Lost = c.Lost()
	status.Light = c.Light
	if c.Booking() != nil {
		status.Booking = c.Booking().ID
	}
	why := c.Why()
	if c.Lost() {
		why = fmt.Sprintf("probes have not passed for %.0f s", now.Sub(c.Since).Seconds())
		why = cmp.Or(circuits.DescribeUnfit(c.Ports[:]...), why)
	}
	status.Why = cmp.Or(c.Dismissed, why)
	return status
}

// Cabling lists the ports of all switches.
func (f *Fabric) Cabling() []CableStatus {
	list := []CableStatus{}
	for _, p := range f.table.Ports {
		status := CableStatus{
			Switch:  p.Switch.Name,
			Port:    p.Number,
			Label:   p.Label,
			End:     p.End.String(),
			NoAgent: p.NoAgent,
			Unfit:   p.Unfit,
		}
		status.Fault, status.Remedy = f.faults.Judge(p.End)
		believed, guess := f.cabling.Believed(p)
		if believed != p.End {
			status.Found = believed.String()
		}
		switch {
		case p.IsWritten():
			status.Source = "written"
		case p.End == circuits.Nobody:
			status.Source = "unknown"
		case guess:
			status.Source = "guessed"
		default:
			status.Source = "found"
		}
		list = append(list, status)
	}
	return list
}

// Bookings lists those that have not ended, by number.
func (f *Fabric) Bookings(now time.Time) []calendar.BookingStatus { return f.calendar.List(now) }

// Posted lists the demand that has been posted, by name.
func (f *Fabric) Posted() []record.Demand { return f.demand.Posted() }

// Warnings lists what is wrong, in no order.
func (f *Fabric) Warnings(now time.Time) []health.Warning {
	return slices.Concat(
		f.roster.Warnings(), f.table.Warnings(), f.cabling.Warnings(), f.calendar.Warnings(now), f.faults.Warnings())
}

// Unchecked lists what may be wrong although there is no warning of it yet.
func (f *Fabric) Unchecked(now time.Time) (unchecked []string) {
	for _, sw := range f.table.Switches {
		unproven := func(p *circuits.Port) bool {
			return p.Circuit != nil && !p.Circuit.IsTrial() && p.Circuit.Standing() && p.Circuit.State() != circuits.Up
		}
		switch {
		case sw.Err == nil && !sw.Usable(now):
			unchecked = append(unchecked, "the switch "+sw.Name+", which has yet to answer")
		case f.cabling.Searching(sw):
			unchecked = append(unchecked, "the cabling of "+sw.Name+", which trials are finding")
		case slices.ContainsFunc(sw.Ports, unproven):
			unchecked = append(unchecked, "the circuits on "+sw.Name+" that are not up yet")
		}
	}
	return unchecked
}
