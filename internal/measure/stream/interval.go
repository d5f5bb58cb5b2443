package stream

import (
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/diagnose"
)

// Interval is what this end saw in one part of a test. Times count from the end of the warm-up.
type Interval struct {
	From, To time.Duration
	// WarmUp says that it does not count. Cut says that the end of the warm-up or of the test closed it.
	WarmUp, Cut bool
	// Sent is what the peer has acknowledged, or for UDP what was offered.
	Sent, Received, Retransmits int64
	// Streams is in the order of the sockets.
	Streams []Progress
}

// Progress is one stream's part in an interval.
type Progress struct {
	// Bytes were written or read.
	Bytes, Retransmits int64
	// Packets and Lost count datagrams.
	Packets, Lost int64
	// Jitter and TCP are as at the interval's end.
	Jitter time.Duration
	TCP    unix.TCPInfo
}

// counts are a stream's counters at one moment.
type counts struct {
	diagnose.Sample
	bytes     int64
	datagrams Datagrams
}

func (g *Group) count() []counts {
	all := make([]counts, len(g.streams))
	for i, s := range g.streams {
		s.mu.Lock()
		all[i] = counts{look(s.FD), s.bytes.Load(), s.datagrams}
		s.mu.Unlock()
		if s.Role == Receive {
			all[i].datagrams.Dropped = int64(all[i].Memory[unix.SK_MEMINFO_DROPS])
		}
	}
	return all
}

// between leaves the interval's times to the caller.
func (g *Group) between(earlier, later []counts) (interval Interval) {
	for i, s := range g.streams {
		from := earlier[i]
		to := later[i]
		progress := Progress{
			Bytes:       to.bytes - from.bytes,
			Retransmits: int64(to.Total_retrans - from.Total_retrans),
			Packets:     to.datagrams.Packets - from.datagrams.Packets,
			Lost:        max(0, to.datagrams.Lost-from.datagrams.Lost),
			Jitter:      to.datagrams.Jitter,
			TCP:         to.TCPInfo,
		}
		interval.Streams = append(interval.Streams, progress)
		switch {
		case s.Role == Receive:
			interval.Received += progress.Bytes
		case s.Role == Send && !s.UDP && !s.Multipath:
			interval.Sent += int64(to.Arrived()) - int64(from.Arrived())
			interval.Retransmits += progress.Retransmits
		default:
			interval.Sent += progress.Bytes
		}
	}
	interval.Sent = max(0, interval.Sent)
	return interval
}
