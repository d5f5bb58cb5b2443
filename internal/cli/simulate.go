package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/simulate"
)

type policyRow struct {
	Policy string `json:"policy"`
	simulate.Outcome
}

func simulateCommand() *cobra.Command {
	network := simulate.DefaultNetwork
	workload := simulate.DefaultWorkload
	load := simulate.DefaultLoad
	var out output
	cmd := &cobra.Command{
		Use:   "simulate TRACE...",
		Short: "Say whether circuits would help some traffic",
		Long: "Runs the real scheduler over a model of the flows, beside no circuits, the Accelerator of 2004, " +
			"and the best fixed cables.\n" +
			"A trace is CSV with the columns start_s,src,dst,bytes, as `flows --record` writes it, " +
			"or in the Coflow-Benchmark's format.\n" +
			"From a table of flow sizes, with rows of bytes and cumulative share, it generates the traffic.",
		Example: "  lightpath simulate a.csv b.csv --packet-rate 10gbit --circuit-rate 100gbit --setup 6s\n" +
			"  lightpath simulate sizes.csv --hosts 64 --load 30% --plot result.svg",
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&network.PacketRate, "packet-rate", "each host's speed on the packet network")
	flags.Var(&network.CircuitRate, "circuit-rate", "the speed of a circuit")
	flags.Var(secondsFlag(&network.SetUp, 0, time.Hour), "setup",
		"the time from an order to a working circuit, link-up included")
	flags.IntVar(&network.Ports, "ports", network.Ports, "the number of ports on each host")
	flags.Var(sizeFlag("size", (*int64)(&network.Detection.Bytes), int64(64*fabric.KiB), 1e12),
		"elephant-size", "the agents' elephant_size")
	flags.Var(secondsFlag(&network.Detection.Window, 100*time.Millisecond, time.Minute),
		"elephant-window", "the agents' elephant_window")
	flags.Var(&network.Policy.MinRate, "min-rate", "the controller's min_rate")
	flags.Var(secondsFlag(&network.Policy.MaxWait, 4*time.Second, 24*time.Hour), "max-wait", "the controller's max_wait")
	flags.BoolVar(&network.Policy.KeepIdle, "keep-idle", false, "the controller's keep_idle")
	flags.IntVar(&workload.Hosts, "hosts", workload.Hosts, "with a table of sizes: the number of hosts")
	flags.IntVar(&workload.Peers, "peers", 0, "with a table of sizes: how many others each host talks to (default all)")
	flags.Var(&load, "load", "with a table of sizes: what each host sends, as a part of --packet-rate")
	flags.Var(lengthFlag(&workload.Length), "time", "with a table of sizes: how long flows arrive")
	flags.Uint64Var(&workload.Seed, "seed", workload.Seed, "with a table of sizes: another number gives other flows")
	out.add(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, paths []string) error {
		workload.Rate = fabric.Rate(float64(load) * float64(network.PacketRate))
		err := cmp.Or(network.Check(), workload.Check())
		if err != nil {
			return usageError{err}
		}
		trace, err := simulate.Load(workload, paths...)
		if err != nil {
			return err
		}
		if !trace.Generated && slices.ContainsFunc([]string{"hosts", "peers", "load", "time", "seed"}, flags.Changed) {
			return usageError{
				errors.New("--hosts, --peers, --load, --time and --seed are for a table of flow sizes, and this is a trace"),
			}
		}
		if trace.Local > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Flows that stay on one host, and are left out: %d.\n", trace.Local)
		}
		result, err := simulate.Run(cmd.Context(), trace, network)
		if err != nil {
			return err
		}
		return view[simulate.Result]{describeSimulation, simulationRows, simulate.Result.Figures}.show(cmd, out, result, nil)
	})
	return cmd
}

func simulationRows(result simulate.Result) any {
	var rows []policyRow
	for _, outcome := range result.Policies.List() {
		rows = append(rows, policyRow{outcome.Name, outcome})
	}
	return rows
}

func describeSimulation(p *page, result simulate.Result) {
	p.text("%s", result.Setting())
	table(p, "POLICY\tON CIRCUITS\tMEAN\tMEDIAN\t90%\t99%\tLONGEST\tRECONFIGURATIONS",
		result.Policies.List(), func(o simulate.Outcome) []any {
			return []any{
				o.Name, fabric.Share(o.CircuitShare), seconds(o.Mean), seconds(o.P50),
				seconds(o.P90), seconds(o.P99), seconds(o.Max), o.Reconfigurations,
			}
		})
	p.text("%s", result.Verdict())
}
