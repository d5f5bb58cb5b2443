package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"lightpath/internal/daemon"
	"lightpath/internal/wire"
)

type build struct {
	Version  string        `json:"version"`
	Commit   string        `json:"commit"`
	Go       string        `json:"go"`
	Arch     string        `json:"arch"`
	Protocol wire.Versions `json:"protocol"`
}

func thisBuild() build {
	version, commit := daemon.Build()
	return build{version, commit, runtime.Version(), runtime.GOARCH, wire.SpokenOnPorts}
}

func (b build) String() string {
	return fmt.Sprintf("lightpath %s (commit %s, %s, %s, protocol %d)", b.Version, b.Commit, b.Go, b.Arch, b.Protocol.Max)
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show this program's version, and the commit that it was built from",
		Example: "  lightpath version",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			return printResult(cmd, thisBuild(), func(p *page, b build) { p.text("%v", b) })
		}),
	}
	addJSONFlag(cmd)
	return cmd
}
