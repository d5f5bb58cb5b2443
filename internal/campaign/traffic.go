package campaign

import (
	"context"
	"sync"
	"time"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/throughput"
)

// traffic tells what else this host carries round a test, in the busier direction: on the interface toward a site,
// and on the spare ones, to which an agent may move both the test and the rest.
type traffic struct {
	mu     sync.Mutex
	links  map[string]*link
	spares []string
}

type link struct {
	looks []counters.Reading
	// in and out are the test's own bytes.
	in, out uint64
}

// look adds the counters of the spare interfaces to those of the routed one.
func (t *traffic) look(name string) counters.Reading {
	all := counters.ReadInterface(name)
	for _, spare := range t.spares {
		if spare != name {
			reading := counters.ReadInterface(spare)
			all.In += reading.In
			all.Out += reading.Out
		}
	}
	return all
}

// watchTraffic watches for two short whiles, since the first may still see the end of the test before.
func watchTraffic(ctx context.Context, jobs []*job) *traffic {
	t := &traffic{links: map[string]*link{}, spares: kernel.SpareInterfaces()}
	for _, j := range jobs {
		t.links[j.egress] = &link{}
	}
	for i := range 3 {
		if i > 0 {
			daemon.Sleep(ctx, 200*time.Millisecond)
		}
		for name, l := range t.links {
			l.looks = append(l.looks, t.look(name))
		}
	}
	return t
}

func (t *traffic) before(name string) fabric.Rate {
	looks := t.links[name].looks
	return min(beyond(looks[0], looks[1], 0, 0), beyond(looks[1], looks[2], 0, 0))
}

// restart is for a test that begins later than it was to.
func (t *traffic) restart() {
	for name, l := range t.links {
		l.looks[2] = t.look(name)
	}
}

// claim counts a job's payload as the test's own, with its headers and acknowledgements.
func (t *traffic) claim(j *job, payload uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.links[j.egress]
	ahead := payload * 108 / 100
	back := payload * 6 / 100
	if j.egress == "lo" {
		back = ahead
	} else if j.test.Direction == throughput.Receive {
		ahead, back = back, ahead
	}
	l.out += ahead
	l.in += back
}

func (t *traffic) during(name string) fabric.Rate {
	l := t.links[name]
	return beyond(l.looks[2], t.look(name), l.in, l.out)
}

func beyond(from, to counters.Reading, in, out uint64) fabric.Rate {
	if from.Err != nil || to.Err != nil {
		return 0
	}
	rest := func(from, to uint64) uint64 { return max(from, to) - from }
	return fabric.RateOf(max(rest(from.In+in, to.In), rest(from.Out+out, to.Out)), to.At.Sub(from.At))
}
