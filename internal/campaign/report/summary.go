// Package report makes a campaign's history into summaries, charts, metrics and a page.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/fabric"
)

// The healths that are not a result's status.
const (
	Untested history.Status = "untested"
	// Stale has not been tested for three rounds.
	Stale history.Status = "stale"
)

// worstFirst orders healths.
var worstFirst = []history.Status{
	history.Failed, history.Dropped, Stale, history.Low, history.Competed, history.OK, history.Skipped, Untested,
}

// Summary is how a campaign's sites stand, the worst first.
type Summary struct {
	Sites  []Site  `json:"sites"`
	Totals []Total `json:"totals"`
	// Ports has the last sample of each.
	Ports []counters.Sample `json:"ports"`
}

// Site has the health of its worst test.
type Site struct {
	Name   string         `json:"name"`
	Host   string         `json:"host"`
	Health history.Status `json:"health"`
	Tests  []Standing     `json:"tests"`
}

// Route is the latest that any of its tests has seen.
func (s Site) Route() (route []string) {
	var seen time.Time
	for _, test := range s.Tests {
		if test.Latest != nil && len(test.Latest.Route) > 0 && test.Latest.Time.After(seen) {
			route = test.Latest.Route
			seen = test.Latest.Time
		}
	}
	return route
}

// Standing is how one test of one site stands. Tests that were skipped, or that competed, do not clear a drop.
type Standing struct {
	Name   string          `json:"name"`
	Kind   plan.Kind       `json:"kind"`
	Health history.Status  `json:"health"`
	Latest *history.Result `json:"latest,omitempty"`
}

// Total is the sum of the sites' latest goodputs in one test. Only AtOnce was it all carried at the same time.
type Total struct {
	Test    string      `json:"test"`
	Goodput fabric.Rate `json:"goodput_bps"`
	Sites   int         `json:"sites"`
	AtOnce  bool        `json:"at_once"`
}

// ErrNoSite is a name that the campaign's file lacks.
var ErrNoSite = errors.New("the campaign has no such site")

// Reader looks at part of a history.
type Reader struct {
	*history.History
	plan  *plan.Plan
	sites []plan.Site
	site  string
	span  history.Span
}

// Open looks at one site, or without a name, at all.
func Open(ctx context.Context, p *plan.Plan, site string, span history.Span) (r *Reader, err error) {
	r = &Reader{plan: p, site: site, span: span}
	r.sites = slices.DeleteFunc(slices.Clone(p.Sites), func(s plan.Site) bool { return site != "" && s.Name != site })
	all := p.Sites
	if p.Mesh != nil {
		all = p.Mesh.Members
	}
	if site != "" && !slices.ContainsFunc(all, func(s plan.Site) bool { return s.Name == site }) {
		return nil, fmt.Errorf("%w as %q; give a name from its file, such as %q", ErrNoSite, site, all[0].Name)
	}
	r.History, err = history.Open(ctx, p.History)
	// A host without results of its own can still report those of a mesh.
	if p.Mesh != nil && errors.Is(err, history.ErrNone) {
		r.History, err = history.Empty(ctx)
	}
	return r, err
}

// Summary goes by the latest results in the reader's span.
func (r *Reader) Summary(ctx context.Context) (summary Summary, err error) {
	var rated []history.Result
	summary.Sites = []Site{}
	for _, planned := range r.sites {
		site := Site{Name: planned.Name, Host: planned.Host, Health: Untested}
		for _, test := range planned.Tests {
			standing, err := r.standing(ctx, planned.Name, test)
			if err != nil {
				return summary, err
			}
			site.Tests = append(site.Tests, standing)
			if worse(standing.Health, site.Health) < 0 {
				site.Health = standing.Health
			}
			latest := standing.Latest
			if latest != nil && latest.Goodput != nil {
				rated = append(rated, *latest)
			}
		}
		summary.Sites = append(summary.Sites, site)
	}
	slices.SortStableFunc(summary.Sites, func(a, b Site) int { return worse(a.Health, b.Health) })
	summary.Totals = totals(r.plan.Tests, rated)
	summary.Ports, err = r.LastSamples(ctx, r.span)
	return summary, err
}

func worse(a, b history.Status) int { return slices.Index(worstFirst, a) - slices.Index(worstFirst, b) }

// totals adds up only what ran as the newest result did, and for sites at once, only that round.
func totals(tests []plan.Test, rated []history.Result) []Total {
	slices.SortStableFunc(rated, func(a, b history.Result) int { return b.Round.Compare(a.Round) })
	all := []Total{}
	for _, test := range tests {
		i := slices.IndexFunc(rated, func(r history.Result) bool { return r.Test == test.Name })
		if i < 0 {
			continue
		}
		newest := rated[i]
		total := Total{Test: test.Name, AtOnce: newest.AtOnce}
		for _, r := range rated {
			if r.Test == test.Name && r.AtOnce == newest.AtOnce && (!r.AtOnce || r.Round.Equal(newest.Round)) {
				total.Goodput += *r.Goodput
				total.Sites++
			}
		}
		all = append(all, total)
	}
	return all
}

func (r *Reader) standing(ctx context.Context, site string, test plan.Test) (Standing, error) {
	standing := Standing{Name: test.Name, Kind: test.Kind, Health: Untested}
	tested := func(result history.Result) bool { return result.Status != history.Skipped }
	telling := func(result history.Result) bool { return tested(result) && result.Status != history.Competed }
	series := history.Series{Site: site, Test: test.Name}
	results, err := r.Latest(ctx, series, r.span, 1)
	if len(results) > 0 && !telling(results[0]) {
		results, err = r.Latest(ctx, series, r.span, history.Remembered)
	}
	if err != nil || len(results) == 0 {
		return standing, err
	}

	standing.Latest = &results[0]
	i := slices.IndexFunc(results, telling)
	if i > 0 && results[i].Status == history.Dropped {
		standing.Latest = &results[i]
	}
	standing.Health = standing.Latest.Status
	lastTested := results[len(results)-1]
	latest := slices.IndexFunc(results, tested)
	if latest >= 0 {
		lastTested = results[latest]
	}
	if worse(Stale, standing.Health) < 0 && r.plan.Overdue(test, lastTested.Round, cmp.Or(r.span.To, time.Now())) {
		standing.Health = Stale
	}
	return standing, nil
}

// Current is the summary of a campaign that may not have run yet.
func Current(ctx context.Context, p *plan.Plan) (Summary, error) {
	r, err := Open(ctx, p, "", history.Span{})
	if errors.Is(err, history.ErrNone) {
		return Summary{Sites: []Site{}, Totals: []Total{}, Ports: []counters.Sample{}}, nil
	}
	if err != nil {
		return Summary{}, err
	}
	defer r.Close()
	return r.Summary(ctx)
}

// Latest has a row for each site and test, even without a result. Its status is the test's health.
func (s Summary) Latest() (rows []history.Result) {
	for _, site := range s.Sites {
		for _, test := range site.Tests {
			row := history.Result{Series: history.Series{Site: site.Name, Test: test.Name}}
			if test.Latest != nil {
				row = *test.Latest
			}
			row.Status = test.Health
			rows = append(rows, row)
		}
	}
	return rows
}
