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

// Elephants lists those that agents have named, and in sum the demand to other addresses.
// They are in order of magnitude, and then of name.
func (f *Fabric) Elephants(now time.Time) []ElephantStatus {
	const most = 2000
	type destination struct {
		host string
		addr netip.Addr
	}
	list := []ElephantStatus{}
	demand := map[destination]DemandStatus{}
	named := map[destination]bool{}
	for _, d := range f.Demand(now) {
		if d.Posted != "" {
			list = append(list, d.asElephant("posted as "+d.Posted))
		} else {
			demand[destination{d.Host, d.Dst}] = d
		}
	}
	for s := range f.roster.Hosts {
		for _, e := range s.Report.Elephants {
			key := destination{s.Name, e.Dst.Addr()}
			d := demand[key]
			status := describeElephant(s.Name, e)
			byAddress, _ := f.roster.Destination(s.Name, wire.Demand{Dst: key.addr})
			status.Peer = cmp.Or(d.Peer, byAddress)
			if e.WantsPath && !status.Ended && d.Why != "" {
				status.Waiting = d.Reason.Waits()
				status.Why = d.Why
			}
			list = append(list, status)
			named[key] = true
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
		order := class(y.Rate) - class(x.Rate)
		if order != 0 {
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
