package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"lightpath/internal/controller"
)

func controllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller --config FILE",
		Short: "Order circuits from a switch where agents report demand",
		Long: "The controller takes demand from agents, " +
			"and makes and removes circuits on the switch ports that it is given.\n" +
			"A direct cable or a second switch needs none. SIGHUP reloads the key file.",
		Example: "  lightpath controller init --config controller.yaml\n" +
			"  lightpath controller check --config controller.yaml\n" +
			"  lightpath controller --config controller.yaml",
		Args: cobra.NoArgs,
	}
	withControllerConfig(cmd, func(settings controller.Config) error {
		return stoppedCleanly(controller.Run(cmd.Context(), settings, reloadSignals(), newLog()))
	})
	cmd.AddCommand(controllerCheckCommand(), controllerInitCommand())
	return cmd
}

// withControllerConfig gives a command the flags that name a config, and its work.
func withControllerConfig(cmd *cobra.Command, work func(controller.Config) error) {
	path := cmd.Flags().String("config", "", "the YAML `FILE` that describes the fabric")
	trace := cmd.Flags().Bool("trace", false, "show the conversation with each switch on stderr, without passwords")
	_ = cmd.MarkFlagRequired("config")
	cmd.RunE = action(func(*cobra.Command, []string) error {
		settings, err := controller.LoadConfig(*path)
		if err != nil {
			return err
		}
		if *trace {
			settings.Trace = cmd.ErrOrStderr()
		}
		return work(settings)
	})
}

func controllerCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check --config FILE",
		Short:   "Check the config, and log in to each switch and list it",
		Long:    "Changes nothing. To report on a switch that is not driven well, send the output with --trace.",
		Example: "  lightpath controller check --config controller.yaml --trace",
		Args:    cobra.NoArgs,
	}
	addJSONFlag(cmd)
	withControllerConfig(cmd, func(settings controller.Config) error {
		result, err := controller.Check(cmd.Context(), settings)
		if err == nil {
			err = printResult(cmd, result, describeCheck)
		}
		for _, report := range result.Switches {
			if err == nil && report.Problem != "" {
				err = fmt.Errorf("%s: %s%s", report.Name, report.Problem,
					yesOr(settings.Trace == nil, "; --trace shows the conversation", ""))
			}
		}
		return err
	})
	return cmd
}

func describeCheck(p *page, result controller.Report) {
	for _, outage := range result.EtcdOutages {
		p.text("The etcd member at %s %s. Another one works.", outage.Endpoint, outage.Reason)
	}
	for _, sw := range result.Switches {
		heading := fmt.Sprintf("%s, %s at %s", sw.Name, sw.Driver, sw.Place)
		if sw.Reachable {
			heading += fmt.Sprintf("\n  Model: %s\n  Connections: %d", sw.Model, len(sw.Connections))
		}
		ready := yesOr(len(sw.UnfitPorts) == 0, "Ready.", "Ready, but these ports get no circuits; enable or repair them.")
		p.text("%s\n  %s", heading, yesOr(sw.Problem == "", ready, "FAILED: "+sw.Problem))
		table(p, "PORT\tOF\tSTATE", sw.UnfitPorts, func(port controller.UnfitPort) []any {
			return []any{port.Port, port.End, port.State}
		})
		table(p, "PORT\tAND PORT\tBETWEEN\tAND\tDIRECTIONS\tMARKED AS",
			sw.Connections, func(c controller.ConnectionReport) []any {
				return []any{
					c.Ports[0], c.Ports[1], c.Ends[0], c.Ends[1],
					yesOr(c.Half, "not both", "both"), yesOr(c.Foreign, "someone else's", ""),
				}
			})
	}
}
