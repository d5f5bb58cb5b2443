// Package diagnose says what limits a TCP transfer, from what the kernel counts for its sockets. It does no I/O.
package diagnose

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gonum.org/v1/gonum/stat"

	"lightpath/internal/fabric"
)

// SampleInterval keeps in step with no usual timer.
const SampleInterval = 47 * time.Millisecond

// Sample is one look at a socket.
type Sample struct {
	At time.Time
	unix.TCPInfo
	// Memory is the kernel's account of the socket's buffers, indexed by unix.SK_MEMINFO_*.
	Memory [unix.SK_MEMINFO_VARS]uint32
	// Unread counts the bytes that the program could read now, and so none that wait behind a lost packet.
	Unread uint32
}

// Arrived counts what the peer has, in order or not. Bytes_acked alone jumps when a hole is filled.
func (s Sample) Arrived() uint64 { return s.Bytes_acked + uint64(s.Sacked)*uint64(s.Snd_mss) }

// ReceiveFill is the share of the receive buffer that is in use.
func (s Sample) ReceiveFill() float64 {
	return ratio(float64(s.Memory[unix.SK_MEMINFO_RMEM_ALLOC]), float64(s.Memory[unix.SK_MEMINFO_RCVBUF]))
}

// Buffer is a socket's buffer, in the kernel's own count, which is twice what a program asks for.
type Buffer struct {
	Size fabric.Size `json:"size_bytes"`
	// Fixed says that the program has set it, which ends the kernel's tuning.
	Fixed bool `json:"fixed"`
	// Ceiling is as far as the kernel tunes it, and Cap the most that a program is granted.
	Ceiling fabric.Size `json:"ceiling_bytes"`
	Cap     fabric.Size `json:"cap_bytes"`
}

// End is what both ends of a connection know of themselves. Servers send it to clients, so its keys are fixed.
type End struct {
	Seconds   float64     `json:"duration_s"`
	Rate      fabric.Rate `json:"rate_bps"`
	Segment   int         `json:"segment_bytes"`
	RoundTrip float64     `json:"min_rtt_s"`
	Buffer    Buffer      `json:"buffer"`
	// Fill is the median share of the buffer that was in use.
	Fill float64 `json:"fill"`
	// CPU is the share of the time in which the program's thread ran or waited for a core.
	CPU float64 `json:"cpu"`
	// AnyThread says that CPU is that of the busiest of several threads, which may have other work.
	AnyThread bool `json:"-"`
	// LinkSpeed is that of the interface toward the other end, or zero.
	LinkSpeed fabric.Rate `json:"link_bps"`
}

// Sender is the evidence of the end that sends. Numbers without a unit are shares.
type Sender struct {
	End
	Congestion string      `json:"congestion"`
	PacingCap  fabric.Rate `json:"pacing_cap_bps"`
	// Queueing is how far the median round trip lay above the least, and PeakQueueing the same for the 90th percentile.
	Queueing     float64 `json:"queueing_s"`
	PeakQueueing float64 `json:"peak_queueing_s"`
	// LowRoundTrip is the lowest of the samples, where RoundTrip is the least since the connection began.
	LowRoundTrip float64 `json:"low_rtt_s"`
	// Unsteadiness is how much the rate varied among the quarters of the time, and Growth the last against the first.
	Unsteadiness float64 `json:"unsteadiness"`
	Growth       float64 `json:"growth"`
	// WindowQueued is the share of the congestion window's last growth that only lengthened the round trip.
	WindowQueued float64 `json:"window_queued"`

	// The shares of the time in which the peer's window was used up, the congestion window was, the buffer
	// held nothing more to send, nothing waited to be sent, and data waited behind a single packet.
	WindowBound     float64 `json:"window_bound"`
	CongestionBound float64 `json:"congestion_bound"`
	BufferBound     float64 `json:"buffer_bound"`
	Empty           float64 `json:"empty"`
	BehindOne       float64 `json:"behind_one"`
	// InFlight is the median share of the buffer's data that had been sent already.
	InFlight float64 `json:"in_flight"`
	// The peer's window: the largest, and the lower quartile.
	Window    fabric.Size `json:"window_bytes"`
	LowWindow fabric.Size `json:"low_window_bytes"`

	Packets     int `json:"sent_packets"`
	Retransmits int `json:"resent_packets"`
	Spurious    int `json:"needless_packets"`
	// TotalRetransmits counts from the start of the connection.
	TotalRetransmits int `json:"ever_resent_packets"`
	Reordered        int `json:"reordered_packets"`
	// Stalled says that nothing was acknowledged, although there was data and room for it,
	// and OnlySmall that no full-size segment is known to have arrived.
	Stalled   bool `json:"stalled"`
	OnlySmall bool `json:"only_small"`
	// Heard says that the peer is known to be there.
	Heard bool `json:"heard"`
}

