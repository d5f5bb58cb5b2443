package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

func scavengerDemoCommand() *cobra.Command {
	return timelineDemo(demo.PerformScavenger, "a is marked as a scavenger",
		"Even unmarked flows share a FIFO queue unevenly.\n"+
			"At SC2001, the marked host fell from about 275 Mb/s to about 100.",
		&cobra.Command{Use: "scavenger", Short: "See one of three senders yield once it is marked"})
}

func wanDemoCommand() *cobra.Command {
	return timelineDemo(demo.PerformWAN, "a moves onto a circuit",
		"CUBIC needs a few seconds to fill a path with a long round trip.",
		&cobra.Command{Use: "wan", Short: "See a flow leave a congested, lossy wide-area path for a clean circuit"})
}

func timelineDemo(
	run func(context.Context, string, demo.Progress) (demo.Timeline, error), change, remark string, cmd *cobra.Command,
) *cobra.Command {
	var out output
	out.add(cmd)
	cmd.Args = cobra.NoArgs
	cmd.Example = fmt.Sprintf("  sudo lightpath demo %s --plot %[1]s.svg", cmd.Use)
	title := func(t demo.Timeline) string { return fmt.Sprintf("After %v, %s", seconds(t.Change), change) }
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		_, timeline, err := perform(cmd, run)
		if err != nil {
			return err
		}
		return view[demo.Timeline]{
			describe: func(p *page, t demo.Timeline) {
				p.text("%s. All checksums matched.", title(t))
				describeTimeline(p, t)
				p.text("%s\nAssumption: %s.", remark, t.Assumption)
			},
			rows:    func(t demo.Timeline) any { return t.Senders },
			figures: func(t demo.Timeline) []plot.Figure { return []plot.Figure{t.Figure(title(t))} },
		}.show(cmd, out, timeline, nil)
	})
	return cmd
}

func describeTimeline(p *page, t demo.Timeline) {
	senders := t.WithTotal()
	bars := []rune("▁▂▃▄▅▆▇█")
	top := 1 + slices.Max(senders[len(senders)-1].Rates)
	table(p, "SENDER\tBEFORE\tAFTER\tOVER TIME", senders, func(sender demo.Sender) []any {
		var line []rune
		for i, rate := range sender.Rates {
			if i == int(t.Change/t.Step) {
				line = append(line, '|')
			}
			line = append(line, bars[rate*fabric.Rate(len(bars))/top])
		}
		return []any{sender.Host, sender.Before, sender.After, string(line)}
	})
}
