package cli

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/running"
)

func whyCommand() *cobra.Command {
	duration := 1500 * time.Millisecond
	cmd := &cobra.Command{
		Use:   "why [HOST]",
		Short: "Say what limits the TCP transfers that are running now",
		Long: "Watches the kernel's counters for every TCP connection, or only for those with HOST. It sends nothing.\n" +
			"Run it on the sender if you can. As root, it also sees other users' programs and their buffer settings.",
		Example: "  sudo lightpath why\n  sudo lightpath why dtn1 --time 10 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var peers []netip.Addr
			for _, host := range args {
				target, err := parseHost(host)
				if err != nil {
					return err
				}
				peers, err = running.Resolve(cmd.Context(), target.Host)
				if err != nil {
					return fmt.Errorf("%s cannot be resolved; check its spelling, or give an address", host)
				}
			}
			result, err := running.Watch(cmd.Context(), peers, max(duration, 500*time.Millisecond))
			if err != nil {
				return err
			}
			return printResult(cmd, result, describeWhy)
		}),
	}
	cmd.Flags().VarP(secondsFlag(&duration, 500*time.Millisecond, 10*time.Minute),
		"time", "t", "how long to watch; rare losses need longer")
	addJSONFlag(cmd)
	return cmd
}

func describeWhy(p *page, result running.Result) {
	const mostGroups = 10
	if len(result.Groups) == 0 {
		p.text("No transfer is running (open connections: %d). Run this again during a transfer.",
			result.Connections)
	}
	for _, g := range result.Groups[:min(len(result.Groups), mostGroups)] {
		process := yesOr(g.PID == 0, "Another user's process", fmt.Sprintf("%s (%d)", fabric.Printable(g.Process), g.PID))
		p.text("%s %s %v at %v, over %d connection%s with a round trip of %v\n%s",
			process, yesOr(g.Direction == "send", "sends to", "receives from"),
			g.Peer, g.Rate, g.Connections, yesOr(g.Connections == 1, "", "s"), seconds(g.RoundTrip), describeLimit(g.Limit))
	}
	more := len(result.Groups) - mostGroups
	if more > 0 {
		p.text("Slower transfers not shown: %d. Add --json to list them all.", more)
	}
	if result.Active > running.MaxWatched {
		p.text("Only the busiest %d of %d active connections were examined; name a HOST to see others.",
			running.MaxWatched, result.Active)
	}
}
