package cli

import (
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/iperf3"
)

func serveCommand() *cobra.Command {
	listen, limits := config.Address(":5201"), iperf3.DefaultLimits
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer tests from Lightpath and from iperf3, several at once",
		Long: "Listens on one port for TCP and UDP, and needs no privilege. Like iperf3, it answers anyone unless --allow is given.\n" +
			"It sends UDP only to the address that asked over TCP.",
		Example: "  lightpath measure serve\n  lightpath measure serve --allow 192.0.2.0/24 --max-rate 2gbit --max-time 60",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			log := newLog()
			server, err := iperf3.Listen(string(listen), limits, log)
			if err != nil {
				return err
			}
			log.Info("serving", "address", server.Address())
			daemon.Ready()
			server.Serve(cmd.Context())
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&listen, "listen", "the address to listen on")
	flags.VarP(parsed{"port", "", func(port string) error { return listen.Set(":" + port) }}, "port", "p", "or only the port, as iperf3 takes it")
	cmd.MarkFlagsMutuallyExclusive("listen", "port")
	flags.Var(prefixFlag(func(prefix fabric.Prefix) { limits.Allow = append(limits.Allow, prefix.Prefix) }), "allow", "serve only clients in this network (repeatable)")
	flags.Var(sizeFlag("count", &limits.Clients, 1, 1024), "max-clients", "tests at one time")
	flags.Var(sizeFlag("count", &limits.Streams, 1, iperf3.MaxStreams), "max-streams", "streams of one test, each way")
	flags.Var(secondsFlag(&limits.Duration, time.Second, iperf3.MaxDuration), "max-time", "the longest test")
	flags.Var(&limits.Rate, "max-rate", "the rate of one test: TCP is held to it, and tests that ask for more are refused")
	cmd.PreRun = func(*cobra.Command, []string) {
		if limits.Duration == 0 {
			limits.Duration = iperf3.MaxDuration
		}
	}
	return cmd
}
