package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
)

// Foreign is the state of a connection that the controller did not make, and so never touches.
const Foreign State = "foreign"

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
	Switch string      `json:"switch"`
	Ports  [2]int      `json:"ports"`
	Ends   [2]string   `json:"ends"`
	State  State       `json:"state"`
	Rate   fabric.Rate `json:"rate_bps"`
	Age    float64     `json:"age_s"`
	Idle   float64     `json:"idle_s"`
	Speed  fabric.Rate `json:"speed_bps" doc:"That of its slower port, or zero if it is unknown."`
	Why    string      `json:"why" doc:"The reason for it, or for its end once that is decided."`
	Lost   bool        `json:"lost,omitempty" doc:"It was proven, and is not now."`
	// Booking is the number of the one that holds it, if any does.
	Booking int           `json:"booking,omitempty"`
	Recent  []fabric.Rate `json:"recent_bps,omitempty" doc:"Its rate in each of the last 60 seconds. Only the overview has it."`
	// Light is there while the path is not proven, if the switch has meters.
	Light []driver.Light `json:"light,omitempty"`
}

// DemandStatus says what a host sends to an address, and why that has or lacks a circuit.
type DemandStatus struct {
	Host   string      `json:"host"`
	Dst    netip.Addr  `json:"dst"`
	Peer   string      `json:"peer"`
	Rate   fabric.Rate `json:"rate_bps"`
	Bytes  uint64      `json:"sent_bytes"`
	Age    float64     `json:"age_s"`
	Posted string      `json:"posted,omitempty" doc:"The name of demand that was posted, which has no dst."`
	Reason Reason      `json:"reason"`
	Why    string      `json:"why"`
}

// Hosts lists the hosts by name.
func (f *Fabric) Hosts() []HostStatus {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.hosts.byName)), maps.Keys(f.cabling.byHost))
	slices.Sort(names)
	list := []HostStatus{}
	for _, name := range slices.Compact(names) {
		status := HostStatus{Name: name, Prefixes: []netip.Prefix{}, Ports: []string{}}
		for _, p := range f.cabling.byHost[name] {
			status.NoAgent = status.NoAgent || p.NoAgent
		}
		if s := f.hosts.byName[name]; s != nil {
			status.Connected, status.Address = true, s.address
			for _, primary := range s.report.Primaries {
				status.Prefixes = append(status.Prefixes, primary.Prefixes...)
			}
			for _, port := range s.report.Ports {
				status.Ports = append(status.Ports, port.Name)
			}
			for _, demand := range s.report.Demand {
				status.Demand += demand.Rate
			}
		}
		list = append(list, status)
	}
	return list
}

// Switches lists the switches in the order of the config.
func (f *Fabric) Switches() []SwitchStatus {
	list := []SwitchStatus{}
	for _, sw := range f.switches {
		list = append(list, SwitchStatus{sw.Name, sw.reachable(), len(sw.Ports), sw.setUp().Seconds(), sw.orders, sw.failures})
	}
	return list
}

// Circuits lists our circuits and the foreign ones.
func (f *Fabric) Circuits(now time.Time) []CircuitStatus {
	list := []CircuitStatus{}
	for _, c := range f.circuits {
		status := f.describe(c.sw, c.Circuit, c.state)
		status.Rate, status.Age, status.Idle = c.rate, now.Sub(c.ordered).Seconds(), c.idle(now).Seconds()
		why := c.why
		if b := c.booking(); b != nil {
			status.Booking, why = b.ID, bookedBy(b)
		}
		if status.Lost = c.state == Proving && !c.proven.IsZero(); status.Lost {
			why = fmt.Sprintf("probes have not passed for %.0f s", now.Sub(c.since).Seconds())
		}
		status.Light, status.Why = c.light, cmp.Or(c.dismissed, why)
		list = append(list, status)
	}
	for _, sw := range f.switches {
		for _, connection := range sw.table {
			if sw.isForeign(connection) {
				list = append(list, f.describe(sw, connection.Circuit, Foreign))
			}
		}
	}
	slices.SortFunc(list, func(x, y CircuitStatus) int { return cmp.Or(cmp.Compare(x.Switch, y.Switch), x.Ports[0]-y.Ports[0]) })
	return list
}

// CircuitsWithHistory adds to Circuits what each has lately carried.
func (f *Fabric) CircuitsWithHistory(now time.Time) []CircuitStatus {
	list := f.Circuits(now)
	for i, status := range list {
		if status.State != Foreign {
			list[i].Recent = slices.Clone(f.portAt(status.Switch, status.Ports[0]).circuit.recent)
		}
	}
	return list
}

func (f *Fabric) describe(sw *switchState, ports fabric.Circuit, state State) CircuitStatus {
	var ends [2]fabric.HostPort
	for i, p := range []*port{sw.byNumber[ports.A], sw.byNumber[ports.B]} {
		if p != nil {
			ends[i] = p.end
		}
	}
	said := f.testimony(ends)
	return CircuitStatus{
		Switch: sw.Name, Ports: [2]int{ports.A, ports.B}, Ends: [2]string{ends[0].String(), ends[1].String()}, State: state,
		Rate: said.rate + said.other, Speed: said.speed, Why: "someone else made it",
	}
}

