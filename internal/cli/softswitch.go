package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"lightpath/internal/softswitch"
)

func softswitchCommand() *cobra.Command {
	settings := softswitch.Config{Listen: "127.0.0.1:7423", Version: version()}
	cmd := &cobra.Command{
		Use:   "softswitch --port 1=IFACE --port 2=IFACE --password-file FILE",
		Short: "Make a circuit switch of this host's spare interfaces",
		Long: "The software switch joins pairs of interfaces in the kernel, and learns nothing. Its console takes the user\n" +
			"admin, then the password; `help` lists its commands. The controller drives it with `driver: accelerator`.",
		Example: "  lightpath softswitch --port 1=eth1 --port 2=eth2 --password-file switch.password --listen 192.0.2.9:7423",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			if len(settings.Ports) < 2 {
				return usageError{errors.New("a switch needs at least two ports, as in --port 1=eth1 --port 2=eth2")}
			} else if settings.Delay < 0 || settings.LinkUp < 0 {
				return usageError{errors.New("--delay and --link-up cannot be negative")}
			}
			return softswitch.Run(cmd.Context(), settings, newLog())
		}),
	}
	flags := cmd.Flags()
	flags.Var(&settings.Ports, "port", "a port's number and its interface, as in 1=eth1 (repeatable)")
	flags.StringVar(&settings.PasswordFile, "password-file", "", "the `FILE` that holds the console's password")
	flags.Var(&settings.Listen, "listen", "the console's address; it is not encrypted")
	flags.DurationVar(&settings.Delay, "delay", 0, "how long a connection takes, as mirrors move")
	flags.DurationVar(&settings.LinkUp, "link-up", 0, "how long the carrier stays down after a connection")
	_ = cmd.MarkFlagRequired("password-file")
	return cmd
}
