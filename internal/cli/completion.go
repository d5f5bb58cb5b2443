package cli

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lightpath/internal/controller"
	"lightpath/internal/lab"
)

// addHelpAndCompletion brings the library's own commands into line with the others.
func addHelpAndCompletion(root *cobra.Command) {
	offerValues(root)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	help, _, _ := root.Find([]string{"help"})
	completion, _, _ := root.Find([]string{"completion"})
	help.Example = "  lightpath help measure throughput"
	completion.Example = "  source <(lightpath completion bash)"
	completion.RunE = func(*cobra.Command, []string) error {
		return errors.New("name a shell: bash, fish, powershell or zsh")
	}
	for _, shell := range completion.Commands() {
		shell.Example = fmt.Sprintf("  lightpath completion %s > lightpath.%[1]s", shell.Name())
	}
}

// offerValues goes by the placeholders in the help texts, so that file names are offered only where a file is meant.
func offerValues(cmd *cobra.Command) {
	if !strings.Contains(cmd.Use, " FILE") && !strings.Contains(cmd.Use, "TRACE") && !strings.Contains(cmd.Use, "--") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	if cmd.Name() == "fault" {
		kinds := []string{lab.ClearFaults}
		for _, kind := range lab.FaultKinds() {
			kinds = append(kinds, kind.Name)
		}
		cmd.ValidArgsFunction = cobra.FixedCompletions(kinds, cobra.ShellCompDirectiveNoFileComp)
	}

	choices := map[string][]string{
		"mode": {"offload", "balance", "stripe"}, "wiring": {"circuits", "cables", "switch"}, "preset": {"oakland", "slac"},
		"driver": controller.Drivers(), "protocol": controller.Protocols("polatis"),
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(flag)
		mayBePath := slices.Contains([]string{"FILE", "DIR", "DEVICE", "string"}, placeholder)
		switch {
		case placeholder == "IFACE":
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, offerInterfaces)
		case choices[flag.Name] != nil || !mayBePath:
			_ = cmd.RegisterFlagCompletionFunc(flag.Name,
				cobra.FixedCompletions(choices[flag.Name], cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, member := range cmd.Commands() {
		offerValues(member)
	}
}

func offerInterfaces(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	all, _ := net.Interfaces()
	for _, link := range all {
		names = append(names, link.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
