package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/report"
)

// SitesRoute has the results of the controller's campaign. No route changes a campaign.
const SitesRoute = "/api/v1/sites"

// SiteHistory is one site over time.
type SiteHistory struct {
	history.Span
	Charts      []report.Chart   `json:"charts"`
	Drawings    []report.Drawing `json:"drawings" doc:"The charts as the page shows them. Their look may change."`
	Results     []history.Result `json:"results" doc:"The latest of each test, the latest first."`
	MoreResults bool             `json:"more_results" doc:"Older results in the span were left out."`
}

type historyQuery struct {
	Site    string `query:"site" required:"true" minLength:"1"`
	Last    int64  `query:"last_s" minimum:"0" maximum:"3000000000" doc:"How far to look back. Without it, all the way."`
	Results int    `query:"results" default:"20" minimum:"1" maximum:"500" doc:"How many to list of each test."`
	Offset  int    `query:"utc_offset_s" minimum:"-86400" maximum:"86400" doc:"The zone of the drawings' labels."`
}

var errNoCampaign = huma.Error404NotFound(
	"this controller runs no campaign; name its file as `campaign` in the controller's config")

func (r routes) addSites() {
	register(r, http.MethodGet, SitesRoute, "get-sites", "The campaign's sites with their latest results, the worst first",
		func(ctx context.Context, _ *struct{}) (report.Summary, error) {
			if r.campaign == nil {
				return report.Summary{}, errNoCampaign
			}
			return report.Current(ctx, r.campaign)
		})
	register(r, http.MethodGet, SitesRoute+"/history", "get-site-history", "One site's results over time", r.siteHistory)
}

func (r routes) siteHistory(ctx context.Context, in *historyQuery) (out SiteHistory, _ error) {
	if r.campaign == nil {
		return out, errNoCampaign
	}
	if in.Last > 0 {
		out.From = time.Now().Add(-time.Duration(in.Last) * time.Second)
	}
	reader, err := report.Open(ctx, r.campaign, in.Site, out.Span)
	switch {
	case errors.Is(err, report.ErrNoSite):
		return out, huma.Error404NotFound(err.Error())
	case errors.Is(err, history.ErrNone):
		return out, errors.New("the campaign has no results yet; ask again after its first round")
	case err != nil:
		return out, err
	}
	defer reader.Close()
	charts, err := reader.Charts(ctx)
	if err != nil {
		return out, err
	}
	out.Charts = charts.Sites[in.Site]
	out.Results = []history.Result{}
	for _, chart := range out.Charts {
		latest, err := reader.Latest(ctx, history.Series{Site: in.Site, Test: chart.Name}, out.Span, in.Results+1)
		if err != nil {
			return out, err
		}
		out.MoreResults = out.MoreResults || len(latest) > in.Results
		out.Results = append(out.Results, latest[:min(len(latest), in.Results)]...)
	}
	slices.SortFunc(out.Results, func(a, b history.Result) int { return b.Time.Compare(a.Time) })
	out.Span, out.Drawings = charts.Span, report.DrawAll(out.Charts, charts.Span, time.FixedZone("", in.Offset))
	return out, nil
}
