package route

import (
	"math"
	"slices"
	"time"
)

// Loss is that of packets to the host and back.
type Loss struct {
	Share float64 `json:"ratio"`
	// It starts at one of the hops from First to Last, or on the link before it. Hop is set if those are the same.
	Hop   *int `json:"hop"`
	First int  `json:"first_hop"`
	Last  int  `json:"last_hop"`
}

// decisive is the natural logarithm of the odds at which a place is ruled out.
const decisive = 4.5

// findLoss probes all hops quickly.
// Most routers rate-limit ICMP, which looks like loss but does not reach the hops behind.
// Those are asked again, slowly, for as long as it matters where the loss starts.
func (t *tracer) findLoss(reached bool) *Loss {
	var all []int
	for i := range t.hops {
		all = append(all, i)
	}
	if len(all) == 0 {
		return nil
	}

	t.probeHops(all, t.Count, t.Interval)
	last := &t.hops[len(t.hops)-1]
	var limited []int
	for i := range t.hops {
		hop := &t.hops[i]
		if hop.silent() || (reached && hop == last) || hop.Received == hop.Sent {
			continue
		}
		spread := math.Sqrt(max(last.lossShare(), 0.01) * 2 / float64(t.Count))
		if !reached || hop.lossShare() > last.lossShare()+3*spread {
			hop.RateLimited = true
			hop.Sent = 0
			hop.Received = 0
			limited = append(limited, i)
		}
	}

	lossy := reached && last.Received < last.Sent
	if len(limited) > 0 {
		t.Progress("probing routers that rate-limit ICMP, once a second")
	}
	const leastRounds = 3
	started := time.Now()
	for round := 0; len(limited) > 0 && t.ctx.Err() == nil && time.Since(started) < t.SlowProbeTime; round++ {
		if round >= leastRounds && (!lossy || locate(t.hops).Hop != nil) {
			break
		}
		t.socket.Next(t.ctx, time.Now().Add(politeInterval))
		t.probeHops(limited, 1, 0)
	}
	if !lossy {
		return nil
	}
	return locate(t.hops)
}

func (t *tracer) probeHops(indexes []int, rounds int, interval time.Duration) {
	var probes []probe
	for range rounds {
		for _, i := range indexes {
			probes = append(probes, probe{i + 1, payload})
		}
	}
	answers := t.exchange(probes, interval/time.Duration(len(indexes)), nil)
	for i, answer := range answers {
		// After an interrupt, no answer says nothing.
		if answer != nil || t.ctx.Err() == nil {
			t.hops[probes[i].ttl-1].count(answer)
		}
	}
}

// locate asks of each hop how likely the counts are if it and all behind it lose as the host does,
// and those before it next to nothing.
func locate(hops []Hop) *Loss {
	loss := &Loss{Share: hops[len(hops)-1].lossShare()}
	lossy := min(loss.Share, 0.99)
	likelihood := func(hop Hop, share float64) float64 {
		return float64(hop.Sent-hop.Received)*math.Log(share) + float64(hop.Received)*math.Log(1-share)
	}
	scores := make([]float64, len(hops))
	for start := range hops {
		for i, hop := range hops {
			share := lossy
			if i < start {
				share = min(0.001, lossy/10)
			}
			if !hop.silent() {
				scores[start] += likelihood(hop, share)
			}
		}
	}

	for start, score := range scores {
		if score > slices.Max(scores)-decisive {
			loss.Last = start + 1
			if loss.First == 0 {
				loss.First = start + 1
			}
		}
	}
	if loss.First == loss.Last {
		loss.Hop = &loss.First
	}
	return loss
}
