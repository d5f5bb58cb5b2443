package tabular

import (
	"strings"
	"testing"
	"time"

	"lightpath/internal/fabric"
)

func TestColumnsGoByTheTypeAndNoCellIsAFormula(t *testing.T) {
	type Common struct {
		Host string `json:"host"`
	}
	type limit struct {
		Rate  fabric.Rate `json:"rate_bps,omitempty"`
		Share float64     `json:"ratio"`
	}
	type row struct {
		Common
		Limit   *limit    `json:"limit"`
		Notes   []string  `json:"notes"`
		At      time.Time `json:"at"`
		Samples []int     `json:"samples"`
		Hidden  int       `json:"-"`
	}
	at := time.Date(2026, 1, 31, 18, 0, 0, 0, time.UTC)
	rows := []row{
		{Common{"a"}, &limit{fabric.Gbit, -1e-7}, []string{"one, two", "three"}, at, []int{1}, 1},
		{Common: Common{"=1+1"}},
	}
	const headings = "host,limit.rate_bps,limit.ratio,notes,at\n"
	for count, want := range map[int]string{
		0: headings,
		2: headings + "a,1000000000,-0.0000001,\"one, two | three\",2026-01-31T18:00:00Z\n'=1+1,,,,\n",
	} {
		var got strings.Builder
		err := WriteCSV(&got, rows[:count])
		if err != nil || got.String() != want {
			t.Errorf("got %q, %v; want %q", got.String(), err, want)
		}
	}
}
