package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-analyze/charts"

	"lightpath/internal/measure/plot"
)

// publish replaces one suite's part of bench/results.json and bench/results.md and, for the links, the chart.
func publish(root, name string, result *Result) error {
	results := map[string]*Result{}
	path := filepath.Join(root, "bench", "results")
	stored, err := os.ReadFile(path + ".json")
	if err == nil {
		err := json.Unmarshal(stored, &results)
		if err != nil {
			return fmt.Errorf("%s.json: %w", path, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	results[name] = result
	encoded, err := json.MarshalIndent(results, "", " ")
	if err != nil {
		return err
	}
	// One line for each list of samples.
	encoded = regexp.MustCompile(`\n +(-?[\d.e+-]+,?)`).ReplaceAll(encoded, []byte("$1"))

	page, err := os.ReadFile(path + ".md")
	if err != nil {
		return err
	}
	begin := "<!-- bench " + name + " -->\n"
	end := "<!-- end -->"
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s.md has no place for this suite; add the lines %q and %q", path, begin, end)
	}
	section := fmt.Sprintf("%s\nMeasured on %s.\n", result.markdown(), result.Machine)
	err = errors.Join(os.WriteFile(path+".json", append(encoded, '\n'), 0o644),
		os.WriteFile(path+".md", []byte(before+begin+section+end+after), 0o644))
	if err != nil || name != "links" {
		return err
	}
	return drawLinks(filepath.Join(root, "docs", "performance.svg"), result.Tables[0])
}

// drawLinks shows each contender as a multiple of the best single link, since the speeds differ tenfold.
func drawLinks(path string, rates *Table) error {
	rows, _ := rates.headings()
	rows = slices.DeleteFunc(rows, func(row string) bool { return !strings.HasSuffix(row, "CUBIC") })
	slices.Reverse(rows)
	columns := []string{noHelp, staticRoute, multipath, ours}
	values := make([][]float64, len(columns))
	labels := []string{}
	for _, row := range rows {
		labels = append(labels, strings.TrimSuffix(row, ", CUBIC"))
		for i, column := range columns {
			values[i] = append(values[i],
				rates.median(row, column)/max(rates.median(row, noHelp), rates.median(row, staticRoute)))
		}
	}
	chart := charts.NewBarChartOptionWithData(values)
	chart.Horizontal = true
	chart.CategoryAxis.Labels = labels
	chart.Theme = charts.GetDefaultTheme().WithSeriesColors([]charts.Color{
		charts.ColorFromHex("c4c9d0"), charts.ColorFromHex("858d98"),
		charts.ColorFromHex("e8a33d"), charts.ColorFromHex("1f6fd0"),
	})
	chart.Title.Text = "Throughput, as a multiple of the better link alone (CUBIC)"
	chart.Legend = charts.LegendOption{SeriesNames: columns, Offset: charts.OffsetStr{Top: charts.PositionBottom}}
	chart.ValueAxis = []charts.ValueAxisOption{{Min: new(0.0), Max: new(2.5), LabelCount: 6}}
	for i := range chart.SeriesList {
		chart.SeriesList[i].Label = charts.SeriesLabel{
			Show:           new(true),
			FontStyle:      charts.NewFontStyleWithSize(8),
			ValueFormatter: func(v float64) string { return fmt.Sprintf("%.2f", v) },
		}
	}
	painter := charts.NewPainter(charts.PainterOptions{
		OutputFormat: charts.ChartOutputSVG, Width: 900, Height: 120 + 76*len(rows),
	})
	err := painter.BarChart(chart)
	if err != nil {
		return err
	}
	picture, err := plot.Bytes(painter)
	if err != nil {
		return err
	}
	return os.WriteFile(path, picture, 0o644)
}
