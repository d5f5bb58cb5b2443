package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
)

// mostPoints is about what a chart's width can show.
const mostPoints = 240

// The units of charts.
const (
	BitsPerSecond = "bps"
	Seconds       = "s"
)

// Chart is one quantity over time.
type Chart struct {
	Name   string  `json:"name"`
	Unit   string  `json:"unit" enum:"bps,s"`
	Points []Point `json:"points"`
}

// Point sums up the results of one round, or of several where the span has many.
type Point struct {
	Time time.Time `json:"time"`
	// Min, Mean and Max are of those that were Measured.
	Min      float64 `json:"min"`
	Mean     float64 `json:"mean"`
	Max      float64 `json:"max"`
	Measured int     `json:"measured"`
	Dropped  int     `json:"dropped"`
	Competed int     `json:"competed"`
	Failed   int     `json:"failed"`
}

func (p *Point) add(value float64) {
	p.Measured++
	if p.Measured == 1 {
		p.Min = value
	}
	p.Min = min(p.Min, value)
	p.Max = max(p.Max, value)
	p.Mean += (value - p.Mean) / float64(p.Measured)
}

// step is the time that one point covers.
func step(span history.Span) time.Duration {
	return (span.To.Sub(span.From)/mostPoints + time.Millisecond).Truncate(time.Millisecond)
}

// point returns the one that a time falls into. Times come in order.
func (c *Chart) point(at, from time.Time, step time.Duration) *Point {
	if len(c.Points) == 0 || at.Sub(from)/step != c.Points[len(c.Points)-1].Time.Sub(from)/step {
		c.Points = append(c.Points, Point{Time: at})
	}
	return &c.Points[len(c.Points)-1]
}

// Charts are a history's, over the span of its rounds.
type Charts struct {
	history.Span
	// Sites holds a chart for each test, by the site's name. Totals has one for each test that gives a rate.
	Sites  map[string][]Chart
	Totals []Chart
}

// Charts reads each result once, and keeps only the points, and a sum for each round.
func (r *Reader) Charts(ctx context.Context) (charts Charts, err error) {
	charts.Span, err = r.Rounds(ctx, r.span)
	if err != nil {
		return charts, err
	}
	charts.Sites = map[string][]Chart{}
	sums := map[string]map[int64]float64{}
	width := step(charts.Span)
	for _, site := range r.sites {
		for _, test := range site.Tests {
			chart := Chart{Name: test.Name, Unit: Seconds, Points: []Point{}}
			if test.Kind.GivesRate() && sums[test.Name] == nil {
				sums[test.Name] = map[int64]float64{}
			}
			sum := sums[test.Name]
			if sum != nil {
				chart.Unit = BitsPerSecond
			}
			take := func(round time.Time, status history.Status, value float64, measured bool) {
				p := chart.point(round, charts.From, width)
				p.count(status)
				if measured {
					p.add(value)
				}
				if measured && sum != nil {
					sum[round.UnixMilli()] += value
				}
			}
			err = cmp.Or(err, r.Scan(ctx, history.Series{Site: site.Name, Test: test.Name}, charts.Span, take))
			charts.Sites[site.Name] = append(charts.Sites[site.Name], chart)
		}
	}

	for _, test := range r.plan.Tests {
		total := Chart{Name: test.Name, Unit: BitsPerSecond}
		for _, round := range slices.Sorted(maps.Keys(sums[test.Name])) {
			total.point(time.UnixMilli(round).UTC(), charts.From, width).add(sums[test.Name][round])
		}
		if total.Points != nil {
			charts.Totals = append(charts.Totals, total)
		}
	}
	return charts, err
}

func (p *Point) count(status history.Status) {
	switch status {
	case history.Dropped:
		p.Dropped++
	case history.Competed:
		p.Competed++
	case history.Failed:
		p.Failed++
	}
}

// portCharts leaves the sums to SQLite, since ports have many more samples than sites have results.
func (r *Reader) portCharts(ctx context.Context, port counters.Sample, span history.Span) ([]Chart, error) {
	charts := []Chart{{Name: "in", Unit: BitsPerSecond}, {Name: "out", Unit: BitsPerSecond}}
	for from := span.From; !from.After(span.To); from = from.Add(step(span)) {
		in, out, found, err := r.PortLoad(ctx, port, history.Span{From: from, To: from.Add(step(span) - time.Millisecond)})
		if err != nil {
			return nil, err
		}
		for i, load := range []history.Load{in, out} {
			if found {
				charts[i].Points = append(charts[i].Points, Point{
					Time: from, Min: load.Min, Mean: load.Mean, Max: load.Max, Measured: 1,
				})
			}
		}
	}
	return charts, nil
}
