// Package recording makes a trace of the flows that a running agent or controller sees.
package recording

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"lightpath/internal/agent/core"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// An agent lists an elephant for a second after its end, so each is seen with its last byte.
const recordInterval = 250 * time.Millisecond

// Recording is a trace that has been written.
type Recording struct {
	File  string      `json:"file"`
	Flows int         `json:"flows"`
	Bytes fabric.Size `json:"total_bytes"`
	// Missed is how long the daemon did not answer.
	Missed float64 `json:"missed_s"`
}

// Record writes a daemon's flows to a new file until the context ends. It outlasts a restart of the daemon.
func Record(ctx context.Context, client *daemon.Client, path string, tell func(string)) (Recording, error) {
	readings, err := readFlows(ctx, client)
	if err != nil {
		return Recording{}, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return Recording{}, fmt.Errorf("%w; name a new file in a directory that exists", err)
	}
	defer file.Close()
	tell(fmt.Sprintf("Recording elephants to %s. Ctrl-C ends it.", path))
	recorder := NewRecorder(file)
	missed := time.Duration(0)
	for err = recorder.Add(time.Now(), readings); err == nil && ctx.Err() == nil; {
		daemon.Sleep(ctx, recordInterval)
		asked := time.Now()
		readings, unanswered := readFlows(context.WithoutCancel(ctx), client)
		if unanswered == nil {
			err = recorder.Add(time.Now(), readings)
		} else {
			missed += time.Since(asked) + recordInterval
			if missed < 2*recordInterval {
				tell("The recording has a gap: " + unanswered.Error())
			}
		}
	}

	err = cmp.Or(err, recorder.Finish(), file.Close())
	if err != nil {
		return Recording{}, fmt.Errorf("%w; check the space with `df`", err)
	}
	return Recording{path, recorder.Rows, recorder.Bytes, missed.Seconds()}, nil
}

func readFlows(ctx context.Context, client *daemon.Client) (readings []Reading, _ error) {
	var flows struct {
		core.Flows
		Demand []reconcile.DemandStatus
	}
	err := client.Get(ctx, daemon.FlowsRoute, &flows)
	for _, e := range flows.Elephants {
		readings = append(readings, Reading{
			Key:   e.String(),
			Src:   e.Src.Addr().String(),
			Dst:   e.Dst.Addr().String(),
			Bytes: e.Bytes - min(e.Bytes, e.ResentBytes),
			Age:   fabric.Seconds(e.Age),
		})
	}

	for _, d := range flows.Demand {
		readings = append(readings, Reading{
			Key:   d.Host + " " + d.Dst.String(),
			Src:   d.Host,
			Dst:   cmp.Or(d.Peer, d.Dst.String()),
			Bytes: d.Bytes,
			Rate:  d.Rate,
			Age:   fabric.Seconds(d.Age),
		})
	}
	return readings, err
}
