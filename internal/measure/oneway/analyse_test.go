package oneway

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/measure/stamp"
)

const ms = time.Millisecond

// path gives the delay of each copy of a packet, and none for one that is lost.
type path func(number int) []time.Duration

func steady(delay time.Duration) path {
	return func(int) []time.Duration { return []time.Duration{delay} }
}

// network plays a measurement with a request each 10 ms.
type network struct {
	count       int
	there, back path
	stateless   bool
	// jump is what the count gains before a request, besides one.
	jump func(number int) int
	// The reflector's clock is ahead by offset, and runs faster by drift.
	offset        time.Duration
	drift         float64
	local, remote stamp.Clock
}

func (n network) play() Result {
	start := time.Unix(1.8e9, 0)
	// The reflector's count wraps on the way.
	count := uint32(math.MaxUint32 - 3)
	r := recording{first: 2, local: n.local}
	r.opening.Sequence = count
	r.opening.Received = start.Add(n.offset)
	var arrivals []reply
	for i := range n.count {
		r.sent = append(r.sent, start.Add(time.Duration(i)*10*ms))
		for _, delay := range n.there(i) {
			arrivals = append(arrivals, reply{stamp.Reply{RequestSequence: r.first + uint32(i)}, r.sent[i].Add(delay)})
		}
	}

	byArrival := func(a, b reply) int { return a.arrived.Compare(b.arrived) }
	slices.SortStableFunc(arrivals, byArrival)
	for i, x := range arrivals {
		count++
		if n.jump != nil {
			count += uint32(n.jump(i))
		}
		x.Sequence = count
		x.Clock = n.remote
		if n.stateless {
			x.Sequence = x.RequestSequence
		}
		x.Received = x.arrived.Add(n.offset + time.Duration(n.drift*float64(x.arrived.Sub(start))))
		x.Sent = x.Received
		for _, delay := range n.back(i) {
			r.replies = append(r.replies, reply{x.Reply, x.arrived.Add(delay)})
		}
	}

	slices.SortStableFunc(r.replies, byArrival)
	r.closing = &reply{Reply: stamp.Reply{Sequence: count + 1, RequestSequence: r.first + uint32(n.count)}}
	r.closing.Received = start.Add(n.offset + time.Hour)
	if n.stateless {
		r.opening.Sequence = 0
		r.closing.Sequence = r.closing.RequestSequence
	}
	return r.analyse(Usual)
}

// spoiled is a path with one kind of fault, which it counts.
func spoiled(t *rapid.T, name string, count int, faults map[string]int) path {
	kind := rapid.SampledFrom([]string{"lost", "duplicated", "reordered"}).Draw(t, name)
	strikes := rapid.SliceOfN(rapid.Bool(), 2*count, 2*count).Draw(t, name+" strikes")
	return func(number int) []time.Duration {
		if !strikes[number] || (kind == "reordered" && (number%2 == 1 || number >= count-1)) {
			return []time.Duration{ms}
		}
		faults[name+" "+kind]++
		return map[string][]time.Duration{"duplicated": {ms, 2 * ms}, "reordered": {15 * ms}}[kind]
	}
}

func TestEachFaultIsCountedInItsOwnDirection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := network{count: rapid.IntRange(1, 40).Draw(t, "count"), there: steady(ms), back: steady(ms)}
		n.offset = time.Duration(rapid.Int64Range(-1e18, 1e18).Draw(t, "offset"))
		faults := map[string]int{}
		if rapid.Bool().Draw(t, "forward") {
			n.there = spoiled(t, "there", n.count, faults)
		} else {
			n.back = spoiled(t, "back", n.count, faults)
		}
		r := n.play()
		for name, d := range map[string]Direction{"there": r.Forward, "back": r.Backward} {
			lost := *cmp.Or(d.Lost, new(0))
			if lost != faults[name+" lost"] || d.Duplicates != faults[name+" duplicated"] ||
				d.Reordered != faults[name+" reordered"] || d.Delay != nil || r.Unplaced > 0 {
				t.Fatalf("of %v, %s has %d lost in %+v", faults, name, lost, d)
			}
		}
	})
}

