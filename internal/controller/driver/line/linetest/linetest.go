// Package linetest plays a switch's words to a driver under test.
package linetest

import (
	"context"
	"io"
	"net"
	"strings"
	"testing/iotest"
	"time"

	"lightpath/internal/controller/driver/line"
)

// Saying reaches a switch that says the same whatever it is told, a byte at a time, and then hangs up.
func Saying(text string) line.Settings {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return recording{text: iotest.OneByteReader(strings.NewReader(text))}, nil
	}
	return line.Settings{User: "admin", Timeout: time.Minute, Dial: dial}
}

type recording struct {
	net.Conn
	text io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.text.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
func (recording) Close() error                 { return nil }
