package reconcile

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// ElephantStatus says where an elephant runs and why, or does so for all of a host's to one address.
type ElephantStatus struct {
	Host  string      `json:"host"`
	Peer  string      `json:"peer"`
	Flow  string      `json:"flow"`
	Rate  fabric.Rate `json:"rate_bps"`
	Moved bool        `json:"moved"`
	// Waiting says that its hosts have earned a circuit, and lack one.
	Waiting bool   `json:"waiting"`
	Ended   bool   `json:"ended" doc:"It has closed, or sends nothing now."`
	Why     string `json:"why"`
}

// Waits says that demand has earned a circuit that a switch could make, and lacks it.
func (r Reason) Waits() bool {
	return slices.Contains([]Reason{Connecting, WaitingForPort, PortBooked, PortUnavailable, TooBrief}, r)
}

// Elephants lists those that agents have named, and in sum the demand to other addresses. They are in order of magnitude, and then of name.
func (f *Fabric) Elephants(now time.Time) []ElephantStatus {
	const most = 2000
	type destination struct {
		host string
		addr netip.Addr
	}
	list, demand, named := []ElephantStatus{}, map[destination]DemandStatus{}, map[destination]bool{}
	for _, d := range f.Demand(now) {
		if d.Posted != "" {
			list = append(list, d.asElephant("posted as "+d.Posted))
		} else {
			demand[destination{d.Host, d.Dst}] = d
		}
	}
	for name, s := range f.hosts.byName {
		for i := 0; s != nil && i < len(s.report.Elephants); i++ {
			e := s.report.Elephants[i]
			d, status := demand[destination{name, e.Dst.Addr()}], describeElephant(name, e)
			byAddress, _ := f.destination(name, wire.Demand{Dst: e.Dst.Addr()})
			status.Peer = cmp.Or(d.Peer, byAddress)
			if e.WantsPath && !status.Ended && d.Why != "" {
				status.Waiting, status.Why = d.Reason.Waits(), d.Why
			}
			list, named[destination{name, e.Dst.Addr()}] = append(list, status), true
		}
	}
	for key, d := range demand {
		if !named[key] && d.Rate > 0 {
			list = append(list, d.asElephant("all to "+d.Dst.String()))
		}
	}
	// Rates that differ only by noise would make the rows jump.
	class := func(rate fabric.Rate) int { return int(math.Log10(float64(3*rate + 1))) }
	slices.SortFunc(list, func(x, y ElephantStatus) int {
		if order := class(y.Rate) - class(x.Rate); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(x.Host, y.Host), cmp.Compare(x.Flow, y.Flow))
	})
	return list[:min(len(list), most)]
}

func (d DemandStatus) asElephant(flow string) ElephantStatus {
	moved := d.Reason == OnCircuit || d.Reason == OnOtherPath
	return ElephantStatus{
		Host: d.Host, Peer: d.Peer, Flow: flow, Rate: d.Rate, Moved: moved, Waiting: d.Reason.Waits(), Why: d.Why,
	}
}

func describeElephant(host string, e wire.Elephant) ElephantStatus {
	flow := fmt.Sprintf("%s %v > %v", e.Protocol, e.Src, e.Dst)
	status := ElephantStatus{Host: host, Flow: flow, Moved: e.Moved, Ended: e.Closed || e.Rate == 0}
	switch {
	case e.Closed:
		status.Why = "it has closed"
	case e.Rate == 0:
		status.Why = "it sends nothing now"
	default:
		status.Rate = e.Rate
		status.Why = e.Why
	}
	return status
}
