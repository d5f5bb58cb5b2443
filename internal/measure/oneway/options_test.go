package oneway

import (
	"testing"
	"time"
)

func TestATimeBecomesACountWithinTheLimits(t *testing.T) {
	const refused = 0
	for _, test := range []struct {
		interval, duration time.Duration
		want               int
	}{
		{time.Second, 0, 7},
		{10 * time.Millisecond, time.Second, 100},
		{time.Second, time.Millisecond, 1},
		{0, time.Second, refused},
		{time.Microsecond, 2 * MaxPackets * time.Microsecond, refused},
		{MaxDuration, 0, refused},
	} {
		options := Options{Count: 7, Interval: test.interval, Timeout: time.Second}
		err := options.Complete(test.duration)
		if (err != nil) != (test.want == refused) || (err == nil && options.Count != test.want) {
			t.Errorf("%+v: got %d, %v", test, options.Count, err)
		}
	}
}
