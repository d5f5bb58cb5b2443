package api

import (
	"context"
	"time"

	"lightpath/internal/controller/reconcile"
)

// OverviewRoute has all that the web page shows.
const OverviewRoute = "/api/v1/overview"

// Overview is the Status, and what else a page needs at each look.
type Overview struct {
	Status
	Cabling     []reconcile.CableStatus    `json:"cabling"`
	Elephants   []reconcile.ElephantStatus `json:"elephants"`
	Events      []Entry                    `json:"events"`
	MayChange   bool                       `json:"may_change" doc:"False with the read-only token."`
	HasCampaign bool                       `json:"has_campaign"`
}

func (r routes) overview(ctx context.Context, in *struct {
	NoEvents bool  `query:"no_events"`
	After    int64 `query:"after" minimum:"0" doc:"The last event that is known. Up to 500 of the latest that follow it are listed."`
},
) (overview Overview, err error) {
	const mostEvents = 500
	var events []Entry
	if !in.NoEvents {
		events, _ = r.journal.After(in.After)
	}
	overview = Overview{
		Cabling:   []reconcile.CableStatus{},
		Elephants: []reconcile.ElephantStatus{},
		Events:    append([]Entry{}, events[max(0, len(events)-mostEvents):]...),
		MayChange: ctx.Value(readOnly{}) == nil, HasCampaign: r.campaign != nil,
	}
	overview.Status, err = r.Status(ctx)
	if err != nil || !overview.Leads {
		return overview, err
	}
	err = r.Read(ctx, func(f *reconcile.Fabric, now time.Time) {
		overview.Cabling, overview.Elephants, overview.Circuits = f.Cabling(), f.Elephants(now), f.CircuitsWithHistory(now)
	})
	return overview, err
}
