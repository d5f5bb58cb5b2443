// Package line is a driver's connection to its switch: made when needed, bounded in time and size, and traceable.
package line

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

const (
	// MaxReply is far above the table of any switch.
	MaxReply = 16 << 20
	// The pauses after a refused login make it less likely that a wrong password locks the account.
	firstLoginPause   = 30 * time.Second
	longestLoginPause = 30 * time.Minute
)

// ErrLogin means that the switch did not take the credentials.
var ErrLogin = errors.New("it refused the login")

// Settings say how to reach a switch. One of Address, Socket, Listen and Serial is set.
type Settings struct {
	Address, Socket, Listen, Serial string
	Baud                            int
	User, Password                  string
	// Timeout bounds each exchange.
	Timeout time.Duration
	// Trace, unless nil, is given each line of the conversation.
	Trace func(line string)
	// Dial, unless nil, replaces the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Line is one connection at a time, for one goroutine.
type Line struct {
	Settings
	// Open makes the connection. Greet, unless nil, then has the first exchanges.
	Open  func(context.Context) (io.ReadWriteCloser, error)
	Greet func(context.Context) error
	// Decode, unless nil, turns a binary protocol into lines for the trace.
	Decode func(data string) string

	listener net.Listener
	conn     io.ReadWriteCloser
	source   source
	reader   *bufio.Reader
	greeted  bool

	denial  error
	denials int
	retry   time.Time
}

// New returns a line that has not connected yet.
func New(settings Settings) *Line {
	if settings.Dial == nil {
		settings.Dial = dial
	}
	l := &Line{Settings: settings}
	l.Open = l.open
	return l
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	setLinger(conn, discard)
	return conn, err
}

// What a TCP connection does with data that it has yet to deliver when it is closed. The kernel's default is to go on
// trying, so an order that was given up during an outage would land after it, when another controller may lead.
const discard, deliver = 0, -1

func setLinger(conn any, seconds int) {
	tcp, isTCP := conn.(*net.TCPConn)
	if isTCP {
		_ = tcp.SetLinger(seconds)
	}
}

func (l *Line) open(ctx context.Context) (_ io.ReadWriteCloser, err error) {
	switch {
	case l.Serial != "":
		return kernel.OpenSerial(l.Serial, l.Baud)
	case l.Socket != "":
		return l.Dial(ctx, "unix", l.Socket)
	case l.Listen == "":
		return l.Dial(ctx, "tcp", l.Address)
	case l.listener == nil:
		l.listener, err = net.Listen("tcp", l.Listen)
		if err != nil {
			return nil, err
		}
	}
	listener := l.listener
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	conn, err := listener.Accept()
	setLinger(conn, discard)
	if !stop() {
		l.listener = nil
		if err != nil {
			return nil, fmt.Errorf("it has not called %s within %v", l.Listen, l.Timeout)
		}
	}
	return conn, err
}

// Ready connects and greets, unless that is done.
func (l *Line) Ready(ctx context.Context) error {
	if l.conn != nil {
		return nil
	}
	if time.Now().Before(l.retry) {
		return l.denial
	}
	l.Show("*", "connecting")
	opening, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	conn, err := l.Open(opening)
	if err == nil {
		l.conn = conn
		l.source = source{conn: conn, keep: l.Trace != nil}
		l.reader = bufio.NewReader(&l.source)
		if l.Greet != nil {
			err = l.Greet(ctx)
		}
	}
	l.greeted = err == nil
	if err != nil {
		l.Show("*", err.Error())
		l.Drop()
	} else {
		l.denials = 0
	}
	if errors.Is(err, ErrLogin) {
		l.denials++
		l.denial = err
		l.retry = time.Now().Add(fabric.Backoff(l.denials, firstLoginPause, longestLoginPause))
	}
	return err
}

// Exchange sends a request and has read take the reply. Any error ends the connection, since a late reply
// would be taken for the next request's.
func (l *Line) Exchange(ctx context.Context, request string, read func(*bufio.Reader) error) error {
	err := l.Ready(ctx)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	conn := l.conn
	stop := context.AfterFunc(bounded, func() { _ = conn.Close() })
	l.source.budget = MaxReply
	err = l.Send(request)
	l.source.broken = err != nil
	if err == nil {
		err = read(l.reader)
	}
	l.show("<", string(l.source.heard))
	l.source.heard = nil
	inTime := stop()
	switch {
	case !inTime && ctx.Err() != nil:
		err = ctx.Err()
	case !inTime:
		err = fmt.Errorf("it gave no valid answer within %v", l.Timeout)
	case err != nil && l.source.broken && l.greeted:
		err = driver.ErrStale
	case err != nil && l.source.broken:
		err = errors.New("it hung up at the start")
	}
	if err != nil {
		l.Drop()
	}
	return err
}

// Send writes more while an exchange reads.
func (l *Line) Send(text string) error {
	l.show(">", text)
	_, err := io.WriteString(l.conn, text)
	return err
}

// Drop ends the connection. The next exchange makes another.
func (l *Line) Drop() {
	if l.conn != nil {
		_ = l.conn.Close()
	}
	l.conn = nil
	l.greeted = false
}

// Close says a last word, if there is a connection, without waiting for the reply.
func (l *Line) Close(farewell string) {
	setLinger(l.conn, deliver)
	if l.conn != nil && farewell != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = l.Exchange(ctx, farewell, func(*bufio.Reader) error { return nil })
	}
	l.Drop()
	if l.listener != nil {
		_ = l.listener.Close()
		l.listener = nil
	}
}

// source bounds and records what is read.
type source struct {
	conn         io.Reader
	budget       int
	keep, broken bool
	heard        []byte
}

func (s *source) Read(p []byte) (int, error) {
	if s.budget <= 0 {
		return 0, errors.New("its reply is longer than 16 MiB")
	}
	n, err := s.conn.Read(p)
	s.budget -= n
	s.broken = err != nil
	if s.keep {
		s.heard = append(s.heard, p[:n]...)
	}
	return n, err
}

// ReadLine returns the next line that is not blank, whether lines end in CR, LF or both.
func ReadLine(reader *bufio.Reader) (string, error) {
	var text []byte
	for {
		b, err := reader.ReadByte()
		if err != nil {
			return "", err
		}
		if b != '\r' && b != '\n' {
			text = append(text, b)
			continue
		}
		line := strings.TrimSpace(string(text))
		if line != "" {
			return line, nil
		}
	}
}
