package main

import (
	"math"
	"testing"

	"lightpath/internal/lab"
)

// Each rate is that of the narrowest cut: its cables, over the flows that cross it one way.
func TestConcurrentFlow(t *testing.T) {
	for _, c := range []struct {
		wiring lab.Wiring
		hosts  int
		want   float64
	}{
		{lab.Ring, 4, 2.0 / 4},
		{lab.Ring, 8, 2.0 / 16},
		{lab.Chain, 3, 1.0 / 2},
		{lab.Mesh, 4, 1},
		{"a-b,b-c,b-c,c-d", 4, 1.0 / 3},
	} {
		o := lab.DefaultOptions()
		wired(c.wiring, c.hosts)(&o)
		got, err := concurrentFlow(o.HostNames(), o.DirectCables())
		if err != nil || math.Abs(got-c.want) > 1e-6 {
			t.Errorf("%s of %d: got %v and %v, want %v", c.wiring, c.hosts, got, err, c.want)
		}
	}
}
