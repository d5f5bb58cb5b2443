package dropin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stream"
	"lightpath/internal/measure/throughput"
)

// Report follows one test, and prints it as stock iperf3 does.
type Report struct {
	printer
	// host is the server as the user has named it.
	host     string
	document document
	setup    iperf3.Setup
	sockets  []stream.Socket
	// extremes and reordered are each stream's, since the warm-up and since its start.
	extremes  []tcpExtremes
	reordered []int64
	// headed says that the table of intervals has begun.
	headed bool
	err    error
}

// NewReport makes an observer for a client.
func NewReport(style Style, host string) *Report {
	r := &Report{printer: printer{Style: style}, host: host}
	r.document.Start = start{Connected: []connection{}, Version: version, SystemInfo: systemInfo()}
	r.document.Intervals = []interval{}
	r.document.Title = style.title
	return r
}

// Asked implements iperf3.Observer.
func (r *Report) Asked(setup iperf3.Setup) {
	r.setup = setup
	test := setup.Test
	now := time.Now()
	r.document.Title = test.Title
	r.document.ExtraData = test.ExtraData
	if r.server && test.WantsOutput {
		r.kept = &strings.Builder{}
	}

	asked := &request{
		Timestamp: timestamp{now.UTC().Format(http.TimeFormat), now.Unix(), now.UnixMilli()},
		Cookie:    setup.Cookie, Rate: int64(test.Rate), KernelRate: int64(test.KernelRate),
	}
	r.document.Start.request = asked

	r.detail("%s", version)
	r.detail("%s", r.document.Start.SystemInfo)
	if !r.server {
		r.detail("Control connection MSS %d", setup.MSS)
	}

	r.detail("Time: %s", asked.Timestamp.Time)
	if r.server {
		asked.Client = &peer{setup.Peer.Addr().WithZone("").String(), setup.Peer.Port()}
		r.line("Accepted connection from %s, port %d", asked.Client.Host, asked.Client.Port)
	} else {
		asked.Server = &peer{r.host, setup.Peer.Port()}
		r.line("Connecting to host %s, port %d", r.host, asked.Server.Port)
	}
	if test.Reverse && !r.server {
		r.line("Reverse mode, remote host %s is sending", r.host)
	}

	r.detail("      Cookie: %s", setup.Cookie)
	if !test.UDP && test.MSS > 0 {
		asked.MSS = test.MSS
		r.detail("      TCP MSS: %d", test.MSS)
	} else if !test.UDP {
		asked.DefaultMSS = &setup.MSS
		r.detail("      TCP MSS: %d (default)", setup.MSS)
	}
	if test.Rate > 0 {
		r.detail("      Target Bitrate: %d", int64(test.Rate))
	}
}

// Started implements iperf3.Observer.
func (r *Report) Started(sockets []stream.Socket) {
	r.sockets = sockets
	r.extremes = make([]tcpExtremes, len(sockets))
	r.reordered = make([]int64, len(sockets))
	for i, s := range sockets {
		c := connection{socketNumber(i), s.Local.Addr().String(), s.Local.Port(), s.Remote.Addr().String(), s.Remote.Port()}
		r.document.Start.Connected = append(r.document.Start.Connected, c)
		r.line("[%3d] local %s port %d connected to %s port %d",
			c.Socket, c.LocalHost, c.LocalPort, c.RemoteHost, c.RemotePort)
	}
	s := settingsOf(r.setup.Test, r.Every)
	r.document.Start.opening = &opening{r.setup.Test.Window, sockets[0].SendBuffer, sockets[0].ReceiveBuffer, s}
	extent := fmt.Sprintf("%d second test", s.Duration)
	if s.Bytes > 0 {
		extent = fmt.Sprintf("%d bytes to send", s.Bytes)
	} else if s.Blocks > 0 {
		extent = fmt.Sprintf("%d blocks to send", s.Blocks)
	}
	r.detail("Starting Test: protocol: %s, %d streams, %d byte blocks, omitting %d seconds, %s, tos %d",
		s.Protocol, s.Streams, s.Length, s.Omit, extent, s.TOS)
	r.event("start", r.document.Start)
}

