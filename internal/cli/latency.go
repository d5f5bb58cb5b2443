package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/plot"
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
		Long: "Pings any host, with the kernel's timestamps. With --load it pings for --time (default 2 s) at each of seven steps,\n" +
			"from an idle path to an overloaded one, which hurts other traffic there; the load goes to a server on HOST.",
		Example: "  lightpath measure latency dtn1 -c 600 --plot pings.png\n  lightpath measure latency dtn1 --load\n" +
			"  ping -D -c 600 dtn1 > pings.txt; lightpath measure latency --from pings.txt",
	}
	var out output
	f := latencyFlags{Options: latency.Options{Timeout: 2 * time.Second, Size: 56}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &f.Count, 1, latency.MaxPings), "count", "c", "the number of pings (default 200, or 2000 in a flood)")
	flags.VarP(secondsFlag(&f.Duration, 10*time.Millisecond, 7*24*time.Hour), "time", "t", "ping for this long instead")
	flags.VarP(secondsFlag(&f.Interval, 100*time.Microsecond, time.Hour), "interval", "i", "the time between two (default 0.05, or 0.01 with --load); with --from, that of the file")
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
		if f.load = f.load || f.loadTo != ""; !f.load && (f.bulk.Reverse || f.bulk.Congestion != "") {
			return errors.New("-R and -C are for --load")
		} else if f.from == "" {
			return hostArguments(1)(cmd, args)
		} else if len(args) > 0 {
			return errors.New("give a host or --from, not both")
		}
		return nil
	}
	cmd.RunE = action(func(cmd *cobra.Command, args []string) (err error) {
		var result latency.Result
		if f.from != "" {
			result, err = f.read()
		} else {
			result, err = f.measure(cmd, args[0])
		}
		if result.Sent == 0 {
			return cmp.Or(err, cmd.Context().Err())
		} else if result.Partial = err != nil; result.Received == 0 {
			err = fmt.Errorf("%s answered none of %d pings; check the address, and whether a firewall drops ICMP", result.Host, result.Sent)
		}
		return view[latency.Result]{describeLatency, latencyRows, drawLatency}.show(cmd, out, result, err)
	})
	return cmd
}

func (f *latencyFlags) read() (result latency.Result, err error) {
	file := os.Stdin
	if f.from != "-" {
		if file, err = os.Open(f.from); err != nil {
			return result, fmt.Errorf("%w; check --from", err)
		}
		defer file.Close()
	}
	recording, err := latency.Parse(file.Name(), file)
	if err != nil {
		return result, err
	}
	told := cmp.Or(f.Interval.Seconds(), recording.Interval)
	recording.Interval = cmp.Or(told, 1)
	if result = recording.Result(printable(cmp.Or(recording.Host, f.from))); told == 0 {
		result.Notes = append(result.Notes, "the file does not say how far apart the pings were, so ping's usual 1 s is assumed; give --interval if it was another")
	}
	result.Notes = append(result.Notes, recording.Notes...)
	if recording.Bounded {
		result.Notes = append(result.Notes, "times that the file gives as <1ms count as 1 ms, so the figures are upper bounds")
	}
	return result, nil
}

func printable(text string) string {
	quoted := fmt.Sprintf("%.100q", text)
	return quoted[1 : len(quoted)-1]
}

