package sweep

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/measure/throughput"
)

func TestOnlyLongBulkCellsWarmUpAndAllMustEnd(t *testing.T) {
	for name, test := range map[string]struct {
		choices  Choices
		duration time.Duration
		want     string
	}{
		"usual":      {Choices{}, time.Second, "20 cells, warm-up true"},
		"short":      {Choices{}, time.Second / 2, "20 cells, warm-up false"},
		"requests":   {Choices{Request: true, Preset: "oakland"}, time.Second, "36 cells, warm-up false"},
		"omit given": {Choices{OmitGiven: true, Grid: Grid{Streams: []int{1, 2}}}, time.Second, "2 cells, warm-up false"},
		"endless":    {Choices{}, 0, "each test of a sweep must end; give --time above 0"},
	} {
		var options throughput.Options
		options.Duration = test.duration
		plan, err := test.choices.Plan(options)
		got := fmt.Sprintf("%d cells, warm-up %t", len(plan.Settings), plan.WarmUp)
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAResultNamesItsFirstFailureAndEachNoteOnce(t *testing.T) {
	result := Result{Host: "dtn1", Cells: make([]Cell, 3)}
	result.Cells[0].Notes = []string{"b", "a"}
	result.Cells[1].Notes = []string{"b"}
	result.Cells[1].Error = "first"
	result.Cells[2].Error = "second"
	if !strings.HasSuffix(fmt.Sprint(result.Err()), ": first") || !slices.Equal(result.Notes(), []string{"a", "b"}) {
		t.Errorf("got %v and %q", result.Err(), result.Notes())
	}
}
