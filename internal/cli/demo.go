package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

func demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a running transfer moved onto a circuit, in a lab on this machine",
		Long: "Repeats the experiment of the Lightpath Accelerator paper in network namespaces: one host sends to two others,\n" +
			"with no circuit, with one made by hand, and with one made automatically. It needs root and about 20 seconds.",
		Example: "  sudo lightpath demo",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err == nil {
				err = lab.Privileges()
			}
			if err != nil {
				return err
			}
			line := progressLine{terminal: term.IsTerminal(int(os.Stderr.Fd()))}
			result, err := demo.Perform(cmd.Context(), binary, line.update)
			line.finish()
			if err != nil {
				return err
			}
			if err := printResult(cmd, result, describeDemo); err != nil || !keep {
				return err
			}
			// Stdout already holds the result.
			cmd.SetOut(os.Stderr)
			fmt.Fprintln(os.Stderr)
			return detachLab(cmd, binary, []string{"lab", "up"}, nil)
		}),
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave a lab running afterwards, as lightpath lab up does")
	addJSONFlag(cmd)
	return cmd
}

// progressLine gives each step one line on stderr. A terminal sees it change, and a log gets its last state.
type progressLine struct {
	terminal   bool
	step, text string
}

func (l *progressLine) update(step, news string) {
	if step != l.step {
		l.endLine()
	}
	l.step, l.text = step, fmt.Sprintf("%-29s %s", step, news)
	if l.terminal {
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", l.text)
	}
}

func (l *progressLine) endLine() {
	if l.step != "" {
		fmt.Fprintln(os.Stderr, yesOr(l.terminal, "", l.text))
	}
}

func (l *progressLine) finish() {
	l.endLine()
	fmt.Fprintln(os.Stderr)
}

func describeDemo(p *page, result demo.Result) {
	megabits := func(rate fabric.Rate) string { return fmt.Sprintf("%5d", (rate+fabric.Mbit/2)/fabric.Mbit) }
	three := func(rates demo.Rates) string {
		return strings.Join([]string{megabits(rates.Flow1), megabits(rates.Flow2), megabits(rates.Total)}, "  ")
	}
	p.text("One host sends to two others, in Mb/s. All checksums matched.")
	table(p, "\t   MEASURED HERE\t\t  THE ACCELERATOR\n\ta > b  a > c  total\t\ta > b  a > c  total", result.Rows, func(row demo.Row) []any {
		return []any{demo.Titles[row.Case], three(row.Measured), " ", three(row.Published)}
	})
	p.text("First byte to first byte on the circuit: %v (the Accelerator: %v)\n"+
		"Ping from a to b: %v idle, %v beside a transfer, %v once that has been moved",
		seconds(result.MoveTime), seconds(result.PublishedMoveTime), seconds(result.PingIdle), seconds(result.PingShared), seconds(result.PingMoved))
}
