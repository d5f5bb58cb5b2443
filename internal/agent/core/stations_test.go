package core_test

import (
	"testing"
	"time"

	"lightpath/internal/agent/forwarding"
	"lightpath/internal/agent/placement"
	"lightpath/internal/fabric"
)

func TestLateNewsDoesNotBringBackAGuestThatHasLeft(t *testing.T) {
	const tap = 40
	n := newNetwork(t)
	h := n.addNode("a", fabric.Gbit)
	n.startAgent(h, placement.Offload)
	news := forwarding.StationNews{Station: fabric.Station{MAC: fabric.MAC{2, 7}}, Uplink: uplinkIndex, CameInBy: tap}
	h.core.GuestsLeft(n.now, []int{tap})
	for want, after := range []time.Duration{100 * time.Millisecond, time.Second} {
		h.core.StationSeen(n.now.Add(after), news)
		if len(h.core.Stations()) != want {
			t.Errorf("after %v, the stations are %v", after, h.core.Stations())
		}
	}
}
