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
		Short: "Estimate whether circuits would speed up your traffic",
		Long: "Runs Lightpath's scheduler on a model of the flows. It compares the result with no circuits,\n" +
			"with the Accelerator design of 2004, and with the best fixed cabling.\n" +
			"A trace is a CSV file with the columns start_s,src,dst,bytes, as `lightpath flows --record` writes it,\n" +
			"or a file in the Coflow-Benchmark format.\n" +
			"Given a table of flow sizes instead (rows of bytes and cumulative share), it generates the traffic.",
		Example: "  lightpath simulate a.csv b.csv --packet-rate 10gbit --circuit-rate 100gbit --setup 6s\n" +
			"  lightpath simulate sizes.csv --hosts 64 --load 30% --plot result.svg",
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&network.PacketRate, "packet-rate", "each host's speed on the LAN, or packet network")
	flags.Var(&network.CircuitRate, "circuit-rate", "the speed of a circuit")
	flags.Var(secondsFlag(&network.SetUp, 0, time.Hour), "setup",
		"the time to set up a circuit, until its link is up")
	flags.IntVar(&network.Ports, "ports", network.Ports, "the number of ports on each host")
	flags.Var(sizeFlag("size", (*int64)(&network.Detection.Bytes), int64(64*fabric.KiB), 1e12), "elephant-size",
		"how much a flow must send within --elephant-window to count as large (the agents' elephant_size)")
	flags.Var(secondsFlag(&network.Detection.Window, 100*time.Millisecond, time.Minute), "elephant-window",
		"the period in which a flow must send --elephant-size (the agents' elephant_window)")
	flags.Var(&network.Policy.MinRate, "min-rate", "the lowest rate that earns a circuit (the controller's min_rate)")
	flags.Var(secondsFlag(&network.Policy.MaxWait, 4*time.Second, 24*time.Hour), "max-wait",
		"how long hosts wait for a busy port before they get a turn (the controller's max_wait)")
	flags.BoolVar(&network.Policy.KeepIdle, "keep-idle", false,
		"keep an idle circuit until its ports are needed (the controller's keep_idle)")
	flags.IntVar(&workload.Hosts, "hosts", workload.Hosts, "with a table of sizes: the number of hosts")
	flags.IntVar(&workload.Peers, "peers", 0, "with a table of sizes: how many others each host talks to (default all)")
	flags.Var(&load, "load", "with a table of sizes: what each host sends, as a share of --packet-rate")
	flags.Var(lengthFlag(&workload.Length), "time", "with a table of sizes: how long new flows keep starting")
	flags.Uint64Var(&workload.Seed, "seed", workload.Seed, "with a table of sizes: the random seed")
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
			const text = "--hosts, --peers, --load, --time and --seed are for a table of flow sizes, and this is a trace"
			return usageError{errors.New(text + "; leave them out")}
		}
		if trace.Local > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Flows left out because they stay on one host: %d.\n", trace.Local)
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
	const headings = "POLICY\tON CIRCUITS\tMEAN\tMEDIAN\t90%\t99%\tLONGEST\tRECONFIGURATIONS"
	table(p, headings, result.Policies.List(), func(o simulate.Outcome) []any {
		return []any{
			o.Name, fabric.Share(o.CircuitShare), seconds(o.Mean), seconds(o.P50),
			seconds(o.P90), seconds(o.P99), seconds(o.Max), o.Reconfigurations,
		}
	})
	p.text("%s", result.Verdict())
}
