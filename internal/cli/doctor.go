package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"lightpath/internal/doctor"
)

func doctorCommand() *cobra.Command {
	var flags daemonFlags
	var question doctor.Question
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host and its paths, or a controller",
		Long: "Lists each problem with its severity, code, cause and remedy, and exits with 1 if there is any.\n" +
			"With --port or --config, or if no agent is running, it checks whether one could run here. It changes nothing.",
		Example: "  lightpath doctor\n  lightpath doctor --port eth1    # before the first start\n" +
			"  lightpath doctor --config /etc/lightpath/agent.yaml    # before a restart",
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			question.StateDir = flags.stateDir
			result, err := doctor.Examine(cmd.Context(), question, flags.connect)
			if err != nil {
				return err
			}
			err = printResult(cmd, result, describeDiagnosis)
			if err != nil || result.Healthy {
				return err
			}
			return cmp.Or(result.Refusal, errSilent)
		}),
	}
	flags.add(cmd)
	cmd.Flags().StringSliceVar(&question.Ports, "port", nil, "an `IFACE` to check as a port (repeatable)")
	cmd.Flags().StringSliceVar(&question.Primaries, "primary", nil, "an `IFACE` to check as the primary (repeatable)")
	cmd.Flags().StringVar(&question.Config, "config", "",
		"an agent's config `FILE` to check; for a controller's, use 'controller check'")
	return cmd
}

func describeDiagnosis(p *page, result doctor.Diagnosis) {
	switch {
	case !result.Healthy:
		p.warnings(result.Warnings)
	case len(result.Unchecked) > 0:
		p.text("No warnings.\nNot checked: %s.", strings.Join(result.Unchecked, ".\nNot checked: "))
	default:
		p.text("Nothing is wrong that can be seen from here.")
	}
}
