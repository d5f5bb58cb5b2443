package cli

import (
	"cmp"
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
	var path string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host and its paths, or a controller",
		Long: "Gives each finding a stable code, its cause and the next command, and exits with 1 if there is any.\n" +
			"With --port or --config, or where no agent runs, it checks what an agent would meet, and changes nothing.",
		Example: "  lightpath doctor\n  lightpath doctor --port eth1    # before the first start\n  lightpath doctor --config /etc/lightpath/agent.yaml    # before a restart",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			var refusal error
			if path != "" {
				settings, err := agent.LoadConfig(path, agent.Config{}, nil)
				if err != nil {
					return err
				}
				ports, primaries = append(ports, settings.Ports...), append(primaries, settings.Primaries...)
				settings.Primaries, settings.StateDir = primaries, cmp.Or(flags.stateDir, settings.StateDir)
				refusal = agent.CheckStart(cmd.Context(), settings)
			}
			var result diagnosis
			client, err := flags.connect()
			absent, asked := errors.Is(err, daemon.ErrNoDaemon), path != "" || len(ports) > 0
			if err == nil {
				err = client.Get(cmd.Context(), daemon.StatusRoute, &result)
			}
			if absent || (err == nil && asked) {
				var found []health.Warning
				found, err = agent.Examine(ports, primaries)
				result.Warnings = append(result.Warnings, found...)
			}
			if err != nil {
				return err
			} else if absent && !asked {
				result.Warnings = append(result.Warnings, health.NoAgent.Warn(health.About{}))
			}
			if refusal != nil && len(result.Warnings) == 0 {
				return refusal
			}
			result.Warnings, result.Healthy = health.Tidy(result.Warnings), len(result.Warnings) == 0
			if err := printResult(cmd, result, describeDiagnosis); err != nil || result.Healthy {
				return err
			}
			return cmp.Or(refusal, errSilent)
		}),
	}
	flags.add(cmd)
	cmd.Flags().StringSliceVar(&ports, "port", nil, "an `IFACE` to check as a port (repeatable)")
	cmd.Flags().StringSliceVar(&primaries, "primary", nil, "an `IFACE` to check as its primary (repeatable)")
	cmd.Flags().StringVar(&path, "config", "", "an agent's config `FILE` to check, with its ports")
	return cmd
}

func describeDiagnosis(p *page, result diagnosis) {
	if p.warnings(result.Warnings); result.Healthy {
		p.text("Nothing is wrong that can be seen from here.")
	}
}
