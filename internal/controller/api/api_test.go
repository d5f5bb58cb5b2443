package api

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/reconcile"
	"lightpath/internal/controller/record"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/schedule"
)

// desk is a controller with a real fabric, and neither switches nor a store behind it.
type desk struct {
	*testing.T
	handler http.Handler
	fabric  *reconcile.Fabric
	status  Status
	// unreadable fails each Read, and unwritable each Edit that would change something.
	unreadable, unwritable error
}

func newDesk(t *testing.T) *desk {
	plugs := map[int]circuits.Plug{}
	for i, host := range []string{"a", "b", "c", "d"} {
		plugs[i+1] = circuits.Plug{Written: fabric.HostPort{Host: host, Port: "eth1"}}
	}
	settings := reconcile.Settings{
		Policy: schedule.DefaultPolicy, Switches: []circuits.Config{{Name: "ocs", Plugs: plugs}},
	}
	d := &desk{T: t, fabric: reconcile.New(settings, time.Now(), nil), status: Status{Leads: true}}
	d.handler = Routes(d, NewJournal(slog.New(slog.DiscardHandler)), nil)
	return d
}

func (d *desk) Status(context.Context) (Status, error) { return d.status, nil }
func (d *desk) Healthy(context.Context) error          { return nil }
func (d *desk) Ready(context.Context) error            { return d.unreadable }

func (d *desk) Read(_ context.Context, look func(*reconcile.Fabric, time.Time)) error {
	if d.unreadable == nil {
		look(d.fabric, time.Now())
	}
	return d.unreadable
}

func (d *desk) Edit(_ context.Context, author string, plan Plan) (record.Change, error) {
	change, err := plan(d.fabric, time.Now())
	if err != nil || change.Empty() {
		return change, err
	}
	if d.unwritable == nil {
		d.fabric.Commit(change, author)
	}
	return change, d.unwritable
}

// want makes a request such as "POST /route BODY", with headers such as "Name: value", and checks the reply.
func (d *desk) want(line string, status int, part string, headers ...string) string {
	d.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	request := httptest.NewRequestWithContext(d.Context(), words[0], words[1], strings.NewReader(words[2]))
	request.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	reply := httptest.NewRecorder()
	d.handler.ServeHTTP(reply, request)
	if reply.Code != status || !strings.Contains(reply.Body.String(), part) {
		d.Errorf("%s gave %d %s, want %d with %s", line, reply.Code, reply.Body, status, part)
	}
	return reply.Body.String()
}

func (d *desk) wantBookings(want int) {
	d.Helper()
	got := d.fabric.Bookings(time.Now())
	if len(got) != want {
		d.Errorf("the bookings are %+v, want %d", got, want)
	}
}

const pinAB = `POST /api/v1/bookings {"between": ["a", "b"]}`

func TestEachKindOfRefusalHasItsStatusAndChangesNothing(t *testing.T) {
	d := newDesk(t)
	d.want(pinAB, 200, `"id":1`)
	d.want(`POST /api/v1/bookings {"between": ["a", "c"]}`, 409, `"location":"in_the_way"`)
	d.want(`POST /api/v1/bookings {"between": ["c", "c"]}`, 422, `"detail"`)
	d.want(`POST /api/v1/bookings {"between": ["c"]}`, 422, "body.between")
	d.want(`POST /api/v1/bookings {"between": ["c", "d"], "start": "noon"}`, 422, "the start is not a time")
	d.want(`POST /api/v1/bookings {"between": ["c", "d"], "note": "a\nb"}`, 422, "one line of text")
	d.want(`POST /api/v1/bookings {"between": ["c", "d"], "for": 5}`, 422, "body.for")
	d.want("GET /api/v1/bookings/2", 404, "2")
	d.want("DELETE /api/v1/bookings/2", 404, "2")
	d.want("GET /api/v1/bookings?state=up", 422, "state")
	d.want("PATCH /api/v1/bookings/1", 404, "/openapi.json")
	d.wantBookings(1)
}

func TestABookingSucceedsIfAndOnlyIfItIsStored(t *testing.T) {
	d := newDesk(t)
	d.unwritable = errors.New("the disk is full")
	d.want(pinAB, 503, "the disk is full")
	d.wantBookings(0)
	// The lead is lost between the write and the look at its result.
	d.unwritable = nil
	d.unreadable = errors.New("this controller stands by")
	d.want(pinAB, 200, `"state":"waiting"`)
	d.want("GET /api/v1/bookings", 503, "stands by")
	d.want("GET /readyz", 503, "stands by")
	d.want("GET /healthz", 200, "")
	d.wantBookings(1)
}