// Receiver is the evidence of the end that receives.
type Receiver struct {
	End
	// Window is the largest that it offered.
	Window     fabric.Size `json:"window_bytes"`
	OutOfOrder int         `json:"out_of_order_packets"`
	// Backlog is the share of the buffer that held unread data in nine looks of ten.
	Backlog float64 `json:"backlog"`
}

// series gives the samples of one socket, at least two, as columns.
type series []Sample

func (s series) first() Sample          { return s[0] }
func (s series) last() Sample           { return s[len(s)-1] }
func (s series) elapsed() time.Duration { return s.last().At.Sub(s.first().At) }

func (s series) quantile(q float64, of func(Sample) float64) float64 {
	values := make([]float64, len(s))
	for i, sample := range s {
		values[i] = of(sample)
	}
	slices.Sort(values)
	return stat.Quantile(q, stat.Empirical, values, nil)
}

func (s series) share(holds func(Sample) bool) (share float64) {
	for _, sample := range s {
		if holds(sample) {
			share += 1 / float64(len(s))
		}
	}
	return share
}

// windowQueued compares the third of the samples with the largest windows against the middle third.
// On a full link the round trip grows in step with the window, and on any other it stays as it is.
func (s series) windowQueued() float64 {
	const leastGrowth = 0.05
	third := len(s) / 3
	if third == 0 {
		return 0
	}
	byWindow := slices.SortedFunc(slices.Values(s), func(a, b Sample) int { return cmp.Compare(a.Snd_cwnd, b.Snd_cwnd) })
	middle := series(byWindow[third : 2*third])
	top := series(byWindow[len(s)-third:])
	growth := func(of func(Sample) float64) float64 {
		return ratio(top.quantile(0.5, of), middle.quantile(0.5, of)) - 1
	}
	window := growth(func(x Sample) float64 { return float64(x.Snd_cwnd) })
	if window < leastGrowth {
		return 0
	}
	return max(0, growth(func(x Sample) float64 { return float64(x.Rtt) })) / window
}

func (s series) deliveryRate() fabric.Rate {
	return fabric.RateOf(max(s.last().Arrived(), s.first().Arrived())-s.first().Arrived(), s.elapsed())
}

