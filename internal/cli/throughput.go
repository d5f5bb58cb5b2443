package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/dropin"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

func throughputCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "throughput HOST[:PORT]...",
		Short: "Measure a path's throughput, and say what limits it",
		Long: "Runs against `lightpath measure serve` or `iperf3 -s`, and takes iperf3's flags. " +
			"Several hosts are measured at once.\n" +
			"Goodput is the payload that the receiver got. The exit status is 1 if the result is partial.",
		Example: "  lightpath measure throughput dtn1\n  lightpath measure throughput dtn1 -u -b 500M -R --dscp cs1\n" +
			"  lightpath measure throughput dtn1 dtn2 -P 4 -t 30 --plot total.png",
	}
	var out output
	var named []string
	cmd.Args = func(cmd *cobra.Command, hosts []string) error {
		return hostArguments(throughput.MaxHosts)(cmd, append(hosts, named...))
	}
	f := newTestFlags(cmd, 10*time.Second)
	f.Interval = time.Second
	f.addShape("the size of each write and read (default 128K; for UDP, what fits a packet)")
	f.addBulk()
	f.flags.BoolVar(&f.Bidirectional, "bidir", false, "send in both directions at once")
	f.flags.BoolVarP(&f.UDP, "udp", "u", false, "use UDP")
	f.flags.BoolVar(&f.DontFragment, "dont-fragment", false, "set the Don't Fragment bit on UDP packets")
	f.flags.BoolVarP(&f.ZeroCopy, "zerocopy", "Z", false, "send with sendfile")
	f.flags.StringVarP(&f.File, "file", "F", "",
		"send this `FILE`, and stop at its end; with -R, overwrite it with what arrives")
	f.flags.VarP(secondsFlag(&f.Interval, 100*time.Millisecond, time.Minute), "interval", "i",
		"the time between progress lines; 0 turns them off")
	f.flags.StringArrayVarP(&named, "client", "c", nil, "another way to name a `HOST`, as in iperf3")
	out.addWith(cmd, "")
	addStockJSONFlag(cmd, &out.printed)
	cmd.MarkFlagsMutuallyExclusive("csv", "iperf3-json")
	cmd.MarkFlagsMutuallyExclusive("reverse", "bidir")
	cmd.RunE = action(func(cmd *cobra.Command, hosts []string) error {
		targets, err := f.settle(append(hosts, named...))
		if err != nil {
			return err
		}
		f.Progress = func(host string, direction throughput.Direction, i throughput.Interval) {
			remark := yesOr(f.UDP && direction == throughput.Send, "offered",
				yesOr(i.Retransmits > 0, fmt.Sprint(i.Retransmits, " retransmitted"), ""))
			line := fmt.Sprintf("%6.1f s  %s  %10v  %s",
				i.End, toOrFrom(direction, host), i.Rate, yesOr(i.Start < -1e-3, "warm-up", remark))
			fmt.Fprintln(os.Stderr, strings.TrimRight(line, " "))
		}
		var result throughput.Result
		if out.printed {
			result = dropin.RunWithJSON(cmd.Context(), os.Stdout, targets, f.Options)
		} else {
			result = throughput.Run(cmd.Context(), targets, f.Options)
		}
		forms := view[throughput.Result]{describeThroughput, transferRows, throughput.Result.Figures}
		return forms.show(cmd, out, result, result.Err())
	})
	return cmd
}

func requestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "request HOST[:PORT]...",
		Short: "Measure requests per second and response times",
		Long: "Each stream sends a request over TCP, waits for the response, and repeats. " +
			"It needs `lightpath measure serve`.",
		Example: "  lightpath measure request dtn1\n  lightpath measure request dtn1 -l 200 --response 64K -P 8",
		Args:    hostArguments(throughput.MaxHosts),
	}
	var out output
	f := newTestFlags(cmd, 5*time.Second)
	f.Length = 1
	f.addShape("the size of each request")
	f.flags.Var(sizeFlag("size", &f.Response, 1, iperf3.MaxLength), "response",
		"the size of each response (default: the same as the request)")
	out.add(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, hosts []string) error {
		targets, err := f.settle(hosts)
		if err != nil {
			return err
		}
		if f.Response == 0 {
			f.Response = f.Length
		}
		result := throughput.Run(cmd.Context(), targets, f.Options)
		forms := view[throughput.Result]{describeRequests, transferRows, throughput.Result.RequestFigures}
		return forms.show(cmd, out, result, result.Err())
	})
	return cmd
}

func toOrFrom(direction throughput.Direction, host string) string {
	return yesOr(direction == throughput.Receive, "from ", "  to ") + host
}

func transferRows(result throughput.Result) any { return result.Transfers }

