package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/agent/core"
	"lightpath/internal/controller/api"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/recording"
)

func flowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "flows",
		Short:   "Show which link each elephant (bulk flow) uses and why; on a controller, those of all hosts",
		Example: "  lightpath flows\n  lightpath flows --record trace.csv --for 1h",
		Args:    cobra.NoArgs,
	}
	var length time.Duration
	record := cmd.Flags().String("record", "", "record the elephants in a new `FILE`, for lightpath simulate")
	cmd.Flags().Var(lengthFlag(&length), "for", "how long to record (default until Ctrl-C)")
	return withDaemon(cmd, "", func(client *daemon.Client, _ []string) error {
		if *record != "" {
			return recordFlows(cmd, client, *record, length)
		}
		if length != 0 {
			return usageError{errors.New("--for needs --record")}
		}
		return askEither(cmd, client, daemon.FlowsRoute, describeFlows, describeDemand)
	})
}

func recordFlows(cmd *cobra.Command, client *daemon.Client, path string, length time.Duration) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(length, math.MaxInt64))
	defer cancel()
	recorded, err := recording.Record(ctx, client, path, func(news string) { fmt.Fprintln(cmd.ErrOrStderr(), news) })
	if err != nil {
		return err
	}
	return printResult(cmd, recorded, func(p *page, r recording.Recording) {
		p.text("Flows recorded: %d, with %v. Next: lightpath simulate %s", r.Flows, r.Bytes, r.File)
		if r.Missed > 0 {
			p.text("For %v the daemon did not answer, and flows of that time may be missing.", seconds(r.Missed))
		}
	})
}

func describeFlows(p *page, flows core.Flows) {
	describeElephants(p, flows.Elephants, flows.Services)
	named := slices.ContainsFunc(flows.Arriving, func(flow core.ArrivingStatus) bool { return !flow.Guest.IsZero() })
	table(p, "ARRIVING\tROUTE\tON"+yesOr(named, "\tGUEST", ""), flows.Arriving, func(flow core.ArrivingStatus) []any {
		row := []any{flow.FlowName, strings.Join(flow.Route, " > "), flow.Port}
		if named {
			row = append(row, flow.Guest.String())
		}
		return row
	})
}

func describeElephants(p *page, elephants, services []core.ElephantStatus) {
	if len(elephants)+len(services) == 0 {
		p.text("No elephants leave this host.")
	}
	elephantTable(p, "ELEPHANT", elephants)
	elephantTable(p, "SERVICE", services)
}

// elephantTable has a column for guests only if there are any.
func elephantTable(p *page, title string, elephants []core.ElephantStatus) {
	named := slices.ContainsFunc(elephants, func(e core.ElephantStatus) bool { return !e.Guest.IsZero() })
	table(p, title+"\t"+yesOr(named, "GUEST\t", "")+"RATE\tSENT\tAGE\tON\tWHY",
		elephants, func(e core.ElephantStatus) []any {
			row := []any{elephantName(e)}
			if named {
				row = append(row, e.Guest.String())
			}
			on := strings.Join(e.Links, "+") + yesOr(e.Class == "", "", " ("+string(e.Class)+")")
			return append(row, e.Rate, fabric.Size(e.Bytes), seconds(e.Age), on, e.Why)
		})
}

func elephantName(e core.ElephantStatus) string {
	name := e.String()
	if e.Inner.Protocol != "" {
		name = fmt.Sprintf("%v in a tunnel to %v", e.Inner, e.Dst)
	}
	if e.VLAN != 0 {
		name += fmt.Sprintf(" (VLAN %d)", e.VLAN)
	}
	return name
}

func describeDemand(p *page, flows api.Flows) {
	if len(flows.Demand) == 0 {
		p.text("No host reports an elephant.")
	}
	table(p, "HOST\tTO\tPEER\tRATE\tSENT\tAGE\tWHY", flows.Demand, func(d reconcile.DemandStatus) []any {
		return []any{
			d.Host, yesOr(d.Posted == "", d.Dst.String(), "posted as "+d.Posted),
			d.Peer, d.Rate, fabric.Size(d.Bytes), seconds(d.Age), d.Why,
		}
	})
}
