package latency

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDefaultsFitTheKindOfMeasurement(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		plan               Plan
		count              int
		interval, duration time.Duration
	}{
		"plain":      {Plan{}, 200, 50 * ms, 0},
		"flood":      {Plan{Flood: true}, 2000, 0, 0},
		"for a time": {Plan{Options: Options{Duration: time.Hour}}, MaxPings, 50 * ms, time.Hour},
		"load":       {Plan{Load: &Load{}}, MaxPings, 10 * ms, 2 * time.Second},
		"given":      {Plan{Options: Options{Count: 3}, IntervalGiven: true}, 3, 0, 0},
	} {
		got := test.plan.options()
		if got.Count != test.count || got.Interval != test.interval || got.Duration != test.duration {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAFileWithoutAnIntervalSaysWhatIsAssumed(t *testing.T) {
	const reply = "64 bytes from 192.0.2.7: icmp_seq=%d ttl=64 time=0.5 ms\n"
	path := filepath.Join(t.TempDir(), "pings.txt")
	err := os.WriteFile(path, fmt.Appendf(nil, reply+reply, 1, 2), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[time.Duration]float64{0: 1, 200 * time.Millisecond: 0.2} {
		result, err := ReadFile(path, given)
		assumed := strings.Contains(strings.Join(result.Notes, " "), "is assumed")
		if err != nil || result.Err() != nil || result.Interval != want || assumed != (given == 0) {
			t.Errorf("with %v: got %v s, %q, %v", given, result.Interval, result.Notes, err)
		}
	}
}
