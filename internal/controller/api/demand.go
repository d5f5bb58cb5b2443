package api

import (
	"context"
	"net/http"
	"time"

	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
)

// Posted lists the demand that has been posted, by name.
type Posted struct {
	Demand []record.Demand `json:"demand"`
}

// NewDemand is traffic that agents cannot see. It competes for ports as theirs does.
type NewDemand struct {
	Between []string `json:"between" minItems:"2" maxItems:"2" nullable:"false" doc:"Two hosts."`
	Rate    float64  `json:"rate_bps" minimum:"1" maximum:"1e14"`
	Length  float64  `json:"for_s" minimum:"1" maximum:"1e8" doc:"How long it will last, unless it is posted again or removed."`
}

// Named is the part of a request that names posted demand.
type Named struct {
	Name string `path:"name" doc:"The poster's choice, such as a job's number."`
}

func (r routes) addDemand() {
	view(r, DemandRoute, "list-demand", "The demand that has been posted", func(f *reconcile.Fabric, _ time.Time) Posted {
		return Posted{f.Posted()}
	})
	register(r, http.MethodPut, DemandRoute+"/{name}", "post-demand", "Post demand, or replace it", r.post)
	register(r, http.MethodDelete, DemandRoute+"/{name}", "remove-demand", "Remove posted demand", r.withdraw)
}

func (r routes) post(ctx context.Context, in *struct {
	Caller
	Named
	Body NewDemand
},
) (record.Demand, error) {
	end := time.Now().Add(fabric.Seconds(in.Body.Length)).UTC().Truncate(time.Millisecond)
	demand := record.Demand{
		Name: in.Name, Hosts: [2]string(in.Body.Between), Rate: fabric.Rate(in.Body.Rate), End: end, Author: in.author,
	}
	_, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, _ time.Time) (record.Change, error) {
		return f.Post(demand)
	})
	return demand, err
}

func (r routes) withdraw(ctx context.Context, in *struct {
	Caller
	Named
},
) (record.Demand, error) {
	change, err := r.Edit(ctx, in.author, func(f *reconcile.Fabric, _ time.Time) (record.Change, error) {
		return f.Withdraw(in.Name)
	})
	if err != nil {
		return record.Demand{}, err
	}
	return change.Drop[0].(record.Demand), nil
}
