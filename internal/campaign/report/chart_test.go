package report

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/campaign/history"
)

func TestAnySpanGivesAFewLabelsAndKeepsItsExtremes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		apart := time.Duration(rapid.Int64Range(2, 1e6).Draw(t, "apart")) * time.Second
		rounds := rapid.IntRange(1, 600).Draw(t, "rounds")
		from := time.Unix(rapid.Int64Range(1.7e9, 1.8e9).Draw(t, "from"), 0)
		span := history.Span{From: from, To: from.Add(time.Duration(rounds-1) * apart)}
		chart := Chart{Unit: BitsPerSecond}
		dip := rapid.IntRange(0, rounds-1).Draw(t, "dip")
		lowest := 1e9
		for i := range rounds {
			value := 1e9
			if i == dip {
				value = 1
			}
			chart.point(from.Add(time.Duration(i)*apart), from, step(span)).add(value)
		}
		for _, p := range chart.Points {
			lowest = min(lowest, p.Min)
		}
		marks := timeMarks(span, time.FixedZone("", 19800))
		if len(chart.Points) > mostPoints || lowest != 1 || len(marks) < 1 || len(marks) > 7 {
			t.Fatalf("%d points, down to %g, with the marks %v", len(chart.Points), lowest, marks)
		}
		for _, path := range chart.Draw(span, time.UTC).Paths {
			if path.Data[0] != 'M' || strings.ContainsAny(path.Data, "-NI") {
				t.Fatalf("got %+v", path)
			}
		}
	})
}
