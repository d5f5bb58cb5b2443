package reconcile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/demand"
	"lightpath/internal/controller/roster"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
)

// Reason says why demand has or lacks a circuit: one of those below, a roster.Obstacle, or a health.Code.
type Reason string

// The reasons that are no trouble.
const (
	OnCircuit       Reason = "on_circuit"
	OnOtherPath     Reason = "on_other_path"
	Connecting      Reason = "connecting"
	BelowMinRate    Reason = "below_min_rate"
	NoCommonSwitch  Reason = "no_common_switch"
	PortUnavailable Reason = "port_unavailable"
	WaitingForPort  Reason = "waiting_for_port"
	PortBooked      Reason = "port_booked"
	TooBrief        Reason = "too_brief"
)

// Waits says that demand has earned a circuit that a switch could make, and lacks it.
func (r Reason) Waits() bool {
	return slices.Contains([]Reason{Connecting, WaitingForPort, PortBooked, PortUnavailable, TooBrief}, r)
}

var obstacles = map[roster.Obstacle]string{
	roster.Unowned:      "no connected host owns the destination",
	roster.Contested:    "more than one host claims the destination",
	roster.BehindRouter: "its next hop is not the peer; see the agent's --routed",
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

// Demand lists what all hosts report, fastest first.
func (f *Fabric) Demand(now time.Time) []DemandStatus {
	list := []DemandStatus{}
	for _, name := range f.roster.Names() {
		s := f.roster.Named(name)
		if s == nil {
			continue
		}
		for _, d := range s.Report.Demand {
			peer, obstacle := f.roster.Destination(name, d)
			status := DemandStatus{Host: name, Dst: d.Dst, Peer: peer, Rate: d.Rate, Bytes: d.Bytes, Age: d.Age}
			status.Reason = Reason(obstacle)
			status.Why = obstacles[obstacle]
			if obstacle == "" {
				status.Reason, status.Why = f.explain(demand.Between(name, peer), now)
			}
			list = append(list, status)
		}
	}
	for _, posted := range f.Posted() {
		status := DemandStatus{Host: posted.Hosts[0], Peer: posted.Hosts[1], Rate: posted.Rate, Posted: posted.Name}
		status.Reason, status.Why = f.explain(demand.Between(status.Host, status.Peer), now)
		list = append(list, status)
	}
	slices.SortStableFunc(list, func(x, y DemandStatus) int { return cmp.Compare(y.Rate, x.Rate) })
	return list
}

func (f *Fabric) explain(key demand.Key, now time.Time) (Reason, string) {
	ours := f.cabling.Hosts()[key[0]]
	theirs := f.cabling.Hosts()[key[1]]
	for _, p := range ours {
		c := cmp.Or(p.Queued, p.Circuit)
		switch {
		case c == nil || c.IsTrial() || demand.Joining(c.Ends()) != key:
		case c.State() == circuits.Up:
			return OnCircuit, fmt.Sprintf("on circuit %v of %s", c.Circuit, c.Switch.Name)
		case c.Standing():
			return Connecting, fmt.Sprintf("circuit %v of %s is %s", c.Circuit, c.Switch.Name, c.State())
		}
	}
	p := f.demand.Find(key)
	switch {
	case p != nil && p.Served():
		return OnOtherPath, "on a path that the controller did not make"
	case p == nil || !f.demand.Wants(p):
		return BelowMinRate, "the pair sends less than " + f.settings.Policy.MinRate.String()
	case now.Before(p.Retry):
		wait := fabric.FormatSeconds(p.Retry.Sub(now).Seconds())
		return Reason(p.Failure.Code), "the last circuit failed; next try in " + wait
	}
	reason := NoCommonSwitch
	why := "no switch is known to have a port of both"
	for _, a := range ours {
		for _, b := range theirs {
			if a.Switch == b.Switch && reason != WaitingForPort {
				reason, why = f.explainPorts(p, a, b, now)
			}
		}
	}
	return reason, why
}

// explainPorts says why a pair lacks a circuit between two of its ports.
func (f *Fabric) explainPorts(p *demand.Pair, a, b *circuits.Port, now time.Time) (Reason, string) {
	const taken = "waiting for a port that is in another circuit"
	sw := a.Switch
	policy := f.settings.Policy
	booked := cmp.Or(a.Booked, b.Booked)
	unfit := circuits.DescribeUnfit(a, b)
	switch {
	case !sw.Usable(now):
		return Reason(health.SwitchUnreachable), sw.Name + " is out of reach"
	case booked != nil:
		return PortBooked, fmt.Sprintf("booking %d holds a port", booked.ID)
	case unfit != "":
		return PortUnavailable, unfit
	case a.Foreign || b.Foreign:
		return PortUnavailable, "waiting for a port that someone else has connected"
	case f.cabling.UnderInquiry(a) || f.cabling.UnderInquiry(b):
		return PortUnavailable, "trials are checking the cabling"
	case !f.cabling.Open(a) || !f.cabling.Open(b):
		const unusable = "one of the hosts has no usable port; run `lightpath doctor` on %s and %s"
		return PortUnavailable, fmt.Sprintf(unusable, a.End.Host, b.End.Host)
	case !schedule.Outlasts(p.Lasts(), sw.SetUp()):
		const slow = "%s takes %s to set a circuit up, and the demand has not lasted as long"
		return TooBrief, fmt.Sprintf(slow, sw.Name, fabric.FormatSeconds(sw.SetUp().Seconds()))
	case p.Total() < policy.MinRate:
		return WaitingForPort, taken
	}
	left := max(0, policy.WaitLimit(sw.SetUp())-p.Waited())
	return WaitingForPort, fmt.Sprintf("%s, for at most %.0f s more", taken, left.Seconds())
}