func describeThroughput(p *page, result throughput.Result) {
	for _, t := range result.Transfers {
		if t.Seconds == 0 {
			if len(result.Transfers) > 1 {
				p.text("Not measured %s: %s.", t.Name(), t.Error)
			}
			continue
		}
		goodput := yesOr(t.Goodput == nil, "not measured", cell(optional(t.Goodput)))
		lines := []string{fmt.Sprintf("Goodput %s: %s%s", t.Name(), goodput, yesOr(t.Partial, " (PARTIAL)", ""))}
		line := func(label, text string) { lines = append(lines, fmt.Sprintf("  %-15s %s", label, text)) }
		line("Test", fmt.Sprintf("%d x %s for %v, against %s; round trip %v",
			t.Streams, strings.ToUpper(t.Protocol), seconds(t.Seconds), t.Server, optionalSeconds(t.RoundTrip)))
		if t.Received != nil {
			line("Received", fabric.Size(*t.Received).String())
		}
		if t.Retransmits != nil {
			line("Retransmits", fmt.Sprintf("%d segments in the whole test, with %s", *t.Retransmits, t.Congestion))
		}
		d := t.UDP
		if d != nil {
			line("Offered", fmt.Sprintf("%v in %d datagrams of %d bytes", d.Offered, d.Packets, t.Length))
			line("Lost", describeDatagramLoss(d))
			line("Jitter", cell(optionalSeconds(d.Jitter)))
		}
		line("Send buffer", describeBuffer(t.SendBuffer))
		line("Receive buffer", describeBuffer(t.ReceiveBuffer))
		if t.DSCP != nil {
			line("DSCP", describeMark(t))
		}
		p.text("%s\n%s", strings.Join(lines, "\n"), describeLimit(t.Limit))
		p.notes(t.Notes)
	}
	if len(result.Transfers) > 1 && result.Goodput != nil {
		p.text("Total goodput: %v%s", *result.Goodput, yesOr(result.Partial, " (PARTIAL)", ""))
	}
}

func describeBuffer(b throughput.Buffer) string {
	switch {
	case b.Granted == nil:
		return yesOr(b.Asked == nil, "not reported", fmt.Sprint(optional(b.Asked), " asked; actual size not reported"))
	case b.Asked == nil:
		return fmt.Sprint(*b.Granted, ", chosen by the kernel")
	}
	return fmt.Sprintf("%v asked, %v granted", *b.Asked, *b.Granted)
}

func describeMark(t throughput.Transfer) string {
	mark := t.DSCP
	switch {
	case mark.Arrived == nil && t.Direction == throughput.Receive:
		return fmt.Sprintf("%d asked; a TCP client cannot see what arrives, so try -u", mark.Sent)
	case mark.Arrived == nil:
		return fmt.Sprintf("%d sent; the server did not report what arrived", mark.Sent)
	case *mark.Arrived == 0 && mark.Sent != 0 && t.Direction == throughput.Receive && t.Server == "iperf3":
		return fmt.Sprintf("%d asked, 0 arrived: either the server set no mark, "+
			"as iperf3 before 3.13 does unless it has -4, or the path cleared it", mark.Sent)
	default:
		return fmt.Sprintf("%d sent, %d arrived%s",
			mark.Sent, *mark.Arrived, yesOr(mark.Sent == *mark.Arrived, "", ": the path CHANGES the mark"))
	}
}

func describeDatagramLoss(d *throughput.Datagrams) string {
	text := fmt.Sprintf("%d (%v)", d.Lost, fabric.Share(d.LossShare))
	var places []string
	add := func(count *int64, place string) {
		if count != nil {
			places = append(places, fmt.Sprintf("%d %s", *count, place))
		}
	}
	add(d.LostInSender, "in the sender's queue")
	add(d.LostOnTheWay, "on the way")
	add(d.LostInReceiver, "in the receiver's socket")

	if d.Lost == 0 {
		return text
	}
	return text + ": " + strings.Join(places, ", ") +
		yesOr(d.LostOnTheWay == nil, ", the rest on the way or in the server", "")
}

func describeRequests(p *page, result throughput.Result) {
	measured := slices.DeleteFunc(slices.Clone(result.Transfers), func(t throughput.Transfer) bool {
		return t.Requests == nil
	})
	table(p, "HOST\tREQUESTS/S\tMIN\tMEDIAN\tP90\tP99\tP99.9\tMAX\tGOODPUT", measured, func(t throughput.Transfer) []any {
		r := t.Requests
		return []any{
			t.Host + yesOr(t.Partial, " (PARTIAL)", ""), fmt.Sprintf("%.1f", r.Rate),
			seconds(r.Min), seconds(r.P50), seconds(r.P90), seconds(r.P99), seconds(r.P999), seconds(r.Max), *t.Goodput,
		}
	})
	if len(measured) > 0 {
		p.text("%s", describeLimit(result.Limit))
	}
	for _, t := range measured {
		p.notes(t.Notes)
	}
}