// Demand lists what all hosts report, fastest first.
func (f *Fabric) Demand(now time.Time) []DemandStatus {
	list := []DemandStatus{}
	for _, name := range slices.Sorted(maps.Keys(f.hosts.byName)) {
		s := f.hosts.byName[name]
		if s == nil {
			continue
		}
		for _, demand := range s.report.Demand {
			status := DemandStatus{Host: name, Dst: demand.Dst, Rate: demand.Rate, Bytes: demand.Bytes, Age: demand.Age}
			status.Peer, status.Reason = f.destination(name, demand)
			if status.Why = obstacles[status.Reason]; status.Reason == "" {
				status.Reason, status.Why = f.explain(pairOf(name, status.Peer), now)
			}
			list = append(list, status)
		}
	}
	for _, posted := range f.Posted() {
		status := DemandStatus{Host: posted.Hosts[0], Peer: posted.Hosts[1], Rate: posted.Rate, Posted: posted.Name}
		status.Reason, status.Why = f.explain(pairOf(status.Host, status.Peer), now)
		list = append(list, status)
	}
	slices.SortStableFunc(list, func(x, y DemandStatus) int { return cmp.Compare(y.Rate, x.Rate) })
	return list
}

var obstacles = map[Reason]string{
	UnknownDestination:             "no connected host owns the destination",
	Reason(health.AddressConflict): "more than one host claims the destination",
	Reason(health.BehindRouter):    "its next hop is not the peer; see the agent's --routed",
}

func (f *Fabric) explain(key pairKey, now time.Time) (Reason, string) {
	for _, p := range f.cabling.byHost[key[0]] {
		if c := cmp.Or(p.queued, p.circuit); c == nil || c.trial || c.pair() != key {
			continue
		} else if c.state == Up {
			return OnCircuit, fmt.Sprintf("on circuit %v of %s", c.Circuit, c.sw.Name)
		} else if c.standing() {
			return Connecting, fmt.Sprintf("circuit %v of %s is %s", c.Circuit, c.sw.Name, c.state)
		}
	}
	p := f.pairs[key]
	switch {
	case p != nil && p.served > 0:
		return OnOtherPath, "on a path that the controller did not make"
	case p == nil || !f.earns(p, p.seen()+p.posted):
		return BelowMinRate, "the pair sends less than " + f.settings.Policy.MinRate.String()
	case now.Before(p.retry):
		return Reason(p.failure.Code), "the last circuit failed; next try in " + fabric.FormatSeconds(p.retry.Sub(now).Seconds())
	}
	reason, why := NoCommonSwitch, "no switch is known to have a port of both"
	for _, a := range f.cabling.byHost[key[0]] {
		for _, b := range f.cabling.byHost[key[1]] {
			if a.sw == b.sw && reason != WaitingForPort {
				reason, why = f.obstacle(p, a, b, now)
			}
		}
	}
	return reason, why
}

func (f *Fabric) obstacle(p *pair, a, b *port, now time.Time) (Reason, string) {
	switch sw, booked := a.sw, cmp.Or(a.booked, b.booked); {
	case !sw.usable(now):
		return Reason(health.SwitchUnreachable), sw.Name + " is out of reach"
	case booked != nil:
		return PortBooked, fmt.Sprintf("booking %d holds a port", booked.ID)
	case a.foreign || b.foreign:
		return PortUnavailable, "waiting for a port that someone else has connected"
	case f.underInquiry(a) || f.underInquiry(b):
		return PortUnavailable, "trials are checking the cabling"
	case !f.open(a) || !f.open(b):
		return PortUnavailable, fmt.Sprintf("one of the hosts has no usable port; run `lightpath doctor` on %s and %s", a.end.Host, b.end.Host)
	case !schedule.Outlasts(p.lasts(), sw.setUp()):
		return TooBrief, fmt.Sprintf("%s takes %s to set a circuit up, and the demand has not lasted as long", sw.Name, fabric.FormatSeconds(sw.setUp().Seconds()))
	case p.seen()+p.posted < f.settings.Policy.MinRate:
		return WaitingForPort, "waiting for a port that is in another circuit"
	default:
		left := max(0, f.settings.Policy.WaitLimit(sw.setUp())-p.Waited())
		return WaitingForPort, fmt.Sprintf("waiting for a port that is in another circuit, for at most %.0f s more", left.Seconds())
	}
}

// Warnings lists what is wrong.
func (f *Fabric) Warnings(now time.Time) []health.Warning {
	warnings := slices.Concat(f.cablingWarnings(), f.searchWarnings(), f.bookingWarnings(now))
	warn := func(code health.Code, about health.About) { warnings = append(warnings, code.Warn(about)) }
	for _, sw := range f.switches {
		if sw.err != nil {
			warn(health.SwitchUnreachable, health.About{Peer: sw.Name, Detail: sw.err.Error()})
		}
		if sw.storeErr != nil {
			warn(health.StoreFailed, health.About{Detail: sw.storeErr.Error()})
		}
		for _, p := range sw.ports {
			end := p.Written
			s, present := f.hosts.byName[end.Host]
			if _, known := f.hosts.port(end); !p.written() || p.NoAgent {
				continue
			} else if !present {
				warn(health.HostAbsent, health.About{Peer: end.Host})
			} else if !known && s != nil && len(s.report.Ports) > 0 {
				warn(health.UnknownPort, health.About{Peer: end.Host, Interface: end.Port})
			}
		}
	}
	for name, s := range f.hosts.byName {
		if s == nil {
			warn(health.NameConflict, health.About{Peer: name})
		}
	}
	for prefix, claims := range f.hosts.claims.All() {
		if len(claims) > 1 {
			var names []string
			for _, claim := range claims {
				names = append(names, claim.host)
			}
			slices.Sort(names)
			warn(health.AddressConflict, health.About{Peer: strings.Join(names, " and "), Detail: fabric.FormatPrefix(prefix)})
		}
	}
	for _, t := range f.faults {
		warnings = append(warnings, f.faultWarning(t))
	}
	for _, p := range f.pairs {
		if f.showsFailure(p) {
			warnings = append(warnings, p.failure)
		}
	}
	return warnings
}
