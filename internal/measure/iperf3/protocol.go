// Package iperf3 speaks iperf3's protocol, as client and as server. docs/internals/protocol.md has our additions.
package iperf3

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/stream"
)

// DefaultPort is that of both the control connection and the streams.
const DefaultPort = 5201

// state is one byte on the control connection.
type state int8

const (
	testStart       state = 1
	testRunning     state = 2
	testEnd         state = 4
	paramExchange   state = 9
	createStreams   state = 10
	serverTerminate state = 11
	clientTerminate state = 12
	exchangeResults state = 13
	displayResults  state = 14
	done            state = 16
	accessDenied    state = -1
	serverError     state = -2
	// notice is followed by a message. Only clients that said they are Lightpath's get it.
	notice state = 'L'
)

const (
	cookieSize    = 37
	maxParameters = 8 << 10
	maxResults    = 4 << 20
	// maxOutput is for results that hold all that the server printed.
	maxOutput = 64 << 20
)

// The first datagram of a UDP stream, and its answer.
var hello, helloReply = []byte("9876"), []byte("6789")

func isHelloReply(data []byte) bool {
	switch string(data) {
	case string(helloReply), string(hello), "\xb1\x68\xde\x3a", "\x3a\xde\x68\xb1": // Either byte order, and before 3.12.
		return true
	}
	return false
}

func newCookie() []byte {
	return append([]byte(strings.ToLower(rand.Text() + rand.Text())[:cookieSize-1]), 0)
}

func cookieText(cookie []byte) string {
	text, _, _ := bytes.Cut(cookie, []byte{0})
	return string(text)
}

// control is a test's control connection. Each step on it may take stream.StallTimeout.
type control struct{ net.Conn }

func (c control) write(data []byte) error {
	_ = c.SetWriteDeadline(time.Now().Add(stream.StallTimeout))
	_, err := c.Write(data)
	return plain(err)
}

func (c control) read(data []byte) error {
	_ = c.SetReadDeadline(time.Now().Add(stream.StallTimeout))
	_, err := io.ReadFull(c, data)
	return plain(err)
}

func plain(err error) error {
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		return errClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	}
	return err
}

func (c control) say(s state) error { return c.write([]byte{byte(s)}) }

func (c control) hear() (state, error) {
	var s [1]byte
	err := c.read(s[:])
	return state(s[0]), err
}

// await is hear without a deadline, for the time in which the test runs.
func (c control) await() (state, error) {
	var s [1]byte
	_, err := io.ReadFull(c, s[:])
	return state(s[0]), plain(err)
}

func (c control) send(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
}

func (c control) receive(message any, limit uint32) error {
	var header [4]byte
	err := c.read(header[:])
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", errMalformed, size, limit)
	}
	text := make([]byte, size)
	err = c.read(text)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, message)
	if err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// keepAlive makes the kernel ask for a sign of life each second, and never give up by itself:
// a test that overloads the path loses these packets too.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 127}

// inspect passes on the connection's socket, unless that is closed.
func (c control) inspect(look func(fd int)) {
	raw, err := c.Conn.(syscall.Conn).SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { look(int(fd)) })
	}
}

func (c control) info() (info unix.TCPInfo) {
	c.inspect(func(fd int) {
		got, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			info = *got
		}
	})
	return info
}

// hasNews reports whether the other end has said something that has not been read.
func (c control) hasNews() bool {
	unread := 0
	c.inspect(func(fd int) { unread, _ = unix.IoctlGetInt(fd, unix.SIOCINQ) })
	return unread > 0
}

func (c control) roundTrip() time.Duration { return time.Duration(c.info().Min_rtt) * time.Microsecond }

func (c control) silence() time.Duration {
	return time.Duration(c.info().Last_ack_recv) * time.Millisecond
}
