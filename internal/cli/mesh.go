package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lightpath/internal/agent/core"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/picture"
	"lightpath/internal/daemon"
)

func meshCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mesh",
		Short: "Show the mesh's hosts, paths, routes and warnings, and the best cable to add",
		Long: "Every agent knows the whole mesh, so run this on any host.\n" +
			"A route through relays is idle until a transfer needs it.",
		Example: "  lightpath mesh\n  lightpath mesh --plot mesh.png\n  lightpath mesh --json",
		Args:    cobra.NoArgs,
	}
	var o output
	o.addPlot(cmd)
	return withAgentDir(cmd, func(stateDir string) error {
		client, err := daemon.Connect(daemon.Agent, stateDir)
		if err == nil && o.plot != "" {
			err = plotMesh(cmd.Context(), client, o)
		}
		if err != nil {
			return err
		}
		return askAndPrint(cmd, client, daemon.MeshRoute, describeMesh)
	})
}

func plotMesh(ctx context.Context, client *daemon.Client, o output) error {
	var mesh overview.Overview
	err := client.Get(ctx, daemon.ViewRoute, &mesh)
	if err != nil {
		return err
	}
	return o.writePlot(picture.Render(o.format, mesh))
}

func describeMesh(p *page, mesh core.Mesh) {
	defer describeMeshWarnings(p, mesh.Warnings)
	if len(mesh.Hosts) == 1 {
		p.text("%s has found no other host. `lightpath status` shows its ports.", mesh.Name)
		return
	}
	p.text("A mesh of %d hosts, as %s sees it", len(mesh.Hosts), mesh.Name)
	named := slices.ContainsFunc(mesh.Hosts, func(host core.MeshHost) bool { return len(host.Guests) > 0 })
	table(p, "HOST\tPORTS\tRELAYS"+yesOr(named, "\tGUESTS", ""), mesh.Hosts, func(host core.MeshHost) []any {
		const mostGuests = 6
		row := []any{host.Name, host.Ports, yesOr(host.Relays, "yes", "no")}
		if named {
			first := strings.Join(host.Guests[:min(len(host.Guests), mostGuests)], ", ")
			row = append(row, first+yesOr(len(host.Guests) > mostGuests, " and more", ""))
		}
		return row
	})
	table(p, "FROM\tTO\tSTATE\tSPEED\tMTU\tSENDING\tRECEIVING", mesh.Paths, func(path core.MeshPath) []any {
		return []any{path.From, path.To, path.State, path.Speed, path.MTU, path.SendRate, path.ReceiveRate}
	})
	table(p, "ROUTE\tPORT\tSTATE\tSPEED\tELEPHANTS", mesh.Routes, func(route core.MeshRoute) []any {
		return []any{strings.Join(route.Hosts, " > "), route.Port, route.State, route.Speed, route.Elephants}
	})
	cable := mesh.NewCable
	switch {
	case cable != nil:
		p.text("A new cable from %s to %s would help most%s. It would shorten the route for %d of the %d pairs of hosts.",
			cable.From, cable.To, yesOr(cable.Exact, "", ", of those that were tried"), cable.Shortened, cable.Pairs)
	case len(mesh.Warnings) == 0:
		p.text("Every host has a path to every other, so no new cable would shorten a route.")
	}
}

func describeMeshWarnings(p *page, warnings []overview.Warning) {
	for _, warning := range warnings {
		p.text("%s%s: %s\n  Remedy: %s",
			heading(warning.Warning), yesOr(warning.Host == "", "", " on "+warning.Host), warning.Cause, warning.Remedy)
	}
}
