package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"lightpath/internal/lab"
	"lightpath/internal/simulate"
)

func TestRecordedFlowsCanBeSimulated(t *testing.T) {
	t.Parallel()
	for _, node := range []string{"a", lab.Controller} {
		t.Run(node, func(t *testing.T) {
			b := up(t, idle(map[string]string{"a": "a"}[node]))
			if node == "a" {
				must(t, b.StartDaemonAs(bounded(t), "a", []string{"lightpath", "agent", "--observe"}))
			}
			path := b.Path("trace.csv")
			recorder := b.background(node, "lightpath", "flows", "--record", path)
			size := func(least int64) func() error {
				return func() error {
					info, err := os.Stat(path)
					return errorIf(err != nil || info.Size() < least, "nothing is recorded")
				}
			}
			b.await(size(1))
			// A trace counts retransmits, of which BBR can have many after a stall.
			transfer, finish := b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
			b.await(func() error { return errorIf(transfer.Received() < 30<<20, "the transfer is slow") })
			finish()
			b.awaitPrinted(node, "flows", map[string]string{"a": "No elephants", lab.Controller: "No host reports"}[node])
			must(t, recorder.Stop())
			b.try(node, "lightpath", "flows", "--record", path).wantRefusal(t, 1, "exists")

			var result simulate.Result
			printed := lightpath(t, "simulate", path, "--json", "--plot", b.Path("result.svg"))
			printed.wantSuccess(t, `"accelerator_2004"`, `"mean_completion_s"`)
			must(t, json.Unmarshal([]byte(printed.stdout), &result))
			share := float64(result.Bytes) / float64(transfer.Received())
			if share < 0.8 || share > 1.2 || result.Hosts != 2 || result.Policies.Lightpath.CircuitShare < 0.5 {
				t.Errorf("%d bytes arrived, and the trace gives %+v", transfer.Received(), result)
			}
		})
	}
}
