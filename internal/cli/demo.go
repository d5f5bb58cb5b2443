package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/tune"
)

const keptLab = "lab up --wiring ring --hosts 5 --guests 2 --primary-rate 100mbit --port-rate 400mbit --traffic --page"

func demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a running transfer moved onto a circuit, in a lab on this machine",
		Long: "Repeats the experiment of the Lightpath Accelerator paper in network namespaces: " +
			"one host sends to two others,\n" +
			"with no circuit, with one made by hand, and with one made automatically. It needs root and about 20 seconds.",
		Example: "  sudo lightpath demo",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			binary, result, err := perform(cmd, demo.Perform)
			if err != nil {
				return err
			}
			err = printResult(cmd, result, describeDemo)
			if err != nil || !keep {
				return err
			}
			// Stdout already holds the result.
			cmd.SetOut(os.Stderr)
			fmt.Fprintln(os.Stderr)
			return detachLab(cmd, binary, strings.Fields(keptLab), nil)
		}),
	}
	cmd.Flags().BoolVar(&keep, "keep", false,
		"leave a ring of hosts with guests running afterwards, with shifting traffic and a web page")
	addJSONFlag(cmd)
	cmd.AddCommand(tuningDemoCommand(), scavengerDemoCommand(), wanDemoCommand())
	return cmd
}

// perform runs a demo with its progress on stderr. It also returns this program's path.
func perform[T any](
	cmd *cobra.Command, run func(context.Context, string, demo.Progress) (T, error),
) (binary string, result T, err error) {
	binary, err = os.Executable()
	if err == nil {
		err = lab.Privileges()
	}
	if err != nil {
		return "", result, err
	}
	line := newProgressLine()
	defer line.finish()
	result, err = run(cmd.Context(), binary, line.update)
	return binary, result, err
}

func tuningDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tuning",
		Short:   "See a slow transfer explained and tuned, as between Karlsruhe and CERN in 2005",
		Example: "  sudo lightpath demo tuning",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			_, result, err := perform(cmd, demo.PerformTuning)
			if err != nil {
				return err
			}
			return printResult(cmd, result, describeTuning)
		}),
	}
	addJSONFlag(cmd)
	return cmd
}

func describeTuning(p *page, result demo.Tuning) {
	before := *result.Before.Goodput
	after := *result.After.Goodput
	p.text("Before: %v in one stream.\n%s", before, describeLimit(result.Before.Limit))
	describeChanges(p, slices.DeleteFunc(result.Changes, func(c tune.Change) bool { return c.Status != tune.Applied }))
	p.text("After: %v, which is %.0f times as much (Karlsruhe reached %v).\n%s",
		after, float64(after)/float64(before), result.Published, describeLimit(result.After.Limit))
}

func describeDemo(p *page, result demo.Result) {
	megabits := func(rate fabric.Rate) string { return fmt.Sprintf("%5d", (rate+fabric.Mbit/2)/fabric.Mbit) }
	three := func(rates demo.Rates) string {
		return strings.Join([]string{megabits(rates.Flow1), megabits(rates.Flow2), megabits(rates.Total)}, "  ")
	}
	p.text("One host sends to two others, in Mb/s. All checksums matched.")
	const flows = "a > b  a > c  total"
	rows := [][]string{{"", "MEASURED HERE", "", "THE ACCELERATOR"}, {"", flows, "", flows}}
	for _, row := range result.Rows {
		rows = append(rows, []string{demo.Titles[row.Case], three(row.Measured), "", three(row.Published)})
	}
	p.blocks = append(p.blocks, align(rows))
	p.text("Time until the transfer used the circuit: %v (the Accelerator: %v)\n"+
		"Ping from a to b: %v idle, %v during a transfer, %v once the transfer has moved",
		seconds(result.MoveTime), seconds(result.PublishedMoveTime),
		seconds(result.PingIdle), seconds(result.PingShared), seconds(result.PingMoved))
	p.text("From a guest on a to a guest on b, with no extra setup: %v, %.0f%% of it over the circuit",
		result.GuestRate, 100*result.GuestShare)
}
