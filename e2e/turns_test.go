package e2e

import (
	"strings"
	"testing"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

func TestTransfersInTurnEachGetTheCircuit(t *testing.T) {
	b := up(t, controllerConfig("keep_idle: true"))
	switchPorts := map[string]int{"b": 2, "c": 3}
	for turn, to := range []string{"c", "b", "c", "b"} {
		transfer, err := b.StartTransfer(bounded(t), lab.Route{From: "a", To: to})
		must(t, err)
		t.Cleanup(transfer.Abort)
		b.awaitCircuits(fabric.Join(1, switchPorts[to]))
		b.awaitMoved("a")
		b.await(func() error { return errorIf(transfer.Received() < 32<<20, "the transfer is slow") })
		// The second is reset by its receiver, as iperf3's are.
		if turn == 1 {
			transfer.Abort()
		} else {
			must(t, transfer.Finish())
		}
	}
	b.wantMade(4)
	yielded := strings.Count(b.Log(lab.Controller), "its transfers have ended")
	if yielded != 3 {
		t.Errorf("%d circuits made way because their transfers had ended, want 3", yielded)
	}
}
