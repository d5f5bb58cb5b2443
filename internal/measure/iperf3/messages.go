package iperf3

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

// flag is on if its key is there at all, whatever the value. numberFlag is the same, but is written as 1.
type (
	flag       bool
	numberFlag bool
)

func (f *flag) UnmarshalJSON([]byte) error       { *f = true; return nil }
func (f *numberFlag) UnmarshalJSON([]byte) error { *f = true; return nil }
func (numberFlag) MarshalJSON() ([]byte, error)  { return []byte("1"), nil }

// number reads whole numbers as any iperf3 writes them: with exponents, as null, and -1 as 2^64-1.
type number int64

func (n *number) UnmarshalJSON(text []byte) error {
	var value float64
	err := json.Unmarshal(text, &value)
	if *n = -1; math.Abs(value) < math.MaxInt64 {
		*n = number(value)
	}
	return err
}

type parameters struct {
	TCP           flag    `json:"tcp,omitempty"`
	UDP           flag    `json:"udp,omitempty"`
	SCTP          flag    `json:"sctp,omitempty"`
	Omit          number  `json:"omit"`
	Time          *number `json:"time"`
	Bytes         number  `json:"num"`
	Blocks        number  `json:"blockcount"`
	Parallel      number  `json:"parallel"`
	Reverse       flag    `json:"reverse,omitempty"`
	Bidirectional flag    `json:"bidirectional,omitempty"`
	Length        number  `json:"len"`
	Window        number  `json:"window,omitempty"`
	MSS           number  `json:"MSS,omitempty"`
	NoDelay       flag    `json:"nodelay,omitempty"`
	Rate          number  `json:"bandwidth,omitempty"`
	Burst         number  `json:"burst,omitempty"`
	KernelRate    number  `json:"fqrate,omitempty"`
	PacingTimer   number  `json:"pacing_timer,omitempty"`
	TOS           number  `json:"TOS,omitempty"`
	Congestion    string  `json:"congestion,omitempty"`
	CPU           *int    `json:"server_affinity,omitempty"`

	WantsOutput      numberFlag `json:"get_server_output,omitempty"`
	WideCounters     numberFlag `json:"udp_counters_64bit,omitempty"`
	RepeatingPayload numberFlag `json:"repeating_payload,omitempty"`
	DontFragment     numberFlag `json:"dont_fragment,omitempty"`
	ZeroCopy         numberFlag `json:"zerocopy,omitempty"`
	SkipCopy         numberFlag `json:"skip_rx_copy,omitempty"`

	Lightpath *extras `json:"lightpath,omitempty"`
}

// extras mark a client as Lightpath's. A stock server ignores them.
type extras struct {
	Version int `json:"version"`
	// Response, if above zero, makes each block a request that gets a response of this size.
	Response number `json:"response_bytes,omitempty"`
}

// noticeMessage says that a server is Lightpath's, and what it does about a test.
type noticeMessage struct {
	Version int         `json:"version"`
	HeldTo  fabric.Rate `json:"held_to_bps,omitempty"`
	Refusal string      `json:"refusal,omitempty"`
}

const extrasVersion = 1

// The limits of the protocol.
const (
	MaxStreams  = 128
	MaxLength   = 1 << 20
	MaxDatagram = 65507
	MaxWindow   = 512 << 20
	MaxBurst    = 1000
	MaxOmit     = 10 * time.Minute
	MaxDuration = 24 * time.Hour
	// DefaultLength is that of TCP's writes.
	DefaultLength = 128 << 10
)

// Test is what a client asks for.
type Test struct {
	stream.Options
	Parallel               int
	Reverse, Bidirectional bool
	// Omit is in whole seconds. Duration and Bytes are limits, of which zero is none.
	Omit, Duration time.Duration
	Bytes          int64
	ServerCPU      *int
}

func (t Test) parameters() parameters {
	return parameters{
		TCP: flag(!t.UDP), UDP: flag(t.UDP), Omit: number(t.Omit / time.Second), Time: new(number(math.Ceil(t.Duration.Seconds()))),
		Bytes: number(t.Bytes), Parallel: number(t.Parallel), Reverse: flag(t.Reverse), Bidirectional: flag(t.Bidirectional),
		Length: number(t.Length), Window: number(t.Window), MSS: number(t.MSS), NoDelay: flag(t.NoDelay),
		Rate: number(t.Rate), Burst: number(t.Burst), KernelRate: number(t.KernelRate), PacingTimer: 1000,
		TOS: number(t.TOS), Congestion: t.Congestion, CPU: t.ServerCPU,
		WideCounters: numberFlag(t.WideCounters), DontFragment: numberFlag(t.DontFragment), ZeroCopy: numberFlag(t.ZeroCopy),
		Lightpath: &extras{extrasVersion, number(t.Response)},
	}
}

