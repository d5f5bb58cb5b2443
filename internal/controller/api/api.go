// Package api is the controller's HTTP interface for operators. It describes itself at /openapi.json.
package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"lightpath/internal/campaign/plan"
	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/metrics"
	"lightpath/internal/web"
)

// The routes that only a controller answers.
const (
	CablingRoute  = "/api/v1/cabling"
	BookingsRoute = "/api/v1/bookings"
	TopologyRoute = "/api/v1/topology"
	DemandRoute   = "/api/v1/demand"
	EventsRoute   = "/api/v1/events"
)

// Controller is what the API speaks for.
type Controller interface {
	Status(ctx context.Context) (Status, error)
	Read(ctx context.Context, look func(*reconcile.Fabric, time.Time)) error
	// Edit works a change out, stores it, and has the fabric take it.
	Edit(ctx context.Context, author string, change Plan) (record.Change, error)
	// Healthy and Ready answer the probes of those names.
	Healthy(ctx context.Context) error
	Ready(ctx context.Context) error
}

// Plan works a change out, and makes none.
type Plan func(*reconcile.Fabric, time.Time) (record.Change, error)

// Status is what `lightpath status` shows of a controller.
type Status struct {
	Role      daemon.Role               `json:"role"`
	Listen    string                    `json:"listen"`
	Version   string                    `json:"version"`
	Uptime    float64                   `json:"uptime_s"`
	Leads     bool                      `json:"leads" doc:"False for a standby, whose lists are empty."`
	Leader    string                    `json:"leader,omitempty" doc:"The controller that leads instead."`
	LeaderURL string                    `json:"leader_url,omitempty" doc:"Its web page, if that is known."`
	Term      int64                     `json:"term,omitempty"`
	Hosts     []reconcile.HostStatus    `json:"hosts"`
	Switches  []reconcile.SwitchStatus  `json:"switches"`
	Circuits  []reconcile.CircuitStatus `json:"circuits"`
	Bookings  []calendar.BookingStatus  `json:"bookings"`
	Warnings  []health.Warning          `json:"warnings"`
	Unchecked []string                  `json:"unchecked,omitempty" doc:"What the warnings cannot speak for, or not yet."`
}

// Flows is what `lightpath flows` shows of a controller.
type Flows struct {
	Demand []reconcile.DemandStatus `json:"demand"`
}

// Cabling is what `lightpath circuit cabling` shows.
type Cabling struct {
	Ports []reconcile.CableStatus `json:"ports"`
}

type reply[T any] struct{ Body T }

type routes struct {
	Controller
	journal *Journal
	api     huma.API
	// campaign is nil without one.
	campaign *plan.Plan
}

// Routes serves the API without asking who calls.
func Routes(controller Controller, journal *Journal, campaign *plan.Plan) *http.ServeMux {
	mux := http.NewServeMux()
	settings := huma.DefaultConfig("Lightpath", "1")
	// The library's own page loads from outside, and its hook adds keys to each reply.
	settings.DocsPath = ""
	settings.SchemasPath = ""
	settings.CreateHooks = nil
	settings.Transformers = []huma.Transformer{explainMalformed}
	settings.RejectUnknownQueryParameters = true
	settings.Info.Description = "Send the token from the controller's state_dir as a bearer token. " +
		"The one in read-token may only GET."
	settings.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	settings.Security = []map[string][]string{{"token": {}}}
	r := routes{controller, journal, humago.New(mux, settings), campaign}

	register(r, http.MethodGet, daemon.StatusRoute, "get-status", "Hosts, switches, circuits, bookings and warnings",
		func(ctx context.Context, _ *struct{}) (Status, error) { return controller.Status(ctx) })
	view(r, daemon.FlowsRoute, "get-flows", "The demand that agents report, and why each has or lacks a circuit",
		func(f *reconcile.Fabric, now time.Time) Flows { return Flows{f.Demand(now)} })
	view(r, CablingRoute, "get-cabling", "What is on each switch port", func(f *reconcile.Fabric, _ time.Time) Cabling {
		return Cabling{f.Cabling()}
	})
	r.addBookings()
	r.addDemand()
	r.addEvents()
	r.addSites()
	register(r, http.MethodGet, OverviewRoute, "get-overview", "All that the web page shows, in one reply", r.overview)
	metrics.Source{Fill: r.fillMetrics, Healthy: controller.Healthy, Ready: controller.Ready}.Register(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		web.Refuse(w, http.StatusNotFound, "there is no such route, or it takes another method; /openapi.json lists them")
	})
	return mux
}

func register[In, Out any](r routes, method, path, id, summary string, handle func(context.Context, *In) (Out, error)) {
	operation := huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary}
	huma.Register(r.api, operation, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, problem(err)
		}
		return &reply[Out]{out}, nil
	})
}

func view[Out any](r routes, path, id, summary string, look func(*reconcile.Fabric, time.Time) Out) {
	register(r, http.MethodGet, path, id, summary, func(ctx context.Context, _ *struct{}) (out Out, _ error) {
		err := r.Read(ctx, func(f *reconcile.Fabric, now time.Time) { out = look(f, now) })
		return out, err
	})
}

// problem gives a refusal's particulars as details, for programs.
func problem(err error) error {
	refusal, refused := errors.AsType[*booking.Refusal](err)
	_, hasStatus := errors.AsType[*huma.ErrorModel](err)
	if hasStatus {
		return err
	}
	if !refused {
		return huma.Error503ServiceUnavailable(err.Error())
	}
	var details []error
	part, isPart := errors.AsType[booking.TopologyError](err)
	if isPart {
		details = append(details, &huma.ErrorDetail{
			Message: "the circuit that is refused", Location: "body.circuits", Value: part.Place,
		})
	}
	if refusal.InTheWay != nil {
		details = append(details, &huma.ErrorDetail{
			Message: "the booking that is in the way", Location: "in_the_way", Value: refusal.InTheWay,
		})
	}
	status := map[booking.Kind]int{
		booking.Invalid:  http.StatusUnprocessableEntity,
		booking.NotFound: http.StatusNotFound,
		booking.Clash:    http.StatusConflict,
	}
	return huma.NewError(status[refusal.Kind], refusal.Text, details...)
}
