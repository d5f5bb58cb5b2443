package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/agent"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/simulate"
)

// An agent lists an elephant for a second after its end, so each is seen with its last byte.
const recordInterval = 250 * time.Millisecond

type recording struct {
	File  string      `json:"file"`
	Flows int         `json:"flows"`
	Bytes fabric.Size `json:"total_bytes"`
	// Missed is how long the daemon did not answer.
	Missed float64 `json:"missed_s"`
}

// recordFlows runs until it is interrupted, or for a length of time. It outlasts a restart of the daemon.
func recordFlows(cmd *cobra.Command, client *daemon.Client, path string, length time.Duration) error {
	readings, err := readFlows(cmd.Context(), client)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return fmt.Errorf("%w; name a new file in a directory that exists", err)
	}
	defer file.Close()
	fmt.Fprintf(cmd.ErrOrStderr(), "Recording elephants to %s. Ctrl-C ends it.\n", path)
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(length, 1<<62))
	defer cancel()
	recorder, missed := simulate.NewRecorder(file), time.Duration(0)
	for err = recorder.Add(time.Now(), readings); err == nil && ctx.Err() == nil; {
		daemon.Sleep(ctx, recordInterval)
		asked := time.Now()
		if readings, unanswered := readFlows(context.WithoutCancel(ctx), client); unanswered == nil {
			err = recorder.Add(time.Now(), readings)
		} else if missed += time.Since(asked) + recordInterval; missed < 2*recordInterval {
			fmt.Fprintln(cmd.ErrOrStderr(), "The recording has a gap:", unanswered)
		}
	}
	if err = cmp.Or(err, recorder.Finish(), file.Close()); err != nil {
		return fmt.Errorf("%w; check the space with `df`", err)
	}
	return printResult(cmd, recording{path, recorder.Rows, recorder.Bytes, missed.Seconds()}, func(p *page, r recording) {
		p.text("Flows recorded: %d, with %v. Next: lightpath simulate %s", r.Flows, r.Bytes, r.File)
		if r.Missed > 0 {
			p.text("For %v the daemon did not answer, and flows of that time may be missing.", seconds(r.Missed))
		}
	})
}

func readFlows(ctx context.Context, client *daemon.Client) (readings []simulate.Reading, _ error) {
	var flows struct {
		agent.Flows
		Demand []reconcile.DemandStatus
	}
	err := client.Get(ctx, daemon.FlowsRoute, &flows)
	for _, e := range flows.Elephants {
		readings = append(readings, simulate.Reading{
			Key: e.String(), Src: e.Src.Addr().String(), Dst: e.Dst.Addr().String(), Bytes: e.Bytes - min(e.Bytes, e.ResentBytes), Age: time.Duration(e.Age * 1e9),
		})
	}
	for _, d := range flows.Demand {
		readings = append(readings, simulate.Reading{
			Key: d.Host + " " + d.Dst.String(), Src: d.Host, Dst: cmp.Or(d.Peer, d.Dst.String()), Bytes: d.Bytes, Rate: d.Rate, Age: time.Duration(d.Age * 1e9),
		})
	}
	return readings, err
}
