package dropin

import (
	"time"

	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
)

// document is iperf3's JSON. Rates are in bits a second, and round trips in microseconds.
type document struct {
	Start     start      `json:"start"`
	Intervals []interval `json:"intervals"`
	End       end        `json:"end"`
	Error     string     `json:"error,omitempty"`
	Title     string     `json:"title,omitempty"`
	ExtraData string     `json:"extra_data,omitempty"`
	iperf3.Output
	Verdict *verdict `json:"lightpath,omitempty"`
}

// verdict is the one key that stock iperf3 lacks.
type verdict struct {
	Limit   diagnose.Limit `json:"limit"`
	Notes   []string       `json:"notes"`
	MovedTo []string       `json:"moved_to"`
	Shared  bool           `json:"shared"`
	// Error is in Lightpath's words, with the remedy.
	Error string `json:"error,omitempty"`
}

type start struct {
	Connected  []connection `json:"connected"`
	Version    string       `json:"version"`
	SystemInfo string       `json:"system_info"`
	*request
	*opening
}

// request is known once the client has asked, and opening once the streams are there.
type request struct {
	Timestamp  timestamp `json:"timestamp"`
	Server     *peer     `json:"connecting_to,omitempty"`
	Client     *peer     `json:"accepted_connection,omitempty"`
	Cookie     string    `json:"cookie"`
	MSS        int       `json:"tcp_mss,omitempty"`
	DefaultMSS *int      `json:"tcp_mss_default,omitempty"`
	Rate       int64     `json:"target_bitrate"`
	KernelRate int64     `json:"fq_rate"`
}

type opening struct {
	Window        int      `json:"sock_bufsize"`
	SendBuffer    int      `json:"sndbuf_actual"`
	ReceiveBuffer int      `json:"rcvbuf_actual"`
	Test          settings `json:"test_start"`
}

type connection struct {
	Socket     int    `json:"socket"`
	LocalHost  string `json:"local_host"`
	LocalPort  uint16 `json:"local_port"`
	RemoteHost string `json:"remote_host"`
	RemotePort uint16 `json:"remote_port"`
}

type timestamp struct {
	Time         string `json:"time"`
	Seconds      int64  `json:"timesecs"`
	Milliseconds int64  `json:"timemillisecs"`
}

type peer struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
}

// settings has its switches as 0 and 1.
type settings struct {
	Protocol      string  `json:"protocol"`
	Streams       int     `json:"num_streams"`
	Length        int     `json:"blksize"`
	Omit          int     `json:"omit"`
	Duration      int     `json:"duration"`
	Bytes         int64   `json:"bytes"`
	Blocks        int64   `json:"blocks"`
	Reverse       int     `json:"reverse"`
	TOS           int     `json:"tos"`
	Rate          int64   `json:"target_bitrate"`
	Bidirectional int     `json:"bidir"`
	KernelRate    int64   `json:"fqrate"`
	Interval      float64 `json:"interval"`
	GSO           int     `json:"gso"`
	GRO           int     `json:"gro"`
}

func settingsOf(test iperf3.Test, every time.Duration) settings {
	s := settings{
		Protocol:      "TCP",
		Streams:       test.Parallel,
		Length:        test.Length,
		TOS:           test.TOS,
		Omit:          int(test.Omit.Seconds()),
		Duration:      int(test.Duration.Seconds()),
		Bytes:         test.Bytes,
		Blocks:        test.Blocks,
		Rate:          int64(test.Rate),
		KernelRate:    int64(test.KernelRate),
		Interval:      every.Seconds(),
		Reverse:       choose(test.Reverse, 1, 0),
		Bidirectional: choose(test.Bidirectional, 1, 0),
		GSO:           choose(test.GSO, 1, 0),
		GRO:           choose(test.GRO, 1, 0),
	}
	if test.UDP {
		s.Protocol = "UDP"
	}
	return s
}

// figures is one row of a report: a stream or a sum, in an interval or in the whole test.
type figures struct {
	// Socket is zero in a sum.
	Socket      int     `json:"socket,omitempty"`
	Start       float64 `json:"start"`
	End         float64 `json:"end"`
	Seconds     float64 `json:"seconds"`
	Bytes       int64   `json:"bytes"`
	Rate        float64 `json:"bits_per_second"`
	Retransmits *int64  `json:"retransmits,omitempty"`
	*tcpState
	*tcpExtremes
	Jitter      *float64 `json:"jitter_ms,omitempty"`
	Lost        *int64   `json:"lost_packets,omitempty"`
	Packets     *int64   `json:"packets,omitempty"`
	LostPercent *float64 `json:"lost_percent,omitempty"`
	OutOfOrder  *int64   `json:"out_of_order,omitempty"`
	Reordered   *int64   `json:"reorder,omitempty"`
	Omitted     *bool    `json:"omitted,omitempty"`
	// Sender says that the end which prints is the one that sends.
	Sender bool `json:"sender"`
}