func TestATopologyIsAppliedWholeOrNotAtAll(t *testing.T) {
	d := newDesk(t)
	d.want(pinAB, 200, "")
	d.want(`PUT /api/v1/topology {"circuits": [["a", "c"], ["c", "d"]]}`, 409, `"location":"body.circuits"`)
	for _, request := range []struct {
		dryRun string
		after  int
	}{{"true", 1}, {"false", 2}} {
		reply := d.want(`PUT /api/v1/topology {"circuits": [["a", "c"], ["b", "d"]], "dry_run": `+request.dryRun+"}", 200, "")
		var applied Applied
		err := json.Unmarshal([]byte(reply), &applied)
		if err != nil || len(applied.Added) != 2 || len(applied.Removed) != 1 {
			t.Errorf("the reply is %s: %v", reply, err)
		}
		d.wantBookings(request.after)
	}
}

func TestPostedDemandIsReplacedByName(t *testing.T) {
	d := newDesk(t)
	d.want(`PUT /api/v1/demand/job {"between": ["a", "b"], "rate_bps": 1e9, "for_s": 60}`, 200, "")
	d.want(`PUT /api/v1/demand/job {"between": ["a", "c"], "rate_bps": 2e9, "for_s": 60}`, 200, "")
	posted := d.fabric.Posted()
	if len(posted) != 1 || posted[0].Rate != 2e9 {
		t.Errorf("posted is %+v", posted)
	}
	d.want("DELETE /api/v1/demand/job", 200, `"job"`)
	d.want("DELETE /api/v1/demand/job", 404, "job")
}

func TestTheAuthorIsOneLineOfText(t *testing.T) {
	d := newDesk(t)
	d.want(pinAB, 422, "control character", "Lightpath-User: a%0Ab")
	d.want(pinAB, 422, "percent-encoded", "Lightpath-User: 100%")
	d.want(pinAB, 422, "too long", "Lightpath-User: "+strings.Repeat("x", 1000))
	d.want(pinAB, 200, "José+noc at 192.0.2.1", "Lightpath-User: Jos%C3%A9+noc")
}

func TestEachTokenOpensOnlyWhatItShould(t *testing.T) {
	dir := t.TempDir()
	tokens, err := LoadTokens(dir)
	again, _ := LoadTokens(dir)
	if err != nil || tokens != again {
		t.Fatalf("the tokens did not last: %v", err)
	}
	d := newDesk(t)
	d.handler = tokens.Require(d.handler)
	const bearer = "Authorization: Bearer "
	d.want("GET /api/v1/bookings", 401, "missing or wrong")
	d.want("GET /api/v1/bookings", 401, "missing or wrong", bearer)
	d.want("GET /metrics", 401, "missing or wrong", bearer+tokens.full[1:])
	d.want("GET /api/v1/bookings", 200, "", bearer+tokens.readOnly)
	d.want(pinAB, 403, "may only read", bearer+tokens.readOnly)
	d.wantBookings(0)
	d.want(pinAB, 200, "", bearer+tokens.full)

	err = os.WriteFile(filepath.Join(dir, "read-token"), []byte(tokens.full), 0o600)
	if err == nil {
		_, err = LoadTokens(dir)
	}
	if err == nil || !strings.Contains(err.Error(), "are the same") {
		t.Errorf("two equal tokens give %v", err)
	}
}

func TestMetricsTellAStandbyFromAFabricWithoutALeader(t *testing.T) {
	d := newDesk(t)
	d.want("GET /metrics", 200, "\nlightpath_controller_leads 1")
	d.status = Status{Leader: "ctl2"}
	d.want("GET /metrics", 200, "\nlightpath_controller_has_leader 1")
	d.want("GET /metrics", 200, "\nlightpath_controller_leads 0")
	d.status = Status{Warnings: health.Tidy([]health.Warning{health.NoLeader.Warn(health.About{Detail: "etcd is down"})})}
	d.want("GET /metrics", 200, "\nlightpath_controller_has_leader 0")
	metrics := d.want("GET /metrics", 200, `lightpath_warnings_by_severity{severity="error"} 1`)
	if strings.Contains(metrics, "lightpath_controller_hosts") {
		t.Errorf("it has figures that only a leader knows: %s", metrics)
	}
}
