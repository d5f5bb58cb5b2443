package oneway

import (
	"errors"
	"fmt"
	"time"
)

// Complete checks options that a person gave. A duration above zero replaces the count.
func (o *Options) Complete(duration time.Duration) error {
	if o.Interval == 0 || o.Timeout == 0 {
		return errors.New("--interval and --timeout must be more than zero")
	}
	if duration > 0 {
		o.Count = max(1, int(duration/o.Interval))
	}
	if o.Count > MaxPackets || time.Duration(o.Count)*o.Interval > MaxDuration {
		const text = "a measurement may have %d packets, and last %v; change --count, --time or --interval"
		return fmt.Errorf(text, MaxPackets, MaxDuration)
	}
	return nil
}
