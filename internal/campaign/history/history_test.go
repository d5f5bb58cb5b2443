package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/database"
	"lightpath/internal/fabric"
)

// series is results, the latest first.
type series []Result

func (s *series) add(details Details) Status {
	r := Result{Status: OK, Details: details}
	r.Judge((*s)[:min(len(*s), Remembered)], Limits{Drop: 0.25, Loss: 0.01})
	*s = slices.Insert(*s, 0, r)
	return r.Status
}

func (s *series) rates(megabits ...float64) (statuses string) {
	for _, rate := range megabits {
		statuses += string(s.add(Details{Goodput: new(fabric.Rate(rate * 1e6))})[0])
	}
	return statuses
}

func TestOnlyALastingDropIsFlagged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		rate := rapid.Float64Range(1, 1e5).Draw(t, "rate")
		noisy := func(share float64) float64 { return rate * share * (0.95 + random.Float64()/10) }
		var s series
		for range rapid.IntRange(3, 60).Draw(t, "steady rounds") {
			got := s.rates(noisy(1))
			if got != "o" {
				t.Fatalf("a steady site is %s", got)
			}
		}
		if len(s) > 12 && s.rates(noisy(0.1), noisy(0.1), noisy(1)) != "llo" {
			t.Fatal("a dip is not low, or lasts")
		}
		got := s.rates(noisy(0.5), noisy(0.5), noisy(0.5), noisy(0.5), noisy(1))
		if got != "llddo" {
			t.Fatalf("a halved site is %s", got)
		}
	})
}

func TestWhatIsUsual(t *testing.T) {
	var s series
	s.rates(100, 100, 100)
	got := s.rates(slices.Repeat([]float64{50}, Remembered+5)...)
	if got != "ll"+strings.Repeat("d", Remembered+3) {
		t.Errorf("a drop for good is %s", got)
	}

	want := "50 Mb/s against a usual 100 Mb/s, for more than 200 rounds"
	if s[0].Reason != want {
		t.Errorf("its reason is %q", s[0].Reason)
	}
	got = s.rates(100, 50, 50, 50, 100, 50, 50, 50, 100, 50)
	if got != "olldolldol" {
		t.Errorf("after some lucky rounds it is %s", got)
	}

	s = s[:1]
	got = s.rates(50, 50, 95)
	if got != "ldo" {
		t.Errorf("with all but the last result removed it is %s", got)
	}
	s = nil
	got = s.rates(100, 40, 90, 50, 100, 45, 70, 95, 42, 44, 41)
	if strings.Contains(got, "d") {
		t.Errorf("a site that always varies is %s", got)
	}

	s = nil
	for i, want := range []Status{OK, OK, OK, Competed, Low, Low, Dropped} {
		details := Details{Goodput: new(fabric.Rate(100)), OtherTraffic: 500}
		if i >= 3 {
			*details.Goodput = 50
		}
		if want == Competed {
			details.OtherTraffic = 550
		}
		got := s.add(details)
		if got != want {
			t.Errorf("on a host that is always busy, round %d is %s", i, got)
		}
	}

	status := s.add(Details{Goodput: new(fabric.Rate(10)), Settings: "other"})
	if status != OK {
		t.Errorf("with other settings it is %s", status)
	}
	s = nil
	for _, trip := range []float64{0.0001, 0.0001, 0.0001, 0.0004, 0.02, 0.02, 0.02} {
		s.add(Details{RoundTrip: &trip, Route: []string{"*", strings.Repeat("1", int(100*trip))}})
	}
	if s[3].Status != OK || s[0].Reason != "20 ms against a usual 100 µs, for 3 rounds; the route has changed" {
		t.Errorf("got %+v", s)
	}
}

func TestLossIsBadWithoutAHistory(t *testing.T) {
	var s series
	for i, want := range []Status{Low, Low, Dropped, OK} {
		got := s.add(Details{RoundTrip: new(0.01), LossShare: &[]float64{0.5, 0.05, 0.01, 0.005}[i]})
		if got != want {
			t.Errorf("round %d is %s", i, got)
		}
	}
}

func TestOtherTrafficDoesNotExcuseLossOrASmallerMTU(t *testing.T) {
	for _, bad := range []Details{{LossShare: new(0.2), MTU: 9000}, {MTU: 1500}} {
		var s series
		for range 3 {
			s.add(Details{RoundTrip: new(0.01), MTU: 9000})
		}
		bad.RoundTrip = new(0.01)
		bad.OtherTraffic = fabric.Gbit
		for range Remembered + 5 {
			s.add(bad)
		}
		if s[0].Status != Dropped {
			t.Errorf("got %+v", s[0])
		}
	}
}

