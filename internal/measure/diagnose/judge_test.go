package diagnose

import (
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
		"BBR with some loss": {func(s *Sender) { s.Resent = 300 }, Unknown},
		"BBR with heavy loss": {
			func(s *Sender) { s.Resent, s.Buffer.Size, s.InFlight = 1000, s.Buffer.Ceiling, 0.9 }, Loss,
		},
		"BBR overflows a shallow queue": {
			func(s *Sender) { s.Resent, s.RoundTrip, s.PeakQueueing, s.Unsteadiness = 540, 0.1, 0.01, 0.03 }, Link,
		},
		"a sender that is its one core": {func(s *Sender) { s.CPU, s.Fill, s.Empty = 1, 0, 1 }, CPU},
		"another thread takes a core": {
			func(s *Sender) { s.CPU, s.AnyThread, s.Fill, s.Empty = 1, true, 0, 1 }, Application,
		},
		"spinning behind a full queue": {func(s *Sender) { s.CPU, s.RoundTrip, s.Queueing = 1, 0.0001, 0.01 }, Link},
		"a peer that has gone":         {func(s *Sender) { s.Stalled, s.OnlySmall = true, true }, Unknown},
		"one that is still there":      {func(s *Sender) { s.Stalled, s.OnlySmall, s.Heard = true, true, true }, MTU},
		"jitter on a lossy path": {func(s *Sender) {
			s.Congestion, s.Rate, s.Queueing, s.Resent, s.EverResent = "cubic", 3*fabric.Mbit, 0.01, 90, 90
		}, Loss},
		"a short queue that overflows": {
			func(s *Sender) { s.Congestion, s.PeakQueueing, s.Resent, s.EverResent = "cubic", 0.015, 50, 90 }, Link,
		},
		"overtaking looks like queueing": {func(s *Sender) {
			s.Congestion, s.RoundTrip, s.Queueing, s.Resent, s.Needless, s.Reordered = "cubic", 0, 0.04, 200, 60, 2000
		}, Reordering},
		"so does a little of it": {func(s *Sender) {
			s.Congestion, s.RoundTrip, s.Queueing = "cubic", 0.00003, 0.02
			s.Packets, s.Resent, s.EverResent, s.Needless, s.Reordered = 33085, 103, 103, 1, 927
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
			s.Rcv_ooopack, s.Bytes_received = uint32(10*look), uint64(look)<<16
			s.Memory[unix.SK_MEMINFO_RCVBUF], s.Memory[unix.SK_MEMINFO_RMEM_ALLOC] = size, size*3/4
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
			s.Unacked, s.Snd_mss, s.Notsent_bytes, s.Snd_wnd, s.Total_retrans = s.Snd_cwnd, segment, 1<<20, 1<<24, 30
			s.Min_rtt = uint32(least.Microseconds())
			s.Rtt = s.Min_rtt * max(s.Snd_cwnd, packetsThatFit) / packetsThatFit
			arrived += float64(s.Snd_cwnd) * float64(SampleInterval.Microseconds()) / float64(s.Rtt)
			s.Data_segs_out, s.Delivered, s.Bytes_acked = uint32(arrived), uint32(arrived), uint64(arrived*segment)
		}
		sender := OfSender(samples)
		sender.Congestion, sender.Buffer.Ceiling = "cubic", fabric.MiB
		got := Judge(Connection{Sender: sender, Total: sender.Rate})
		if got.Cause != want {
			t.Errorf("on a path that holds %d packets: %+v", packetsThatFit, got)
		}
	}
}
