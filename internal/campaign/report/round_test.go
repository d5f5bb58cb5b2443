package report

import (
	"fmt"
	"slices"
	"testing"

	"lightpath/internal/campaign/history"
)

func TestOnlyFailedTestsFailARound(t *testing.T) {
	result := func(site string, status history.Status) history.Result {
		r := history.Result{Series: history.Series{Site: site}, Status: status}
		r.Reason = "refused"
		return r
	}
	whole := Whole{Results: []history.Result{result("a", history.OK)}}
	if whole.Err() != nil {
		t.Error(whole.Err())
	}
	whole.Results = append(whole.Results, result("b", history.Failed), result("c", history.Failed))
	if fmt.Sprint(whole.Err()) != "2 of 3 tests failed; the first was at b: refused" {
		t.Error(whole.Err())
	}
}

func TestATestWithoutAResultStillHasARow(t *testing.T) {
	stored := &history.Result{Series: history.Series{Site: "a", Test: "ping"}, Status: history.OK}
	tests := []Standing{{Name: "ping", Health: Unknown, Latest: stored}, {Name: "bulk", Health: Untested}}
	var got []string
	for _, row := range (Summary{Sites: []Site{{Name: "a", Tests: tests}}}).Latest() {
		got = append(got, fmt.Sprintf("%s %s %s", row.Site, row.Test, row.Status))
	}
	if !slices.Equal(got, []string{"a ping unknown", "a bulk untested"}) {
		t.Error(got)
	}
}