func (s series) end(rate fabric.Rate, segment uint32, size, used int) End {
	return End{
		Seconds: s.elapsed().Seconds(), Rate: rate, Segment: int(segment), RoundTrip: float64(s.last().Min_rtt) / 1e6,
		Buffer: Buffer{Size: fabric.Size(s.last().Memory[size])},
		Fill:   s.quantile(0.5, func(x Sample) float64 { return ratio(float64(x.Memory[used]), float64(x.Memory[size])) }),
	}
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// OfSender sums up two or more samples. The caller adds what they do not hold: the host's settings, CPU and link.
func OfSender(samples []Sample) *Sender {
	s := series(samples)
	first := s.first()
	last := s.last()
	timeShare := func(from, to uint64) float64 { return ratio(float64(to-from), float64(s.elapsed().Microseconds())) }
	queueing := func(x Sample) float64 { return max(0, float64(x.Rtt)-float64(last.Min_rtt)) / 1e6 }
	window := func(x Sample) float64 { return float64(x.Snd_wnd) }
	inFlight := func(x Sample) float64 { return float64(x.Unacked) * float64(x.Snd_mss) }
	sender := &Sender{
		End:      s.end(s.deliveryRate(), last.Snd_mss, unix.SK_MEMINFO_SNDBUF, unix.SK_MEMINFO_WMEM_QUEUED),
		Queueing: s.quantile(0.5, queueing), PeakQueueing: s.quantile(0.9, queueing),
		WindowQueued: s.windowQueued(),
		LowRoundTrip: s.quantile(0, func(x Sample) float64 { return float64(x.Rtt) / 1e6 }),

		// The kernel's timer misses a paced sender that is always just short of the window's edge.
		WindowBound: max(timeShare(first.Rwnd_limited, last.Rwnd_limited),
			s.share(func(x Sample) bool { return x.Notsent_bytes > 0 && inFlight(x) >= 0.85*window(x) })),
		CongestionBound: s.share(func(x Sample) bool { return float64(x.Unacked) >= 0.7*float64(x.Snd_cwnd) }),
		BufferBound:     timeShare(first.Sndbuf_limited, last.Sndbuf_limited),
		Empty:           s.share(func(x Sample) bool { return x.Notsent_bytes == 0 }),
		BehindOne:       s.share(func(x Sample) bool { return x.Unacked == 1 && x.Notsent_bytes > 0 && x.Ca_state == 0 }),
		InFlight: s.quantile(0.5, func(x Sample) float64 {
			return ratio(inFlight(x), inFlight(x)+float64(x.Notsent_bytes))
		}),
		Window: fabric.Size(s.quantile(1, window)), LowWindow: fabric.Size(s.quantile(0.25, window)),

		Packets: int(last.Data_segs_out - first.Data_segs_out), Retransmits: int(last.Total_retrans - first.Total_retrans),
		Spurious:         int(last.Dsack_dups - first.Dsack_dups),
		Reordered:        int(last.Reord_seen - first.Reord_seen),
		TotalRetransmits: int(last.Total_retrans),
		Heard:            last.Segs_in != first.Segs_in,
		Stalled: last.Bytes_acked == first.Bytes_acked &&
			first.Unacked+first.Notsent_bytes > 0 && last.Snd_wnd >= last.Snd_mss,
		OnlySmall: last.Bytes_acked < uint64(last.Delivered)*uint64(last.Snd_mss)/2 &&
			last.Bytes_sent-last.Bytes_retrans+1 >= last.Bytes_acked+uint64(last.Snd_mss),
	}
	// Without a cap the field has all bits set, or on some kernels the lower 32.
	limit := last.Max_pacing_rate
	if limit < 1<<50 && limit != 1<<32-1 {
		sender.PacingCap = fabric.Rate(8 * limit)
	}

	const parts = 4
	var rates []float64
	for i := 0; i < parts && len(s) > parts; i++ {
		rates = append(rates, float64(s[i*(len(s)-1)/parts:(i+1)*(len(s)-1)/parts+1].deliveryRate()))
	}
	if len(rates) > 0 {
		sender.Unsteadiness = ratio(slices.Max(rates)-slices.Min(rates), slices.Max(rates))
		sender.Growth = ratio(rates[parts-1], rates[0])
	}
	return sender
}

// OfReceiver is OfSender for the other end.
func OfReceiver(samples []Sample) *Receiver {
	s := series(samples)
	first := s.first()
	last := s.last()
	rate := fabric.RateOf(last.Bytes_received-first.Bytes_received, s.elapsed())
	return &Receiver{
		End:        s.end(rate, last.Rcv_mss, unix.SK_MEMINFO_RCVBUF, unix.SK_MEMINFO_RMEM_ALLOC),
		Window:     fabric.Size(s.quantile(1, func(x Sample) float64 { return float64(x.Rcv_wnd) })),
		OutOfOrder: int(last.Rcv_ooopack - first.Rcv_ooopack),
		Backlog: s.quantile(0.1, func(x Sample) float64 {
			return ratio(float64(x.Unread), float64(x.Memory[unix.SK_MEMINFO_RCVBUF]))
		}),
	}
}
