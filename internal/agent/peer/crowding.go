package peer

import (
	"time"

	"lightpath/internal/fabric"
)

// A switch drops probes along with data when its queue to a port is full. That is no fault of a cable.

const (
	// A port that receives fullShare of its speed for meterTime is full.
	fullShare = 0.8
	meterTime = 200 * time.Millisecond
)

func (p *port) crowded(now time.Time) bool { return now.Sub(p.overrun) < harmTime }

// findCrowds notes the ports that peers can send more than they take.
func (t *Table) findCrowds(now time.Time) {
	for _, port := range t.ports {
		var answering, loaded int
		var fromFaster bool
		for _, p := range t.paths {
			if p.port != port || !p.answering() || p.relayed() {
				continue
			}
			answering++
			if p.remote.Loaded {
				loaded++
				fromFaster = fromFaster || (port.Speed > 0 && p.greeting.PortSpeed > port.Speed)
			}
		}
		// While one sender fills a port, its queue never drains, and others' probes add up in it.
		if loaded > 1 || fromFaster || (answering > 1 && t.isFull(now, port)) {
			port.overrun = now
		}
	}
}

// isFull reads the port's paths once in each meterTime, and is false in between.
func (t *Table) isFull(now time.Time, port *port) bool {
	elapsed := now.Sub(port.metered)
	if elapsed < meterTime {
		return false
	}
	var received uint64
	for _, p := range t.paths {
		if p.port == port && !p.relayed() {
			received += t.config.Counters(p.id).Minus(p.first).ReceivedBytes
		}
	}
	rate := fabric.RateOf(received-min(port.received, received), elapsed)
	port.received = received
	port.metered = now
	return port.Speed > 0 && float64(rate) >= fullShare*float64(port.Speed)
}
