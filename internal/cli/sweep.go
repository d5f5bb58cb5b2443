package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/sweep"
)

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep HOST[:PORT]",
		Short: "Try combinations of buffer size, streams and write size, and find the cheapest fast one",
		Long: "Measures every combination of the listed values, one after another.\n" +
			"By default, it tries the windows auto, 64K, 256K, 1M and 4M with 1, 2, 4 and 8 streams.\n" +
			"The preset oakland tries six windows with six write sizes.\n" +
			"The preset slac compares 5 streams with a window of 1M against 10 streams with 256K.",
		Example: "  lightpath measure sweep dtn1 --window auto,256K,4M --streams 1,4,16\n" +
			"  lightpath measure sweep dtn1 --length 1500,128K --send copy,zerocopy\n" +
			"  lightpath measure sweep dtn1 --preset oakland --request --plot grid.svg",
		Args: hostArguments(1),
	}
	var out output
	var choices sweep.Choices
	flags := cmd.Flags()
	flags.VarP(listFlag("sizes", &choices.Windows, func(text string) (fabric.Size, error) {
		return parseSize(strings.Replace(text, "auto", "0", 1), 0, iperf3.MaxWindow)
	}), "window", "w", "socket buffer sizes; auto leaves them to the kernel")
	flags.VarP(listFlag("counts", &choices.Streams, func(text string) (int, error) {
		count, err := parseSize(text, 1, iperf3.MaxStreams)
		return int(count), err
	}), "streams", "P", "numbers of streams")
	flags.VarP(listFlag("sizes", &choices.Lengths, func(text string) (fabric.Size, error) {
		return parseSize(text, 1, iperf3.MaxLength)
	}), "length", "l", "sizes of writes, or of requests and responses")
	flags.Var(listFlag("ways", &choices.ZeroCopy, func(text string) (bool, error) {
		way := strings.ReplaceAll(text, "-", "")
		if way == "copy" || way == "zerocopy" {
			return way == "zerocopy", nil
		}
		return false, errors.New("give copy, zerocopy or both")
	}), "send", "ways to send: copy, zerocopy")
	flags.StringVar(&choices.Preset, "preset", "", "oakland or slac, in place of the lists")
	flags.BoolVar(&choices.Request, "request", false,
		"measure requests and responses; the server must be lightpath measure serve")
	f := newTestFlags(cmd, 2*time.Second)
	f.addBulk()
	out.add(cmd)
	for _, list := range []string{"window", "streams", "length", "send"} {
		cmd.MarkFlagsMutuallyExclusive("preset", list)
	}

	for _, oneWay := range []string{"reverse", "bitrate", "send"} {
		cmd.MarkFlagsMutuallyExclusive("request", oneWay)
	}
	cmd.RunE = action(func(cmd *cobra.Command, hosts []string) error {
		targets, err := f.settle(hosts)
		if err != nil {
			return err
		}
		choices.OmitGiven = flags.Changed("omit")
		plan, err := choices.Plan(f.Options)
		if err != nil {
			return usageError{err}
		}
		progress := newProgressLine()
		plan.Progress = func(done int, next sweep.Setting) { progress.bar(done, len(plan.Settings), next.Flags()) }
		result := sweep.Run(cmd.Context(), targets[0], f.Options, plan)
		progress.clear()
		rows := func(r sweep.Result) any { return r.Cells }
		return view[sweep.Result]{describeSweep, rows, sweep.Result.Figures}.show(cmd, out, result, result.Err())
	})
	return cmd
}

// listFlag takes values with commas between them, and may be repeated.
func listFlag[T comparable](kind string, list *[]T, parse func(string) (T, error)) pflag.Value {
	return parsed{kind, "", func(text string) error {
		for part := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.ToLower(strings.TrimSpace(part)))
			if err != nil {
				return err
			}
			if !slices.Contains(*list, value) {
				*list = append(*list, value)
			}
		}
		return nil
	}}
}

func describeSweep(p *page, result sweep.Result) {
	if result.Best == nil {
		return
	}
	layout := result.Layout()
	grid := func(show func(sweep.Cell) any) {
		rows := make([]int, len(layout.Rows))
		for i := range rows {
			rows[i] = i
		}
		corner := strings.ToUpper(strings.TrimPrefix(layout.Down+` \ `+layout.Across, ` \ `))
		table(p, corner+"\t"+strings.Join(layout.Columns, "\t"), rows, func(row int) []any {
			cells := []any{cmp.Or(layout.Rows[row], " ")}
			for _, c := range layout.Cells[row] {
				cells = append(cells, "")
				if c != nil && c.Error != "" {
					cells[len(cells)-1] = "failed"
				} else if c != nil {
					cells[len(cells)-1] = show(*c)
				}
			}
			return cells
		})
	}
	p.text("Goodput with %s%s", result.Host, yesOr(result.Partial, " (PARTIAL)", ""))
	grid(func(c sweep.Cell) any { return *c.Goodput })
	p.text("What limits each combination")
	grid(func(c sweep.Cell) any { return c.Limit.Cause })
	picks := map[string]*sweep.Cell{"Best": result.Best, "Worst": result.Worst, "Cheapest within 5%": result.Cheapest}
	table(p, "\tGOODPUT\tFLAGS"+yesOr(result.Best.Requests == nil, "", "\tREQUESTS/S\tP99"),
		[]string{"Best", "Worst", "Cheapest within 5%"}, func(name string) []any {
			c := picks[name]
			if c.Requests != nil {
				return []any{name, *c.Goodput, c.Flags(), fmt.Sprintf("%.1f", c.Requests.Rate), seconds(c.Requests.P99)}
			}
			return []any{name, *c.Goodput, c.Flags()}
		})
	p.text("For the best combination:\n%s", describeLimit(result.Limit))
	p.notes(result.Notes())
}
