package cli

import (
	"github.com/spf13/cobra"

	"lightpath/internal/measure/dropin"
)

func iperf3Command() *cobra.Command {
	return &cobra.Command{
		Use:   "iperf3 -s | -c HOST [options]",
		Short: "Be iperf3, with its options and its output",
		Long: "Takes stock iperf3's command line, prints its text or its JSON, and adds what limits the transfer.\n" +
			"So does this program under a link named iperf3.\n\n" + dropin.Usage(),
		Example:            "  lightpath iperf3 -s\n  lightpath iperf3 -c dtn1 -P 4 -J",
		DisableFlagParsing: true, DisableFlagsInUseLine: true,
		RunE: action(func(_ *cobra.Command, args []string) error {
			if !dropin.Main(args) {
				return errSilent
			}
			return nil
		}),
	}
}
