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
		Short: "Measure round-trip times, periodic spikes, and latency under load",
		Long: "Pings any host, using the kernel's timestamps.\n" +
			"With --load, it also sends traffic to a server on HOST, in seven steps from idle to overload,\n" +
			"and pings for --time (default 2 s) at each step. This slows other traffic on the path.",
		Example: "  lightpath measure latency dtn1 -c 600 --plot pings.png\n  lightpath measure latency dtn1 --load\n" +
			"  ping -D -c 600 dtn1 > pings.txt; lightpath measure latency --from pings.txt",
	}
	var out output
	f := latencyFlags{Options: latency.Options{Timeout: 2 * time.Second, Size: 56}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &f.Count, 1, latency.MaxPings),
		"count", "c", "the number of pings (default 200, or 2000 in a flood)")
	flags.VarP(secondsFlag(&f.Duration, 10*time.Millisecond, 7*24*time.Hour), "time", "t",
		"ping for this long, instead of --count")
	flags.VarP(secondsFlag(&f.Interval, 100*time.Microsecond, time.Hour), "interval", "i",
		"the time between pings (default 0.05 s, or 0.01 s with --load); with --from, the interval that ping used")
	flags.BoolVarP(&f.flood, "flood", "f", false, "send each ping as soon as the last is answered, or after 10 ms")
	flags.VarP(sizeFlag("size", &f.Size, 0, iperf3.MaxDatagram), "size", "s", "the payload of each ping, in bytes")
	flags.VarP(secondsFlag(&f.Timeout, time.Millisecond, time.Minute), "timeout", "W", "how long to wait for a reply")
	f.addPath(cmd)
	flags.BoolVar(&f.load, "load", false, "measure under load, in steps from idle to overload")
	flags.StringVar(&f.loadTo, "load-to", "", "send the load to this `HOST[:PORT]` instead of the pinged host")
	flags.BoolVarP(&f.bulk.Reverse, "reverse", "R", false, "have the server send the load")
	flags.StringVarP(&f.bulk.Congestion, "congestion", "C", "", "the TCP congestion control of the load")
	flags.StringVar(&f.from, "from", "", "analyse a `FILE` of saved ping output; - is standard input")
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
			return errors.New("-R and -C are for --load; add it, or leave them out")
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
	f.TOS = f.tos
	f.bulk.Family = f.family()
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
