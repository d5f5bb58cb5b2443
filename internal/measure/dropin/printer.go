package dropin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/ncruces/go-strftime"
)

// Style is how a report is printed.
type Style struct {
	Out, Errors io.Writer
	// JSON takes the place of text. Stream gives it as events, and Whole as one document too.
	JSON, Stream, Whole bool
	Verbose             bool
	// Unit is that of -f, and Timestamps the format of each line's time.
	Unit       byte
	Timestamps string
	// Every is the length of an interval.
	Every time.Duration

	server      bool
	title, file string
}

// mostKept bounds the text that a server keeps for its client.
const mostKept = 16 << 20

// printer writes each line at once.
type printer struct {
	Style
	// kept, if set, gets a copy of the text.
	kept *strings.Builder
}

func (p *printer) stamp() string { return strftime.Format(p.Timestamps, time.Now()) }

// line prints nothing if the output is JSON.
func (p *printer) line(format string, args ...any) {
	if p.JSON {
		return
	}
	text := p.stamp()
	if p.title != "" {
		text += p.title + ":  "
	}
	text += fmt.Sprintf(format, args...) + "\n"
	_, _ = io.WriteString(p.Out, text)
	if p.kept != nil && p.kept.Len() < mostKept {
		p.kept.WriteString(text)
	}
}

func (p *printer) detail(format string, args ...any) {
	if p.Verbose {
		p.line(format, args...)
	}
}

func (p *printer) printError(format string, args ...any) {
	fmt.Fprintln(p.Errors, p.stamp()+fmt.Sprintf(format, args...))
}

func (p *printer) event(name string, data any) {
	if p.Stream {
		p.encode("", struct {
			Event string `json:"event"`
			Data  any    `json:"data"`
		}{name, data})
	}
}

// encode writes in one call, so that the tests of a server do not mix.
func (p *printer) encode(indent string, value any) {
	_, _ = io.WriteString(p.Out, encoded(indent, value)+"\n")
}

var keyAndSpace = regexp.MustCompile(`(?m)^(\t+"[a-z_0-9]+":) `)

// encoded has a tab after each key, as stock iperf3 does. Some scripts cut its lines there.
func encoded(indent string, value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It holds only text and finite numbers.
	return keyAndSpace.ReplaceAllString(strings.TrimSpace(text.String()), "$1\t")
}

// harmless keeps another host's text from steering the terminal.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// The headings of the tables.
const (
	separator        = "- - - - - - - - - - - - - - - - - - - - - - - - -"
	plainColumns     = ""
	retransmitColumn = "         Retr"
	windowColumns    = "         Retr  Cwnd"
	sentColumn       = "         Total Datagrams"
	lossColumns      = "         Jitter    Lost/Total Datagrams"
)

func (p *printer) heading(bothWays bool, columns string) {
	role := ""
	if bothWays {
		role = "[Role]"
	}
	p.line("[ ID]%s Interval           Transfer     Bitrate%s", role, columns)
}

// row prints some figures. The role is empty unless both ends send.
func (p *printer) row(f figures, role, remark string) {
	id := "SUM"
	if f.Socket != 0 {
		id = fmt.Sprint(f.Socket)
	}
	var columns string
	switch {
	case f.tcpState != nil:
		columns = fmt.Sprintf("  %3d   %s       ", *f.Retransmits, formatAmount(float64(f.tcpState.CongestionWindow), 'A'))
	case f.Retransmits != nil:
		columns = fmt.Sprintf("  %3d%13s", *f.Retransmits, "")
	case f.Lost != nil:
		columns = fmt.Sprintf("  %5.3f ms  %d/%d (%.2g%%)  ", *f.Jitter, *f.Lost, *f.Packets, *f.LostPercent)
	case f.Packets != nil && role != "":
		columns = fmt.Sprintf("%12s%d  ", "", *f.Packets)
	case f.Packets != nil:
		columns = fmt.Sprintf("  %d  ", *f.Packets)
	default:
		columns = strings.Repeat(" ", 18)
	}
	transfer := formatAmount(float64(f.Bytes), 'A')
	rate := formatAmount(f.Rate/8, cmp.Or(p.Unit, 'a'))
	p.line("[%3s]%s %6.2f-%-6.2f sec  %s  %s/sec%s%s", id, role, f.Start, f.End, transfer, rate, columns, remark)
}
