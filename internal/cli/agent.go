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
		Short: "Move this host's bulk transfers onto its ports",
		Long: "The agent runs on each host. It finds peers on its ports, proves the paths to them, and moves elephants\n" +
			"onto those paths. Each flag is also a key of the config file, with _ for -. " +
			"SIGHUP reloads the keys and the rules.\n" +
			"Rules that mark or shape need neither a port nor a key.",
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
	flags.StringSliceVar(&c.Ports, "port",
		nil, "a spare `IFACE` to move elephants onto, or auto for every card that has no other use (repeatable)")
	flags.StringSliceVar(&c.Primaries, "primary",
		nil, "an `IFACE` that carries the host's addresses (repeatable; default: found out)")
	flags.Var((*addresses)(&c.Controllers), "controller", "a controller to ask for circuits (repeatable)")
	flags.StringVar(&c.Name, "name", "", "this host's `NAME` in the fabric (default: its host name)")
	flags.Var(&c.Mode, "mode",
		"offload: elephants leave the primary; balance: they share all links; stripe: even one connection does")
	flags.Var(&c.Headroom, "headroom", "the part of the primary that elephants leave free, as in 10%; adds a qdisc there")
	flags.Var(&c.Speeds, "speed", "a card's real speed, as in eth1=1gbit (repeatable)")
	flags.Var(prefixFlag(func(prefix fabric.Prefix) { c.Advertised = append(c.Advertised, prefix) }),
		"advertise", "a network that this host forwards for (repeatable)")
	flags.BoolVar(&c.Shape, "shape", false,
		"enforce the rules' classes, and make marked scavengers yield; adds a qdisc to each primary")
	flags.Var(&c.ScavengerFloor, "scavenger-floor", "the part of a shaped primary that scavengers keep")
	flags.BoolVar(&c.Routed, "routed", false,
		"also move flows whose next hop is a router; a stateful firewall there can stall them")
	flags.BoolVar(&c.NoRelay, "no-relay", false, "carry no other host's traffic from port to port")
	flags.BoolVar(&c.Observe, "observe", false, "report what would move, and move nothing")
	flags.BoolVar(&c.BypassFilters, "bypass-filters", false,
		"move flows although classic egress filters on a primary will not see them")
	flags.Var(&c.ElephantSize, "elephant-size", "what a flow sends within the window to be an elephant")
	flags.Var(durationFlag(&c.ElephantWindow), "elephant-window", "that window")
	flags.Var(durationFlag(&c.ElephantHold), "elephant-hold", "the longest pause through which it stays one")
	flags.Var(durationFlag(&c.MaxBackoff), "max-backoff", "the longest that a failing path is kept off between trials")
	flags.Var(durationFlag(&c.InterfaceWait), "interface-wait", "how long the start waits for a missing interface")
	flags.Var(&c.Metrics, "metrics", "serve /metrics, /healthz and /readyz there, to anyone who can reach it")
	flags.StringVar(&c.StateDir, "state-dir",
		"", "the `DIR` through which commands reach this agent (default /run/lightpath)")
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
