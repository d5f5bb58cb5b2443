package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"lightpath/internal/agent"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

type diagnosis struct {
	Healthy  bool             `json:"healthy"`
	Warnings []health.Warning `json:"warnings"`
}

func doctorCommand() *cobra.Command {
	var flags daemonFlags
	var ports, primaries []string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host and its paths, or a controller",
		Long: "Gives each finding a stable code, its cause and the next command, and exits with 1 if there is any.\n" +
			"Where no agent runs, it checks what an agent would meet, and changes nothing.",
		Example: "  lightpath doctor\n  lightpath doctor --port eth1    # before the first start",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			var result diagnosis
			client, err := flags.connect()
			if errors.Is(err, daemon.ErrNoDaemon) {
				if result.Warnings, err = agent.Examine(ports, primaries); len(ports) == 0 {
					result.Warnings = append(result.Warnings, health.NoAgent.Warn(health.About{}))
				}
			} else if err == nil {
				err = client.Get(cmd.Context(), daemon.StatusRoute, &result)
			}
			if err != nil {
				return err
			}
			result.Warnings, result.Healthy = health.Tidy(result.Warnings), len(result.Warnings) == 0
			if err := printResult(cmd, result, describeDiagnosis); err != nil || result.Healthy {
				return err
			}
			return errSilent
		}),
	}
	flags.add(cmd)
	cmd.Flags().StringSliceVar(&ports, "port", nil, "where no agent runs, an `IFACE` to check as a port (repeatable)")
	cmd.Flags().StringSliceVar(&primaries, "primary", nil, "where no agent runs, an `IFACE` to check as a primary (repeatable)")
	return cmd
}

func describeDiagnosis(p *page, result diagnosis) {
	if p.warnings(result.Warnings); result.Healthy {
		p.text("Nothing is wrong that can be seen from here.")
	}
}
