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
	blocks  int
}

func (r response) completed() bool { return r.code == "COMPLD" }

func (r response) errorText() string {
	return r.code + " " + r.remarks + " " + strings.Join(r.rows, " ")
}

func (r response) says(text string) bool {
	return strings.Contains(strings.ToLower(r.errorText()), strings.ToLower(text))
}

// readResponse joins the blocks that have the tag. It is completed only if all of them are.
func readResponse(reader *bufio.Reader, tag string) (response, error) {
	whole := response{tag: tag, code: "COMPLD"}
	for {
		block, more, err := readBlock(telnet{reader})
		if err != nil {
			return response{}, err
		}
		// A command whose tag could not be read is denied under the tag 0.
		if block.tag != tag && (block.tag != "0" || block.code != "DENY") {
			continue
		}
		whole.blocks++
		whole.rows = append(whole.rows, block.rows...)
		whole.remarks += block.remarks
		// RTRV marks a part of a long retrieval, however the block ends.
		if block.code == "RTRV" {
			continue
		}
		if whole.completed() {
			whole.code = block.code
		}
		if !more {
			return whole, nil
		}
	}
}

// readHeader skips echoes, prompts, acknowledgements and reports, none of which has a line that starts with M.
func readHeader(input telnet) (block response, end byte, _ error) {
	for {
		text, end, err := input.until("\n;")
		if err != nil {
			return response{}, 0, err
		}
		header := headerPattern.FindStringSubmatch(strings.TrimLeft(text, "\r"))
		if header != nil {
			return response{tag: header[1], code: header[2]}, end, nil
		}
	}
}

// readBlock reads from a header to the semicolon, or to the lone > that says that another block follows.
func readBlock(input telnet) (block response, more bool, _ error) {
	block, end, err := readHeader(input)
	if err != nil {
		return response{}, false, err
	}
	var remarks strings.Builder
	for end != ';' && !more {
		lineStart := end == '\n'
		var text, inner string
		text, end, err = input.until("\n;>\"*")
		switch {
		case err != nil:
		case end == '"':
			inner, err = input.quoted()
			block.rows = append(block.rows, inner)
		case end == '*' && strings.HasSuffix(text, "/"):
			inner, err = input.comment()
			text = strings.TrimSuffix(text, "/") + inner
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
		}
		if b != command {
			continue
		}
		// An error here shows again at the next read.
		verb, _ := t.ReadByte()
		switch {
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
		stop, err = t.next()
		if err != nil || strings.IndexByte(stops, stop) >= 0 {
			return string(read), stop, err
		}
		read = append(read, stop)
	}
}

func (t telnet) quoted() (string, error) {
	var row strings.Builder
	for {
		text, stop, err := t.until(`"\`)
		row.WriteString(text)
		if err != nil || stop == '"' {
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
		last, closes := strings.CutSuffix(text, "*")
		if closes || err != nil {
			return comment.String() + last, err
		}
		comment.WriteString(text + "/")
	}
}

// fields reads the KEY=value parts of a row.
func fields(row string) map[string]string {
	values := map[string]string{}
	for field := range strings.FieldsFuncSeq(row, func(r rune) bool { return r == ':' || r == ',' }) {
		key, value, found := strings.Cut(field, "=")
		if found {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}
