package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"lightpath/internal/agent/core"
	"lightpath/internal/daemon"
)

func meshCommand() *cobra.Command {
	var stateDir string
	cmd := &cobra.Command{
		Use:   "mesh",
		Short: "Show all hosts and the paths between them, this host's routes, and the best cable to add",
		Long: "Every agent knows the whole mesh, so ask any. A route through relays is idle until a transfer needs it.\n" +
			"A cable that does not answer is left out; `lightpath status` at its ends says why.",
		Example: "  lightpath mesh\n  lightpath mesh --json",
		Args:    cobra.NoArgs,
	}
	addStateDirFlag(cmd, &stateDir)
	cmd.Flags().Lookup("state-dir").Usage = "the agent's state `DIR` (default " + daemon.Agent.DefaultStateDir() + ")"
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		client, err := daemon.Connect(daemon.Agent, cmp.Or(stateDir, daemon.Agent.DefaultStateDir()))
		if err != nil {
			return err
		}
		return askAndPrint(cmd, client, daemon.MeshRoute, describeMesh)
	})
	return cmd
}

func describeMesh(p *page, mesh core.Mesh) {
	if len(mesh.Hosts) == 1 {
		p.text("%s has found no other host. `lightpath status` shows its ports.", mesh.Name)
		return
	}
	p.text("A mesh of %d hosts, as %s sees it", len(mesh.Hosts), mesh.Name)
	table(p, "HOST\tPORTS\tRELAYS", mesh.Hosts, func(host core.MeshHost) []any {
		return []any{host.Name, host.Ports, yesOr(host.Relays, "yes", "no")}
	})
	table(p, "FROM\tTO\tSTATE\tSPEED\tMTU\tLOAD THERE\tLOAD BACK", mesh.Paths, func(path core.MeshPath) []any {
		return []any{path.From, path.To, path.State, path.Speed, path.MTU, path.SendRate, path.ReceiveRate}
	})
	table(p, "ROUTE\tPORT\tSTATE\tSPEED\tELEPHANTS", mesh.Routes, func(route core.MeshRoute) []any {
		return []any{strings.Join(route.Hosts, " > "), route.Port, route.State, route.Speed, route.Elephants}
	})
	cable := mesh.NewCable
	if cable == nil {
		p.text("Every host has a path to every other, so no new cable would shorten a route.")
		return
	}
	p.text("A new cable from %s to %s would shorten the most routes%s: between %d of the %d pairs of hosts.",
		cable.From, cable.To, yesOr(cable.Exact, "", ", of those that were tried"), cable.Shortened, cable.Pairs)
}
