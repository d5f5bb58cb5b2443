package report

import (
	"cmp"
	"context"
	_ "embed" // For the page.
	"fmt"
	"html/template"
	"io"
	"os"
	"path/filepath"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/fabric"
)

var (
	//go:embed page.html
	pageSource string
	// ChartStyle is the CSS of a Drawing.
	//go:embed chart.css
	ChartStyle string
)

type page struct {
	Summary
	history.Span
	Name, Host string
	Mesh       *Mesh
	Style      template.CSS
	OfSites    map[string][]Drawing
	OfTotals   []Drawing
	OfPorts    [][]Drawing
}

// WriteHTML writes a page that needs no other file, and has no script. The mesh may be nil.
func (r *Reader) WriteHTML(ctx context.Context, out io.Writer, mesh *Mesh) (err error) {
	p := page{
		Mesh: mesh, Name: filepath.Base(r.plan.Path), Style: template.CSS(ChartStyle), OfSites: map[string][]Drawing{},
	}
	p.Summary, err = r.Summary(ctx)
	if err != nil {
		return err
	}

	charts, err := r.Charts(ctx)
	if err != nil {
		return err
	}
	p.Host, _ = os.Hostname()
	if r.plan.Mesh != nil {
		p.Host = cmp.Or(r.plan.Mesh.Self, p.Host)
	}

	for name, ofSite := range charts.Sites {
		p.OfSites[name] = DrawAll(ofSite, charts.Span, time.Local)
	}
	p.Span = charts.Span
	if r.site == "" {
		p.OfTotals = DrawAll(charts.Totals, charts.Span, time.Local)
	}

	for _, port := range p.Ports {
		span := history.Span{From: charts.From, To: port.Time}
		if span.From.IsZero() || span.From.After(span.To) {
			span.From = span.To.Add(-time.Hour)
		}
		ofPort, err := r.portCharts(ctx, port, span)
		if err != nil {
			return err
		}
		p.OfPorts = append(p.OfPorts, DrawAll(ofPort, span, time.Local))
	}
	return template.Must(template.New("").Funcs(template.FuncMap{
		"when": when, "figures": Figures,
	}).Parse(pageSource)).Execute(out, p)
}

// DrawAll draws charts over one span.
func DrawAll(charts []Chart, span history.Span, zone *time.Location) []Drawing {
	drawings := []Drawing{}
	for _, chart := range charts {
		if len(chart.Points) > 0 {
			drawings = append(drawings, chart.Draw(span, zone))
		}
	}
	return drawings
}

// Shown is a result's figures as text. What it lacks is empty.
type Shown struct{ Value, Usual, Limit, Other, Why string }

func when(at time.Time) string { return at.Local().Format("2006-01-02 15:04 MST") }

// Figures words a result, which may be nil.
func Figures(r *history.Result) (s Shown) {
	switch {
	case r == nil:
		return s
	case r.Goodput != nil:
		s.Value = r.Goodput.String()
	case r.RoundTrip != nil:
		s.Value = fabric.FormatSeconds(*r.RoundTrip)
	}
	if r.Moved {
		s.Value += ", moved"
	}
	if r.LossShare != nil && *r.LossShare > 0 {
		s.Value += ", " + fabric.Share(*r.LossShare).String() + " lost"
	}
	if r.Forward != nil && r.Forward.Delay != nil {
		s.Value += fmt.Sprintf(" (%s there, %s back)",
			fabric.FormatSeconds(*r.Forward.Delay), fabric.FormatSeconds(*r.Backward.Delay))
	}
	if r.MTU > 0 {
		s.Value += fmt.Sprintf(", MTU %d", r.MTU)
	}

	s.Why = r.Reason
	if s.Why == "" && r.RouteChange != nil {
		s.Why = "the route last changed at " + when(r.RouteChange.Time)
	}
	if r.UsualGoodput != nil {
		s.Usual = r.UsualGoodput.String()
	} else if r.UsualRoundTrip != nil {
		s.Usual = fabric.FormatSeconds(*r.UsualRoundTrip)
	}
	if r.Limit != nil {
		s.Limit = string(r.Limit.Cause)
	}
	if r.OtherTraffic >= fabric.Mbit {
		s.Other = r.OtherTraffic.String()
	}
	return s
}

// Whole is a summary with all that it rests on.
type Whole struct {
	Summary
	Results []history.Result  `json:"results"`
	Samples []counters.Sample `json:"samples"`
	Mesh    *Mesh             `json:"mesh,omitempty"`
}

// Parts chooses what a Whole has besides its summary.
type Parts struct{ Results, Samples bool }

// Whole leaves empty the lists that are not asked for.
func (r *Reader) Whole(ctx context.Context, parts Parts) (w Whole, err error) {
	w = Whole{Results: []history.Result{}, Samples: []counters.Sample{}}
	w.Summary, err = r.Summary(ctx)
	if err == nil && parts.Results {
		w.Results, err = r.Results(ctx, r.site, r.span)
	}
	if err == nil && parts.Samples {
		w.Samples, err = r.Samples(ctx, r.span)
	}
	return w, err
}
