package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/throughput"
)

type latencyFlags struct {
	latency.Options
	pathFlags
	flood, load  bool
	from, loadTo string
	bulk         throughput.Options
}

func latencyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "latency HOST[:PORT] | --from FILE",
		Short: "Measure round trips, their repeating patterns, and what load does to them",
		Long: "Pings any host, with the kernel's timestamps. " +
			"With --load it pings for --time (default 2 s) at each of seven steps,\n" +
			"from an idle path to an overloaded one, which hurts other traffic there; the load goes to a server on HOST.",
		Example: "  lightpath measure latency dtn1 -c 600 --plot pings.png\n  lightpath measure latency dtn1 --load\n" +
			"  ping -D -c 600 dtn1 > pings.txt; lightpath measure latency --from pings.txt",
	}
	var out output
	f := latencyFlags{Options: latency.Options{Timeout: 2 * time.Second, Size: 56}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &f.Count, 1, latency.MaxPings),
		"count", "c", "the number of pings (default 200, or 2000 in a flood)")
	flags.VarP(secondsFlag(&f.Duration, 10*time.Millisecond, 7*24*time.Hour), "time", "t", "ping for this long instead")
	flags.VarP(secondsFlag(&f.Interval, 100*time.Microsecond, time.Hour), "interval", "i",
		"the time between two (default 0.05, or 0.01 with --load); with --from, that of the file")
	flags.BoolVarP(&f.flood, "flood", "f", false, "send each when the last has come back, or after 10 ms")
	flags.VarP(sizeFlag("size", &f.Size, 0, iperf3.MaxDatagram), "size", "s", "the payload of each")
	flags.VarP(secondsFlag(&f.Timeout, time.Millisecond, time.Minute), "timeout", "W", "how late a reply may be")
	f.addPath(cmd)
	flags.BoolVar(&f.load, "load", false, "add a bulk flow, in steps")
	flags.StringVar(&f.loadTo, "load-to", "", "send that to another `HOST[:PORT]` than the one that is pinged")
	flags.BoolVarP(&f.bulk.Reverse, "reverse", "R", false, "have the server send it")
	flags.StringVarP(&f.bulk.Congestion, "congestion", "C", "", "its congestion control")
	flags.StringVar(&f.from, "from", "", "read a `FILE` of ping's output instead; - is standard input")
	out.add(cmd)
	for _, pair := range [][]string{{"flood", "interval"}, {"count", "time"}, {"count", "load"}, {"count", "load-to"}} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	for _, live := range []string{"count", "time", "flood", "size", "load", "load-to"} {
		cmd.MarkFlagsMutuallyExclusive("from", live)
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		f.load = f.load || f.loadTo != ""
		if !f.load && (f.bulk.Reverse || f.bulk.Congestion != "") {
			return errors.New("-R and -C are for --load")
		}
		if f.from == "" {
			return hostArguments(1)(cmd, args)
		}
		if len(args) > 0 {
			return errors.New("give a host or --from, not both")
		}
		return nil
	}
	cmd.RunE = action(func(cmd *cobra.Command, args []string) (err error) {
		var result latency.Result
		if f.from != "" {
			result, err = latency.ReadFile(f.from, f.Interval)
		} else {
			result, err = f.measure(cmd, args[0])
		}
		if result.Sent == 0 {
			return cmp.Or(err, cmd.Context().Err())
		}
		forms := view[latency.Result]{describeLatency, latencyRows, latency.Result.Figures}
		return forms.show(cmd, out, result, cmp.Or(result.Err(), err))
	})
	return cmd
}

func (f *latencyFlags) measure(cmd *cobra.Command, host string) (latency.Result, error) {
	target, err := parseHost(host)
	if err != nil {
		return latency.Result{}, err
	}
	server, err := parseHost(cmp.Or(f.loadTo, host))
	if err != nil {
		return latency.Result{}, err
	}
	progress := newProgressLine()
	defer progress.clear()
	f.TOS, f.bulk.Family = f.tos, f.family()
	plan := latency.Plan{Options: f.Options, Family: f.family(), Flood: f.flood}
	plan.IntervalGiven = cmd.Flags().Changed("interval")
	if f.load {
		showStep := func(name string) { progress.passing("Load: " + name) }
		plan.Load = &latency.Load{Server: server, Base: f.bulk, Progress: showStep}
	} else if progress.terminal {
		plan.Progress = showPings(progress)
	}
	return latency.Measure(cmd.Context(), target.Host, plan)
}

func showPings(progress *progressLine) func(sent, received int) {
	var shown time.Time
	return func(sent, received int) {
		if time.Since(shown) > 100*time.Millisecond {
			shown = time.Now()
			progress.passing(fmt.Sprintf("%d sent, %d answered", sent, received))
		}
	}
}

func latencyRows(result latency.Result) any {
	if result.Load != nil {
		return result.Load
	}
	return []latency.Result{result}
}

const summaryHeadings = "SENT\tLOST\tMIN\tMEDIAN\tP90\tP99\tMAX\tJITTER"

func summaryCells(s latency.Summary) []any {
	return []any{
		s.Sent, fabric.Share(s.LossShare), optionalSeconds(s.Min), optionalSeconds(s.P50), optionalSeconds(s.P90),
		optionalSeconds(s.P99), optionalSeconds(s.Max), optionalSeconds(s.Jitter),
	}
}

func describeLatency(p *page, result latency.Result) {
	p.text("Round trips to %s, %v apart%s", result.Host, seconds(result.Interval), yesOr(result.Partial, " (PARTIAL)", ""))
	if result.Load != nil {
		table(p, "LOAD\tOFFERED\tGOODPUT\t"+summaryHeadings, result.Load, func(step latency.Step) []any {
			return append([]any{step.Name, optional(step.Offered), optional(step.Goodput)}, summaryCells(step.Summary)...)
		})
		return
	}
	table(p, summaryHeadings, []latency.Summary{result.Summary}, summaryCells)
	if result.Received > 0 {
		p.text("%s", result.Cycle.Describe())
	}
	p.notes(result.Notes)
}
