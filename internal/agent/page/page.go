// Package page serves an agent's view of the mesh to browsers. It runs in a process of its own, so that the agent
// listens on no network, and it only reads.
package page

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/picture"
	"lightpath/internal/daemon"
	"lightpath/internal/web"
)

// listedTransfers is how many of the largest the history shows.
const listedTransfers = 50

// View is what the page shows at each look.
type View struct {
	Role daemon.Role `json:"role"`
	overview.Overview
	Picture picture.Picture `json:"picture"`
}

// Past is a report with every grouping.
type Past struct {
	history.Answer
	Guests   []history.Group `json:"guests"`
	Services []history.Group `json:"services"`
	// Periods are those that had traffic, each PeriodLength seconds long.
	Periods      []history.Group `json:"periods"`
	PeriodLength float64         `json:"period_s"`
}

// Handler serves the page of the agent that has a state directory, to those who show the token.
func Handler(stateDir, token string) http.Handler {
	api := http.NewServeMux()
	api.Handle("GET /api/v1/overview", reply(func(r *http.Request) (View, error) {
		return view(r.Context(), stateDir, float64(number(r, "width_px", 900, 240, 1600)))
	}))
	api.Handle("GET /api/v1/history", reply(func(r *http.Request) (Past, error) {
		const day, widestOffset = 86400, 14 * 3600
		zone := time.FixedZone("", number(r, "utc_offset_s", 0, -widestOffset, widestOffset))
		return past(r.Context(), stateDir, time.Duration(number(r, "last_s", day, 60, 400*day))*time.Second, zone)
	}))
	api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		web.Refuse(w, http.StatusNotFound, "there is no such route; this page is read-only")
	})
	return web.Beside(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !web.Bears(r, token) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			web.Refuse(w, http.StatusUnauthorized, "the token is missing or wrong; open the link that `lightpath page` printed")
			return
		}
		api.ServeHTTP(w, r)
	}))
}

// number reads one of the page's own parameters, and keeps it in range.
func number(r *http.Request, name string, usual, least, most int) int {
	value, err := strconv.Atoi(r.URL.Query().Get(name))
	if err != nil {
		return usual
	}
	return min(max(value, least), most)
}

func reply[T any](result func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := result(r)
		if err != nil {
			web.Refuse(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		daemon.Reply(func(context.Context) (T, error) { return value, nil })(w, r)
	}
}

func view(ctx context.Context, stateDir string, width float64) (View, error) {
	v := View{Role: daemon.Agent}
	client, err := daemon.Connect(daemon.Agent, stateDir)
	if errors.Is(err, daemon.ErrNoDaemon) {
		return v, errors.New("the agent on this host is not running")
	}
	if err == nil {
		err = client.Get(ctx, daemon.ViewRoute, &v.Overview)
	}
	if err == nil {
		v.Picture = picture.Draw(v.Overview, width)
	}
	return v, err
}

func past(ctx context.Context, stateDir string, length time.Duration, zone *time.Location) (Past, error) {
	now := time.Now().In(zone)
	answer, err := history.Ask(ctx, stateDir, history.Question{
		From: now.Add(-length), To: now, By: history.ByPeer, Transfers: listedTransfers,
	})
	by, period := history.ByDay, 24*time.Hour
	switch {
	case length <= 3*time.Hour:
		by, period = history.ByMinute, time.Minute
	case length <= 7*24*time.Hour:
		by, period = history.ByHour, time.Hour
	}
	return Past{
		Answer:       answer,
		Guests:       answer.Records.Groups(history.ByGuest, zone),
		Services:     answer.Records.Groups(history.ByService, zone),
		Periods:      answer.Records.Groups(by, zone),
		PeriodLength: period.Seconds(),
	}, err
}
