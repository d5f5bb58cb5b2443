package softswitch

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"time"
)

const maxLine = 256

var (
	errLongLine = errors.New("a line may have 256 bytes")
	errLogOut   = errors.New("logged out")
)

// stream is a TCP connection or a serial line.
type stream interface {
	io.ReadWriteCloser
	SetDeadline(time.Time) error
}

// terminal reads lines as people and programs end them, with CR, LF or both.
type terminal struct {
	stream
	input *bufio.Reader
	// echoes is for a serial line, where nothing else shows what is typed.
	echoes  bool
	afterCR bool
}

func newTerminal(line stream, echoes bool) *terminal {
	return &terminal{stream: line, input: bufio.NewReader(line), echoes: echoes}
}

// print ignores errors, which the next read meets too.
func (t *terminal) print(text string) { _, _ = io.WriteString(t.stream, text) }

// ask prints a prompt and reads a line. One that the end of the input cuts short is dropped, since it may mean
// something else.
func (t *terminal) ask(prompt string, secret bool) (string, error) {
	const ctrlC, ctrlD, ctrlU, del = 0x03, 0x04, 0x15, 0x7f
	_, err := io.WriteString(t.stream, prompt)
	if err != nil {
		return "", err
	}
	var typed []byte
	echo := func(text string) {
		if t.echoes && (!secret || text == "\r\n") {
			t.print(text)
		}
	}

	for overflowed := false; ; {
		b, err := t.input.ReadByte()
		endsLastLine := t.afterCR && (b == '\n' || b == 0)
		t.afterCR = b == '\r'
		switch {
		case err != nil:
			return "", err
		case endsLastLine:
		case b == '\r' || b == '\n':
			echo("\r\n")
			if overflowed {
				return "", errLongLine
			}
			return strings.TrimSpace(string(typed)), nil
		case b == ctrlD && len(typed) == 0:
			echo("\r\n")
			return "", errLogOut
		case b == ctrlU || b == ctrlC:
			echo(strings.Repeat("\b \b", len(typed)))
			typed = nil
			overflowed = false
		case b == '\b' || b == del:
			echo(strings.Repeat("\b \b", min(1, len(typed))))
			typed = typed[:max(0, len(typed)-1)]
		case len(typed) == maxLine:
			overflowed = true
		case b == '\t':
			typed = append(typed, b)
			echo(" ")
		case b < ' ':
			typed = append(typed, b)
			echo("?")
		default:
			typed = append(typed, b)
			echo(string([]byte{b}))
		}
	}
}
