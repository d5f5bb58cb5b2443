package campaign

import (
	"context"
	"sync"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/throughput"
)

// traffic tells what else some interfaces carry, in their busier direction, round a test.
type traffic struct {
	mu    sync.Mutex
	links map[string]*link
}

type link struct {
	readings []counters.Reading
	// in and out are the test's own bytes.
	in, out uint64
}

// watchTraffic takes two short looks, since the first may still see the end of the test before.
func watchTraffic(ctx context.Context, jobs []*job) *traffic {
	t := &traffic{links: map[string]*link{}}
	for _, j := range jobs {
		t.links[j.egress] = &link{}
	}
	for look := range 3 {
		if look > 0 {
			daemon.Sleep(ctx, 200*time.Millisecond)
		}
		for name, l := range t.links {
			l.readings = append(l.readings, counters.ReadInterface(name))
		}
	}
	return t
}

func (t *traffic) before(name string) fabric.Rate {
	r := t.links[name].readings
	return min(beyond(r[0], r[1], 0, 0), beyond(r[1], r[2], 0, 0))
}

// claim counts a job's payload as the test's own, with its headers and acknowledgements.
func (t *traffic) claim(j *job, payload uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, ahead, back := t.links[j.egress], payload*108/100, payload*6/100
	if j.egress == "lo" {
		back = ahead
	} else if j.test.Direction == throughput.Receive {
		ahead, back = back, ahead
	}
	l.out, l.in = l.out+ahead, l.in+back
}

func (t *traffic) during(name string) fabric.Rate {
	l := t.links[name]
	return beyond(l.readings[2], counters.ReadInterface(name), l.in, l.out)
}

func beyond(from, to counters.Reading, in, out uint64) fabric.Rate {
	if from.Err != nil || to.Err != nil {
		return 0
	}
	rest := func(from, to uint64) uint64 { return max(from, to) - from }
	return fabric.RateOf(max(rest(from.In+in, to.In), rest(from.Out+out, to.Out)), to.At.Sub(from.At))
}
