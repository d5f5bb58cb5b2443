package iperf3

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

// streamID numbers streams as iperf3 does: 1, 3, 4, 5 and so on.
func streamID(index int) number { return number(index + 1 + min(index, 1)) }

type results struct {
	CPU            float64        `json:"cpu_util_total"`
	UserCPU        float64        `json:"cpu_util_user"`
	SystemCPU      float64        `json:"cpu_util_system"`
	HasRetransmits number         `json:"sender_has_retransmits"`
	Congestion     string         `json:"congestion_used,omitempty"`
	Streams        []streamResult `json:"streams"`
	// Others counts the tests that one of our servers ran at the same time.
	Others int `json:"lightpath_other_tests,omitempty"`
	Output
}

// Output is what a server printed about a test, in one of two forms.
type Output struct {
	Text string          `json:"server_output_text,omitempty"`
	JSON json.RawMessage `json:"server_output_json,omitempty"`
}

// CPU is the share of a core that a process used, in percent.
type CPU struct{ Total, User, System float64 }

func (r results) cpu() CPU { return CPU{r.CPU, r.UserCPU, r.SystemCPU} }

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

// since is what has been used from then until now.
func (then usage) since() CPU {
	now := usageNow()
	percent := func(from, to unix.Timeval) float64 {
		return 100 * float64(to.Nano()-from.Nano()) / float64(now.at.Sub(then.at))
	}
	user := percent(then.Utime, now.Utime)
	system := percent(then.Stime, now.Stime)
	return CPU{user + system, user, system}
}

func newResults(t Test, reports []stream.Report, cpu CPU, withDetails bool) results {
	r := results{CPU: cpu.Total, UserCPU: cpu.User, SystemCPU: cpu.System, HasRetransmits: -1}
	for i, report := range reports {
		entry := streamResult{
			ID:          streamID(i),
			Bytes:       new(number(report.Bytes)),
			Retransmits: -1,
			Jitter:      report.Datagrams.Jitter.Seconds(),
			End:         report.Seconds,
			Lost:        number(report.Datagrams.Lost), Packets: number(report.Datagrams.Packets),
			OmittedLost: number(report.Omitted.Lost), OmittedPackets: number(report.Omitted.Packets),
		}
		if report.Role == stream.Send && t.UDP {
			r.HasRetransmits = 0
		} else if report.Role == stream.Send {
			r.HasRetransmits = 1
			entry.Retransmits = number(report.Retransmits)
		}
		if withDetails {
			entry.Details = report.Details
		}
		r.Congestion = report.Congestion
		r.Streams = append(r.Streams, entry)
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
		if entry.Bytes == nil || min(*entry.Bytes, entry.Lost, entry.Packets) < 0 ||
			max(*entry.Bytes, entry.Lost, entry.Packets) > most ||
			!(seconds > 0 && seconds < 2*MaxDuration.Seconds()) {
			return nil, fmt.Errorf("%w: the results of stream %d are missing or impossible", errMalformed, streamID(i))
		}
		theirs = append(theirs, stream.Report{
			Role: opposite[our.Role], Seconds: seconds, Bytes: int64(*entry.Bytes), Retransmits: int64(entry.Retransmits),
			Congestion: printable(r.Congestion), Details: entry.Details,
			Datagrams: stream.Datagrams{
				Packets: int64(entry.Packets), Lost: int64(entry.Lost), Jitter: fabric.Seconds(entry.Jitter),
			},
			Omitted: stream.Datagrams{Packets: max(0, int64(entry.OmittedPackets)), Lost: max(0, int64(entry.OmittedLost))},
		})
		if entry.Details != nil && entry.Details.Sender != nil {
			entry.Details.Sender.Congestion = printable(entry.Details.Sender.Congestion)
		}
	}
	return theirs, nil
}

// printable makes the other end's text safe for a terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%+.300q", text)
	return quoted[1 : len(quoted)-1]
}
