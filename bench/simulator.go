package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/simulate"
)

type labFlow struct {
	start     float64
	from, to  string
	megabytes uint64
}

var smallWorkloads = []struct {
	name  string
	setUp time.Duration
	flows []labFlow
}{
	{"One host to three", 25 * time.Millisecond, []labFlow{{0, "a", "b", 300}, {0.5, "a", "c", 150}, {1, "a", "d", 20}}},
	{
		"Pairs that change partners", 25 * time.Millisecond, []labFlow{
			{0, "a", "b", 200}, {0, "c", "d", 200}, {2.5, "a", "c", 200}, {2.5, "d", "b", 250}, {3, "b", "a", 5},
		},
	},
	{
		"A slow switch", time.Second, []labFlow{
			{0, "a", "b", 200}, {0.2, "c", "d", 10}, {4, "c", "a", 250}, {5, "d", "b", 15},
		},
	},
}

func simulator(b *bench) error {
	table := b.table("Simulator and lab", 3)
	for i := range 2 * len(smallWorkloads) {
		w := smallWorkloads[i/2]
		congestion := []string{"cubic", "bbr"}[i%2]
		w.name += ", " + strings.ToUpper(congestion)
		trace := strings.Join(simulate.Columns, ",") + "\n"
		for _, f := range w.flows {
			trace += fmt.Sprintf("%v,%s,%s,%d000000\n", f.start, f.from, f.to, f.megabytes)
		}
		var result simulate.Result
		for range min(2, b.runs) {
			l, err := b.build(func(o *lab.Options) {
				o.Hosts = 4
				o.Primary.Rate = 200 * fabric.Mbit
				o.SwitchDelay = w.setUp
			})
			if err != nil {
				return err
			}
			mean, share, err := b.replay(l, w.flows, congestion)
			err = cmp.Or(err, os.WriteFile(l.Path("trace.csv"), []byte(trace), 0o600))
			if err == nil {
				result, _, err = b.simulate(l.Path("trace.csv"),
					"--packet-rate", "191mbit", "--circuit-rate", "956mbit", "--setup", w.setUp.String())
			}
			err = errors.Join(err, b.closeLabs())
			if err != nil {
				return err
			}
			table.add(w.name, "Mean s, lab", mean)
			table.add(w.name, "On circuits, lab", share)
		}
		simulated := result.Policies.Lightpath
		table.add(w.name, "Mean s, simulated", simulated.Mean)
		table.add(w.name, "On circuits, simulated", simulated.CircuitShare)
		apart := max(math.Abs(simulated.Mean/table.median(w.name, "Mean s, lab")-1),
			math.Abs(simulated.CircuitShare/table.median(w.name, "On circuits, lab")-1))
		b.atMost(10, 100*apart, "%s: the larger difference, percent", w.name)
	}
	return nil
}

// replay first has the controller measure the switch, as one that has been running would have.
func (b *bench) replay(l *lab.Lab, flows []labFlow, congestion string) (mean, circuitShare float64, _ error) {
	err := b.sh(l, lab.Controller, "lightpath circuit add b c --wait; lightpath circuit remove b c")
	if err != nil {
		return 0, 0, err
	}
	b.sleep(time.Second + l.SwitchDelay)
	took := make([]float64, len(flows))
	failures := make([]error, len(flows))
	began := time.Now()
	var running sync.WaitGroup
	for i, f := range flows {
		running.Go(func() {
			b.sleep(time.Until(began.Add(fabric.Seconds(f.start))))
			transfer, err := l.StartTransfer(b.ctx, lab.Route{
				From: f.from, To: f.to, Congestion: congestion, Bytes: f.megabytes * 1e6,
			})
			failures[i] = err
			if err == nil {
				failures[i] = transfer.Wait()
				took[i] = time.Since(transfer.Started).Seconds()
			}
		})
	}

	running.Wait()
	var sent [2]float64
	for _, host := range l.HostNames() {
		for i, name := range []string{"eth0", "eth1"} {
			traffic, _ := l.Traffic(host, name)
			sent[i] += float64(traffic.SentBytes)
		}
	}
	return stat.Mean(took, nil), sent[1] / (sent[0] + sent[1]), errors.Join(failures...)
}

// simulate also returns the peak memory in MB.
func (b *bench) simulate(args ...string) (result simulate.Result, memory float64, _ error) {
	cmd := exec.CommandContext(b.ctx, b.binary, append([]string{"simulate", "--json"}, args...)...)
	var output bytes.Buffer
	cmd.Stdout = &output
	memory, err := runForPeakMemory(cmd)
	if err != nil {
		return result, 0, fmt.Errorf("simulate %s: %w", args[0], err)
	}
	err = json.Unmarshal(output.Bytes(), &result)
	return result, memory, err
}

func workloads(b *bench) error {
	means := b.table("Mean completion, s", 3)
	shares := b.table("Bytes on circuits, percent", 1)
	for _, w := range [][]string{
		{"Web search", "websearch.csv"}, {"Data mining", "datamining.csv"}, {"Hadoop", "hadoop.csv"},
		{"Web search, 3 peers", "websearch.csv", "--peers", "3"}, {"Facebook hour", "FB2010-1Hr-150-0.txt"},
	} {
		for i, setUp := range []string{"25 ms", "6 s"} {
			if !b.only.MatchString(w[0] + ", " + setUp) {
				continue
			}
			started := time.Now()
			result, memory, err := b.simulate(append([]string{filepath.Join(b.workloads, w[1]), "--setup", setUp}, w[2:]...)...)
			if err != nil {
				return err
			}
			if w[0] == "Facebook hour" {
				b.atMost(120, time.Since(started).Seconds(), "The Facebook hour at %s: seconds to replay", setUp)
				b.atMost(1000, memory, "The Facebook hour at %s: peak MB", setUp)
			}
			if w[0] == "Facebook hour" && i == 0 {
				b.atMost(25, result.Policies.Lightpath.Mean, "The Facebook hour at %s: mean completion, s", setUp)
			}
			result.Policies.Lightpath.Name = "lightpath, " + setUp
			result.Policies.PacketOnly.Name = "packet_only"
			result.Policies.Accelerator.Name = "accelerator_2004"
			result.Policies.BestStatic.Name = "best_static"
			for _, outcome := range result.Policies.List()[3*i:] {
				means.add(w[0], outcome.Name, outcome.Mean)
				if outcome.Name != "packet_only" {
					shares.add(w[0], outcome.Name, 100*outcome.CircuitShare)
				}
			}
		}
	}
	return nil
}
