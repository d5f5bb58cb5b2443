package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func members(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(member *cobra.Command) bool {
		return !member.IsAvailableCommand()
	})
}

// roff keeps each character as it is typed, and any line from being taken for a request.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n", "\n\\&").Replace

const files = `.TP
/etc/lightpath
The configs and secrets of the services.
.TP
/run/lightpath
The agent's socket.
.TP
/var/lib/lightpath
The controller's socket, records and tokens.`

// page is written here, since cobra's own shows options as --port=[] and without their placeholders.
func page(cmd *cobra.Command) string {
	var out strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&out, ".SH %s\n%s\n", title, strings.TrimSuffix(body, "\n"))
		}
	}
	fmt.Fprintf(&out, ".TH %s 1 \"\" Lightpath \"Lightpath manual\"\n.nh\n.ad l\n", roff(strings.ToUpper(pageName(cmd))))
	section("NAME", roff(pageName(cmd)+" - "+cmd.Short))
	section("SYNOPSIS", roff(cmd.UseLine()))
	section("DESCRIPTION", roff(cmp.Or(cmd.Long, cmd.Short+".")))
	var commands, options string
	for _, member := range members(cmd) {
		commands += fmt.Sprintf(".TP\n.BR %s (1)\n%s\n", roff(pageName(member)), roff(member.Short))
	}

	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { options += option(flag) })
	}
	section("COMMANDS", commands)
	section("OPTIONS", options)
	section("EXAMPLES", ".nf\n"+roff(cmd.Example)+"\n.fi")
	if !cmd.HasParent() {
		section("FILES", files)
		section("ENVIRONMENT", ".TP\nLIGHTPATH_STATE_DIR\nTakes the place of the default state directories.")
	}
	section("EXIT STATUS", "0 is success, 1 failure, and 2 wrong usage.")
	section("SEE ALSO", ".BR lightpath (1),\nand the manual in share/doc/lightpath.")
	return out.String()
}

func option(flag *pflag.Flag) string {
	if flag.Hidden {
		return ""
	}
	value, usage := pflag.UnquoteUsage(flag)
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	if !slices.Contains([]string{"", "0", "false", "[]", "0%", "0 b/s"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n\\&%s\n", roff(names), roff(value), roff(usage))
}
