package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/daemon"
	"lightpath/internal/lab"
)

func labCommand() *cobra.Command {
	name := new(string)
	cmd := group("lab", "Run a whole fabric in network namespaces on this machine",
		"  lightpath lab up\n  lightpath lab exec a -- iperf3 -c b\n  lightpath lab exec a -- lightpath status\n"+
			"  lightpath lab down",
		labUpCommand(name), labExecCommand(name), labFaultCommand(name), labDownCommand(name))
	cmd.Long = "A lab has hosts, a LAN, a circuit switch and a controller, with shaped links and the real daemons.\n" +
		"It needs root, and puts no interface or route in this machine's own namespace."
	cmd.PersistentFlags().StringVar(name, "name", lab.DefaultName, "the lab's `NAME`, to run several side by side")
	return cmd
}

func labExecCommand(name *string) *cobra.Command {
	return &cobra.Command{
		Use:   "exec NODE -- COMMAND...",
		Short: "Run a command on a host, or on `controller`, `switch` or `network`",
		Long: "Nodes reach each other by name: b is host b's IPv4 address, and b6 its IPv6 address.\n" +
			"The exit status is the command's.",
		Example: "  lightpath lab exec a -- iperf3 -c b\n  lightpath lab exec controller -- lightpath status\n" +
			"  lightpath lab exec b -- bash",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() > 1 {
				return errors.New("give a node, then --, then the command")
			}
			return nil
		},
		RunE: action(func(_ *cobra.Command, args []string) error { return lab.Exec(*name, args[0], args[1:]) }),
	}
}

func labFaultCommand(name *string) *cobra.Command {
	help := "A fault lasts until `lightpath lab fault clear`. A PORT is written a/eth1, or just a.\n"
	for _, kind := range lab.FaultKinds() {
		help += fmt.Sprintf("\n  %-22s %s", kind.Usage(), kind.Help)
	}
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "fault KIND [TARGET] [VALUE]",
		Short: "Break a cable, the switch or a daemon",
		Long:  help + fmt.Sprintf("\n  %-22s %s", lab.ClearFaults, "end all faults"),
		Example: "  lightpath lab fault silent a\n  lightpath lab fault loss a 2% --for 5s\n" +
			"  lightpath lab fault kill controller\n  lightpath lab fault clear",
		Args: cobra.MinimumNArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			err := lab.SendFault(cmd.Context(), *name, args...)
			if err != nil || duration <= 0 {
				return err
			}
			fmt.Fprintf(os.Stderr, "%s, for %v\n", strings.Join(args, " "), duration)
			daemon.Sleep(cmd.Context(), duration)
			return lab.SendFault(context.WithoutCancel(cmd.Context()), *name, lab.ClearFaults)
		}),
	}
	cmd.Flags().Var(durationFlag(&duration), "for", "wait this long, and then end all faults")
	return cmd
}

func labDownCommand(name *string) *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop everything in a lab, and remove it",
		Example: "  lightpath lab down",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			wasUp, err := lab.Down(cmd.Context(), *name)
			if err == nil && !wasUp {
				fmt.Fprintf(os.Stderr, "The lab %q was not up.\n", *name)
			}
			return err
		}),
	}
}
