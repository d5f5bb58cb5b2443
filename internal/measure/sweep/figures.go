package sweep

import (
	"fmt"

	"lightpath/internal/measure/plot"
)

// Figures draw the goodputs as a grid, or as bars if there is one row.
func (r Result) Figures() []plot.Figure {
	if r.Best == nil {
		return nil
	}
	layout := r.Layout()
	grid := plot.Grid{Rows: layout.Rows, Columns: layout.Columns, Frame: plot.Frame{
		Title:    "Goodput with " + r.Host + ", in Mb/s",
		Subtitle: fmt.Sprintf("Best: %s. Cheapest within 5%%: %s.", r.Best.Flags(), r.Cheapest.Flags()),
		X:        layout.Across,
		Y:        layout.Down,
	}}
	for _, row := range layout.Cells {
		values := plot.Gaps(len(row))
		for i, cell := range row {
			if cell != nil && cell.Error == "" {
				values[i] = plot.Scaled(cell.Goodput, 1e-6)
			}
		}
		grid.Values = append(grid.Values, values)
	}
	if len(grid.Rows) == 1 {
		series := []plot.Series{{Values: grid.Values[0]}}
		return []plot.Figure{plot.Bars{Frame: grid.Frame, Labels: grid.Columns, Series: series}}
	}
	return []plot.Figure{grid}
}