// test checks a client's parameters against the limits of the protocol.
func (p parameters) test() (Test, error) {
	seconds, response := number(10), number(0)
	if p.Time != nil {
		seconds = *p.Time
	} else if p.Bytes > 0 || p.Blocks > 0 {
		seconds = 0
	}
	if p.Lightpath != nil {
		response = p.Lightpath.Response
	}
	shortest, longest, lengthError, length := number(1), number(MaxLength), int32(errorLength), cmp.Or(p.Length, DefaultLength)
	if p.UDP {
		shortest, longest, lengthError, length = stream.MinDatagram, MaxDatagram, errorDatagramLength, cmp.Or(p.Length, 1460)
	}
	for _, field := range []struct {
		name               string
		value, least, most number
		errorNumber        int32
	}{
		{"time", seconds, 0, number(MaxDuration / time.Second), errorDuration}, {"omit", p.Omit, 0, number(MaxOmit / time.Second), errorDuration},
		{"parallel", p.Parallel, 0, MaxStreams, errorStreams}, {"len", length, shortest, longest, lengthError},
		{"window", p.Window, 0, MaxWindow, errorWindow}, {"response_bytes", response, 0, MaxLength, errorLength},
		{"bandwidth", p.Rate, 0, 1e15, errorRate}, {"fqrate", p.KernelRate, 0, 1e15, errorRate},
		{"burst", p.Burst, 0, MaxBurst, errorParameters}, {"TOS", p.TOS, 0, 255, errorParameters},
	} {
		if field.value < field.least || field.value > field.most {
			return Test{}, refusal{field.errorNumber, fmt.Sprintf("%s is %d; give %d to %d", field.name, field.value, field.least, field.most)}
		}
	}
	if bool(p.SCTP || (p.Reverse && p.Bidirectional)) || (response > 0 && bool(p.UDP || p.Reverse || p.Bidirectional)) {
		return Test{}, refusal{errorNotImplemented, "there is no such kind of test; use TCP or UDP, and one of reverse and bidirectional"}
	}
	// The client's SYN has set the MSS for both ends.
	return Test{
		Parallel: int(max(1, p.Parallel)), Reverse: bool(p.Reverse), Bidirectional: bool(p.Bidirectional),
		Omit: time.Duration(p.Omit) * time.Second, Duration: time.Duration(seconds) * time.Second,
		Options: stream.Options{
			UDP: bool(p.UDP), Length: int(length), Response: int(response), Window: int(p.Window), TOS: int(p.TOS), Congestion: p.Congestion,
			Rate: fabric.Rate(p.Rate), KernelRate: fabric.Rate(p.KernelRate), Burst: int(p.Burst), CPU: p.CPU, NoDelay: bool(p.NoDelay),
			ZeroCopy: bool(p.ZeroCopy), SkipCopy: bool(p.SkipCopy), WideCounters: bool(p.WideCounters),
			DontFragment: bool(p.DontFragment), RepeatingPayload: bool(p.RepeatingPayload),
		},
	}, nil
}

// clientRoles lists the streams in the order in which they are opened.
func (t Test) clientRoles() (roles []stream.Role) {
	for i := range 2 * t.Parallel {
		switch first := i < t.Parallel; {
		case first && t.Response > 0:
			roles = append(roles, stream.Ask)
		case first && !t.Reverse:
			roles = append(roles, stream.Send)
		case first || t.Bidirectional:
			roles = append(roles, stream.Receive)
		}
	}
	return roles
}

var opposite = map[stream.Role]stream.Role{stream.Send: stream.Receive, stream.Receive: stream.Send, stream.Ask: stream.Answer}

// streamID numbers streams as iperf3 does: 1, 3, 4, 5 and so on.
func streamID(index int) number { return number(index + 1 + min(index, 1)) }