func (f *latencyFlags) measure(cmd *cobra.Command, host string) (result latency.Result, err error) {
	target, err := throughput.ParseTarget(host, iperf3.DefaultPort)
	server, serverErr := throughput.ParseTarget(cmp.Or(f.loadTo, host), iperf3.DefaultPort)
	if err = cmp.Or(err, serverErr); err != nil {
		return result, usageError{err}
	}
	addr, err := echo.Resolve(cmd.Context(), target.Host, f.family())
	if err != nil {
		return result, err
	}
	progress := newProgressLine()
	defer progress.clear()
	if f.fillDefaults(cmd.Flags().Changed("interval")); f.load {
		series, steps, err := latency.UnderLoad(cmd.Context(), addr, f.Options, latency.Load{Server: server, Base: f.bulk, Progress: func(name string) { progress.passing("Load: " + name) }})
		result = series.Result(target.Host)
		result.Cycle, result.Load = nil, steps
		return result, err
	}
	var shown time.Time
	f.Progress = func(sent, received int) {
		if progress.terminal && time.Since(shown) > 100*time.Millisecond {
			shown = time.Now()
			progress.passing(fmt.Sprintf("%d sent, %d answered", sent, received))
		}
	}
	series, err := latency.Ping(cmd.Context(), addr, f.Options)
	return series.Result(target.Host), cmp.Or(err, cmd.Context().Err())
}

func (f *latencyFlags) fillDefaults(intervalGiven bool) {
	f.TOS, f.bulk.Family, f.Timeout = f.tos, f.family(), cmp.Or(f.Timeout, time.Minute)
	interval, count := 50*time.Millisecond, 200
	if f.load {
		interval, f.Duration = 10*time.Millisecond, cmp.Or(f.Duration, 2*time.Second)
	}
	if f.flood {
		interval, count = 0, 2000
	}
	if f.Duration > 0 {
		count = latency.MaxPings
	}
	if f.Count = cmp.Or(f.Count, count); !intervalGiven {
		f.Interval = interval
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
	if table(p, summaryHeadings, []latency.Summary{result.Summary}, summaryCells); result.Received > 0 {
		p.text("%s", describeCycle(result.Cycle))
	}
	p.notes(result.Notes)
}

func describeCycle(c *latency.Cycle) string {
	if c == nil {
		return "Nothing repeats."
	}
	size, period := seconds(c.Size), seconds(c.Period)
	switch c.Kind {
	case latency.Spikes:
		return fmt.Sprintf("Spikes of %v come every %v, as a periodic job or a radio's scan makes them.", size, period)
	case latency.Sawtooth:
		return fmt.Sprintf("A sawtooth of %v repeats every %v: a queue that fills and drains, or a timer that beats against the pings.", size, period)
	case latency.Diagonals:
		return fmt.Sprintf("Parallel diagonals %v apart repeat every %v: a timer, such as interrupt coalescing, beats against the pings.", size, period)
	}
	return fmt.Sprintf("A wave of %v repeats every %v.", size, period)
}

func drawLatency(result latency.Result) []plot.Figure {
	if result.Received == 0 {
		return nil
	}
	points := plot.Points{Step: result.Interval, Frame: plot.Frame{Title: "Round trips to " + result.Host, X: "Seconds", Y: "ms"}}
	steps, done := result.Load, 0
	if steps == nil {
		steps = []latency.Step{{Summary: result.Summary}}
		points.Subtitle = fmt.Sprintf("%v lost. %s", fabric.Share(result.LossShare), describeCycle(result.Cycle))
	}
	bars := plot.Bars{Frame: plot.Frame{Title: "Pings to " + result.Host + " beside a bulk flow", X: "Load, and the pings lost", Y: "ms"}, Series: []plot.Series{{Name: "median"}, {Name: "99th percentile"}}}
	for _, step := range steps {
		series := plot.Series{Name: step.Name, Values: slices.Repeat([]float64{math.NaN()}, result.Sent)}
		for range step.Sent {
			series.Values[done] = scaled(result.Trips[done], 1e3)
			done++
		}
		points.Series, bars.Labels = append(points.Series, series), append(bars.Labels, fmt.Sprintf("%s (%v)", step.Name, fabric.Share(step.LossShare)))
		bars.Series[0].Values, bars.Series[1].Values = append(bars.Series[0].Values, scaled(step.P50, 1e3)), append(bars.Series[1].Values, scaled(step.P99, 1e3))
	}
	if result.Load == nil {
		return []plot.Figure{points}
	}
	return []plot.Figure{bars, points}
}
