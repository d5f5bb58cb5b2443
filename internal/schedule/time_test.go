package schedule

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

// talker is a pair of hosts, each of which has one port.
type talker struct {
	a, b int
	rate func(elapsed time.Duration) fabric.Rate
	Usage
	// proof is zero while it has no circuit.
	proof, active time.Time
	longestWait   time.Duration
}

// play returns the number of circuits that were made.
func play(t rapid.TB, hosts int, setUp, length time.Duration, talkers []*talker) (made int) {
	start := time.Unix(1e9, 0)
	for now := start; now.Sub(start) < length; now = now.Add(50 * time.Millisecond) {
		in := oneSwitch(hosts, setUp)
		var standing, waiting []*talker
		for _, k := range talkers {
			rate := k.rate(now.Sub(start))
			DefaultPolicy.Observe(&k.Usage, now, rate, !k.proof.IsZero())
			if rate > 0 || now.Before(k.proof) {
				k.active = now
			}
			k.longestWait = max(k.longestWait, k.Waited())
			if !k.proof.IsZero() {
				standing = append(standing, k)
				in.Standing = append(in.Standing, Standing{
					Ports: [2]int{k.a, k.b}, Rate: k.Worth(), Pause: k.Pause,
					Age: max(0, now.Sub(k.proof)), Idle: now.Sub(k.active),
				})
			} else if rate > 0 {
				waiting = append(waiting, k)
				in.Demand = append(in.Demand, k.Demand(k.a, k.b))
			}
		}
		decision := scheduler.Decide(in)
		after(t, in, decision)
		for _, i := range slices.Concat(decision.Expired, decision.Displaced) {
			standing[i].proof = time.Time{}
		}
		for _, grant := range decision.Add {
			waiting[grant.Demand].proof = now.Add(setUp)
			made++
		}
	}
	return made
}

func TestNoPairWaitsPastTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.IntRange(3, 9).Draw(t, "hosts")
		setUp := rapid.SampledFrom([]time.Duration{0, 25 * time.Millisecond, 200 * time.Millisecond}).Draw(t, "set-up")
		var talkers []*talker
		for b := range hosts {
			for a := range b {
				rate := rapid.SampledFrom([]fabric.Rate{0, 60 * fabric.Mbit, fabric.Gbit, 40 * fabric.Gbit}).Draw(t, "rate")
				if rate > 0 {
					talkers = append(talkers, &talker{a: a, b: b, rate: func(time.Duration) fabric.Rate { return rate }})
				}
			}
		}
		play(t, hosts, setUp, 70*time.Second, talkers)
		for _, k := range talkers {
			if k.longestWait+setUp > DefaultPolicy.MaxWait {
				t.Fatalf("%d and %d waited %v", k.a, k.b, k.longestWait)
			}
		}
	})
}

func TestBurstsDoNotThrash(t *testing.T) {
	for _, period := range []time.Duration{400 * time.Millisecond, time.Second, 3 * time.Second, 8 * time.Second} {
		burst := func(offset time.Duration) func(time.Duration) fabric.Rate {
			return func(elapsed time.Duration) fabric.Rate {
				if (elapsed+offset)%period < period*3/10 {
					return fabric.Gbit
				}
				return 0
			}
		}
		made := play(t, 2, 0, 5*time.Minute, []*talker{{a: 0, b: 1, rate: burst(0)}})
		if made > 2 {
			t.Errorf("one pair that bursts every %v got %d circuits", period, made)
		}
		for _, setUp := range []time.Duration{0, 2 * time.Second} {
			talkers := []*talker{{a: 0, b: 1, rate: burst(0)}, {a: 0, b: 2, rate: burst(period / 2)}}
			made := play(t, 3, setUp, 5*time.Minute, talkers)
			// MaxWait alone asks for a dozen. Long pauses on a fast switch are worth a circuit for each burst.
			least := 1
			most := 16
			if setUp == 0 && period >= 3*time.Second {
				most = 2 * int(5*time.Minute/period+1)
				least = most - 4
			}
			if made < least || made > most {
				t.Errorf("set-up %v: two pairs that burst in turn every %v got %d circuits", setUp, period, made)
			}
		}
	}
}
