package throughput

import (
	"fmt"
	"testing"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/plot"
)

func TestATransferThatEndsEarlyLeavesAGapAndNoHoleInTheTotal(t *testing.T) {
	result := Result{Goodput: new(fabric.Mbit), Transfers: []Transfer{
		{Host: "a", Direction: Receive, Intervals: []Interval{{End: -0.001, Rate: fabric.Mbit}}},
		{Host: "b", Intervals: []Interval{{End: -0.001, Rate: 2 * fabric.Mbit}, {End: 1, Rate: fabric.Gbit}}},
	}}
	lines := result.Figures()[0].(plot.Lines)
	got := fmt.Sprint(lines.Labels)
	for _, series := range lines.Series {
		got += fmt.Sprint(" ", series.Name, series.Values)
	}
	if got != "[0 1] from a[1 NaN] to b[2 1000] total[3 1000]" {
		t.Error(got)
	}
}
