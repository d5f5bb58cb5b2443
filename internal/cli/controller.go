package cli

import (
	"github.com/spf13/cobra"

	"lightpath/internal/controller"
)

func controllerCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "controller --config FILE",
		Short: "Order circuits from a switch where agents report demand",
		Long: "The controller takes demand from agents, and makes and removes circuits on the switch ports that it is given.\n" +
			"A direct cable or a second switch needs none. SIGHUP reloads the key file.",
		Example: `  lightpath controller --config controller.yaml

  # controller.yaml
  listen: 192.0.2.1:7400
  key_file: fabric.key
  state_dir: state
  switches:
    - name: ocs1
      driver: accelerator
      address: 192.0.2.9:7423
      password_file: switch.password
      ports: {1: a/eth1, 2: b/eth1, 3: c/eth1}`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			reload := reloadSignals()
			settings, err := controller.LoadConfig(path)
			if err != nil {
				return err
			}
			return stoppedCleanly(controller.Run(cmd.Context(), settings, reload, newLog()))
		}),
	}
	cmd.Flags().StringVar(&path, "config", "", "the YAML `FILE` that describes the fabric")
	_ = cmd.MarkFlagRequired("config")
	return cmd
}
