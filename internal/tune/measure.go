package tune

import (
	"context"
	"fmt"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/latency"
	"lightpath/internal/measure/throughput"
)

// Measured is a goal as it was found, and the interface toward the host.
type Measured struct {
	Goal
	Interface string
	// Basis says where the rate comes from.
	Basis string
}

// Measure fills in what a goal lacks. An untuned host cannot fill its path,
// so a rate counts only if the path was its limit.
func Measure(ctx context.Context, target throughput.Target, given Goal) (Measured, error) {
	addr, err := echo.Resolve(ctx, target.Host, "")
	if err != nil {
		return Measured{}, err
	}
	egress, err := kernel.EgressTo(addr)
	if err != nil {
		return Measured{}, err
	}

	m := Measured{Goal: given, Interface: egress.Name, Basis: "as given"}
	test := throughput.Options{}
	test.Parallel = 32
	test.Duration = 4 * time.Second
	if given.Rate > 0 {
		test.Parallel = 1
		test.Bytes = 1
	}

	target.Host = addr.String()
	t := throughput.Run(ctx, []throughput.Target{target}, test).Transfers[0]
	if m.RoundTrip == 0 && t.RoundTrip != nil {
		m.RoundTrip = fabric.Seconds(max(*t.RoundTrip, t.MovedRoundTrip))
	}
	if m.RoundTrip == 0 {
		pings, _ := latency.Ping(ctx, addr, latency.Options{Interval: 50 * time.Millisecond, Count: 10, Timeout: time.Second})
		least := pings.Summary().Min
		if least != nil {
			m.RoundTrip = fabric.Seconds(*least)
		}
	}

	switch {
	case ctx.Err() != nil:
		return m, ctx.Err()
	case m.RoundTrip == 0:
		const remedy = "start `lightpath measure serve` there, or give --rate and --rtt instead of a host"
		return m, fmt.Errorf("%s answers neither a test nor a ping; %s", target, remedy)
	case given.Rate > 0:
	case len(t.MovedTo) > 0 && !t.Partial:
		m.Rate, m.Interface, m.Basis = movedGoal(t)
	case !t.Partial && t.Limit.Cause == diagnose.Link && (egress.Speed == 0 || *t.Goodput < egress.Speed*85/100):
		m.Rate = *t.Goodput * 105 / 100
		m.Basis = fmt.Sprintf("measured with %d streams", t.Streams)
	case egress.Speed > 0:
		m.Rate = egress.Speed
		m.Basis = "the speed of " + egress.Name
	case t.Partial:
		return m, fmt.Errorf("%s does not report its speed, so give --rate or fix the test, which failed: %s",
			egress.Name, t.Error)
	default:
		m.Rate = max(2**t.Goodput, fabric.Gbit)
		m.Basis = fmt.Sprintf("a guess: %d streams reached %v without filling the path, so run this again after --apply",
			t.Streams, *t.Goodput)
	}
	return m, nil
}

// movedGoal sizes a stream for the ports that an agent has moved the test to, since it will move bulk transfers too.
func movedGoal(t throughput.Transfer) (rate fabric.Rate, fastest, basis string) {
	fastest = t.MovedTo[0]
	for _, name := range t.MovedTo {
		speed := kernel.SpeedOf(name)
		if speed > rate {
			rate = speed
			fastest = name
		}
	}
	// One striped stream can fill several links.
	measured := *t.Goodput * 105 / 100
	if measured > rate*11/10 {
		const text = "measured with %d streams, which an agent moved to %s"
		return measured, fastest, fmt.Sprintf(text, t.Streams, strings.Join(t.MovedTo, " and "))
	}
	return rate, fastest, fmt.Sprintf("the speed of %s, to which an agent moves transfers", fastest)
}
