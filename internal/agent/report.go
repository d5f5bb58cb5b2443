package agent

import (
	"reflect"
	"time"

	"lightpath/internal/agent/host"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/wire"
)

const idleSampleInterval = time.Second

// meter is a path's rates between the last two samples.
type meter struct {
	counters      fabric.Counters
	send, receive fabric.Rate
}

func (a *agent) nextSample() time.Time {
	busy := a.elephants.Len() > 0
	for id, meter := range a.meters {
		busy = busy || meter.send+meter.receive > 0 || meter.counters != a.datapath.Counters(id)
	}
	if busy {
		return a.sampled.Add(placement.SampleInterval)
	}
	return a.sampled.Add(idleSampleInterval)
}

// sample reads the kernel's counters of all elephants and paths.
func (a *agent) sample(now time.Time) {
	a.elephants.Sample(now, a.datapath.Sample)
	meters := make(map[fabric.PathID]meter, len(a.paths))
	for _, path := range a.paths {
		current := meter{counters: a.datapath.Counters(path.ID)}
		sent, received := a.sinceSample(path.ID, current.counters)
		current.send, current.receive = fabric.RateOf(sent, now.Sub(a.sampled)), fabric.RateOf(received, now.Sub(a.sampled))
		meters[path.ID] = current
		a.portMeters[path.Port.Name].moved += sent + received
		a.carried[path.Port.Name].SentBytes += sent
		a.carried[path.Port.Name].ReceivedBytes += received
	}
	if now.Sub(a.unmovable.read) >= idleSampleInterval-placement.SampleInterval {
		counts, err := a.datapath.Unmovable()
		if err == nil {
			a.unmovable.update(now, counts, a.config.detection())
		}
	}
	a.meters, a.sampled = meters, now
	a.placeDue, a.reportDue = true, true
	a.warned.Update(a.log, a.warnings(now))
}

// sinceSample is the bytes that a path has carried since the last sample, or all of them if it is new.
func (a *agent) sinceSample(id fabric.PathID, current fabric.Counters) (sent, received uint64) {
	if last, known := a.meters[id]; known {
		return current.SentBytes - last.counters.SentBytes, current.ReceivedBytes - last.counters.ReceivedBytes
	}
	own := a.peers.Quality(id).Counters
	return own.SentBytes, own.ReceivedBytes
}

// report tells the controller what has changed, if anything has.
func (a *agent) report(now time.Time) {
	a.reportDue = false
	if a.controller.outbox == nil {
		return
	}
	report := &wire.Report{Primaries: a.primaries(), Demand: []wire.Demand{}, Elephants: a.nameElephants(now)}
	if a.objection() == peer.Up {
		report.Demand = a.elephants.Demand(now)
	}
	for _, port := range a.host.Ports {
		report.Ports = append(report.Ports, a.reportPort(port))
	}
	if !reflect.DeepEqual(report, a.reported) && a.controller.post(wire.Message{Report: report}) {
		a.reported = report
	}
}

// nameElephants lists the fastest, for people to see. With many, it looks for them only once a second.
func (a *agent) nameElephants(now time.Time) []wire.Elephant {
	if a.elephants.Len() > wire.MaxElephants && now.Sub(a.namedAt) < time.Second {
		return a.named
	}
	all := a.elephants.Elephants()
	a.named, a.namedAt = nil, now
	for _, e := range all[:min(len(all), wire.MaxElephants)] {
		a.named = append(a.named, wire.Elephant{
			Protocol: e.Flow.Protocol.String(), Src: e.Flow.Src, Dst: e.Flow.Dst, Rate: e.Rate, Moved: e.Moved(), WantsPath: e.Reason == placement.NoPath, Why: a.explain(e),
		})
	}
	return a.named
}

func (a *agent) reportPort(port host.Port) wire.PortReport {
	report := wire.PortReport{Name: port.Name, Speed: port.Speed, Other: a.portMeters[port.Name].other}
	if objection := a.objection(); objection != peer.Up {
		report.Problem = string(objection)
	} else if problem, _ := a.portProblem(port); problem != health.NoCarrier {
		// A port on an optical switch is dark until it has a circuit.
		report.Problem = string(problem)
	}
	for _, path := range a.paths {
		if meter := a.meters[path.ID]; path.Port.Name == port.Name {
			report.Paths = append(report.Paths, wire.PathReport{Peer: path.PeerPort, Up: path.State == peer.Up, Rate: meter.send + meter.receive})
		}
	}
	return report
}
