// Package plot draws results as SVG or PNG.
package plot

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-analyze/charts"
)

const width, height = 960, 480

var theme = charts.GetDefaultTheme().WithSeriesColors([]charts.Color{
	charts.ColorFromHex("1f6fd0"), charts.ColorFromHex("e8a33d"),
	charts.ColorFromHex("d0453b"), charts.ColorFromHex("3a9c66"),
	charts.ColorFromHex("8a5cc2"), charts.ColorFromHex("2aa7b8"),
	charts.ColorFromHex("858d98"), charts.ColorFromHex("a0693c"),
})

var padding = charts.NewBox(20, 75, 30, 20)

// Figure is something to draw. Values that are NaN are left out.
type Figure interface {
	draw(*charts.Painter) error
	caption(*charts.Painter)
}

// Format is that which a file's name asks for.
func Format(path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != charts.ChartOutputSVG && format != charts.ChartOutputPNG {
		return "", fmt.Errorf("the name %q does not say which image format to use; end it in .svg or .png", path)
	}
	return format, nil
}

// Bytes encodes a picture. An SVG is laid out for Roboto, which few viewers have,
// so it also names fonts that are as narrow.
func Bytes(painter *charts.Painter) ([]byte, error) {
	picture, err := painter.Bytes()
	return bytes.ReplaceAll(picture, []byte("'Roboto Medium',"), []byte("Roboto,Arial,Helvetica,")), err
}

// Render draws figures one above the other.
func Render(format string, figures ...Figure) ([]byte, error) {
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: format, Width: width, Height: height * len(figures)})
	for i, figure := range figures {
		part := painter.Child(charts.PainterBoxOption(charts.NewBox(0, i*height, width, (i+1)*height)))
		err := figure.draw(part)
		if err != nil {
			return nil, err
		}
		figure.caption(part)
	}
	return Bytes(painter)
}

// Frame is the texts round a figure.
type Frame struct{ Title, Subtitle, X, Y string }

// caption takes the place of the library's titles, which are centred on each other.
func (f Frame) caption(painter *charts.Painter) {
	painter.Text(f.Title, 20, 32, 0, charts.FontStyle{FontSize: 14, FontColor: charts.ColorFromHex("222222")})
	painter.Text(f.Subtitle, 20, 52, 0, charts.FontStyle{FontSize: 10, FontColor: charts.ColorFromHex("555555")})
}

// Series is named values.
type Series struct {
	Name   string
	Values []float64
}

func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func withGaps(values []float64) []float64 {
	values = slices.Clone(values)
	for i, value := range values {
		if math.IsNaN(value) {
			values[i] = charts.GetNullValue()
		}
	}
	return values
}

func unzip(series []Series) (values [][]float64, legend charts.LegendOption) {
	legend = charts.LegendOption{Show: new(len(series) > 1), Offset: charts.OffsetStr{Top: charts.PositionBottom}}
	for _, s := range series {
		values = append(values, withGaps(s.Values))
		legend.SeriesNames = append(legend.SeriesNames, s.Name)
	}
	return values, legend
}

// RoundStep is the first of 1, 2, 5, 10 and so on that is at least as large.
func RoundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least*(1-1e-9) {
			return factor * power
		}
	}
	return 10 * power
}

// axis has round labels, and covers the values and, if it is to, zero.
func axis(title string, fromZero bool, series []Series) []charts.ValueAxisOption {
	low := math.Inf(1)
	high := 0.0
	for _, s := range series {
		for _, value := range s.Values {
			if !math.IsNaN(value) {
				low = min(low, value)
				high = max(high, value)
			}
		}
	}
	if fromZero || low >= high {
		low = 0
	}
	if high == 0 {
		high = 1
	}

	step := RoundStep((high - low) / 6)
	first := math.Floor(low / step)
	last := math.Floor(high/step+0.1) + 1
	return []charts.ValueAxisOption{{
		Title: title, Min: new(first * step), Max: new(last * step), LabelCount: int(last-first) + 1, ValueFormatter: number,
	}}
}

// Lines shows series over labelled steps.
type Lines struct {
	Frame
	Labels []string
	Series []Series
	// Shown is how many of the labels are, evenly spread. Zero shows as many as fit.
	Shown int
}

