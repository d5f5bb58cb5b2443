package cli

import (
	"github.com/spf13/cobra"

	"lightpath/internal/measure/dropin"
)

func iperf3Command() *cobra.Command {
	return &cobra.Command{
		Use:   "iperf3 -s | -c HOST [options]",
		Short: "Run as a drop-in replacement for iperf3",
		Long: "Takes iperf3's options, prints the same text or JSON, and also says what limits the transfer.\n" +
			"A symlink to lightpath that is named iperf3 does the same.\n\n" + dropin.Usage(),
		Example:               "  lightpath iperf3 -s\n  lightpath iperf3 -c dtn1 -P 4 -J",
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: action(func(_ *cobra.Command, args []string) error {
			if !dropin.Main(args) {
				return errSilent
			}
			return nil
		}),
	}
}
