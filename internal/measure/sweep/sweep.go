// Package sweep measures a grid of settings, one after another, and picks among them.
package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

const (
	maxCells = 1000
	// nearBest is the share of the best goodput that is as good.
	nearBest = 0.95
)

// Setting is one cell's. A window of zero is left to the kernel.
type Setting struct {
	Window   fabric.Size `json:"window_bytes"`
	Streams  int         `json:"streams"`
	Length   fabric.Size `json:"length_bytes"`
	ZeroCopy bool        `json:"zero_copy"`
}

// Grid holds the values of each setting.
type Grid struct {
	Windows, Lengths []fabric.Size
	Streams          []int
	ZeroCopy         []bool
}

func orOnly[T any](list []T, value T) []T {
	if len(list) == 0 {
		return []T{value}
	}
	return list
}

// Settings lists every combination. An empty list has its usual value, and an empty grid the usual windows and streams.
func (g Grid) Settings() (settings []Setting, _ error) {
	if len(g.Windows)+len(g.Streams)+len(g.Lengths)+len(g.ZeroCopy) == 0 {
		g.Windows = []fabric.Size{0, 64 * fabric.KiB, 256 * fabric.KiB, fabric.MiB, 4 * fabric.MiB}
		g.Streams = []int{1, 2, 4, 8}
	}
	g = Grid{
		Windows:  orOnly(g.Windows, 0),
		Streams:  orOnly(g.Streams, 1),
		Lengths:  orOnly(g.Lengths, iperf3.DefaultLength),
		ZeroCopy: orOnly(g.ZeroCopy, false),
	}
	cells := len(g.Windows) * len(g.Lengths) * len(g.Streams) * len(g.ZeroCopy)
	if cells > maxCells {
		return nil, fmt.Errorf("that is %d combinations, and the limit is %d; list fewer values", cells, maxCells)
	}

	for _, zeroCopy := range g.ZeroCopy {
		for _, window := range g.Windows {
			for _, streams := range g.Streams {
				for _, length := range g.Lengths {
					settings = append(settings, Setting{window, streams, length, zeroCopy})
				}
			}
		}
	}
	return settings, nil
}

// Preset returns the settings of a published experiment.
func Preset(name string) ([]Setting, error) {
	switch strings.ToLower(name) {
	case "oakland":
		sizes := []fabric.Size{4096, 8192, 16384, 32768, 49142, 65535}
		return Grid{Windows: sizes, Lengths: sizes}.Settings()
	case "slac":
		return []Setting{
			{Window: 1024 * fabric.KiB, Streams: 5, Length: 128 * fabric.KiB},
			{Window: 256 * fabric.KiB, Streams: 10, Length: 128 * fabric.KiB},
		}, nil
	}
	return nil, fmt.Errorf("there is no preset %q; choose oakland or slac", name)
}

// Cell is one setting's result. What was not measured is nil.
type Cell struct {
	Setting
	Goodput       *fabric.Rate         `json:"goodput_bps"`
	Retransmits   *int64               `json:"retransmits"`
	SendBuffer    *fabric.Size         `json:"granted_send_buffer_bytes"`
	ReceiveBuffer *fabric.Size         `json:"granted_receive_buffer_bytes"`
	Requests      *throughput.Requests `json:"requests"`
	Limit         diagnose.Limit       `json:"limit"`
	Notes         []string             `json:"notes"`
	Error         string               `json:"error"`
}

// Result is a sweep. Cells that failed are never picked.
type Result struct {
	Host  string `json:"host"`
	Cells []Cell `json:"cells"`
	Best  *Cell  `json:"best"`
	Worst *Cell  `json:"worst"`
	// Cheapest is within 5% of Best, and takes the least.
	Cheapest *Cell `json:"cheapest"`
	// Limit is that of Best.
	Limit   diagnose.Limit `json:"limit"`
	Partial bool           `json:"partial"`
}

// Plan is what to measure.
type Plan struct {
	Settings []Setting
	// Request makes each write a request, with a response of the same length.
	Request bool
	// WarmUp leaves TCP's start out of each cell, on a path so long that it would decide the ranking.
	WarmUp   bool
	Progress func(done int, next Setting)
}

// Run measures each setting on top of the options.
// It gives up on a server that cannot be reached, or cannot answer requests.
func Run(ctx context.Context, target throughput.Target, options throughput.Options, plan Plan) Result {
	result := Result{Host: target.String()}
	if plan.WarmUp {
		options.Omit = warmUp(ctx, target, options)
	}
	for i, setting := range plan.Settings {
		plan.Progress(i, setting)
		test := options
		test.Window = int(setting.Window)
		test.Parallel = setting.Streams
		test.Length = int(setting.Length)
		test.ZeroCopy = setting.ZeroCopy
		if plan.Request {
			test.Response = test.Length
		}
		t := throughput.Run(ctx, []throughput.Target{target}, test).Transfers[0]
		result.Cells = append(result.Cells, Cell{
			setting, t.Goodput, t.Retransmits, t.SendBuffer.Granted,
			t.ReceiveBuffer.Granted, t.Requests, t.Limit, t.Notes, t.Error,
		})
		result.Partial = result.Partial || t.Partial
		if t.Address == "" || t.Error == iperf3.ErrStockServer.Error() || ctx.Err() != nil {
			break
		}
	}
	result.pick()
	return result
}

func warmUp(ctx context.Context, target throughput.Target, options throughput.Options) time.Duration {
	const roundTrips, negligible = 15, 0.1
	options.Parallel = 1
	options.Bytes = 1
	options.Duration = 0
	roundTrip := throughput.Run(ctx, []throughput.Target{target}, options).Transfers[0].RoundTrip
	if roundTrip == nil {
		return 0
	}
	return time.Duration(math.Ceil(roundTrips**roundTrip-negligible)) * time.Second
}

func (r *Result) pick() {
	whole := slices.DeleteFunc(slices.Clone(r.Cells), func(c Cell) bool { return c.Error != "" })
	r.Limit = diagnose.Common(nil)
	if len(whole) == 0 {
		return
	}
	byGoodput := func(a, b Cell) int { return cmp.Compare(*a.Goodput, *b.Goodput) }
	r.Best = new(slices.MaxFunc(whole, byGoodput))
	r.Worst = new(slices.MinFunc(whole, byGoodput))
	good := slices.DeleteFunc(whole, func(c Cell) bool { return float64(*c.Goodput) < nearBest*float64(*r.Best.Goodput) })
	r.Cheapest = new(slices.MinFunc(good, func(a, b Cell) int { return a.compareCost(b.Setting) }))
	r.Limit = r.Best.Limit
}

// compareCost looks first at the memory that a setting ties up, of which a window left to the kernel counts as none.
func (s Setting) compareCost(other Setting) int {
	effort := func(s Setting) int {
		if s.ZeroCopy {
			return 1
		}
		return 0
	}
	return cmp.Or(
		cmp.Compare(s.Window*fabric.Size(s.Streams), other.Window*fabric.Size(other.Streams)),
		cmp.Compare(s.Streams, other.Streams),
		cmp.Compare(effort(s), effort(other)),
		cmp.Compare(s.Length, other.Length),
	)
}

// Err names the first cell that failed.
func (r Result) Err() error {
	for _, cell := range r.Cells {
		if cell.Error != "" {
			return fmt.Errorf("%s, at %s: %s", r.Host, cell.Flags(), cell.Error)
		}
	}
	return nil
}

// Notes are those of all cells, each once.
func (r Result) Notes() (notes []string) {
	for _, cell := range r.Cells {
		notes = append(notes, cell.Notes...)
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
