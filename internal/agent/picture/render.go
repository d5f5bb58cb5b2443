package picture

import (
	"cmp"
	"fmt"
	"math"

	"github.com/go-analyze/charts"

	"lightpath/internal/agent/overview"
	"lightpath/internal/measure/plot"
)

// These are the page's light colours.
const paper, ink, quietInk = "ffffff", "1b2330", "5a6677"

var colours = map[string]string{
	idle:                        "98a4b5",
	loaded:                      "1766d1",
	warned:                      "935900",
	string(overview.Bad):        "b8281f",
	string(overview.Recovering): "935900",
	string(overview.Unused):     "98a4b5",
	string(overview.Lost):       "b8281f",
	string(overview.Stopped):    "98a4b5",
}

// Render draws a mesh as SVG or PNG, under a heading.
func Render(format string, mesh overview.Overview) ([]byte, error) {
	const width, heading, border = 900, 48, 16
	picture := Draw(mesh, width)
	across := max(picture.Width, 420) + 2*border
	c := canvas{origin: Point{picture.Left - (across-picture.Width)/2, picture.Top - heading}}
	c.Painter = charts.NewPainter(charts.PainterOptions{
		OutputFormat: format, Width: int(across), Height: int(picture.Height) + heading + border,
	})
	c.FilledRect(0, 0, c.Width(), c.Height(), charts.ColorWhite, charts.ColorWhite, 0)
	title := fmt.Sprintf("The mesh as %s sees it. Hosts: %d, cables: %d", mesh.Name, len(mesh.Hosts), len(mesh.Cables))
	c.write(Text{Text: title, At: c.origin.plus(Point{border, heading / 2}), Size: nameSize, Anchor: "start"}, ink)
	for _, group := range picture.Groups {
		c.paint(group)
	}
	return plot.Bytes(c.Painter)
}

type canvas struct {
	*charts.Painter
	origin Point
}

func (c canvas) pixel(point Point) charts.Point {
	point = point.minus(c.origin)
	return charts.Point{X: int(math.Round(point[0])), Y: int(math.Round(point[1]))}
}

func (c canvas) pixels(points []Point) (pixels []charts.Point) {
	for _, point := range points {
		pixels = append(pixels, c.pixel(point))
	}
	return pixels
}

func (c canvas) paint(group Group) {
	colour := charts.ColorFromHex(cmp.Or(colours[group.State], quietInk))
	if group.Line != nil && group.State != idle && group.State != loaded {
		c.DashedLineStroke(c.pixels(group.Line.Points), colour, group.Line.Width, []float64{6, 5})
	} else if group.Line != nil {
		c.LineStroke(c.pixels(group.Line.Points), colour, group.Line.Width)
	}
	if group.Box != nil {
		outline := c.pixels(group.Box.outline())
		c.FillArea(outline, charts.ColorFromHex(paper))
		c.LineStroke(outline, colour, 1.5)
	}
	for _, text := range group.Texts {
		switch {
		case text.Quiet:
			c.write(text, quietInk)
		case group.State == loaded:
			c.write(text, ink)
		default:
			c.write(text, cmp.Or(colours[group.State], ink))
		}
	}
}

// write allows for the library, which takes a size in points and the start of the baseline.
func (c canvas) write(text Text, colour string) {
	const pointsInPixel, aboveBaseline = 0.75, 0.35
	style := charts.FontStyle{FontSize: pointsInPixel * text.Size, FontColor: charts.ColorFromHex(colour)}
	anchorShare := map[string]float64{"middle": 0.5, "end": 1}
	back := anchorShare[text.Anchor] * float64(c.MeasureText(text.Text, 0, style).Width())
	turn := text.Turn * math.Pi / 180
	along := Point{math.Cos(turn), math.Sin(turn)}
	start := c.pixel(text.At.minus(along.times(back)).plus(Point{-along[1], along[0]}.times(aboveBaseline * text.Size)))
	c.Text(text.Text, start.X, start.Y, turn, style)
}

func (b Box) outline() (points []Point) {
	const stepsInCorner = 4
	for quarter, sign := range []Point{{1, 1}, {-1, 1}, {-1, -1}, {1, -1}} {
		centre := b.Centre.plus(Point{sign[0] * (b.Half[0] - b.Corner), sign[1] * (b.Half[1] - b.Corner)})
		for step := range stepsInCorner + 1 {
			angle := (float64(quarter) + float64(step)/stepsInCorner) * math.Pi / 2
			points = append(points, centre.plus(Point{math.Cos(angle), math.Sin(angle)}.times(b.Corner)))
		}
	}
	return append(points, points[0])
}
