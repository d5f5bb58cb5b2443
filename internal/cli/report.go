package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/mesh"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/campaign/report"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/tabular"
)

type reportFlags struct {
	report.Parts
	summary, csv bool
	site, html   string
	span         history.Span
	// mesh is nil unless the campaign is one, and its latest results are to be shown.
	mesh *report.Mesh
}

func campaignReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report FILE",
		Short: "Show each site's latest results, list all results, or chart them",
		Long: "By default, the table shows each site's latest results, CSV has every result, and JSON has both,\n" +
			"with the port counters. Choose one part with --summary, --results or --counters.\n" +
			"For a mesh, the default is to ask all sites, and show a grid of senders and receivers for each test.\n" +
			"You can run this while the campaign is running.",
		Example: "  lightpath campaign report campaign.yaml\n" +
			"  lightpath campaign report campaign.yaml --site dtn1 --since 7d --results\n" +
			"  lightpath campaign report campaign.yaml --csv > results.csv\n" +
			"  lightpath campaign report campaign.yaml --html report.html",
		Args: campaignFile,
	}
	var f reportFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.site, "site", "", "only the site with this `NAME`")
	flags.Var(pastFlag(&f.span.From), "since", "only rounds since this time: 7d, 2026-01-31, or a date and time")
	flags.Var(pastFlag(&f.span.To), "until", "only rounds up to this time")
	flags.BoolVar(&f.summary, "summary", false, "list the latest result of each site and test")
	flags.BoolVar(&f.Results, "results", false, "list every result")
	flags.BoolVar(&f.Samples, "counters", false, "list every reading of the ports' counters")
	self := addSelfFlag(cmd)
	addJSONFlag(cmd)
	flags.BoolVar(&f.csv, "csv", false, "print the result as CSV")
	flags.StringVar(&f.html, "html", "", "write a page with charts to a `FILE` that ends in .html; - is standard output")
	cmd.MarkFlagsMutuallyExclusive("json", "csv", "html")
	cmd.MarkFlagsMutuallyExclusive("summary", "results", "counters", "html")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if f.html != "" && f.html != "-" && !strings.HasPrefix(strings.ToLower(filepath.Ext(f.html)), ".htm") {
			return usageError{fmt.Errorf("--html would overwrite %s; give a name that ends in .html", f.html)}
		}
		if !f.span.To.IsZero() && f.span.To.Before(f.span.From) {
			return usageError{errors.New("--until is before --since; swap them")}
		}
		p, err := plan.LoadAs(args[0], *self)
		if err != nil {
			return err
		}
		reader, err := report.Open(cmd.Context(), p, f.site, f.span)
		if err != nil {
			return err
		}
		defer reader.Close()
		if p.Mesh != nil && !f.csv && !f.summary && f.Parts == (report.Parts{}) {
			testers, err := mesh.Gather(cmd.Context(), p, f.span)
			if err != nil {
				return err
			}
			f.mesh = report.NewMesh(p, testers, f.site)
		}
		if f.html != "" {
			return f.writePage(cmd, reader)
		}
		return f.print(cmd, reader)
	})
	return cmd
}

func pastFlag(target *time.Time) parsed {
	return parsed{"time", "", func(text string) (err error) {
		*target, err = fabric.ParsePast(text, time.Now())
		return err
	}}
}

func (f reportFlags) writePage(cmd *cobra.Command, reader *report.Reader) error {
	var page bytes.Buffer
	err := reader.WriteHTML(cmd.Context(), &page, f.mesh)
	if err != nil {
		return err
	}
	if f.html == "-" {
		_, err = page.WriteTo(os.Stdout)
		return err
	}
	err = replaceFile(f.html, page.Bytes())
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}

func (f reportFlags) print(cmd *cobra.Command, reader *report.Reader) error {
	asJSON, _ := cmd.Flags().GetBool("json")
	if !f.summary && f.Parts == (report.Parts{}) {
		f.Parts = report.Parts{Results: asJSON || f.csv, Samples: asJSON}
	}
	whole, err := reader.Whole(cmd.Context(), f.Parts)
	if err != nil {
		return err
	}

	whole.Mesh = f.mesh
	describe := describeSummary
	rows := any(whole.Latest())
	switch {
	case f.mesh != nil:
		describe = describeGrids
	case f.Results:
		describe = describeResults
		rows = whole.Results
	case f.Samples:
		describe = func(p *page, w report.Whole) { describeSamples(p, w.Samples) }
		rows = whole.Samples
	}
	if f.csv {
		return tabular.WriteCSV(cmd.OutOrStdout(), rows)
	}
	return printResult(cmd, whole, func(p *page, w report.Whole) {
		describe(p, w)
		if len(p.blocks) == 0 {
			p.text("Nothing was stored in this period.")
		}
	})
}

func describeSummary(p *page, w report.Whole) {
	describeResults(p, report.Whole{Results: w.Latest()})
	for _, total := range w.Totals {
		if total.Sites > 1 {
			p.text("%s: %v %s %d sites%s.",
				total.Test, total.Goodput, yesOr(total.AtOnce, "in total, with", "is the sum of"), total.Sites,
				yesOr(total.AtOnce, " at once", ", tested one at a time"))
		}
	}
	describeSamples(p, w.Ports)
}

func describeGrids(p *page, w report.Whole) {
	for _, grid := range w.Mesh.Grids {
		table(p, grid.Test+": from \\ to\t"+strings.Join(grid.Receivers, "\t"), grid.Rows, func(row report.Row) []any {
			cells := []any{row.Sender}
			for _, cell := range row.Cells {
				cells = append(cells, describeCell(cell))
			}
			return cells
		})
	}
	table(p, "TEST\tFROM\tTO\tWHEN\tWHY", w.Mesh.Troubled(), func(c *report.Cell) []any {
		return []any{c.Latest.Test, c.Sender, c.Receiver, c.Latest.Time, c.Latest.Reason}
	})
	for _, missing := range w.Mesh.Missing {
		p.text("No results from %s: %s.", missing.Site, missing.Reason)
	}
	describeSamples(p, w.Ports)
}

func describeCell(cell *report.Cell) string {
	switch {
	case cell == nil:
		return ""
	case cell.Health == history.OK:
		return cell.Figure()
	case cell.Figure() == "":
		return string(cell.Health)
	}
	return fmt.Sprintf("%s (%s)", cell.Figure(), cell.Health)
}

func describeResults(p *page, w report.Whole) {
	const headings = "SITE\tTEST\tSTATUS\tRESULT\tUSUAL\tLIMIT\tOTHER TRAFFIC\tWHEN\tWHY"
	table(p, headings, w.Results, func(r history.Result) []any {
		shown := report.Figures(&r)
		return []any{r.Site, r.Test, r.Status, shown.Value, shown.Usual, shown.Limit, shown.Other, r.Time, shown.Why}
	})
}

func describeSamples(p *page, samples []counters.Sample) {
	table(p, "DEVICE\tPORT\tIN\tOUT\tWHEN\tPROBLEM", samples, func(s counters.Sample) []any {
		return []any{s.Device, s.Port, optional(s.In), optional(s.Out), s.Time, s.Problem}
	})
}
