package latency

import (
	"context"
	"math"
	"net/netip"
	"time"

	"lightpath/internal/measure/echo"
)

// floodWait is how long a flood waits for a reply before it goes on.
const floodWait = 10 * time.Millisecond

// Options say how to ping.
type Options struct {
	// Interval is the time between two requests. With zero, each follows the last reply: a flood.
	Interval time.Duration
	// Count and Duration are limits, of which a zero Duration is none.
	Count    int
	Duration time.Duration
	// Timeout is how late a reply may be.
	Timeout   time.Duration
	Size, TOS int
	// Progress, if set, is told of each request.
	Progress func(sent, received int)
}

type pinger struct {
	Options
	socket *echo.Socket
	series Series
	// positions holds each request's place in the series, by its number.
	positions map[uint16]int
	received  int
}

// Ping measures a series. If the context ends, so does the series, without the requests that could still be answered.
func Ping(ctx context.Context, to netip.Addr, options Options) (Series, error) {
	socket, err := echo.Open(to, echo.Options{TOS: options.TOS})
	if err != nil {
		return Series{}, err
	}
	defer socket.Close()
	p := &pinger{Options: options, socket: socket, positions: map[uint16]int{}}
	// This one only makes both ends learn their neighbours' addresses.
	_, err = socket.Send(p.Size, 0)
	if err != nil {
		return Series{}, err
	}

	socket.Next(ctx, time.Now().Add(min(p.Timeout, time.Second)))

	started := time.Now()
	last := time.Now()
	for ctx.Err() == nil && (p.Duration == 0 || time.Since(started) < p.Duration) {
		sequence, err := socket.Send(p.Size, 0)
		if err != nil {
			return Series{}, err
		}
		last = time.Now()
		p.positions[sequence] = len(p.series.Trips)
		p.series.Trips = append(p.series.Trips, math.NaN())
		if len(p.series.Trips) == p.Count {
			break
		}
		if p.Interval == 0 {
			p.listen(ctx, last.Add(floodWait), func() bool { return !math.IsNaN(p.series.Trips[len(p.series.Trips)-1]) })
		} else {
			p.listen(ctx, started.Add(time.Duration(len(p.series.Trips))*p.Interval), func() bool { return false })
		}
		if p.Progress != nil {
			p.Progress(len(p.series.Trips), p.received)
		}
	}

	p.listen(ctx, last.Add(p.Timeout), func() bool { return p.received == len(p.series.Trips) })
	p.series.Interval = p.Interval.Seconds()
	if p.Interval == 0 {
		p.series.Interval = last.Sub(started).Seconds() / float64(max(1, len(p.series.Trips)-1))
	}
	lastUnanswered := func() bool {
		trips := p.series.Trips
		return len(trips) > 0 && math.IsNaN(trips[len(trips)-1])
	}
	for open := 0.0; ctx.Err() != nil && open < p.Timeout.Seconds() && lastUnanswered(); open += p.series.Interval {
		p.series.Trips = p.series.Trips[:len(p.series.Trips)-1]
	}
	return p.series, nil
}

func (p *pinger) listen(ctx context.Context, deadline time.Time, enough func() bool) {
	for !enough() {
		answer, ok := p.socket.Next(ctx, deadline)
		if !ok {
			return
		}
		position, ours := p.positions[answer.Sequence]
		if ours && answer.Kind == echo.Reply && answer.RoundTrip <= p.Timeout {
			p.series.Trips[position] = answer.RoundTrip.Seconds()
			p.received++
		}
	}
}
