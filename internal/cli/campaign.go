package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"lightpath/internal/campaign"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/campaign/report"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/metrics"
)

func campaignCommand() *cobra.Command {
	return group("campaign", "Test many sites on a schedule, and keep their history",
		"  echo 'sites: [dtn1, dtn2]' > campaign.yaml\n  lightpath campaign run campaign.yaml\n"+
			"  lightpath campaign report campaign.yaml --html report.html",
		campaignRunCommand(), campaignReportCommand())
}

func campaignFile(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name the campaign's YAML file")
	}
	return nil
}

func addSelfFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("as", "",
		"the `NAME` of this host's site in a mesh (default: the site that has one of this host's addresses)")
}

func campaignRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Test the sites in a campaign file on its schedule",
		Long: "Tests throughput and latency every hour, unless the file says otherwise, " +
			"and stores the results beside the file.\n" +
			"After a restart it keeps to the schedule, and skips the rounds that it missed.",
		Example: "  lightpath campaign run campaign.yaml --once\n  lightpath campaign run campaign.yaml --metrics :7403",
		Args:    campaignFile,
	}
	var scrapes config.Address
	once := cmd.Flags().Bool("once", false, "run one round now and print it; exit with status 1 if a test fails")
	cmd.Flags().Var(&scrapes, "metrics", "serve the latest results to Prometheus at this address")
	self := addSelfFlag(cmd)
	addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("once", "metrics")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		p, err := plan.LoadAs(args[0], *self)
		switch {
		case err != nil:
			return err
		case *once:
			return runOneRound(cmd, p)
		case cmd.Flags().Changed("json"):
			const text = "--json is for --once; to print stored results, use `lightpath campaign report FILE --json`"
			return usageError{errors.New(text)}
		case scrapes != "":
			listener, err := scrapes.Listen()
			if err != nil {
				return fmt.Errorf("--metrics: %w", err)
			}
			fill := func(ctx context.Context, set *metrics.Set) error { return report.FillMetrics(ctx, p, set) }
			go metrics.Serve(cmd.Context(), listener, metrics.Source{Fill: fill})
		}
		return stoppedCleanly(campaign.Run(cmd.Context(), p, newLog(), daemon.Ready))
	})
	return cmd
}

func runOneRound(cmd *cobra.Command, p *plan.Plan) error {
	round, err := campaign.Once(cmd.Context(), p, newLog())
	if err != nil {
		return err
	}
	whole, err := report.OfRound(cmd.Context(), p, round)
	if err != nil {
		return err
	}
	return cmp.Or(printResult(cmd, whole, describeSummary), whole.Err())
}