func (l Lines) draw(painter *charts.Painter) error {
	values, legend := unzip(l.Series)
	chart := charts.NewLineChartOptionWithData(values)
	chart.Theme = theme
	chart.Padding = padding
	chart.Legend = legend
	chart.YAxis = axis(l.Y, true, l.Series)
	chart.XAxis = charts.XAxisOption{Title: l.X, Labels: l.Labels, LabelCount: l.Shown, BoundaryGap: new(l.Shown == 0)}
	if len(l.Labels) > 60 {
		chart.Symbol.Shape = charts.SymbolNone
		chart.XAxis.LabelCount = 11
	}
	return painter.LineChart(chart)
}

// Bars shows series side by side, with their values.
type Bars Lines

func (b Bars) draw(painter *charts.Painter) error {
	values, legend := unzip(b.Series)
	chart := charts.NewBarChartOptionWithData(values)
	chart.Theme = theme
	chart.Padding = padding
	chart.Legend = legend
	chart.ValueAxis = axis(b.Y, true, b.Series)
	chart.CategoryAxis = charts.CategoryAxisOption{
		Title: b.X, Labels: b.Labels, LabelFontStyle: charts.NewFontStyleWithSize(10), LabelCount: min(len(b.Labels), 16),
	}
	if len(b.Labels) == 1 {
		chart.CategoryAxis = charts.CategoryAxisOption{
			Title: strings.TrimSpace(b.X + " " + b.Labels[0]), Labels: []string{" "},
		}
	}
	for i := range chart.SeriesList {
		chart.SeriesList[i].Label = charts.SeriesLabel{
			Show: new(true), FontStyle: charts.NewFontStyleWithSize(9), ValueFormatter: number,
		}
	}
	return painter.BarChart(chart)
}

// Points shows values that are Step apart, without lines.
type Points struct {
	Frame
	Step   float64
	Series []Series
}

// A column of pixels shows no more than this many of its values, the least and the greatest among them.
const columns, pointsInColumn = 1000, 8

func (p Points) draw(painter *charts.Painter) error {
	// The axis ends on a round number.
	length := float64(len(p.Series[0].Values))
	tick := RoundStep(length * p.Step / 10)
	ticks := math.Ceil(length * p.Step / tick)
	end := ticks * tick
	labels := make([]string, int(ticks)*(columns/int(ticks))+1)
	for i := range labels {
		labels[i] = number(end * float64(i) / float64(len(labels)-1))
	}

	var values [][][]float64
	for _, s := range p.Series {
		byColumn := make([][]float64, len(labels))
		for i, value := range s.Values {
			column := int(math.Round(float64(i) * p.Step / end * float64(len(labels)-1)))
			if !math.IsNaN(value) {
				byColumn[column] = append(byColumn[column], value)
			}
		}
		for i := range byColumn {
			byColumn[i] = thin(byColumn[i])
		}
		values = append(values, byColumn)
	}

	_, legend := unzip(p.Series)
	chart := charts.NewScatterChartOptionWithSeries(charts.NewSeriesListScatterMultiValue(values))
	chart.Theme = theme
	chart.Padding = padding
	chart.Legend = legend
	chart.YAxis = axis(p.Y, false, p.Series)
	chart.XAxis = charts.XAxisOption{Title: p.X, Labels: labels, LabelCount: int(ticks) + 1}
	chart.Symbol.Size = 1.6
	return painter.ScatterChart(chart)
}

func thin(values []float64) []float64 {
	if len(values) <= pointsInColumn {
		return values
	}
	slices.Sort(values)
	kept := make([]float64, pointsInColumn)
	for i := range kept {
		kept[i] = values[i*(len(values)-1)/(pointsInColumn-1)]
	}
	return kept
}

// Grid shows a table of values as shades.
type Grid struct {
	Frame
	Rows, Columns []string
	Values        [][]float64
}

func (g Grid) draw(painter *charts.Painter) error {
	var values [][]float64
	for _, row := range g.Values {
		values = append(values, withGaps(row))
	}
	chart := charts.NewHeatMapOptionWithData(values)
	chart.Theme = theme.WithSeriesColors([]charts.Color{charts.ColorFromHex("7fb2f0")})
	chart.Padding = padding
	chart.ScaleMinValue = new(0.0)
	chart.XAxis = charts.HeatMapAxis{Title: g.X, Labels: g.Columns}
	chart.YAxis = charts.HeatMapAxis{Title: g.Y, Labels: g.Rows}
	chart.ValuesLabel = charts.SeriesLabel{
		Show: new(len(g.Rows) <= 20 && len(g.Columns) <= 16), Offset: charts.OffsetInt{Left: -16}, ValueFormatter: number,
	}
	return painter.HeatMapChart(chart)
}
