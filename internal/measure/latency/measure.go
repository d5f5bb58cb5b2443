package latency

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"lightpath/internal/measure/echo"
)

// Plan is a measurement as a person asks for it. What is zero gets its default.
type Plan struct {
	Options
	// Family is "4", "6" or empty.
	Family string
	// IntervalGiven keeps an Interval of zero.
	IntervalGiven, Flood bool
	// Load, if set, runs beside the pings in steps, each of which takes Duration.
	Load *Load
}

// Measure pings a host. With an error, the result holds what was sent until then.
func Measure(ctx context.Context, host string, plan Plan) (Result, error) {
	addr, err := echo.Resolve(ctx, host, plan.Family)
	if err != nil {
		return Result{}, err
	}
	if plan.Load != nil {
		series, steps, err := UnderLoad(ctx, addr, plan.options(), *plan.Load)
		result := series.Result(host)
		// The steps of the load would look like a pattern.
		result.Cycle = nil
		result.Load = steps
		result.Partial = err != nil
		return result, err
	}
	series, err := Ping(ctx, addr, plan.options())
	err = cmp.Or(err, ctx.Err())
	result := series.Result(host)
	result.Partial = err != nil
	return result, err
}

func (p Plan) options() Options {
	options := p.Options
	options.Timeout = cmp.Or(options.Timeout, time.Minute)
	interval := 50 * time.Millisecond
	count := 200
	if p.Load != nil {
		interval = 10 * time.Millisecond
		options.Duration = cmp.Or(options.Duration, 2*time.Second)
	}
	if p.Flood {
		interval = 0
		count = 2000
	}
	if options.Duration > 0 {
		count = MaxPings
	}
	options.Count = cmp.Or(options.Count, count)
	if !p.IntervalGiven {
		options.Interval = interval
	}
	return options
}

// Err says that no ping was answered.
func (r Result) Err() error {
	if r.Received > 0 {
		return nil
	}
	const text = "%s answered none of %d pings; check the address, and whether a firewall drops ICMP"
	return fmt.Errorf(text, r.Host, r.Sent)
}