func TestRetentionKeepsTheLastResultOfADrop(t *testing.T) {
	ctx := t.Context()
	old := time.UnixMilli(1.8e12).UTC()
	h, err := Empty(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	for i, status := range []Status{OK, Low, Dropped, Failed} {
		err = errors.Join(err, h.Add(ctx, Result{
			Round: old.Add(time.Duration(i) * time.Minute), Status: status, Details: Details{Campaign: "c"},
		}))
	}
	_, failure := h.Forget(ctx, Owner{Name: "c"}, old.Add(time.Hour))
	left, _ := h.Results(ctx, "", Span{})
	if err != nil || failure != nil || len(left) != 1 || left[0].Status != Dropped {
		t.Errorf("got %+v, %v, %v", left, err, failure)
	}
}

func TestASharedTestIsNeverUsual(t *testing.T) {
	var s series
	for range 5 {
		got := s.add(Details{Goodput: new(20 * fabric.Mbit), Shared: true})
		if got != Competed {
			t.Errorf("it is %s", got)
		}
	}
	got := s.rates(38, 38, 38, 20)
	if got != "oool" {
		t.Errorf("after those, the site is %s", got)
	}
}

func TestARouteChangeIsNotedOnceAndRemembered(t *testing.T) {
	var s series
	for i, step := range []struct {
		route, reason string
		since         int64
	}{
		{"a b z", "", 0}, {"a * z", "", 0}, {"a c z", "the route has changed: hop 2 was b, and is now c", 2},
		{"a c|d z", "", 2}, {"a d z", "", 2}, {"a d e z", "the route has changed: hop 3 was z, and is now e", 5},
		{"a * * * z", "the route has changed: it had 4 hops, and now has 5", 6},
	} {
		r := Result{Status: OK, Details: Details{Time: time.Unix(int64(i), 0), RoundTrip: new(0.01)}}
		for hop := range strings.FieldsSeq(step.route) {
			r.Route = append(r.Route, strings.ReplaceAll(hop, "|", Either))
		}
		r.NoteRouteChange(s)
		s = slices.Insert(s, 0, r)
		if r.Reason != step.reason || (r.RouteChange == nil) != (step.since == 0) ||
			(step.since != 0 && r.RouteChange.Time.Unix() != step.since) {
			t.Errorf("%s gave %q, and %+v", step.route, r.Reason, r.RouteChange)
		}
	}
}

func TestRetentionLeavesOtherCampaignsAlone(t *testing.T) {
	ctx := t.Context()
	old := time.UnixMilli(1.8e12).UTC()
	h, err := Take(ctx, filepath.Join(t.TempDir(), "c.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	err = h.AddSamples(ctx, []counters.Sample{{Port: "p", Time: old}})
	for _, campaign := range []string{"", "short.yaml", "forever.yaml"} {
		err = errors.Join(err, h.Add(ctx, Result{
			Series: Series{"s", "t"}, Round: old, Status: Failed, Details: Details{Campaign: campaign},
		}))
	}

	for _, step := range []struct {
		owner Owner
		left  string
	}{{Owner{Name: "short.yaml"}, "[] [forever.yaml] 1"},
		{Owner{"c.yaml", []Series{{"other", "t"}}}, "[] [forever.yaml] 1"},
		{Owner{"c.yaml", []Series{{"s", "t"}}}, "[forever.yaml] 1"}, {Owner{Name: "forever.yaml"}, "0"}} {
		_, failure := h.Forget(ctx, step.owner, old.Add(time.Hour))
		results, _ := h.Results(ctx, "", Span{})
		samples, _ := h.Samples(ctx, Span{})
		var left string
		for _, r := range results {
			left += "[" + r.Campaign + "] "
		}
		left += fmt.Sprint(len(samples))
		if err != nil || failure != nil || left != step.left {
			t.Errorf("%+v left %s: %v, %v", step.owner, left, err, failure)
		}
	}
}

func TestALinkToAHistoryHasItsLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.db")
	h, err := Take(t.Context(), path)
	if err != nil || os.Symlink(path, path+"2") != nil {
		t.Fatal(err)
	}
	defer h.Close()
	_, err = Take(t.Context(), path+"2")
	if err == nil {
		t.Error("two processes may write")
	}
}

func TestRetentionRemovesOnlyWhatIsOld(t *testing.T) {
	ctx := t.Context()
	now := time.UnixMilli(1.8e12).UTC()
	h, err := Take(ctx, filepath.Join(t.TempDir(), "a?#%20.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	for _, at := range []time.Time{now.Add(-time.Millisecond), now} {
		err := h.Add(ctx, Result{Series: Series{"o'; DROP TABLE results", "t"}, Round: at, Status: Failed})
		other := h.AddSamples(ctx, []counters.Sample{{Port: "p", Time: at}})
		if err != nil || other != nil {
			t.Fatal(err, other)
		}
	}

	rows, err := h.Forget(ctx, Owner{Unsigned: []Series{{"o'; DROP TABLE results", "t"}}}, now)
	results, _ := h.Results(ctx, "", Span{})
	samples, _ := h.Samples(ctx, Span{})
	if err != nil || rows != 2 || len(results) != 1 ||
		results[0].Round != now || len(samples) != 1 || samples[0].Time != now {
		t.Errorf("got %+v, %+v, %v", results, samples, err)
	}
}

func TestAHistoryThatWasCutIsNotBegunAnew(t *testing.T) {
	for _, start := range []string{"", "S", "SQLite format 3\x00\x10"} {
		path := filepath.Join(t.TempDir(), "c.db")
		err := os.WriteFile(path, []byte(start), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		_, takeErr := Take(t.Context(), path)
		_, openErr := Open(t.Context(), path)
		after, _ := os.ReadFile(path)
		if !errors.Is(takeErr, database.ErrCut) || !errors.Is(openErr, database.ErrCut) || string(after) != start {
			t.Errorf("%q gives %v and %v, and is now %d bytes", start, takeErr, openErr, len(after))
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	for want, other := range map[string]database.Schema{
		"something else": {Migrations: []string{"CREATE TABLE theirs (a)"}},
		"later release":  {ID: schema.ID, Migrations: append(schema.Migrations[:1:1], "SELECT 1")},
	} {
		path := filepath.Join(t.TempDir(), "c.db")
		db, err := other.Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		db.Close()
		before, _ := os.ReadFile(path)
		_, err = Take(t.Context(), path)
		after, _ := os.ReadFile(path)
		if err == nil || !strings.Contains(err.Error(), want) || !slices.Equal(before, after) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
