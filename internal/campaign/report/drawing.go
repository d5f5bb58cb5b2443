package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

// The plot's edges, in a picture of 560 by 190.
const left, right, top, bottom = 72.0, 548.0, 10.0, 160.0

// Drawing is a chart laid out in a picture of 560 by 190, for the report and the controller's page alike.
type Drawing struct {
	Name string `json:"name"`
	// Paths are SVG path data, by class: grid, band, line, dots, competed, dropped and failed.
	Paths  []Path  `json:"paths"`
	Labels []Label `json:"labels"`
}

// Path is one layer of a Drawing.
type Path struct {
	Class string `json:"class"`
	Data  string `json:"d"`
}

// Label is a text on an axis.
type Label struct {
	X      int    `json:"x"`
	Y      int    `json:"y"`
	Anchor string `json:"anchor"`
	Text   string `json:"text"`
}

// Draw starts the axis of values at zero, and labels that of time in a zone.
func (c Chart) Draw(span history.Span, zone *time.Location) Drawing {
	d := Drawing{Name: c.Name, Paths: []Path{}}
	layers := map[string]*strings.Builder{}
	trace := func(class, format string, args ...any) {
		if layers[class] == nil {
			layers[class] = &strings.Builder{}
		}
		fmt.Fprintf(layers[class], format, args...)
	}
	highest := map[string]float64{BitsPerSecond: 1e3, Seconds: 1e-5}[c.Unit]
	for _, p := range c.Points {
		highest = max(highest, p.Max)
	}

	tick := plot.RoundStep(highest / 5)
	ticks := math.Floor(highest/tick) + 1
	y := func(value float64) float64 { return bottom - (bottom-top)*value/tick/ticks }
	x := func(at time.Time) float64 {
		if !span.To.After(span.From) {
			return (left + right) / 2
		}
		return left + (right-left)*float64(at.Sub(span.From))/float64(span.To.Sub(span.From))
	}
	for i := range int(ticks) + 1 {
		value := float64(i) * tick
		trace("grid", "M%g %.1fH%g", left, y(value), right)
		d.Labels = append(d.Labels, Label{left - 8, int(y(value)) + 4, "end", format(value, c.Unit)})
	}

	for _, mark := range timeMarks(span, zone) {
		trace("grid", "M%.1f %gv5", x(mark.at), bottom)
		d.Labels = append(d.Labels, Label{int(min(x(mark.at), right-24)), bottom + 20, "middle", mark.text})
	}
	for _, run := range runs(c.Points) {
		for i, p := range run {
			move := "ML"[min(i, 1)]
			trace("line", "%c%.1f %.1f", move, x(p.Time), y(p.Mean))
			trace("band", "%c%.1f %.1f", move, x(p.Time), y(p.Max))
			if len(run) == 1 || len(c.Points) <= 40 {
				trace("dots", "M%.1f %.1fh0", x(p.Time), y(p.Mean))
			}
		}
		for _, p := range slices.Backward(run) {
			trace("band", "L%.1f %.1f", x(p.Time), y(p.Min))
		}
	}

	for _, p := range c.Points {
		if p.Dropped > 0 {
			trace("dropped", "M%.1f %.1fh0", x(p.Time), y(p.Min))
		} else if p.Competed > 0 {
			trace("competed", "M%.1f %.1fh0", x(p.Time), y(p.Min))
		}
		if p.Failed > 0 {
			trace("failed", "M%.1f %gv-9", x(p.Time), bottom)
		}
	}

	for _, class := range []string{"grid", "band", "line", "dots", "competed", "dropped", "failed"} {
		if layers[class] != nil {
			d.Paths = append(d.Paths, Path{class, layers[class].String()})
		}
	}
	return d
}

func format(value float64, unit string) string {
	if value == 0 {
		return "0"
	}
	if unit == Seconds {
		return fabric.FormatSeconds(value)
	}
	return fabric.Rate(value).String()
}

// runs parts the points where nothing was measured, and where the campaign paused.
func runs(points []Point) (all [][]Point) {
	gaps := []time.Duration{0}
	for i := 1; i < len(points); i++ {
		gaps = append(gaps, points[i].Time.Sub(points[i-1].Time))
	}
	usual := slices.Sorted(slices.Values(gaps))[len(gaps)/2]
	for i, p := range points {
		if p.Measured > 0 && (i == 0 || points[i-1].Measured == 0 || gaps[i] > 4*usual) {
			all = append(all, nil)
		}
		if p.Measured > 0 {
			all[len(all)-1] = append(all[len(all)-1], p)
		}
	}
	return all
}

type timeMark struct {
	at   time.Time
	text string
}

// timeMarks finds up to six round times.
func timeMarks(span history.Span, zone *time.Location) (marks []timeMark) {
	const day, month = 24 * time.Hour, 31 * 24 * time.Hour
	from := span.From.In(zone)
	if !span.To.After(from) {
		return []timeMark{{from, from.Format("2 Jan 15:04")}}
	}
	apart := 120 * month
	for _, choice := range []time.Duration{
		time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute,
		15 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
		day, 2 * day, 7 * day, 14 * day, month, 3 * month, 6 * month, 12 * month, 24 * month, 60 * month,
	} {
		if span.To.Sub(from) < 6*choice {
			apart = min(apart, choice)
		}
	}

	for i := 0; ; i++ {
		at := time.Date(from.Year(), from.Month(), from.Day(), 0, 0, i*int(apart.Seconds()), 0, zone)
		layout := "15:04"
		switch {
		case apart >= month:
			at = time.Date(from.Year(), time.Month(1+i*int(apart/month)), 1, 0, 0, 0, 0, zone)
			layout = "Jan 2006"
		case at.Hour()+at.Minute()+at.Second() == 0:
			layout = "2 Jan"
		case apart < time.Minute:
			layout = time.TimeOnly
		}
		if at.After(span.To) {
			return marks
		}
		if !at.Before(from) {
			marks = append(marks, timeMark{at, at.Format(layout)})
		}
	}
}