func losing(every int) path {
	return func(number int) []time.Duration { return slices.Repeat([]time.Duration{ms}, min(1, (number+1)%every)) }
}

func TestLossBothWaysIsSplitOnlyByAStatefulReflector(t *testing.T) {
	n := network{count: 100, there: losing(5), back: losing(10)}
	r := n.play()
	if r.Lost != 28 || *r.Forward.LossShare != 0.2 || *r.Backward.LossShare != 0.1 {
		t.Errorf("got %+v", r)
	}
	n.stateless = true
	r = n.play()
	if r.Stateful || r.Lost != 28 || r.Unplaced != 28 || r.Forward.Lost != nil || r.Backward.Lost != nil {
		t.Errorf("got %+v", r)
	}
}

func TestABrokenCountPlacesNoLossAndInventsNoReordering(t *testing.T) {
	for name, jump := range map[string]func(int) int{
		"a restart":          func(i int) int { return map[int]int{50: -51}[i] },
		"a later restart":    func(i int) int { return map[int]int{50: -5000}[i] },
		"one other packet":   func(i int) int { return map[int]int{50: 1}[i] },
		"many other packets": func(i int) int { return i % 2 },
	} {
		r := network{count: 100, there: losing(10), back: steady(ms), jump: jump}.play()
		if r.Lost != 10 || r.Unplaced != 10 || r.Backward.Lost != nil || r.Forward.Reordered+r.Backward.Reordered > 0 {
			t.Errorf("after %s: %+v", name, r)
		}
	}
}

func TestAnOutageAtTheEndIsNoCleanPath(t *testing.T) {
	r := recording{first: 2, sent: make([]time.Time, 10), closers: 5}
	r.replies = []reply{{Reply: stamp.Reply{Sequence: 1, RequestSequence: 2}}}
	got := r.analyse(Usual)
	if got.Unplaced != 9 || got.Forward.LossShare != nil || got.Backward.LossShare != nil {
		t.Errorf("got %+v", got)
	}
}

func TestDelayNeedsClocksThatAreSynchronizedAndPlausible(t *testing.T) {
	good := stamp.Clock{Synchronized: true, Error: ms}
	n := network{count: 10, there: steady(30 * ms), back: steady(10 * ms), local: good, remote: good}
	r := n.play()
	if r.Forward.Delay.P50 != 0.03 || r.Backward.Delay.P50 != 0.01 || *r.Clocks.Error != 0.002 || len(r.Notes) > 0 {
		t.Errorf("got %+v", r)
	}

	for want, change := range map[string]func(*network){
		"the reflector's clock": func(n *network) { n.remote.Synchronized = false },
		"this host's clock":     func(n *network) { n.local.Synchronized = false },
		"at least 5 ms apart":   func(n *network) { n.offset = 15 * ms },
		"at least 20 ms apart":  func(n *network) { n.offset = -50 * ms },
		"apart":                 func(n *network) { n.offset = 2 * time.Hour },
	} {
		changed := n
		change(&changed)
		r = changed.play()
		if r.Forward.Delay != nil || r.Backward.Delay != nil || math.Abs(r.RoundTrip.P50-0.04) > 1e-9 ||
			!strings.Contains(r.Notes[0], want) {
			t.Errorf("got %+v, want %q", r, want)
		}
	}
}

func TestDriftIsNoVariationAndAGrowingQueueIsNoDrift(t *testing.T) {
	r := network{count: 1000, there: steady(ms), back: steady(ms), drift: 100e-6}.play()
	if math.Abs(r.Clocks.Drift-100e-6) > 1e-7 || max(r.Forward.Variation.Max, r.Backward.Variation.Max) > 1e-6 {
		t.Errorf("got %+v and %+v", r.Clocks, r.Forward.Variation)
	}
	growing := func(number int) []time.Duration { return []time.Duration{time.Duration(number) * time.Microsecond} }
	r = network{count: 1001, there: growing, back: steady(ms)}.play()
	if r.Clocks.Drift != 0 || math.Abs(r.Forward.Variation.Max-0.001) > 1e-9 || r.Backward.Variation.Max > 1e-9 {
		t.Errorf("got %+v and %+v", r.Clocks, r.Forward.Variation)
	}
}
