package cli

import (
	"github.com/spf13/cobra"

	"lightpath/internal/softswitch"
)

func softswitchCommand() *cobra.Command {
	settings := softswitch.DefaultConfig()
	cmd := &cobra.Command{
		Use:   "softswitch --port 1=IFACE --port 2=IFACE --password-file FILE",
		Short: "Run a software circuit switch on this host's spare interfaces",
		Long: "The software switch connects pairs of interfaces in the kernel, like patch cables, with no MAC learning.\n" +
			"Log in to its console as admin; `help` lists the commands. The controller uses it with `driver: accelerator`.",
		Example: "  lightpath softswitch --port 1=eth1 --port 2=eth2 --password-file switch.password " +
			"--listen 192.0.2.9:7423\n" +
			"  lightpath softswitch --port 1=eth1 --port 2=eth2 --password-file switch.password --listen :7423 \\\n" +
			"      --serial /dev/ttyS0 --mgmt eth0 --state-dir /var/lib/lightpath-switch",
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			err := settings.Check()
			if err != nil {
				return usageError{err}
			}
			return softswitch.Run(cmd.Context(), settings, newLog())
		}),
	}

	flags := cmd.Flags()
	flags.Var(&settings.Ports, "port", "a port's number and its interface, as in 1=eth1 (repeatable)")
	flags.StringVar(&settings.PasswordFile, "password-file", "", "the `FILE` that holds the console's password")
	flags.Var(&settings.Listen, "listen", "the console's address; it is not encrypted")
	flags.Var(durationFlag(&settings.Delay), "delay", "how long a connection takes, to mimic an optical switch")
	flags.Var(durationFlag(&settings.LinkUp), "link-up", "how long the carrier stays down after a connection")
	flags.StringVar(&settings.Serial, "serial", "", "also serve the console on this serial `DEVICE`")
	flags.IntVar(&settings.Baud, "baud", settings.Baud, "the serial line's speed, in baud")
	flags.Var(&settings.Defaults, "connect",
		"two ports to connect at the start and on 'default connection', as in 1-2 (repeatable)")
	flags.Var(durationFlag(&settings.CycleTime), "cycle-time", "how long 'connection cycle' holds each pairing")
	flags.StringVar(&settings.Management, "mgmt", "", "the `IFACE` that the console's ip commands may configure")
	flags.StringVar(&settings.StateDir, "state-dir", "",
		"keep the connections and the ip settings in this `DIR`, for the next start")
	_ = cmd.MarkFlagRequired("password-file")
	return cmd
}
