package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lightpath/internal/lab"
)

func labUpCommand(name *string) *cobra.Command {
	options := lab.DefaultOptions()
	port := options.Ports[0]
	ports := 1
	foreground := false
	extras := lab.Extras{Iperf3: true}
	cmd := &cobra.Command{
		Use:   "up [-- AGENT-FLAGS...]",
		Short: "Build a lab, and leave it running",
		Example: "  lightpath lab up\n  lightpath lab up --hosts 2 --wiring cables --port-rate 10gbit\n" +
			"  lightpath lab up --wiring ring --traffic --page\n  lightpath lab up --wiring a-b,b-c,b-c,c-d@100mbit\n" +
			"  lightpath lab --name slow up --delay 25ms --link-up 2s -- --elephant-size 10MiB",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: action(func(cmd *cobra.Command, args []string) (err error) {
			options.Name = *name
			options.AgentArgs = args
			options.Ports = slices.Repeat([]lab.Link{port}, max(0, min(ports, 100)))
			if !cmd.Flags().Changed("hosts") {
				options.Hosts = options.Wiring.DefaultHosts()
			}
			err = options.Check()
			if err != nil {
				return usageError{err}
			}
			options.Binary, err = os.Executable()
			if err != nil {
				return err
			}
			if foreground {
				return stoppedCleanly(lab.Keep(cmd.Context(), options, extras, func(d lab.Description) {
					_ = printResult(cmd, d, describeLab)
				}))
			}
			// The same command line again, with the flags put before any that are for the agents.
			ownEnd := len(os.Args) - len(args) - max(0, cmd.ArgsLenAtDash()+1)
			return detachLab(cmd, options.Binary, os.Args[1:ownEnd], os.Args[ownEnd:])
		}),
	}

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&options.Hosts, "hosts", options.Hosts,
		"the number of hosts, named a, b, c and so on; the default follows --wiring: 2 for cables, 4 for ring")
	flags.Var(&options.Wiring, "wiring",
		"circuits, cables (a to b, c to d), switch, ring, chain, mesh, or a list of cables like a-b,b-c@100mbit")
	flags.IntVar(&ports, "ports", ports, "the number of ports on each host, with circuits, cables or switch")
	flags.IntVar(&options.Guests, "guests", 0, "the number of guests on each host, named a-1, a-2 and so on")
	flags.Var(&options.GuestKind, "guest-kind", "how guests attach to their host: bridged, macvlan or routed")
	flags.Var(&options.Primary.Rate, "primary-rate", "the speed of the LAN; 0 is unshaped")
	flags.Var(&port.Rate, "port-rate", "the speed of the ports; 0 is unshaped")
	flags.Var(durationFlag(&options.Primary.Delay), "primary-delay", "the round-trip delay that the LAN adds")
	flags.Var(durationFlag(&port.Delay), "port-delay", "the round-trip delay that the ports add")
	flags.Var(&options.Primary.Loss, "primary-loss",
		"the share of packets that the LAN loses in each direction, as in 0.1%")
	flags.Var(&port.Loss, "port-loss", "the share of packets that the ports lose")
	flags.Var(durationFlag(&options.SwitchDelay), "delay", "how long the circuit switch takes to connect")
	flags.Var(durationFlag(&options.LinkUp), "link-up", "how long it then keeps the carrier down")
	flags.BoolVar(&options.FindCabling, "find-cabling", false, "let the controller discover the cabling")
	flags.IntVar(&options.EtcdSize, "etcd-members", 1, "with --standby, run `N` members of etcd: etcd, etcd2 and so on")
	flags.BoolVar(&options.Standby, "standby", false,
		"add a standby controller and etcd; etcd must be installed")
	flags.BoolVar(&extras.Iperf3, "iperf3", true, "run an iperf3 server on each host, if iperf3 is installed")
	flags.BoolVar(&extras.Traffic, "traffic", false, "keep transfers running between changing hosts")
	flags.BoolVar(&extras.Page, "page", false,
		"also serve the web page, and print a link to it; takes no value, and picks a free local port")
	flags.BoolVar(&foreground, "foreground", false, "run until Ctrl-C, and then remove the lab")
	addJSONFlag(cmd)
	return cmd
}

func detachLab(cmd *cobra.Command, binary string, own, forAgents []string) error {
	description, err := lab.Detach(cmd.Context(), binary,
		slices.Concat(own, []string{"--foreground", "--json"}, forAgents))
	if err != nil {
		return err
	}
	return printResult(cmd, description, describeLab)
}

func describeLab(p *page, d lab.Description) {
	p.text("The lab %q is up. Its logs and configs are in %s.", d.Name, d.Dir)
	table(p, "NODE\tPORTS\tADDRESSES", d.Nodes, func(node lab.NodeDescription) []any {
		return []any{node.Name, describeLabPorts(node), strings.Trim(fmt.Sprint(node.Addresses), "[]")}
	})
	first := yesOr(d.Iperf3, "iperf3 -c b       # each host runs a server", "ping b")
	p.text("Try:\n  %[1]s exec a -- %[2]s\n  %[1]s exec a -- lightpath status\n  %[1]s fault silent a --for 3s\n"+
		"  %[1]s down", lab.Command(d.Name), first)
	if d.Page != "" {
		p.text("Watch it in a browser on this machine:\n  %s", d.Page)
	}
}

func describeLabPorts(node lab.NodeDescription) string {
	ports := slices.Clone(node.Ports)
	for i, port := range ports {
		far, direct := node.LeadsTo[port]
		if direct {
			ports[i] = fmt.Sprintf("%s to %v", port, far)
		}
	}
	return strings.Join(ports, ", ")
}
