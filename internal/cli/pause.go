package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"lightpath/internal/agent"
	"lightpath/internal/daemon"
)

func pauseCommand() *cobra.Command {
	return switchCommand(daemon.PauseRoute,
		"Paused: nothing uses this host's ports, in either direction, until `lightpath resume`.", &cobra.Command{
			Use:     "pause",
			Short:   "Take everything off this host's ports, for maintenance",
			Long:    "Returns when the last packet has left the ports. The pause survives agent restarts and reboots.",
			Example: "  lightpath pause",
		})
}

func resumeCommand() *cobra.Command {
	return switchCommand(daemon.ResumeRoute, "Resumed: transfers can use this host's ports.", &cobra.Command{
		Use:     "resume",
		Short:   "Use this host's ports again after a pause",
		Example: "  lightpath resume",
	})
}

func switchCommand(route, done string, cmd *cobra.Command) *cobra.Command {
	var stateDir string
	addStateDirFlag(cmd, &stateDir)
	cmd.Args = cobra.NoArgs
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		client, err := daemon.Connect(daemon.Agent, cmp.Or(stateDir, daemon.Agent.DefaultStateDir()))
		if err != nil {
			return err
		}
		var status agent.Status
		err = client.Post(cmd.Context(), route, nil, &status)
		if err != nil {
			return err
		}
		return printResult(cmd, status, func(p *page, _ agent.Status) { p.text("%s", done) })
	})
	return cmd
}
