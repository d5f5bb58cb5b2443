package stream

import (
	"math/rand/v2"
	"testing"
	"time"

	"lightpath/internal/fabric"
)

func TestLossAndReorderingMatchWhatThePathDid(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		const sent = 300
		var arrivals []int64
		for sequence := int64(1); sequence <= sent; sequence++ {
			if sequence == sent || random.IntN(10) > 0 {
				arrivals = append(arrivals, sequence)
			}
		}
		var swaps int64
		for i := 0; i+1 < len(arrivals); i += 2 {
			if random.IntN(5) == 0 {
				arrivals[i], arrivals[i+1] = arrivals[i+1], arrivals[i]
				swaps++
			}
		}
		var got Datagrams
		for _, sequence := range arrivals {
			got.arrive(sequence, 0)
		}
		want := Datagrams{Packets: sent, Lost: sent - int64(len(arrivals)), OutOfOrder: swaps}
		if got != want {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
		}
	}
}

func TestADuplicateMakesNoNegativeLoss(t *testing.T) {
	var got Datagrams
	for _, sequence := range []int64{1, 2, 2, 3} {
		got.arrive(sequence, 0)
	}
	if got.Packets != 3 || got.Lost != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestJitterIsTheChangeInTransitWhateverTheClocksSay(t *testing.T) {
	const offset = -time.Hour
	var got Datagrams
	got.arrive(1, offset)
	got.arrive(2, offset+16*time.Millisecond)
	if got.Jitter != time.Millisecond {
		t.Errorf("one step of 16 ms gave %v, want a sixteenth", got.Jitter)
	}
	for sequence := int64(3); sequence < 300; sequence++ {
		got.arrive(sequence, offset+time.Duration(sequence%2)*4*time.Millisecond)
	}
	if got.Jitter.Round(time.Microsecond) != 4*time.Millisecond {
		t.Errorf("steps of 4 ms gave %v", got.Jitter)
	}
}

func TestSequenceNumbersOutlastThirtyTwoBits(t *testing.T) {
	const wrap = 1 << 32
	for _, wide := range []bool{false, true} {
		for _, test := range []struct{ highest, sent int64 }{{0, 1}, {wrap - 1, wrap + 2}, {wrap + 2, wrap - 1}} {
			s := stream{Group: &Group{Options: Options{WideCounters: wide}}}
			s.datagrams.Packets = test.highest
			datagram := make([]byte, MinDatagram)
			s.number(datagram, uint64(test.sent))
			got := s.sequenceOf(datagram)
			if got != test.sent {
				t.Errorf("wide %t, after %d: got %d, want %d", wide, test.highest, got, test.sent)
			}
		}
	}
}

func TestEachDatagramOfAJoinedBatchCounts(t *testing.T) {
	const length = 100
	s := stream{Group: &Group{}}
	// The tail is too short for a header.
	batch := make([]byte, 3*length+MinDatagram-1)
	for i, sequence := range []uint64{1, 2, 5} {
		s.number(batch[i*length:], sequence)
	}
	more, err := s.takeDatagrams(batch, arrival{tos: 32, segment: length})
	check(t, err)
	if !more || s.datagrams.Packets != 5 || s.datagrams.Lost != 2 || s.datagrams.OutOfOrder != 0 || s.tos != 32 {
		t.Errorf("got %+v with TOS %d", s.datagrams, s.tos)
	}
}

func TestABatchFitsOneWriteAndOneMillisecond(t *testing.T) {
	for _, test := range []struct {
		options Options
		want    int
	}{
		{Options{Length: 1000}, 1},
		{Options{GSO: true, Length: 100}, 64},
		{Options{GSO: true, Length: 9000}, 7},
		{Options{GSO: true, Length: 1000, Rate: 80 * fabric.Mbit}, 10},
		{Options{GSO: true, Length: 1000, Rate: fabric.Mbit}, 1},
	} {
		got := test.options.batchLength()
		if got != test.want {
			t.Errorf("%d bytes at %v: got %d, want %d", test.options.Length, test.options.Rate, got, test.want)
		}
	}
}
