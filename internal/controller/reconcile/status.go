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
	Reason Reason      `json:"reason"`
	Why    string      `json:"why"`
}

// Hosts lists the hosts by name.
func (f *Fabric) Hosts() []HostStatus {
	names := slices.Collect(maps.Keys(f.hosts.byName))
	for _, sw := range f.switches {
		for _, end := range sw.Ports {
			names = append(names, end.Host)
		}
	}
	slices.Sort(names)
	list := []HostStatus{}
	for _, name := range slices.Compact(names) {
		status := HostStatus{Name: name, Prefixes: []netip.Prefix{}, Ports: []string{}}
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
		list = append(list, SwitchStatus{sw.Name, sw.reachable(), len(sw.Ports), sw.setUp().Seconds()})
	}
	return list
}

// Circuits lists our circuits and the foreign ones.
func (f *Fabric) Circuits(now time.Time) []CircuitStatus {
	list := []CircuitStatus{}
	for _, c := range f.circuits {
		status := c.sw.describe(c.Circuit.Circuit, c.state)
		status.Rate, status.Age, status.Idle = c.rate, now.Sub(c.ordered).Seconds(), c.idle(now).Seconds()
		status.Light = c.light
		list = append(list, status)
	}
	for _, sw := range f.switches {
		for _, connection := range sw.table {
			if f.isForeign(sw, connection) {
				status := sw.describe(connection.Circuit, Foreign)
				status.Rate = f.testimony(&circuit{Circuit: schedule.Circuit{Circuit: connection.Circuit}, sw: sw}).rate
				list = append(list, status)
			}
		}
	}
	slices.SortFunc(list, func(x, y CircuitStatus) int { return cmp.Or(cmp.Compare(x.Switch, y.Switch), x.Ports[0]-y.Ports[0]) })
	return list
}

func (sw *switchState) describe(ports fabric.Circuit, state State) CircuitStatus {
	return CircuitStatus{Switch: sw.Name, Ports: [2]int{ports.A, ports.B}, Ends: ports.Ends(sw.Ports), State: state}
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
				status.Reason, status.Why = f.explain(schedule.PairOf(name, status.Peer), now)
			}
			list = append(list, status)
		}
	}
	slices.SortStableFunc(list, func(x, y DemandStatus) int { return cmp.Compare(y.Rate, x.Rate) })
	return list
}

var obstacles = map[Reason]string{
	UnknownDestination:             "no connected host owns the destination",
	Reason(health.AddressConflict): "more than one host claims the destination",
	Reason(health.BehindRouter):    "its next hop is not the peer; see the agent's --routed",
}

func (f *Fabric) explain(pair schedule.Pair, now time.Time) (Reason, string) {
	for _, c := range f.circuits {
		if c.pair() == pair && c.state == Up {
			return OnCircuit, fmt.Sprintf("on circuit %v of %s", c.Circuit.Circuit, c.Switch)
		} else if c.pair() == pair && c.standing() {
			return Connecting, fmt.Sprintf("circuit %v of %s is %s", c.Circuit.Circuit, c.Switch, c.state)
		}
	}
	switch state := f.pairs[pair]; {
	case state != nil && state.served:
		return OnOtherPath, "on a path that the controller did not make"
	case state == nil || state.rate < f.settings.Policy.MinRate:
		return BelowMinRate, "the pair sends less than " + f.settings.Policy.MinRate.String()
	case now.Before(state.retry):
		return Reason(state.failure.Code), "the last circuit failed; next try in " + fabric.FormatSeconds(state.retry.Sub(now).Seconds())
	}
	reason, why := NoCommonSwitch, "no switch in the config has a port of both"
	for _, sw := range f.switches {
		presentA, usableA := f.portsOn(sw, pair.A)
		presentB, usableB := f.portsOn(sw, pair.B)
		switch {
		case !presentA || !presentB:
		case !sw.reachable():
			reason, why = Reason(health.SwitchUnreachable), sw.Name+" is out of reach"
		case !usableA || !usableB:
			reason, why = PortUnavailable, "one of the hosts has no usable port; run `lightpath doctor` on "+pair.String()
		default:
			return WaitingForPort, "waiting for a port that is in another circuit"
		}
	}
	return reason, why
}

func (f *Fabric) portsOn(sw *switchState, host string) (present, usable bool) {
	for _, end := range sw.Ports {
		if end.Host == host {
			present, usable = true, usable || f.hosts.canUse(end)
		}
	}
	return present, usable
}

// Warnings lists what is wrong.
func (f *Fabric) Warnings() []health.Warning {
	var warnings []health.Warning
	warn := func(code health.Code, about health.About) { warnings = append(warnings, code.Warn(about)) }
	for _, sw := range f.switches {
		if sw.err != nil {
			warn(health.SwitchUnreachable, health.About{Peer: sw.Name, Detail: sw.err.Error()})
		}
		if sw.storeErr != nil {
			warn(health.StoreFailed, health.About{Detail: sw.storeErr.Error()})
		}
		for _, end := range sw.Ports {
			s, present := f.hosts.byName[end.Host]
			if _, known := f.hosts.port(end); !present {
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
	for prefix, claims := range f.hosts.allClaims().All() {
		if len(claims) > 1 {
			var names []string
			for _, claim := range claims {
				names = append(names, claim.host)
			}
			slices.Sort(names)
			warn(health.AddressConflict, health.About{Peer: strings.Join(names, " and "), Detail: fabric.FormatPrefix(prefix)})
		}
	}
	for _, state := range f.pairs {
		if state.failures > 0 {
			warnings = append(warnings, state.failure)
		}
	}
	return warnings
}
