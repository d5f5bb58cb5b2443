package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/plot"
	"lightpath/internal/measure/route"
	"lightpath/internal/measure/throughput"
)

func pathCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "path HOST",
		Short: "List the hops, with delay and loss, and find the largest packet that passes",
		Long: "Needs only ICMP, and no server. Most routers answer once a second, so finding where a loss starts can take up to --time.\n" +
			"The exit status is 1 if the host is not reached.",
		Example: "  lightpath measure path dtn1\n  lightpath measure path dtn1 -c 1000 --time 300    # for a loss below 1%",
		Args:    hostArguments(1),
	}
	var out output
	var reach pathFlags
	options := route.Options{Count: 200, Interval: 10 * time.Millisecond, Patience: time.Minute}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &options.Count, 1, 100_000), "count", "c", "the number of probes to each hop")
	flags.VarP(secondsFlag(&options.Interval, time.Millisecond, time.Minute), "interval", "i", "the time between two of them")
	flags.VarP(secondsFlag(&options.Patience, time.Second, 24*time.Hour), "time", "t", "the longest to spend on routers that ration their answers")
	reach.addPath(cmd)
	out.add(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		target, err := throughput.ParseTarget(args[0], iperf3.DefaultPort)
		if err != nil {
			return usageError{err}
		}
		addr, err := echo.Resolve(cmd.Context(), target.Host, reach.family())
		if err != nil {
			return err
		}
		progress := newProgressLine()
		options.TOS, options.Progress = reach.tos, progress.passing
		result, err := route.Trace(cmd.Context(), target.Host, addr, options)
		if progress.clear(); err != nil {
			return err
		} else if err = cmd.Context().Err(); err == nil && !result.Reached {
			err = fmt.Errorf("%s was not reached; check the address, and whether a firewall drops ICMP", target.Host)
		}
		return view[route.Result]{describePath, pathRows, drawPath}.show(cmd, out, result, err)
	})
	return cmd
}

func pathRows(result route.Result) any {
	type row struct {
		route.Hop
		Loss *route.Loss `json:"path_loss"`
		MTU  *route.MTU  `json:"path_mtu"`
	}
	rows := []row{}
	for _, hop := range result.Hops {
		rows = append(rows, row{hop, result.Loss, result.MTU})
	}
	return rows
}

func describePath(p *page, result route.Result) {
	table(p, "HOP\tADDRESS\tSENT\tLOST\tMIN\tMEDIAN\tMAX\t", result.Hops, func(hop route.Hop) []any {
		return []any{
			hop.Number, hop.Addresses, hop.Sent, optional((*fabric.Share)(hop.LossShare)),
			optionalSeconds(hop.Min), optionalSeconds(hop.P50), optionalSeconds(hop.Max), yesOr(hop.RateLimited, "rations its answers", " "),
		}
	})
	if result.Reached {
		p.text("%s", strings.Join(pathFindings(result), "\n"))
	}
}

func pathFindings(result route.Result) []string {
	name := func(hop int) string { return fmt.Sprintf("hop %d (%s)", hop, cell(result.Hops[hop-1].Addresses)) }
	findings := []string{"No packet to the host was lost."}
	if loss := result.Loss; loss != nil && loss.Hop != nil {
		findings[0] = fmt.Sprintf("%v of the packets are lost, starting at %s or on the link before it.", fabric.Share(loss.Share), name(*loss.Hop))
	} else if loss != nil {
		findings[0] = fmt.Sprintf("%v of the packets are lost, starting between %s and %s; a longer --time narrows that down.", fabric.Share(loss.Share), name(loss.First), name(loss.Last))
	}
	switch mtu := result.MTU; {
	case mtu == nil:
	case mtu.Hop == nil:
		findings = append(findings, fmt.Sprintf("Packets of %d bytes pass, which is this host's MTU.", mtu.Bytes))
	default:
		findings = append(findings, fmt.Sprintf("Packets of %d bytes pass, of this host's %d. Larger ones do not reach %s, %s.", mtu.Bytes, mtu.Interface, name(*mtu.Hop),
			yesOr(mtu.BlackHole, "and NO ROUTER SAYS SO, which stalls TCP", "and a router says so")))
	}
	return findings
}

func drawPath(result route.Result) []plot.Figure {
	if len(result.Hops) == 0 {
		return nil
	}
	delays := plot.Bars{Frame: plot.Frame{Title: "Round trips on the way to " + result.Host, X: "Hop", Y: "ms"}, Series: []plot.Series{{Name: "least"}, {Name: "median"}}}
	losses := plot.Bars{Frame: plot.Frame{Title: "Loss", X: "Hop", Y: "%"}, Series: make([]plot.Series, 1)}
	for _, hop := range result.Hops {
		label := fmt.Sprint(hop.Number)
		if len(result.Hops) <= 6 && len(hop.Addresses) > 0 {
			label += ": " + hop.Addresses[0]
		}
		delays.Labels, losses.Series[0].Values = append(delays.Labels, label), append(losses.Series[0].Values, scaled(hop.LossShare, 100))
		delays.Series[0].Values, delays.Series[1].Values = append(delays.Series[0].Values, scaled(hop.Min, 1e3)), append(delays.Series[1].Values, scaled(hop.P50, 1e3))
	}
	if losses.Labels = delays.Labels; result.MTU != nil {
		losses.Subtitle, delays.Subtitle = pathFindings(result)[0], pathFindings(result)[1]
	}
	return []plot.Figure{delays, losses}
}
