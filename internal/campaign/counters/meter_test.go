package counters

import (
	"errors"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

func TestASampleIsRightOrHasNoRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const perStep = 625_000_000 // 1 Gb/s for 5 s.
		var m meter
		now := Reading{
			At:     time.Unix(1e9, 0),
			In:     math.MaxUint64 - rapid.Uint64Range(0, 20*perStep).Draw(t, "room"),
			Out:    1 << 40,
			Uptime: 1e6,
		}
		m.take(now)
		reset := false
		for _, event := range rapid.SliceOfN(rapid.SampledFrom([]string{
			"", "", "", "silence", "restart", "clear", "quiet clear",
		}), 1, 30).Draw(t, "events") {
			now.At = now.At.Add(5 * time.Second)
			now.In += perStep
			now.Out += perStep
			now.Uptime += 500
			now.Err = nil
			switch event {
			case "silence":
				now.Err = errors.New("silence")
			case "restart":
				now.In = 7
				now.Out = 7
				now.Uptime = m.last.Uptime / 1000
				reset = true
				now.Epoch++
			case "clear":
				now.In += 1e12
				now.Out = 0
				now.Epoch++
				reset = true
			case "quiet clear":
				if m.last.Out > 0 {
					now.Out = 0
					reset = true
				}
			}
			sample, _ := m.take(now)
			sound := now.Err == nil && !reset
			if sound != (sample.In != nil) || (sound && (*sample.In != fabric.Gbit || *sample.Out != fabric.Gbit)) {
				t.Fatalf("after %q: %+v", event, sample)
			}
			reset = reset && now.Err != nil
		}
	})
}
