package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/oneway"
	"lightpath/internal/measure/stamp"
	"lightpath/internal/measure/throughput"
)

type onewayFlags struct {
	oneway.Options
	pathFlags
	duration time.Duration
}

func onewayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "oneway HOST[:PORT]",
		Short: "Measure delay, loss, duplicates and reordering in each direction",
		Long: "Sends STAMP packets to a reflector on UDP port 862, such as a router with TWAMP-Light.\n" +
			"If none answers, it uses `lightpath measure serve` on HOST.\n" +
			"One-way delay needs synchronized clocks. The other figures do not.",
		Example: "  lightpath measure oneway dtn1\n  lightpath measure oneway router1:20001 -t 60 --dscp ef --plot delay.png",
		Args:    hostArguments(1),
	}
	var out output
	f := onewayFlags{Options: oneway.Usual}
	f.Count = 500
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &f.Count, 1, oneway.MaxPackets), "count", "c", "the number of packets")
	flags.VarP(secondsFlag(&f.duration, 10*time.Millisecond, oneway.MaxDuration), "time", "t",
		"send for this long, instead of --count")
	flags.VarP(secondsFlag(&f.Interval, 100*time.Microsecond, time.Minute), "interval", "i", "the time between packets")
	flags.VarP(sizeFlag("size", &f.Size, stamp.RequestSize, iperf3.MaxDatagram), "size", "s",
		"the payload of each packet in bytes, in both directions")
	flags.VarP(secondsFlag(&f.Timeout, time.Millisecond, time.Minute), "timeout", "W", "how long to wait for a reply")
	flags.Var(lengthFlag(&f.ClockError), "clock-error",
		"assume that the two clocks agree to within this time, even if the hosts report otherwise")
	f.addPath(cmd)
	out.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("count", "time")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		target, err := f.settle(cmd, args[0])
		if err != nil {
			return err
		}
		progress := newProgressLine()
		if progress.terminal {
			progress.passing(fmt.Sprintf("Sending %d packets over %v", f.Count, time.Duration(f.Count)*f.Interval))
		}
		result, err := oneway.Measure(cmd.Context(), target, f.Options)
		progress.clear()
		if result.Sent == 0 {
			return fmt.Errorf("%s: %w", target.Host, err)
		}
		return view[oneway.Result]{describeOneway, onewayRows, oneway.Result.Figures}.show(cmd, out, result, err)
	})
	return cmd
}

func (f *onewayFlags) settle(cmd *cobra.Command, host string) (oneway.Target, error) {
	err := f.Complete(f.duration)
	if err != nil {
		return oneway.Target{}, usageError{err}
	}
	f.TOS = f.tos
	// A port that is given stands for both.
	reflector, err := throughput.ParseTarget(host, stamp.Port)
	if err != nil {
		return oneway.Target{}, usageError{err}
	}
	server, _ := throughput.ParseTarget(host, iperf3.DefaultPort)
	addr, err := echo.Resolve(cmd.Context(), server.Host, f.family())
	return oneway.Target{Host: server.Host, Addr: addr, ReflectorPort: reflector.Port, ServerPort: server.Port}, err
}

func onewayRows(result oneway.Result) any { return []oneway.Result{result} }

func describeOneway(p *page, result oneway.Result) {
	p.text("%d packets of %d bytes to %s, %v apart%s", result.Sent, result.Size, result.Address, seconds(result.Interval),
		yesOr(result.Partial, " (PARTIAL)", ""))
	const headings = "DIRECTION\tLOST\tDUPLICATED\tREORDERED\tMIN DELAY\tMEDIAN\tVARIATION P95\tP99\tMAX\tJITTER"
	table(p, headings, result.Directions(), func(d oneway.NamedDirection) []any {
		jitter := optionalSeconds(d.Jitter)
		cells := []any{d.Name, "", fmt.Sprint(d.Duplicates), fmt.Sprint(d.Reordered), "", "", "", "", "", jitter}
		if d.Lost != nil {
			cells[1] = fmt.Sprintf("%d (%v)", *d.Lost, fabric.Share(*d.LossShare))
		}
		if d.Delay != nil {
			cells[4] = optionalSeconds(&d.Delay.Min)
			cells[5] = optionalSeconds(&d.Delay.P50)
		}
		v := d.Variation
		if v != nil {
			cells[6] = optionalSeconds(&v.P95)
			cells[7] = optionalSeconds(&v.P99)
			cells[8] = optionalSeconds(&v.Max)
		}
		return cells
	})
	lines := fmt.Sprintf("Round trip: %d lost (%v)", result.Lost, fabric.Share(result.LossShare))
	trip := result.RoundTrip
	if trip != nil {
		lines += fmt.Sprintf("; min %v, median %v, max %v", seconds(trip.Min), seconds(trip.P50), seconds(trip.Max))
	}
	if result.Hops != nil {
		lines += fmt.Sprintf(".\nRouters on the way there: %d", *result.Hops)
	}
	if result.Clocks.Synchronized {
		lines += fmt.Sprintf(".\nClocks: each delay may be off by %v", seconds(*result.Clocks.Error))
	}
	p.text("%s.", lines)
	p.notes(result.Notes)
}
