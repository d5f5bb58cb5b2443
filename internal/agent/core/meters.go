package core

import (
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/mesh"
	"lightpath/internal/agent/peer"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

const idleSampleInterval = time.Second

// meters turn the kernel's counters into rates.
type meters struct {
	paths     []peer.Path
	byPath    map[fabric.PathID]*pathMeter
	byPort    map[string]*portMeter
	unmovable unmovableMeter
	uplinks   uplinkMeter
	sampled   time.Time
}

type pathMeter struct {
	// collected is what has been added to the port's total, and atSample what the path had at the last sample.
	collected, atSample fabric.Counters
	// send and receive are the rates between the last two samples.
	send, receive fabric.Rate
}

func newMeters(now time.Time) meters {
	return meters{byPort: map[string]*portMeter{}, unmovable: unmovableMeter{read: now, bulk: map[string]time.Time{}}}
}

func (m *meters) port(name string) *portMeter {
	if m.byPort[name] == nil {
		m.byPort[name] = &portMeter{}
	}
	return m.byPort[name]
}

// collect adds what the paths have carried to their ports' totals.
func (m *meters) collect(kernel forwarding.Counters) {
	for _, path := range m.paths {
		meter := m.byPath[path.ID]
		current := kernel.Carried(path.ID)
		port := m.port(path.Port.Name)
		port.moved = port.moved.Plus(current.Minus(meter.collected))
		meter.collected = current
	}
}

func (m *meters) setPaths(paths *peer.Table, kernel forwarding.Counters) {
	m.collect(kernel)
	m.paths = paths.Paths()
	byPath := make(map[fabric.PathID]*pathMeter, len(m.paths))
	for _, path := range m.paths {
		byPath[path.ID] = m.byPath[path.ID]
		if byPath[path.ID] == nil {
			start := kernel.Carried(path.ID)
			byPath[path.ID] = &pathMeter{collected: start, atSample: start}
		}
	}
	m.byPath = byPath
}

func (m *meters) otherTraffic() map[string]mesh.Traffic {
	traffic := make(map[string]mesh.Traffic, len(m.byPort))
	for name, port := range m.byPort {
		traffic[name] = mesh.Traffic{Sent: port.sent.other, Received: port.received.other}
	}
	return traffic
}

func (c *Core) nextSample() time.Time {
	busy := c.elephants.Len() > 0
	for id, meter := range c.meters.byPath {
		busy = busy || meter.send+meter.receive > 0 || meter.atSample != c.config.Kernel.Carried(id)
	}
	if busy {
		return c.meters.sampled.Add(placement.SampleInterval)
	}
	return c.meters.sampled.Add(idleSampleInterval)
}

// sample reads the kernel's counters of all elephants and paths.
func (c *Core) sample(now time.Time) {
	c.elephants.Sample(now, c.config.Kernel.Sample)
	c.tally.Read(now, c.config.Kernel.Activity())
	c.meters.collect(c.config.Kernel)
	elapsed := now.Sub(c.meters.sampled)
	for _, meter := range c.meters.byPath {
		carried := meter.collected.Minus(meter.atSample)
		meter.send = fabric.RateOf(carried.SentBytes, elapsed)
		meter.receive = fabric.RateOf(carried.ReceivedBytes, elapsed)
		meter.atSample = meter.collected
	}
	c.mesh.SetLoads(now, func(id fabric.PathID) fabric.Rate { return c.meters.byPath[id].send })
	c.meters.sampled = now
	c.due.placement = true
}