func newFigures(socket int, start, end float64, bytes int64, sender bool) figures {
	f := figures{Socket: socket, Start: start, End: end, Seconds: end - start, Bytes: bytes, Sender: sender}
	if f.Seconds > 0 {
		f.Rate = 8 * float64(bytes) / f.Seconds
	}
	return f
}

func (f *figures) setDatagrams(packets, lost int64, jitterMilliseconds float64) {
	f.Packets = &packets
	f.Lost = &lost
	f.Jitter = &jitterMilliseconds
	f.LostPercent = new(0.0)
	if packets > 0 {
		*f.LostPercent = 100 * float64(lost) / float64(packets)
	}
}

// sumOf adds rows that cover the same time. It has the counters that they have.
func sumOf(rows []figures) figures {
	var bytes, retransmits, packets, lost int64
	var jitter float64
	for _, row := range rows {
		bytes += row.Bytes
		retransmits += valueOf(row.Retransmits)
		packets += valueOf(row.Packets)
		lost += valueOf(row.Lost)
		jitter += valueOf(row.Jitter) / float64(len(rows))
	}

	first := rows[0]
	sum := newFigures(0, first.Start, first.End, bytes, first.Sender)
	sum.Omitted = first.Omitted
	switch {
	case first.Retransmits != nil:
		sum.Retransmits = &retransmits
	case first.Lost != nil:
		sum.setDatagrams(packets, lost, jitter)
	case first.Packets != nil:
		sum.Packets = &packets
	}
	return sum
}

func valueOf[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

type tcpState struct {
	CongestionWindow int64  `json:"snd_cwnd"`
	Window           int64  `json:"snd_wnd"`
	RoundTrip        int64  `json:"rtt"`
	Variation        uint32 `json:"rttvar"`
	MTU              uint32 `json:"pmtu"`
}

// tcpExtremes sums up the states at the ends of the intervals.
type tcpExtremes struct {
	CongestionWindow int64 `json:"max_snd_cwnd"`
	Window           int64 `json:"max_snd_wnd"`
	MaxRoundTrip     int64 `json:"max_rtt"`
	MinRoundTrip     int64 `json:"min_rtt"`
	MeanRoundTrip    int64 `json:"mean_rtt"`

	roundTrips, count int64
}

func (e *tcpExtremes) add(state tcpState) {
	if e.count == 0 || state.RoundTrip < e.MinRoundTrip {
		e.MinRoundTrip = state.RoundTrip
	}
	e.MaxRoundTrip = max(e.MaxRoundTrip, state.RoundTrip)
	e.CongestionWindow = max(e.CongestionWindow, state.CongestionWindow)
	e.Window = max(e.Window, state.Window)
	e.count++
	e.roundTrips += state.RoundTrip
	e.MeanRoundTrip = e.roundTrips / e.count
}

// interval has a second sum, for the streams from the server, if both ends send.
type interval struct {
	Streams []figures `json:"streams"`
	Sum     *figures  `json:"sum"`
	Reverse *figures  `json:"sum_bidir_reverse,omitempty"`
}

type end struct {
	Streams         []streamEnd `json:"streams,omitempty"`
	Sum             *figures    `json:"sum,omitempty"`
	Sent            *figures    `json:"sum_sent,omitempty"`
	Received        *figures    `json:"sum_received,omitempty"`
	ReverseSum      *figures    `json:"sum_bidir_reverse,omitempty"`
	ReverseSent     *figures    `json:"sum_sent_bidir_reverse,omitempty"`
	ReverseReceived *figures    `json:"sum_received_bidir_reverse,omitempty"`
	CPU             *cpu        `json:"cpu_utilization_percent,omitempty"`

	SenderCongestion   string `json:"sender_tcp_congestion,omitempty"`
	ReceiverCongestion string `json:"receiver_tcp_congestion,omitempty"`
	// Verdict is here only in the last event of --json-stream.
	Verdict *verdict `json:"lightpath,omitempty"`
}

type streamEnd struct {
	Sender   *figures  `json:"sender,omitempty"`
	UDP      *figures  `json:"udp,omitempty"`
	File     *diskFile `json:"diskfile,omitempty"`
	Receiver *figures  `json:"receiver,omitempty"`
}

type diskFile struct {
	Sent            int64  `json:"sent"`
	Received        int64  `json:"received"`
	Size            int64  `json:"size"`
	PercentSent     int64  `json:"percent_sent"`
	PercentReceived int64  `json:"percent_received"`
	Name            string `json:"filename"`
}

type cpu struct {
	HostTotal    float64 `json:"host_total"`
	HostUser     float64 `json:"host_user"`
	HostSystem   float64 `json:"host_system"`
	RemoteTotal  float64 `json:"remote_total"`
	RemoteUser   float64 `json:"remote_user"`
	RemoteSystem float64 `json:"remote_system"`
}
