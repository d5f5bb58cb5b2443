package iperf3

import (
	"errors"
	"fmt"

	"lightpath/internal/measure/stream"
)

// Error is a failure for which iperf3 has a number. Stock clients get only the number, and have their own text for it.
type Error struct {
	Number int32
	Text   string
	// Cause is the system's error, if there is one.
	Cause error
}

func (e Error) Error() string { return e.Text }
func (e Error) Unwrap() error { return e.Cause }

func errorf(number int32, format string, args ...any) Error {
	return Error{Number: number, Text: fmt.Sprintf(format, args...)}
}

// iperf3's error numbers.
const (
	ErrorDuration       = 5
	ErrorStreams        = 6
	ErrorLength         = 7
	ErrorWindow         = 8
	ErrorNotImplemented = 13
	ErrorFile           = 14
	ErrorDatagramLength = 20
	ErrorRate           = 27
	ErrorTimeLimit      = 37
	ErrorListen         = 102
	ErrorConnect        = 103
	ErrorClosed         = 109
	ErrorMessage        = 110
	ErrorSilent         = 112
	ErrorParameters     = 114
	ErrorClientQuit     = 119
	ErrorServerQuit     = 120
	ErrorBusy           = 121
	ErrorSetBuffer      = 124
	ErrorAffinity       = 132
	ErrorCongestion     = 134
	ErrorSmallBuffer    = 141
	ErrorNotAllowed     = 142
	ErrorNoData         = 144
	ErrorExpired        = 160
	ErrorStream         = 200
	ErrorStreamConnect  = 203
)

var (
	// ErrBusy is the answer of a server that has no room for another client.
	ErrBusy error = errorf(ErrorBusy, "the server is busy with another test; try again later")

	errMalformed  error = errorf(ErrorMessage, "a message does not follow iperf3's protocol")
	errClosed     error = errorf(ErrorClosed, "the other end closed the connection")
	errSilent     error = errorf(ErrorSilent, "the other end does not answer")
	errClientQuit error = errorf(ErrorClientQuit, "the client gave up")
	errServerQuit error = errorf(ErrorServerQuit, "the server was stopped")
)

// NumberOf is the number that comes nearest to an error.
func NumberOf(err error) int32 {
	numbered, _ := errors.AsType[Error](err)
	switch {
	case numbered.Number != 0:
		return numbered.Number
	case errors.Is(err, stream.ErrStalled):
		return ErrorNoData
	case errors.Is(err, stream.ErrNoCore):
		return ErrorAffinity
	case errors.Is(err, stream.ErrCongestion):
		return ErrorCongestion
	}
	return ErrorStream
}

// stockRefusal words the number that a stock server has sent.
func stockRefusal(number int32) Error {
	text, known := map[int32]string{
		ErrorDuration:       "the test is too long; lower --time",
		ErrorTimeLimit:      "the test is too long; lower --time",
		ErrorExpired:        "the test took longer than it said; check the path for loss",
		ErrorStreams:        "there are too many streams; lower --parallel",
		ErrorLength:         "the writes are too large; lower --length",
		ErrorDatagramLength: "the datagrams have a bad size; change --length",
		ErrorNotImplemented: "it lacks a feature that the test needs; leave some flags out",
		ErrorRate:           "the rate is above its limit; lower --bitrate",
		ErrorWindow:         "the window is too large; lower --window",
		ErrorSetBuffer:      "it cannot set its buffers; lower --window",
		ErrorSmallBuffer: "it cannot have buffers that large; " +
			"lower --window, or raise net.core.rmem_max and wmem_max there",
		ErrorCongestion: "it lacks that congestion control; choose another",
		ErrorNotAllowed: "this client is not allowed, or needs a login; ask the server's owner",
		ErrorNoData:     "no data reached it; check the firewalls between",
	}[number]
	if !known {
		return errorf(number, "iperf3's error %d; look at the server's log", number)
	}
	return Error{Number: number, Text: text}
}
