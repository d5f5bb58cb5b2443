package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/database"
)

// mostListed is more than a year of hourly results of two tests for 25 sites.
const mostListed = 500_000

// Span is a stretch of time, both ends included. A zero end is open.
type Span struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

func (s Span) args(more ...any) []any {
	if s.To.IsZero() {
		return append([]any{s.From.UnixMilli(), math.MaxInt64}, more...)
	}
	return append([]any{s.From.UnixMilli(), s.To.UnixMilli()}, more...)
}

func moment(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

func (h *History) each(ctx context.Context, columns []any, take func() error, query string, args ...any) error {
	return h.explain(database.Each(ctx, h.db, columns, take, query, args...))
}

// Rounds is from the first to the last round within a span, and zero if it has none.
func (h *History) Rounds(ctx context.Context, within Span) (span Span, _ error) {
	var first, last sql.NullInt64
	const of = "(round_ms) FROM results WHERE series = series.id AND round_ms BETWEEN ?1 AND ?2))"
	query := "SELECT min((SELECT min" + of + ", max((SELECT max" + of + " FROM series"
	err := h.db.QueryRowContext(ctx, query, within.args()...).Scan(&first, &last)
	if first.Valid {
		span = Span{moment(first.Int64), moment(last.Int64)}
	}
	return span, h.explain(err)
}

const (
	resultsIn = " FROM series CROSS JOIN results ON series = id WHERE round_ms BETWEEN ?1 AND ?2"
	samplesIn = " FROM ports CROSS JOIN samples ON samples.port = id WHERE time_ms BETWEEN ?1 AND ?2"
)

func (h *History) results(ctx context.Context, conditions string, args ...any) ([]Result, error) {
	var row Result
	var round int64
	var details []byte
	results := []Result{}
	err := h.each(ctx, []any{&row.Site, &row.Test, &round, &row.Status, &details}, func() error {
		results = append(results, Result{Series: row.Series, Round: moment(round), Status: row.Status})
		return json.Unmarshal(details, &results[len(results)-1].Details)
	}, "SELECT site, test, round_ms, status, details"+resultsIn+conditions, args...)
	return results, err
}

// Latest returns up to some results of a series, the latest first.
func (h *History) Latest(ctx context.Context, of Series, within Span, count int) ([]Result, error) {
	return h.results(ctx, " AND site = ?3 AND test = ?4 ORDER BY round_ms DESC LIMIT ?5",
		within.args(of.Site, of.Test, count)...)
}

// Comparable returns the results that a new one of a series is held against, the latest first.
func (h *History) Comparable(ctx context.Context, of Series) ([]Result, error) {
	return h.results(ctx, " AND site = ?3 AND test = ?4 AND status IN (?5, ?6, ?7) ORDER BY round_ms DESC LIMIT ?8",
		Span{}.args(of.Site, of.Test, OK, Low, Dropped, Remembered)...)
}

// LastRound is that of any site and some tests, or zero.
func (h *History) LastRound(ctx context.Context, tests []string) (last time.Time, _ error) {
	for _, test := range tests {
		var round sql.NullInt64
		const query = "SELECT max((SELECT max(round_ms) FROM results WHERE series = series.id)) FROM series WHERE test = ?"
		err := h.db.QueryRowContext(ctx, query, test).Scan(&round)
		if err != nil {
			return last, h.explain(err)
		}
		if round.Valid && moment(round.Int64).After(last) {
			last = moment(round.Int64)
		}
	}
	return last, nil
}

// Results lists those of one site, or with no name, of all that were ever tested, in order of time.
func (h *History) Results(ctx context.Context, site string, within Span) ([]Result, error) {
	const ofSite = " AND ?3 IN ('', site)"
	err := h.checkCount(ctx, resultsIn+ofSite, within.args(site))
	if err != nil {
		return nil, err
	}
	results, err := h.results(ctx, ofSite, within.args(site)...)
	slices.SortStableFunc(results, func(a, b Result) int { return a.Time.Compare(b.Time) })
	return results, err
}

func (h *History) checkCount(ctx context.Context, rows string, args []any) error {
	var count int
	err := h.db.QueryRowContext(ctx, "SELECT count(*)"+rows, args...).Scan(&count)
	if err != nil || count <= mostListed {
		return h.explain(err)
	}
	return fmt.Errorf("that is %d rows, and up to %d are listed at once; "+
		"ask for fewer with --since and --until, or for --summary", count, mostListed)
}

// Scan passes on the round, status and value of each result of a series, in order.
// It is many times faster than Results.
func (h *History) Scan(
	ctx context.Context, of Series, within Span, take func(round time.Time, status Status, value float64, measured bool),
) error {
	var round int64
	var status string
	var value float64
	row := func() error {
		take(moment(round), Status(status), value, value >= 0)
		return nil
	}
	query := "SELECT round_ms, status, ifnull(value, -1.0)" + resultsIn + " AND site = ?3 AND test = ?4 ORDER BY round_ms"
	return h.each(ctx, []any{&round, &status, &value}, row, query, within.args(of.Site, of.Test)...)
}

func (h *History) samples(ctx context.Context, query string, args ...any) ([]counters.Sample, error) {
	var s counters.Sample
	var at int64
	samples := []counters.Sample{}
	err := h.each(ctx, []any{&s.Device, &s.Port, &at, &s.Seconds, &s.In, &s.Out, &s.Problem}, func() error {
		s.Time = moment(at)
		samples = append(samples, s)
		return nil
	}, "SELECT device, ports.port, time_ms, duration_s, in_bps, out_bps, problem"+query, args...)
	return samples, err
}

// Samples lists the readings of all ports, in order of time.
func (h *History) Samples(ctx context.Context, within Span) ([]counters.Sample, error) {
	err := h.checkCount(ctx, samplesIn, within.args())
	if err != nil {
		return nil, err
	}
	return h.samples(ctx, samplesIn+" ORDER BY time_ms, id", within.args()...)
}

// LastSamples has one for each port that was read within a span.
func (h *History) LastSamples(ctx context.Context, within Span) ([]counters.Sample, error) {
	return h.samples(ctx, ` FROM ports CROSS JOIN samples ON samples.port = id
		AND time_ms = (SELECT max(time_ms) FROM samples WHERE samples.port = id AND time_ms BETWEEN ?1 AND ?2)
		ORDER BY device, ports.port`, within.args()...)
}

// Load is the least, the mean and the most that a port carried one way.
type Load struct{ Min, Mean, Max float64 }

// PortLoad sums up the samples of a port within a span. It reports whether there are any.
func (h *History) PortLoad(ctx context.Context, of counters.Sample, within Span) (in, out Load, found bool, _ error) {
	row := func() error {
		found = true
		return nil
	}
	err := h.each(ctx, []any{&in.Min, &in.Mean, &in.Max, &out.Min, &out.Mean, &out.Max}, row,
		"SELECT min(in_bps), avg(in_bps), max(in_bps), min(out_bps), avg(out_bps), max(out_bps)"+samplesIn+
			" AND device = ?3 AND ports.port = ?4 HAVING count(in_bps) > 0", within.args(of.Device, of.Port)...)
	return in, out, found, err
}