// socketNumber is the descriptor that a stream usually has in a stock client. Scripts look for "[  5]".
func socketNumber(index int) int { return 5 + 2*index }

// way is the streams of one direction. If both ends send, those from the client come first.
type way struct {
	first, last int
	sending     bool
	role        string
}

func (r *Report) ways() (ways []way) {
	parallel := r.setup.Test.Parallel
	for first := 0; first < len(r.sockets); first += parallel {
		w := way{first: first, last: first + parallel - 1, sending: r.sockets[first].Role == stream.Send}
		if r.setup.Test.Bidirectional {
			w.role = fmt.Sprintf("[%s-%s]", choose(w.sending, "TX", "RX"), choose(r.server, "S", "C"))
		}
		ways = append(ways, w)
	}
	return ways
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// forClient is what a server has printed so far.
func (r *Report) forClient() iperf3.Output {
	if !r.JSON {
		return iperf3.Output{Text: r.kept.String()}
	}
	text, _ := json.Marshal(r.document)
	return iperf3.Output{JSON: text}
}

// Finish prints the verdict, and reports whether stock iperf3 would exit with 0. An error replaces the test's own.
func (r *Report) Finish(result throughput.Result, err error) (succeeded bool) {
	err = cmp.Or(err, r.err)
	_, interrupted := errors.AsType[interrupt](err)
	v := verdictOf(result, err)
	if err != nil {
		r.document.Error = stockMessage(err, r.server)
	}

	switch {
	case r.JSON:
		r.finishJSON(v)
	case err != nil:
		r.printError("iperf3: %s", r.document.Error)
		if !interrupted && !strings.Contains(r.document.Error, v.Error) && strings.Contains(v.Error, "; ") {
			r.printError("Lightpath: %s.", v.Error)
		}
	case r.server:
		r.line("%s", v.sentence())
	default:
		r.line("")
		r.line("iperf Done.")
		r.line("%s", v.sentence())
	}
	return err == nil || interrupted
}

func (r *Report) finishJSON(v verdict) {
	d := r.document
	// In JSON, only a client's errors have that prefix taken off.
	if !r.server {
		d.Error = strings.TrimPrefix(d.Error, "error - ")
	}
	if d.Error != "" {
		r.event("error", d.Error)
	}
	if d.JSON != nil {
		r.event("server_output_json", d.JSON)
	}
	if d.Text != "" {
		r.event("server_output_text", d.Text)
	}

	last := d.End
	last.Verdict = &v
	r.event("end", last)
	if !r.Stream || r.Whole {
		d.Verdict = &v
		r.encode("\t", d)
	}
}

func verdictOf(result throughput.Result, err error) verdict {
	v := verdict{Limit: cmp.Or(result.Limit, diagnose.Common(nil)), Notes: []string{}, MovedTo: []string{}}
	for _, t := range result.Transfers {
		v.Notes = append(v.Notes, t.Notes...)
		v.MovedTo = append(v.MovedTo, t.MovedTo...)
		v.Shared = v.Shared || t.Shared
		v.Error = cmp.Or(v.Error, t.Error)
	}
	v.Notes = slices.Compact(v.Notes)
	slices.Sort(v.MovedTo)
	v.MovedTo = slices.Compact(v.MovedTo)
	if err != nil {
		v.Error = err.Error()
	}
	return v
}

// Scripts pick the summary's lines by these two words, so the verdict's line must not have them.
var withoutRoles = strings.NewReplacer("sender", "sending end", "receiver", "receiving end")

func (v verdict) sentence() string {
	text := fmt.Sprintf("Lightpath: limit %s: %s.", v.Limit.Cause, v.Limit.Evidence)
	if v.Error != "" {
		text = fmt.Sprintf("Lightpath: %s.", v.Error)
	} else if v.Limit.Remedy != "" {
		text += fmt.Sprintf(" Remedy: %s.", v.Limit.Remedy)
	}
	for _, note := range v.Notes {
		text += fmt.Sprintf(" Note: %s.", note)
	}
	return withoutRoles.Replace(text)
}
