package core

import (
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

// namedElephants are those that reports list, as of some time.
type namedElephants struct {
	list []wire.Elephant
	at   time.Time
}

// Report is what the controller is to know.
func (c *Core) Report(now time.Time) *wire.Report {
	report := &wire.Report{Primaries: c.primaries(), Demand: []wire.Demand{}, Elephants: c.nameElephants(now)}
	if c.objection() == peer.Up {
		c.elephants.NoteEnds(now, c.config.Kernel.Sample)
		report.Demand = c.elephants.Demand(now)
	}
	for _, port := range c.host.Ports {
		report.Ports = append(report.Ports, c.reportPort(port))
	}
	return report
}

// nameElephants lists the fastest, for people to see. With many, it looks for them only once a second.
func (c *Core) nameElephants(now time.Time) []wire.Elephant {
	if c.elephants.Len() > wire.MaxElephants && now.Sub(c.named.at) < time.Second {
		return c.named.list
	}
	all := c.elephants.Elephants()
	c.named = namedElephants{at: now}
	for _, e := range all[:min(len(all), wire.MaxElephants)] {
		c.named.list = append(c.named.list, wire.Elephant{
			Protocol:  e.Flow.Protocol.String(),
			Src:       e.Flow.Src,
			Dst:       e.Flow.Dst,
			Rate:      e.Rate,
			Moved:     e.Moved(),
			Closed:    e.Closed,
			WantsPath: e.Reason == placement.NoPath,
			Why:       c.explain(e),
		})
	}
	return c.named.list
}

func (c *Core) reportPort(port host.Port) wire.PortReport {
	meter := c.meters.port(port.Name)
	report := wire.PortReport{Name: port.Name, Speed: port.Speed, Other: meter.sent.other + meter.received.other}
	problem, _ := c.portProblem(port)
	if c.objection() != peer.Up {
		report.Problem = string(c.objection())
	} else if problem != health.NoCarrier {
		// A port on an optical switch is dark until it has a circuit.
		report.Problem = string(problem)
	}
	for _, path := range c.Paths() {
		if path.Port.Name == port.Name {
			rates := c.meters.byPath[path.ID]
			report.Paths = append(report.Paths, wire.PathReport{
				Peer: path.PeerPort,
				Up:   path.State == peer.Up,
				Rate: rates.send + rates.receive,
			})
		}
	}
	return report
}
