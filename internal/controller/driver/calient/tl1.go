package calient

import (
	"bufio"
	"regexp"
	"strings"
)

var headerPattern = regexp.MustCompile(`^M\s+(\S+)\s+([A-Z]+)\s*$`)

// response is TL1's answer to a command.
type response struct {
	tag, code string
	// rows are the quoted lines, and remarks all else.
	rows    []string
	remarks string
}

func (r response) completed() bool { return r.code == "COMPLD" }

func (r response) complaint() string {
	return r.code + " " + r.remarks + " " + strings.Join(r.rows, " ")
}

func (r response) says(text string) bool {
	return strings.Contains(strings.ToLower(r.complaint()), strings.ToLower(text))
}

// readResponse returns the response that has the tag. Echoes, prompts, acknowledgements and reports have no header line that starts with M.
func readResponse(reader *bufio.Reader, tag string) (response, error) {
	var whole response
	for {
		block, more, err := readBlock(telnet{reader})
		if err != nil {
			return response{}, err
		}
		// A command whose tag could not be read is denied under the tag 0.
		if block.tag != tag && (block.tag != "0" || block.completed()) {
			continue
		}
		block.rows, block.remarks = append(whole.rows, block.rows...), whole.remarks+block.remarks
		if whole = block; !more {
			return whole, nil
		}
	}
}

// readBlock reads from a header to the semicolon, or to the lone > that says that another block follows.
func readBlock(input telnet) (block response, more bool, _ error) {
	var header []string
	var end byte
	for header == nil {
		text, stop, err := input.until("\n;")
		if err != nil {
			return response{}, false, err
		}
		header, end = headerPattern.FindStringSubmatch(strings.TrimLeft(text, "\r")), stop
	}
	block.tag, block.code = header[1], header[2]
	var remarks strings.Builder
	for end != ';' && !more {
		lineStart := end == '\n'
		text, stop, err := input.until("\n;>\"*")
		if end = stop; err == nil && end == '"' {
			var row string
			row, err = input.quoted()
			block.rows = append(block.rows, row)
		} else if before, opens := strings.CutSuffix(text, "/"); opens && end == '*' {
			text, err = input.comment()
			text = before + text
		}
		if err != nil {
			return response{}, false, err
		}
		more = end == '>' && lineStart && strings.TrimSpace(text) == ""
		remarks.WriteString(text + " ")
	}
	block.remarks = remarks.String()
	return block, more, nil
}

// telnet reads text, and drops the negotiations of a server that takes us for a terminal.
type telnet struct{ *bufio.Reader }

func (t telnet) next() (byte, error) {
	const command, firstWithOption, begin, end = 255, 251, 250, 240
	for inside := false; ; {
		b, err := t.ReadByte()
		if err != nil || (b != command && b != 0 && !inside) {
			return b, err
		} else if b != command {
			continue
		}
		// An error here shows again at the next read.
		switch verb, _ := t.ReadByte(); {
		case verb == begin || verb == end:
			inside = verb == begin
		case verb >= firstWithOption && verb != command:
			_, _ = t.ReadByte()
		}
	}
}

func (t telnet) until(stops string) (text string, stop byte, err error) {
	var read []byte
	for {
		if stop, err = t.next(); err != nil || strings.IndexByte(stops, stop) >= 0 {
			return string(read), stop, err
		}
		read = append(read, stop)
	}
}

func (t telnet) quoted() (string, error) {
	var row strings.Builder
	for {
		text, stop, err := t.until(`"\`)
		if row.WriteString(text); err != nil || stop == '"' {
			return row.String(), err
		}
		escaped, _ := t.next()
		row.WriteByte(escaped)
	}
}

func (t telnet) comment() (string, error) {
	var comment strings.Builder
	for {
		text, _, err := t.until("/")
		if last, closes := strings.CutSuffix(text, "*"); closes || err != nil {
			return comment.String() + last, err
		}
		comment.WriteString(text + "/")
	}
}

// fields reads the KEY=value parts of a row.
func fields(row string) map[string]string {
	values := map[string]string{}
	for field := range strings.FieldsFuncSeq(row, func(r rune) bool { return r == ':' || r == ',' }) {
		if key, value, found := strings.Cut(field, "="); found {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}
