package core

import (
	"time"

	"lightpath/internal/fabric"
)

const (
	// A port that passes fullShare of its speed is full.
	fullShare = 0.9
	// Other traffic has grown if it takes growthShare of the speed more than is known, in growthReadings in a row.
	growthShare    = 0.02
	growthReadings = 2
	// It has shrunk if it takes less than half of what is known, in shrinkReadings in a row.
	shrinkReadings = 10
)

// portMeter tells the traffic on a port that is none of the agent's, such as RDMA.
type portMeter struct {
	// moved is all that its paths have carried. ownBytes are the frames sent since the last reading.
	moved    fabric.Counters
	ownBytes uint64

	read           time.Time
	sent, received direction
}

// direction is one way of a port, as of its last reading.
type direction struct {
	counted, explained uint64
	// credit is what was explained and not yet counted. It may have waited in the port's queue.
	credit uint64
	// other is what the other traffic wants. alone is what it took when moved flows were last not in its way.
	other, alone fabric.Rate
	// took is what it took in the last reading. growth and shrinking count readings in a row.
	took              fabric.Rate
	growth, shrinking int
}

// PortCounted takes all the bytes that a port has sent and received so far.
func (c *Core) PortCounted(now time.Time, name string, sent, received uint64) {
	// Some NICs count each frame's checksum too.
	const checksum = 4
	c.meters.collect(c.config.Kernel)
	m := c.meters.port(name)
	before := [2]fabric.Rate{m.sent.other, m.received.other}
	var elapsed time.Duration
	if !m.read.IsZero() {
		elapsed = now.Sub(m.read)
	}
	var speed fabric.Rate
	for _, port := range c.host.Ports {
		if port.Name == name {
			speed = port.Speed
		}
	}
	all, other := m.sent.read(elapsed, sent, m.moved.SentBytes+checksum*m.moved.SentPackets, m.ownBytes)
	m.sent.judge(speed, all, other)
	// About as many of our own frames come back as go.
	all, other = m.received.read(elapsed, received, m.moved.ReceivedBytes+checksum*m.moved.ReceivedPackets, 2*m.ownBytes)
	m.received.judge(speed, all, other)
	m.read = now
	m.ownBytes = 0
	c.due.routes = c.due.routes || before != [2]fabric.Rate{m.sent.other, m.received.other}
}

// read returns the rate since the last reading, and the part of it that moved flows and own frames do not explain.
func (d *direction) read(elapsed time.Duration, counted, explained, own uint64) (all, other fabric.Rate) {
	const noise = fabric.Mbit
	// Zero is a reading that failed, and says nothing about the next.
	valid := elapsed > 0 && d.counted > 0
	passed := counted - min(d.counted, counted)
	moved := explained - d.explained
	allowed := moved + own + d.credit
	d.credit = min(allowed-min(passed, allowed), moved/8)
	d.counted = counted
	d.explained = explained
	if !valid {
		return 0, 0
	}
	return fabric.RateOf(passed, elapsed), fabric.RateOf(passed-min(passed, allowed), elapsed) / noise * noise
}

// judge works out what the other traffic wants. On a port that moved flows help to fill, that may be more than it gets.
// So when it grows there, it is given the whole port for one reading.
func (d *direction) judge(speed, all, other fabric.Rate) {
	margin := fabric.Rate(growthShare * float64(speed))
	crowded := speed > 0 && float64(all) >= fullShare*float64(speed) && all > other+margin
	grown := crowded && other > d.alone+margin
	// A reading in which it rose may have caught only its start.
	settled := other <= d.took+margin || d.growth >= growthReadings
	// On a full port, one reading may be off because the counters were not read at one moment.
	lasting := min(other, d.took)
	d.took = other
	d.shrinking++
	if 2*other >= d.alone {
		d.shrinking = 0
	}
	if d.shrinking >= shrinkReadings {
		d.alone = 0
	}
	if grown {
		d.growth++
	} else {
		d.growth = 0
	}
	switch {
	case d.growth == growthReadings:
		d.other = speed
	case crowded && lasting > 0:
		d.other = max(lasting, d.alone)
	case crowded:
		d.other = 0
	case settled:
		d.other = other
		d.alone = other
	default:
		d.other = other
	}
}

// Moved is what has crossed each port that has had a path, by its name.
func (c *Core) Moved(port string) fabric.Counters { return c.meters.port(port).moved }
