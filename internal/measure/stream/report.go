package stream

import (
	"os"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/diagnose"
)

// Report is what one end knows of one stream, since the warm-up.
type Report struct {
	Role    Role
	Seconds float64
	// Bytes were written or read, and Delivered acknowledged.
	Bytes, Delivered, Retransmits int64
	Congestion                    string
	// Datagrams includes the warm-up, which alone Omitted is.
	Datagrams, Omitted Datagrams
	// Times are those of requests, in nanoseconds.
	Times *hdrhistogram.Histogram
	// Details are nil from a stock iperf3.
	Details *Details
}

// Details is what Lightpath's ends tell each other beyond iperf3's results.
type Details struct {
	// Buffer is the one that the payload passes, in the kernel's count.
	Buffer     fabric.Size `json:"buffer_bytes"`
	TOS        *int        `json:"arrived_tos,omitempty"`
	Dropped    int64       `json:"dropped_packets"`
	OutOfOrder int64       `json:"out_of_order_packets"`
	CPU        float64     `json:"cpu"`
	LinkSpeed  fabric.Rate `json:"link_bps"`

	Sender   *diagnose.Sender   `json:"sender,omitempty"`
	Receiver *diagnose.Receiver `json:"receiver,omitempty"`
}

const mostSamples = 256

// history is a stream's past, since the warm-up. Only the supervisor touches it.
type history struct {
	start     diagnose.Sample
	bytes     int64
	datagrams Datagrams
	demand    time.Duration

	samples []diagnose.Sample
	// Of a long test, only one sample in every skip+1 is kept.
	skip, skipped int
}

func (s *stream) demand() time.Duration { return kernel.Demand(os.Getpid(), int(s.thread.Load())) }

// count reads the counters together.
func (s *stream) count() (sample diagnose.Sample, bytes int64, datagrams Datagrams) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sample, bytes, datagrams = look(s.fd), s.bytes.Load(), s.datagrams; s.role == Receive {
		datagrams.Dropped = int64(sample.Memory[unix.SK_MEMINFO_DROPS])
	}
	return sample, bytes, datagrams
}

func (h *history) restart(s *stream) {
	*h = history{demand: s.demand()}
	h.start, h.bytes, h.datagrams = s.count()
	if s.times != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.times.Reset()
	}
}

func (h *history) add(s *stream) diagnose.Sample {
	sample := look(s.fd)
	if h.skipped++; h.skipped > h.skip {
		h.samples, h.skipped = append(h.samples, sample), 0
	}
	if len(h.samples) == mostSamples {
		for i := range mostSamples / 2 {
			h.samples[i] = h.samples[2*i+1]
		}
		h.samples, h.skip = h.samples[:mostSamples/2], 2*h.skip+1
	}
	return sample
}

func (g *Group) reports() []Report {
	reports := make([]Report, len(g.streams))
	for i, s := range g.streams {
		reports[i] = s.report()
	}
	// The counters come first, since the streams go on meanwhile.
	send, receive := kernel.SocketBuffers()
	for i, s := range g.streams {
		s.addEvidence(&reports[i], send, receive)
	}
	return reports
}

func (s *stream) report() Report {
	h := &s.history
	sample, bytes, datagrams := s.count()
	report := Report{
		Role: s.role, Seconds: sample.At.Sub(h.start.At).Seconds(), Bytes: bytes - h.bytes, Datagrams: datagrams, Omitted: h.datagrams,
		Delivered: max(0, int64(sample.Bytes_acked-h.start.Bytes_acked)), Retransmits: int64(sample.Total_retrans - h.start.Total_retrans),
		Details: &Details{
			Buffer: fabric.Size(sample.Memory[unix.SK_MEMINFO_SNDBUF]), LinkSpeed: s.LinkSpeed,
			Dropped: datagrams.Dropped - h.datagrams.Dropped, OutOfOrder: datagrams.OutOfOrder - h.datagrams.OutOfOrder,
		},
	}
	if s.role == Receive || s.role == Answer {
		report.Details.Buffer = fabric.Size(sample.Memory[unix.SK_MEMINFO_RCVBUF])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tos != unknownTOS {
		report.Details.TOS = new(s.tos)
	}
	if s.times != nil {
		report.Times = hdrhistogram.Import(s.times.Export())
	}
	return report
}

func (s *stream) addEvidence(report *Report, send, receive kernel.BufferLimits) {
	details := report.Details
	details.CPU = max(0, (s.demand()-s.history.demand).Seconds()/report.Seconds)
	report.Congestion, _ = unix.GetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	// The first third is left to TCP's start.
	samples := slices.Clone(s.history.samples[len(s.history.samples)/3:])
	if len(samples) < 2 {
		return
	}
	complete := func(end *diagnose.End, limits kernel.BufferLimits) {
		end.Buffer.Fixed, end.Buffer.Ceiling, end.Buffer.Cap = s.Window > 0, limits.Ceiling, limits.Cap
		end.CPU, end.LinkSpeed = details.CPU, s.LinkSpeed
	}
	if s.role == Send || s.role == Ask {
		details.Sender = diagnose.OfSender(samples)
		details.Sender.Congestion = report.Congestion
		complete(&details.Sender.End, send)
	} else {
		details.Receiver = diagnose.OfReceiver(samples)
		complete(&details.Receiver.End, receive)
	}
}
