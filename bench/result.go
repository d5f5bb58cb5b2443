package main

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
)

// Result is what one suite measured.
type Result struct {
	Machine string   `json:"machine"`
	Tables  []*Table `json:"tables"`
	Targets []Target `json:"targets"`
}

// Table holds samples by row and column, both in the order in which they were first named.
type Table struct {
	Title    string  `json:"title"`
	Decimals int     `json:"decimals"`
	Cells    []*Cell `json:"cells"`
}

// Cell is the samples of one case.
type Cell struct {
	Row     string    `json:"row"`
	Column  string    `json:"column"`
	Samples []float64 `json:"samples"`
}

// Target is a claim with a bound, and the figure that was measured for it.
type Target struct {
	Claim    string  `json:"claim"`
	Bound    string  `json:"bound"`
	Measured float64 `json:"measured"`
	Met      bool    `json:"met"`
}

func (b *bench) table(title string, decimals int) *Table {
	b.result.Tables = append(b.result.Tables, &Table{Title: title, Decimals: decimals})
	return b.result.Tables[len(b.result.Tables)-1]
}

func (b *bench) atLeast(bound, measured float64, claim string, args ...any) {
	b.result.Targets = append(b.result.Targets, Target{
		fmt.Sprintf(claim, args...), fmt.Sprint("≥ ", bound), measured, measured >= bound,
	})
}

func (b *bench) atMost(bound, measured float64, claim string, args ...any) {
	b.result.Targets = append(b.result.Targets, Target{
		fmt.Sprintf(claim, args...), fmt.Sprint("≤ ", bound), measured, measured <= bound,
	})
}

func (t *Table) find(row, column string) *Cell {
	i := slices.IndexFunc(t.Cells, func(c *Cell) bool { return c.Row == row && c.Column == column })
	if i >= 0 {
		return t.Cells[i]
	}
	return nil
}

func (t *Table) add(row, column string, samples ...float64) {
	if t.find(row, column) == nil {
		t.Cells = append(t.Cells, &Cell{Row: row, Column: column})
	}
	cell := t.find(row, column)
	cell.Samples = append(cell.Samples, samples...)
}

// count adds one to a cell that is a tally.
func (t *Table) count(row, column string) {
	if t.find(row, column) == nil {
		t.add(row, column, 0)
	}
	t.find(row, column).Samples[0]++
}

func (t *Table) median(row, column string) float64 { return median(t.find(row, column).Samples) }

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func percentile(p float64, samples []float64) float64 {
	return stat.Quantile(p/100, stat.Empirical, slices.Sorted(slices.Values(samples)), nil)
}

func (t *Table) headings() (rows, columns []string) {
	for _, cell := range t.Cells {
		if !slices.Contains(rows, cell.Row) {
			rows = append(rows, cell.Row)
		}
		if !slices.Contains(columns, cell.Column) {
			columns = append(columns, cell.Column)
		}
	}
	return rows, columns
}

func (t *Table) markdown() string {
	rows, columns := t.headings()
	text := fmt.Sprintf("| %s | %s |\n|---%s|\n",
		t.Title, strings.Join(columns, " | "), strings.Repeat("|--:", len(columns)))
	for _, row := range rows {
		text += "| " + row
		for _, column := range columns {
			text += " | " + t.find(row, column).format(t.Decimals)
		}
		text += " |\n"
	}
	return text
}

func (c *Cell) format(decimals int) string {
	switch {
	case c == nil:
		return ""
	case len(c.Samples) == 1:
		return fmt.Sprintf("%.*f", decimals, c.Samples[0])
	}
	return fmt.Sprintf("%.*f (%.*f–%.*f)",
		decimals, median(c.Samples), decimals, slices.Min(c.Samples), decimals, slices.Max(c.Samples))
}

func (r *Result) markdown() string {
	var blocks []string
	for _, table := range r.Tables {
		if len(table.Cells) > 0 {
			blocks = append(blocks, table.markdown())
		}
	}
	if len(r.Targets) > 0 {
		text := "| Target | Bound | Measured | |\n|---|--:|--:|---|\n"
		for _, target := range r.Targets {
			verdict := "met"
			if !target.Met {
				verdict = "**missed**"
			}
			text += fmt.Sprintf("| %s | %s | %.4g | %s |\n", target.Claim, target.Bound, target.Measured, verdict)
		}
		blocks = append(blocks, text)
	}
	return strings.Join(blocks, "\n")
}
