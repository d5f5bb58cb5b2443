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

// Rebase is for a stream that was moved to another link, whose speed may not be known.
// Its least round trip is that of the link before, so the lowest that was seen since stands in.
func (d *Details) Rebase(speed fabric.Rate) {
	d.LinkSpeed = speed
	if d.Receiver != nil {
		d.Receiver.LinkSpeed = speed
	}
	s := d.Sender
	if s == nil {
		return
	}
	longer := max(0, s.LowRoundTrip-s.RoundTrip)
	s.LinkSpeed = speed
	s.RoundTrip += longer
	s.Queueing = max(0, s.Queueing-longer)
	s.PeakQueueing = max(0, s.PeakQueueing-longer)
}

const mostSamples = 256

// history is a stream's past, since the warm-up. Only the supervisor touches it.
type history struct {
	start  counts
	demand time.Duration

	samples []diagnose.Sample
	// Of a long test, only one sample in every skip+1 is kept.
	skip, skipped int
}

func (s *stream) demand() time.Duration { return kernel.Demand(os.Getpid(), int(s.thread.Load())) }

func (h *history) restart(s *stream, start counts) {
	*h = history{start: start, demand: s.demand()}
	if s.times != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.times.Reset()
	}
}

func (h *history) add(s *stream) diagnose.Sample {
	sample := look(s.FD)
	h.skipped++
	if h.skipped > h.skip {
		h.samples = append(h.samples, sample)
		h.skipped = 0
	}
	if len(h.samples) == mostSamples {
		for i := range mostSamples / 2 {
			h.samples[i] = h.samples[2*i+1]
		}
		h.samples = h.samples[:mostSamples/2]
		h.skip = 2*h.skip + 1
	}
	return sample
}

func (g *Group) reports(last []counts) []Report {
	reports := make([]Report, len(g.streams))
	for i, s := range g.streams {
		reports[i] = s.report(last[i])
	}
	// The counters come first, since the streams go on meanwhile.
	send, receive := kernel.SocketBuffers()
	for i, s := range g.streams {
		s.addEvidence(&reports[i], send, receive)
	}
	return reports
}

func (s *stream) report(last counts) Report {
	h := &s.history
	sample := last.Sample
	bytes := last.bytes
	datagrams := last.datagrams
	report := Report{
		Role:        s.Role,
		Seconds:     sample.At.Sub(h.start.At).Seconds(),
		Bytes:       bytes - h.start.bytes,
		Datagrams:   datagrams,
		Omitted:     h.start.datagrams,
		Delivered:   max(0, int64(sample.Bytes_acked-h.start.Bytes_acked)),
		Retransmits: int64(sample.Total_retrans - h.start.Total_retrans),
		Details: &Details{
			Buffer: fabric.Size(sample.Memory[unix.SK_MEMINFO_SNDBUF]), LinkSpeed: s.LinkSpeed,
			Dropped:    datagrams.Dropped - h.start.datagrams.Dropped,
			OutOfOrder: datagrams.OutOfOrder - h.start.datagrams.OutOfOrder,
		},
	}
	if s.Role == Receive || s.Role == Answer {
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
	report.Congestion, _ = unix.GetsockoptString(s.FD, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	// The first third is left to TCP's start.
	samples := slices.Clone(s.history.samples[len(s.history.samples)/3:])
	// MPTCP shows only its first subflow, which says little of the whole.
	if len(samples) < 2 || s.Multipath {
		return
	}

	complete := func(end *diagnose.End, limits kernel.BufferLimits) {
		end.Buffer.Fixed = s.Window > 0
		end.Buffer.Ceiling = limits.Ceiling
		end.Buffer.Cap = limits.Cap
		end.CPU = details.CPU
		end.LinkSpeed = s.LinkSpeed
	}
	if s.Role == Send || s.Role == Ask {
		details.Sender = diagnose.OfSender(samples)
		details.Sender.Congestion = report.Congestion
		complete(&details.Sender.End, send)
	} else {
		details.Receiver = diagnose.OfReceiver(samples)
		complete(&details.Receiver.End, receive)
	}
}
