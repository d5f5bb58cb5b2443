package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/route"
)

func pathCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "path HOST",
		Short: "List the hops, with delay and loss, and find the path MTU",
		Long: "Needs only ICMP, and no server.\n" +
			"Most routers answer once a second, so finding where a loss starts can take up to --time.\n" +
			"The exit status is 1 if the host is not reached.",
		Example: "  lightpath measure path dtn1\n  lightpath measure path dtn1 -c 1000 --time 300    # for a loss below 1%",
		Args:    hostArguments(1),
	}
	var out output
	var reach pathFlags
	options := route.Options{Count: 200, Interval: 10 * time.Millisecond, SlowProbeTime: time.Minute}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(sizeFlag("count", &options.Count, 1, 100_000), "count", "c", "the number of probes to each hop")
	flags.VarP(secondsFlag(&options.Interval, time.Millisecond, time.Minute), "interval", "i", "the time between probes")
	flags.VarP(secondsFlag(&options.SlowProbeTime, time.Second, 24*time.Hour), "time", "t",
		"the most time to spend on routers that rate-limit ICMP")
	reach.addPath(cmd)
	out.add(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		target, err := parseHost(args[0])
		if err != nil {
			return err
		}
		addr, err := echo.Resolve(cmd.Context(), target.Host, reach.family())
		if err != nil {
			return err
		}
		progress := newProgressLine()
		options.TOS = reach.tos
		options.Progress = progress.passing
		result, err := route.Trace(cmd.Context(), target.Host, addr, options)
		progress.clear()
		if err != nil {
			return err
		}
		forms := view[route.Result]{describePath, pathRows, route.Result.Figures}
		return forms.show(cmd, out, result, cmp.Or(cmd.Context().Err(), result.Err()))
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
			optionalSeconds(hop.Min), optionalSeconds(hop.P50),
			optionalSeconds(hop.Max), yesOr(hop.RateLimited, "rate-limits ICMP", " "),
		}
	})
	if result.Reached {
		p.text("%s", strings.Join(result.Findings(), "\n"))
	}
}
