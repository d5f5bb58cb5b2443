package core

import (
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// unmovableMeter finds bulk that is neither TCP nor UDP, and so is never listed as an elephant.
type unmovableMeter struct {
	read   time.Time
	counts map[string]uint64
	// bulk is when each protocol last met the threshold.
	bulk map[string]time.Time
}

// UnmovableCounted takes the bytes that have been sent so far, by protocol.
func (c *Core) UnmovableCounted(now time.Time, counts map[string]uint64) {
	m := &c.meters.unmovable
	detection := c.config.Detection
	threshold := fabric.RateOf(uint64(detection.Bytes), detection.Window)
	for protocol, count := range counts {
		if fabric.RateOf(count-m.counts[protocol], now.Sub(m.read)) >= threshold {
			m.bulk[protocol] = now
		}
	}
	m.read = now
	m.counts = counts
}

func (m *unmovableMeter) warnings(now time.Time, detection fabric.Detection) (warnings []health.Warning) {
	for protocol, bulk := range m.bulk {
		if now.Sub(bulk) < detection.Lifetime() {
			warnings = append(warnings, health.NotTCPOrUDP.Warn(health.About{Detail: protocol}))
		}
	}
	return warnings
}
