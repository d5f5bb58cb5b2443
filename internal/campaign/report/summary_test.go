package report

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/fabric"
)

func TestTotalsAndHealthGoByWhatWasStored(t *testing.T) {
	tests := []plan.Test{{Name: "t", Kind: plan.Throughput}}
	p := &plan.Plan{Every: time.Hour, AtOnce: true, History: filepath.Join(t.TempDir(), "c.db"), Tests: tests}
	h, err := history.Take(t.Context(), p.History)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	add := func(site string, hoursAgo int, status history.Status, atOnce bool) {
		r := history.Result{
			Series: history.Series{Site: site, Test: "t"},
			Round:  time.Now().Add(-time.Duration(hoursAgo) * time.Hour),
			Status: status,
		}
		r.AtOnce = atOnce
		if status == history.OK {
			r.Goodput = new(fabric.Mbit)
		}
		err := h.Add(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"well", "forgotten", "busy"} {
		p.Sites = append(p.Sites, plan.Site{Name: name, Tests: tests})
		add(name, 4, history.OK, false)
	}

	add("busy", 0, history.Skipped, false)
	add("well", 2, history.OK, false)
	got, err := Current(t.Context(), p)
	var healths []history.Status
	for _, site := range got.Sites {
		healths = append(healths, site.Health)
	}
	if err != nil || !slices.Equal(healths, []history.Status{Stale, Stale, history.OK}) ||
		got.Totals[0] != (Total{"t", 2 * fabric.Mbit, 2, false}) {
		t.Errorf("got %+v, %v", got, err)
	}

	add("forgotten", 1, history.OK, true)
	add("well", 0, history.OK, true)
	got, _ = Current(t.Context(), p)
	if got.Totals[0] != (Total{"t", fabric.Mbit, 1, true}) {
		t.Errorf("rounds were mixed: %+v", got.Totals)
	}
}
