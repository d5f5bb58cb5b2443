package core

import (
	"time"

	"lightpath/internal/fabric"
)

// uplinkMeter notices full uplinks, on which even modest flows are elephants.
type uplinkMeter struct {
	// sent holds what each had sent at the last reading, by index.
	sent map[int]uint64
	read time.Time
	full []int
}

// UplinksCounted takes all the bytes that each uplink has sent so far. Zero is a reading that failed.
func (c *Core) UplinksCounted(now time.Time, sent map[int]uint64) {
	last := c.meters.uplinks
	c.meters.uplinks = uplinkMeter{sent: sent, read: now}
	for _, uplink := range c.host.Uplinks {
		before, after := last.sent[uplink.Index], sent[uplink.Index]
		if before == 0 || after < before || uplink.Capacity == 0 {
			continue
		}
		rate := fabric.RateOf(after-before, now.Sub(last.read))
		if float64(rate) >= fullShare*float64(uplink.Capacity) {
			c.meters.uplinks.full = append(c.meters.uplinks.full, uplink.Index)
		}
	}
}