type results struct {
	CPU            float64        `json:"cpu_util_total"`
	UserCPU        float64        `json:"cpu_util_user"`
	SystemCPU      float64        `json:"cpu_util_system"`
	HasRetransmits number         `json:"sender_has_retransmits"`
	Congestion     string         `json:"congestion_used,omitempty"`
	Output         string         `json:"server_output_text,omitempty"`
	Streams        []streamResult `json:"streams"`
}

type streamResult struct {
	ID             number          `json:"id"`
	Bytes          *number         `json:"bytes"`
	Retransmits    number          `json:"retransmits"`
	Jitter         float64         `json:"jitter"`
	Lost           number          `json:"errors"`
	OmittedLost    number          `json:"omitted_errors"`
	Packets        number          `json:"packets"`
	OmittedPackets number          `json:"omitted_packets"`
	Start          float64         `json:"start_time"`
	End            float64         `json:"end_time"`
	Details        *stream.Details `json:"lightpath,omitempty"`
}

// usage is this process's CPU time up to some moment.
type usage struct {
	at time.Time
	unix.Rusage
}

func usageNow() usage {
	now := usage{at: time.Now()}
	_ = unix.Getrusage(unix.RUSAGE_SELF, &now.Rusage)
	return now
}

func newResults(t Test, reports []stream.Report, since usage, withDetails bool) results {
	now := usageNow()
	percent := func(from, to unix.Timeval) float64 {
		return 100 * float64(to.Nano()-from.Nano()) / float64(now.at.Sub(since.at))
	}
	r := results{UserCPU: percent(since.Utime, now.Utime), SystemCPU: percent(since.Stime, now.Stime), HasRetransmits: -1}
	r.CPU = r.UserCPU + r.SystemCPU
	for i, report := range reports {
		entry := streamResult{
			ID: streamID(i), Bytes: new(number(report.Bytes)), Retransmits: -1, Jitter: report.Datagrams.Jitter.Seconds(), End: report.Seconds,
			Lost: number(report.Datagrams.Lost), Packets: number(report.Datagrams.Packets),
			OmittedLost: number(report.Omitted.Lost), OmittedPackets: number(report.Omitted.Packets),
		}
		if report.Role == stream.Send && t.UDP {
			r.HasRetransmits = 0
		} else if report.Role == stream.Send {
			r.HasRetransmits, entry.Retransmits = 1, number(report.Retransmits)
		}
		if withDetails {
			entry.Details = report.Details
		}
		r.Congestion, r.Streams = report.Congestion, append(r.Streams, entry)
	}
	return r
}

// reports pairs the other end's results with ours. It refuses those that cannot be true.
func (r results) reports(ours []stream.Report) ([]stream.Report, error) {
	const most = 1 << 53
	byID := map[number]streamResult{}
	for _, entry := range r.Streams {
		byID[entry.ID] = entry
	}
	var theirs []stream.Report
	for i, our := range ours {
		entry := byID[streamID(i)]
		seconds := cmp.Or(entry.End-entry.Start, our.Seconds) // Before 3.2 there are no times.
		if entry.Bytes == nil || min(*entry.Bytes, entry.Lost, entry.Packets) < 0 || max(*entry.Bytes, entry.Lost, entry.Packets) > most ||
			!(seconds > 0 && seconds < 2*MaxDuration.Seconds()) {
			return nil, fmt.Errorf("%w: the results of stream %d are missing or impossible", errMalformed, streamID(i))
		}
		theirs = append(theirs, stream.Report{
			Role: opposite[our.Role], Seconds: seconds, Bytes: int64(*entry.Bytes), Retransmits: int64(entry.Retransmits),
			Congestion: printable(r.Congestion), Details: entry.Details,
			Datagrams: stream.Datagrams{Packets: int64(entry.Packets), Lost: int64(entry.Lost), Jitter: fabric.Seconds(entry.Jitter)},
			Omitted:   stream.Datagrams{Packets: max(0, int64(entry.OmittedPackets)), Lost: max(0, int64(entry.OmittedLost))},
		})
		if entry.Details != nil && entry.Details.Sender != nil {
			entry.Details.Sender.Congestion = printable(entry.Details.Sender.Congestion)
		}
	}
	return theirs, nil
}

// printable makes a stranger's text safe for a terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%+.300q", text)
	return quoted[1 : len(quoted)-1]
}
