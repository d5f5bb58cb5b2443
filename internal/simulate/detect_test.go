package simulate

import (
	"testing"

	"lightpath/internal/fabric"
)

// lightpathOn plays flows, in order of their starts, between some hosts.
func lightpathOn(t *testing.T, n Network, hosts int, flows []Flow) *model {
	m := newModel(Trace{Hosts: make([]string, hosts), Flows: flows}, n)
	err := m.run(t.Context(), &lightpath{})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTransfersInTurnEachGetTheCircuit(t *testing.T) {
	var flows []Flow
	for turn := range 6 {
		flows = append(flows, Flow{float64(turn) * 3.05, 0, int32(1 + turn%2), 3.7e9})
	}
	m := lightpathOn(t, network, 3, flows)
	share := m.onCircuits / (6 * 3.7e9)
	if m.made != 6 || share < 0.998 {
		t.Errorf("%d circuits carried %.4f", m.made, share)
	}
}

// The receiver is the limit, so no sender's uplink is full. No flow meets the threshold alone.
func TestAnAggregateMovesAndASlowFlowAloneDoesNot(t *testing.T) {
	const senders = 200
	for _, aggregate := range []int{1, 40} {
		var flows []Flow
		for src := range int32(senders) {
			flows = append(flows, Flow{0, 1 + src, 0, 2e6})
		}
		for range aggregate - 1 {
			flows = append(flows, Flow{0, 1, 0, 2e6})
		}
		n := network
		n.Policy.MinRate = fabric.Mbit
		m := lightpathOn(t, n, 1+senders, flows)
		if (m.onCircuits > 0) != (aggregate > 1) {
			t.Errorf("with %d flows from one host, circuits carried %.0f bytes", aggregate, m.onCircuits)
		}
	}
}

func TestAServicesNextConnectionMovesUntilItIsForgotten(t *testing.T) {
	n := network
	n.Policy.KeepIdle = true
	bulk := Flow{0, 0, 1, 1e8}
	before := lightpathOn(t, n, 2, []Flow{bulk}).onCircuits
	for start, want := range map[float64]float64{20: 1e5 - serviceBytes, 40: 0} {
		got := lightpathOn(t, n, 2, []Flow{bulk, {start, 0, 1, 1e5}}).onCircuits - before
		if !near(got, want) {
			t.Errorf("after %v s, %.0f bytes moved, want %.0f", start, got, want)
		}
	}
}

// Each flow is below the threshold, and each pair below min_rate.
func TestAFullUplinksFlowsEarnCircuits(t *testing.T) {
	const peers = 200
	var flows []Flow
	for dst := range int32(peers) {
		flows = append(flows, Flow{0, 0, 1 + dst, 2e7})
	}
	m := lightpathOn(t, network, 1+peers, flows)
	// Without the rule, all stay until they end together.
	if m.onCircuits < 0.2*peers*2e7 {
		t.Errorf("circuits carried %.0f bytes", m.onCircuits)
	}
}
