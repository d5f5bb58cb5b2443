package page

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/tally"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

const token = "the-token"

// withAgent is the page of a scripted agent, which has moved a gibibyte in the last minute.
func withAgent(t *testing.T) http.Handler {
	dir := t.TempDir()
	listener, err := daemon.Listen(daemon.Agent, dir)
	if err != nil {
		t.Fatal(err)
	}
	mesh := overview.Overview{Name: "a", Hosts: []overview.Host{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	mux := http.NewServeMux()
	mux.Handle(daemon.ViewRoute, daemon.Reply(func(context.Context) (overview.Overview, error) { return mesh, nil }))
	mux.Handle(daemon.RecentRoute, daemon.Reply(func(context.Context) (history.Recent, error) {
		row := history.Row{
			Start: time.Now().Truncate(time.Minute).Unix() - 30, Span: 60,
			Subject: history.Subject{Peer: "b", Guest: "db", Service: "ssh"}, Amount: tally.Amount{Moved: 1 << 30},
		}
		return history.Recent{Batches: []history.Batch{{ID: 1, Records: history.Records{Rows: []history.Row{row}}}}}, nil
	}))
	var running sync.WaitGroup
	running.Go(func() { _ = daemon.Serve(t.Context(), listener, mux) })
	t.Cleanup(func() {
		running.Wait()
		listener.Release()
	})
	return Handler(dir, token)
}

func ask(page http.Handler, method, route, authorization string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, route, nil)
	request.Header.Set("Authorization", authorization)
	response := httptest.NewRecorder()
	page.ServeHTTP(response, request)
	return response
}

func get[T any](t rapid.TB, page http.Handler, route string) (result T) {
	t.Helper()
	response := ask(page, http.MethodGet, route, "Bearer "+token)
	err := json.Unmarshal(response.Body.Bytes(), &result)
	if err != nil || response.Code != http.StatusOK {
		t.Fatalf("%s gave %d, %s (%v)", route, response.Code, response.Body, err)
	}
	return result
}

func TestOnlyTheFilesNeedNoTokenAndNothingChanges(t *testing.T) {
	page := withAgent(t)
	for _, test := range []struct {
		method, route, authorization string
		want                         int
	}{
		{"GET", "/", "", 200},
		{"GET", "/page/main.js", "", 200},
		{"GET", "/api/v1/overview", "", 401},
		{"GET", "/api/v1/overview", "Bearer ", 401},
		{"GET", "/api/v1/overview", "Basic " + token, 401},
		{"GET", "/api/v1/overview?token=" + token, "", 401},
		{"GET", "/api/v1/history", "Bearer " + token[1:], 401},
		{"GET", "/api/v1/overview", "bearer " + token, 200},
		{"POST", "/api/v1/overview", "Bearer " + token, 404},
		{"POST", daemon.PauseRoute, "Bearer " + token, 404},
		{"GET", daemon.StatusRoute, "Bearer " + token, 404},
	} {
		response := ask(page, test.method, test.route, test.authorization)
		guarded := strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'")
		if response.Code != test.want || !guarded || strings.Contains(response.Body.String(), token) {
			t.Errorf("%+v gave %d with %v", test, response.Code, response.Header())
		}
	}
}

func TestAProxyThatHidesTheHostIsNamedInTheRefusal(t *testing.T) {
	request := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:7403/api/v1/overview", nil)
	request.Header.Set("Origin", "http://noc.example")
	response := httptest.NewRecorder()
	Handler(t.TempDir(), token).ServeHTTP(response, request)
	var problem struct{ Detail string }
	err := json.Unmarshal(response.Body.Bytes(), &problem)
	if err != nil || response.Code != http.StatusForbidden || !strings.Contains(problem.Detail, "Host header") {
		t.Errorf("got %d, %s", response.Code, response.Body)
	}
}

func TestWithoutAnAgentThePageSaysSo(t *testing.T) {
	page := Handler(t.TempDir(), token)
	for _, route := range []string{"/api/v1/overview", "/api/v1/history"} {
		response := ask(page, http.MethodGet, route, "Bearer "+token)
		var problem struct{ Detail string }
		err := json.Unmarshal(response.Body.Bytes(), &problem)
		if err != nil || response.Code != http.StatusServiceUnavailable || !strings.Contains(problem.Detail, "agent") {
			t.Errorf("%s gave %d, %s", route, response.Code, response.Body)
		}
	}
}

func TestThePictureFitsTheWidth(t *testing.T) {
	page := withAgent(t)
	narrow := get[View](t, page, "/api/v1/overview?width_px=300")
	wide := get[View](t, page, "/api/v1/overview?width_px=1200")
	if narrow.Role != daemon.Agent || narrow.Picture.Width > 300 || wide.Picture.Width <= 300 {
		t.Errorf("got %+v and %+v", narrow, wide)
	}
}

func TestALongerHistoryHasLongerPeriods(t *testing.T) {
	page := withAgent(t)
	for last, period := range map[int]float64{3600: 60, 86400: 3600, 7 * 86400: 3600, 90 * 86400: 86400} {
		got := get[Past](t, page, fmt.Sprint("/api/v1/history?utc_offset_s=19800&last_s=", last))
		if got.PeriodLength != period || len(got.Periods) != 1 {
			t.Fatalf("%d s gave %+v", last, got)
		}
		_, offset := got.Periods[0].Start.Zone()
		if offset != 19800 || got.Guests[0].Name != "db" || got.Services[0].Name != "ssh" || got.Groups[0].Name != "b" {
			t.Errorf("%d s gave %+v", last, got)
		}
	}
}

func TestAnyParametersGiveAnAnswerThatAddsUp(t *testing.T) {
	page := withAgent(t)
	value := rapid.OneOf(rapid.String(), rapid.Map(rapid.Int(), func(n int) string { return fmt.Sprint(n) }))
	rapid.Check(t, func(t *rapid.T) {
		query := url.Values{}
		for _, name := range []string{"width_px", "last_s", "utc_offset_s"} {
			query.Set(name, value.Draw(t, name))
		}
		view := get[View](t, page, "/api/v1/overview?"+query.Encode())
		if len(view.Picture.Groups) != len(view.Hosts) {
			t.Fatalf("got %+v", view)
		}
		past := get[Past](t, page, "/api/v1/history?"+query.Encode())
		for _, groups := range [][]history.Group{past.Groups, past.Guests, past.Services, past.Periods} {
			var moved fabric.Size
			for _, group := range groups {
				moved += group.Moved
			}
			if moved != past.Moved {
				t.Fatalf("%+v do not add up to %v", groups, past.Moved)
			}
		}
	})
}
