package cli

import (
	"github.com/spf13/cobra"

	"lightpath/internal/wire"
)

type keygenResult struct {
	KeyFile string `json:"key_file"`
}

func keygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keygen FILE",
		Short:   "Write a new key for the hosts of a fabric to share",
		Long:    "Writes a random key that only its owner can read. It never overwrites a file.",
		Example: "  lightpath keygen fabric.key",
		Args:    cobra.ExactArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			err := wire.WriteKeyFile(args[0])
			if err != nil {
				return err
			}
			return printResult(cmd, keygenResult{args[0]}, func(p *page, result keygenResult) {
				p.text("Wrote %s. Keep it secret, and copy it only to the hosts that must share it.", result.KeyFile)
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}
