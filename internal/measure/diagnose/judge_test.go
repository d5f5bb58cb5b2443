package diagnose

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// The lab tests build each cause for real. These are look-alikes of a cause, which must not get its verdict.
func TestLookAlikes(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Sender)
		want   Cause
	}{
		"BBR, steady":        {func(*Sender) {}, Link},
		"BBR with some loss": {func(s *Sender) { s.Retransmits = 300 }, Unknown},
		"BBR with heavy loss": {
			func(s *Sender) {
				s.Retransmits = 1000
				s.Buffer.Size = s.Buffer.Ceiling
				s.InFlight = 0.9
			}, Loss,
		},
		"BBR overflows a shallow queue": {
			func(s *Sender) {
				s.Retransmits = 540
				s.RoundTrip = 0.1
				s.PeakQueueing = 0.01
				s.Unsteadiness = 0.03
			}, Link,
		},
		"a sender that is its one core": {func(s *Sender) {
			s.CPU = 1
			s.Fill = 0
			s.Empty = 1
		}, CPU},
		"another thread takes a core": {
			func(s *Sender) {
				s.CPU = 1
				s.AnyThread = true
				s.Fill = 0
				s.Empty = 1
			}, Application,
		},
		"spinning behind a full queue": {func(s *Sender) {
			s.CPU = 1
			s.RoundTrip = 0.0001
			s.Queueing = 0.01
		}, Link},
		"a peer that has gone": {func(s *Sender) {
			s.Stalled = true
			s.OnlySmall = true
		}, Unknown},
		"one that is still there": {func(s *Sender) {
			s.Stalled = true
			s.OnlySmall = true
			s.Heard = true
		}, MTU},
		"jitter on a lossy path": {func(s *Sender) {
			s.Congestion = "cubic"
			s.Rate = 3 * fabric.Mbit
			s.Queueing = 0.01
			s.Retransmits = 90
			s.TotalRetransmits = 90
		}, Loss},
		"a short queue that overflows": {
			func(s *Sender) {
				s.Congestion = "cubic"
				s.PeakQueueing = 0.015
				s.Retransmits = 50
				s.TotalRetransmits = 90
			}, Link,
		},
		"reordering looks like queueing": {func(s *Sender) {
			s.Congestion = "cubic"
			s.RoundTrip = 0
			s.Queueing = 0.04
			s.Retransmits = 200
			s.Spurious = 60
			s.Reordered = 2000
		}, Reordering},
		"so does a little of it": {func(s *Sender) {
			s.Congestion = "cubic"
			s.RoundTrip = 0.00003
			s.Queueing = 0.02
			s.Packets = 33085
			s.Retransmits = 103
			s.TotalRetransmits = 103
			s.Spurious = 1
			s.Reordered = 927
		}, Unknown},
		"BBR settles at a low rate under reordering": {func(s *Sender) {
			s.Packets = 1094
			s.Retransmits = 14
			s.Reordered = 68
		}, Unknown},
		"too short": {func(s *Sender) { s.Seconds = 0.1 }, Unknown},
	} {
		s := &Sender{
			End: End{
				Seconds:   2,
				Rate:      100 * fabric.Mbit,
				Segment:   1448,
				RoundTrip: 0.04,
				Fill:      0.8,
				Buffer:    Buffer{Size: fabric.MiB, Ceiling: 4 * fabric.MiB},
			},
			Congestion: "bbr", Packets: 10000, Unsteadiness: 0.1, CongestionBound: 1,
		}
		test.change(s)
		got := Judge(Connection{Sender: s, Total: s.Rate})
		if got.Cause != test.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAFullBufferOnALossyPathBlamesTheReaderOnlyForDataItCouldRead(t *testing.T) {
	const size = 1 << 20
	for name, test := range map[string]struct {
		unread func(look int) uint32
		want   Cause
	}{
		"always behind":          {func(int) uint32 { return size / 2 }, SlowReceiver},
		"waiting for a hole":     {func(int) uint32 { return 0 }, Unknown},
		"catching up after each": {func(look int) uint32 { return uint32(look%3) * size / 4 }, Unknown},
	} {
		samples := make([]Sample, 30)
		for look := range samples {
			s := &samples[look]
			s.At = time.Unix(0, 0).Add(time.Duration(look) * SampleInterval)
			s.Unread = test.unread(look)
			s.Rcv_ooopack = uint32(10 * look)
			s.Bytes_received = uint64(look) << 16
			s.Memory[unix.SK_MEMINFO_RCVBUF] = size
			s.Memory[unix.SK_MEMINFO_RMEM_ALLOC] = size * 3 / 4
		}
		got := Judge(Connection{Receiver: OfReceiver(samples)})
		if got.Cause != test.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

// CUBIC has lost packets before it is looked at, and its window grows by one packet at each look.
func TestAWindowThatRegrowsIsHeldByLossOnlyWhileTheLinkHasRoom(t *testing.T) {
	const least, segment, firstWindow = 20 * time.Millisecond, 1448, 72
	for packetsThatFit, want := range map[uint32]Cause{83: Link, 400: Loss} {
		samples := make([]Sample, 32)
		var arrived float64
		for look := range samples {
			s := &samples[look]
			s.At = time.Unix(0, 0).Add(time.Duration(look) * SampleInterval)
			s.Snd_cwnd = firstWindow + uint32(look)
			s.Unacked = s.Snd_cwnd
			s.Snd_mss = segment
			s.Notsent_bytes = 1 << 20
			s.Snd_wnd = 1 << 24
			s.Total_retrans = 30
			s.Min_rtt = uint32(least.Microseconds())
			s.Rtt = s.Min_rtt * max(s.Snd_cwnd, packetsThatFit) / packetsThatFit
			arrived += float64(s.Snd_cwnd) * float64(SampleInterval.Microseconds()) / float64(s.Rtt)
			s.Data_segs_out = uint32(arrived)
			s.Delivered = uint32(arrived)
			s.Bytes_acked = uint64(arrived * segment)
		}
		sender := OfSender(samples)
		sender.Congestion = "cubic"
		sender.Buffer.Ceiling = fabric.MiB
		got := Judge(Connection{Sender: sender, Total: sender.Rate})
		if got.Cause != want {
			t.Errorf("on a path that holds %d packets: %+v", packetsThatFit, got)
		}
	}
}

func TestBBRIsSuggestedOnlyToASenderWithoutIt(t *testing.T) {
	for congestion, want := range map[string]bool{"cubic": true, "bbr": false} {
		sender := &Sender{Congestion: congestion, Packets: 3000, Retransmits: 399, Spurious: 169, Reordered: 433}
		limit, found := reordering(Connection{Sender: sender})
		if !found || strings.Contains(limit.Remedy, "BBR") != want {
			t.Errorf("%s gets %+v", congestion, limit)
		}
	}
}
