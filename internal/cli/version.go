package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"lightpath/internal/wire"
)

// commit is set by the Makefile, for builds that Go does not stamp.
var commit string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && commit == "" {
		return info.Main.Version
	}
	return cmp.Or(commit, "unknown")
}

type build struct {
	Commit   string        `json:"commit"`
	Go       string        `json:"go"`
	Arch     string        `json:"arch"`
	Protocol wire.Versions `json:"protocol"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show the commit that this program was built from",
		Example: "  lightpath version",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			return printResult(cmd, build{version(), runtime.Version(), runtime.GOARCH, wire.Spoken}, func(p *page, b build) {
				p.text("lightpath %s (%s, %s, protocol %d)", b.Commit, b.Go, b.Arch, b.Protocol.Max)
			})
		}),
	}
	addJSONFlag(cmd)
	return cmd
}
