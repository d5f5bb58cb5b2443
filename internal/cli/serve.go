package cli

import (
	"cmp"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/dropin"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stamp"
	"lightpath/internal/measure/throughput"
)

type serveFlags struct {
	iperf3.ServerOptions
	listen      config.Address
	reflectPort uint16
	stockJSON   bool
}

func serveCommand() *cobra.Command {
	f := serveFlags{listen: ":5201"}
	f.Limits = iperf3.DefaultLimits
	listen := &f.listen
	limits := &f.Limits
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer tests from Lightpath and from iperf3, several at once",
		Long: "Listens on one port for TCP and UDP, and needs no privilege. " +
			"Like iperf3, it answers anyone unless --allow is given.\n" +
			"Without --reflect, it sends UDP only to clients that have connected over TCP.",
		Example: "  lightpath measure serve\n" +
			"  lightpath measure serve --allow 192.0.2.0/24 --max-rate 2gbit --max-time 60 --reflect",
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) }),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(listen, "listen", "the address to listen on")
	flags.VarP(parsed{"port", "", func(port string) error { return listen.Set(":" + port) }},
		"port", "p", "the port to listen on, at all addresses")
	cmd.MarkFlagsMutuallyExclusive("listen", "port")
	flags.Var(prefixFlag(func(prefix fabric.Prefix) { limits.Allow = append(limits.Allow, prefix.Prefix) }),
		"allow", "serve only clients in this network (repeatable)")
	flags.Var(sizeFlag("count", &limits.Clients, 1, 1024), "max-clients", "the most tests to run at once")
	flags.Var(sizeFlag("count", &limits.Streams, 1, iperf3.MaxStreams), "max-streams",
		"the most streams in one test, in each direction")
	flags.Var(secondsFlag(&limits.Duration, time.Second, iperf3.MaxDuration), "max-time",
		"the longest that a test may run")
	flags.Var(&limits.Rate, "max-rate",
		"the highest rate of one test; TCP is slowed to it, and tests that ask for more are refused")
	flags.Lookup("max-rate").DefValue = "no limit"
	flags.Uint16Var(&f.reflectPort, "reflect", 0,
		"also answer routers and other senders of STAMP or TWAMP-Light, on this UDP `port`")
	flags.Lookup("reflect").NoOptDefVal = strconv.Itoa(stamp.Port)
	flags.Bool("json", false, "print each test's result as JSON")
	addStockJSONFlag(cmd, &f.stockJSON)
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	f.Duration = cmp.Or(f.Duration, iperf3.MaxDuration)
	asJSON, _ := cmd.Flags().GetBool("json")
	if asJSON {
		f.Observe = func() iperf3.ServerObserver { return &resultPrinter{cmd: cmd} }
	} else if f.stockJSON {
		f.Interval = time.Second
		style := dropin.Style{Out: os.Stdout, JSON: true, Every: f.Interval}
		f.Observe = func() iperf3.ServerObserver { return dropin.NewServerReport(style) }
	}
	return iperf3.ListenAndServe(cmd.Context(), string(f.listen), f.reflectPort, f.ServerOptions, newLog(), daemon.Ready)
}

// resultPrinter prints a test as `measure throughput --json` does at the other end.
type resultPrinter struct {
	iperf3.Unobserved
	cmd   *cobra.Command
	setup iperf3.Setup
}

func (p *resultPrinter) Asked(setup iperf3.Setup) { p.setup = setup }

func (p *resultPrinter) Ended(outcome iperf3.Outcome, err error) {
	_ = printResult(p.cmd, throughput.OfServer(p.setup, outcome, err), nil)
}
