package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lightpath/internal/agent"
	"lightpath/internal/config"
	"lightpath/internal/fabric"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --key-file FILE --port IFACE",
		Short: "Move this host's bulk transfers onto its spare NICs",
		Long: "Run the agent on each host. It finds peers on its ports (spare NICs), tests the paths to them, and moves\n" +
			"elephants (bulk flows) from the primary (the interface to the LAN) onto those paths.\n\n" +
			"Each flag is also a config key: --key-file is key_file. SIGHUP reloads the key file and the rules.\n" +
			"An agent that only marks or shapes traffic needs no port and no key.",
		Example: "  lightpath agent --key-file fabric.key --port eth1\n" +
			"  lightpath agent --key-file fabric.key --port eth1 --controller 192.0.2.1:7400\n" +
			"  lightpath agent --key-file fabric.key --port eth2 --advertise 10.1.0.0/16    # on a router\n" +
			"  lightpath agent --config rules.yaml",
		Args: cobra.NoArgs,
	}
	load := agentFlags(cmd.Flags())
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		reload := reloadSignals()
		settings, err := load()
		if err != nil {
			return err
		}
		return stoppedCleanly(agent.Run(cmd.Context(), settings, reload, newLog()))
	})
	return cmd
}

// agentFlags declares the flags, and returns the function that makes settings of them.
func agentFlags(flags *pflag.FlagSet) func() (agent.Config, error) {
	c := agent.DefaultConfig()
	flags.SortFlags = false
	flags.StringVar(&c.KeyFile, "key-file", "", "the fabric's key `FILE`, from lightpath keygen")
	flags.StringSliceVar(&c.Ports, "port", nil,
		"a spare `IFACE` to move bulk flows onto, or auto for every unused NIC (repeatable)")
	flags.StringSliceVar(&c.Primaries, "primary", nil,
		"the `IFACE` that has the host's LAN addresses (repeatable; default: detected)")
	flags.Var((*addresses)(&c.Controllers), "controller", "a controller to ask for circuits (repeatable)")
	flags.StringVar(&c.Name, "name", "", "this host's `NAME` in the fabric (default: its host name)")
	flags.Var(&c.Mode, "mode",
		"offload (move flows to the ports), balance (spread them over all links) or stripe (split each over all links)")
	flags.Var(&c.Headroom, "headroom",
		"keep this share of the primary free of bulk flows, as in 10%; adds a qdisc to the primary")
	flags.Var(&c.Speeds, "speed", "a NIC's real speed, if it reports a wrong one, as in eth1=1gbit (repeatable)")
	flags.Var(prefixFlag(func(prefix fabric.Prefix) { c.Advertised = append(c.Advertised, prefix) }),
		"advertise", "a network that this host is the router for (repeatable)")
	flags.BoolVar(&c.Shape, "shape", false,
		"enforce the rules' reservations, and give scavenger traffic the lowest priority; adds a qdisc to each primary")
	flags.Var(&c.ScavengerFloor, "scavenger-floor",
		"with --shape, the share of the primary that scavenger traffic always gets")
	flags.BoolVar(&c.Routed, "routed", false,
		"also move flows whose next hop is a router; a stateful firewall there can stall them")
	flags.BoolVar(&c.NoRelay, "no-relay", false, "do not relay other hosts' traffic between this host's ports")
	flags.BoolVar(&c.Observe, "observe", false, "report what would move, and move nothing")
	flags.BoolVar(&c.BypassFilters, "bypass-filters", false,
		"unsafe: move flows even if they then skip the primary's tc filters, qdisc limits, XDP or Wi-Fi encryption")
	flags.Var(&c.ElephantSize, "elephant-size", "a flow is an elephant once it sends this much within --elephant-window")
	flags.Var(durationFlag(&c.ElephantWindow), "elephant-window", "the time in which a flow must send --elephant-size")
	flags.Var(durationFlag(&c.ElephantHold), "elephant-hold", "how long an elephant may be idle and still count as one")
	flags.Var(durationFlag(&c.MaxBackoff), "max-backoff", "the longest wait before a failing path is tried again")
	flags.Var(durationFlag(&c.InterfaceWait), "interface-wait", "how long to wait at startup for a missing interface")
	flags.Var(&c.Metrics, "metrics", "serve /metrics, /healthz and /readyz on this address, without authentication")
	flags.StringVar(&c.StateDir, "state-dir", "",
		"the `DIR` for the socket that commands such as status use (default /run/lightpath)")
	path := flags.String("config", "", "a YAML `FILE` with these settings, and rules; flags override it")
	return func() (agent.Config, error) {
		var given []string
		flags.Visit(func(flag *pflag.Flag) { given = append(given, strings.ReplaceAll(flag.Name, "-", "_")) })
		return agent.LoadConfig(*path, c, given)
	}
}

// addresses is a flag that may be repeated.
type addresses []config.Address

func (a *addresses) Set(text string) error {
	*a = append(*a, "")
	return (*a)[len(*a)-1].Set(text)
}

func (*addresses) String() string { return "" }
func (*addresses) Type() string   { return "host:port" }
