package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Heartbeat is the longest that either side stays silent.
	Heartbeat = time.Second
	// ioTimeout is how long a handshake, a read or a write may take.
	ioTimeout  = 5 * time.Second
	maxMessage = 1 << 20
)

// ErrNoSharedVersion means that the two sides are too many releases apart.
var ErrNoSharedVersion = errors.New("no protocol version in common")

// Conn is an authenticated connection between an agent and the controller.
type Conn struct {
	// Peer is the other side's hello.
	Peer Hello

	raw    net.Conn
	secure net.Conn
	lines  *bufio.Scanner
}

// Dial connects an agent to a controller.
func Dial(ctx context.Context, address string, keys *Keys, hello Hello) (*Conn, error) {
	config, err := tlsConfig(keys.agent, keys.controller)
	if err != nil {
		return nil, err
	}
	raw, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return open(ctx, raw, tls.Client(raw, config), hello)
}

// Accept authenticates a connection that the controller took. It closes raw if that fails.
func Accept(ctx context.Context, raw net.Conn, keys *Keys, hello Hello) (*Conn, error) {
	config, err := tlsConfig(keys.controller, keys.agent)
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn, err := open(ctx, raw, tls.Server(raw, config), hello)
	if err == nil && conn.Peer.Name == "" {
		return nil, errors.Join(ErrMalformed, raw.Close())
	}
	return conn, err
}

func newConn(raw, secure net.Conn) *Conn {
	lines := bufio.NewScanner(secure)
	lines.Buffer(nil, maxMessage)
	return &Conn{raw: raw, secure: secure, lines: lines}
}

func open(ctx context.Context, raw, secure net.Conn, hello Hello) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	conn := newConn(raw, secure)
	defer context.AfterFunc(ctx, conn.Close)()

	sendErr := conn.send(Message{Hello: &hello})
	first, err := conn.receive()
	switch {
	case rejectedOurKey(sendErr) || rejectedOurKey(err):
		err = ErrWrongKey
	case sendErr != nil || err != nil:
		err = cmp.Or(ctx.Err(), sendErr, err)
	case first.Hello == nil:
		err = ErrMalformed
	default:
		conn.Peer = *first.Hello
		_, shared := hello.Versions.Shared(conn.Peer.Versions)
		if shared {
			return conn, nil
		}
		err = ErrNoSharedVersion
	}
	conn.Close()
	return nil, err
}

// rejectedOurKey recognises the other side's alert, for which crypto/tls exports no type.
func rejectedOurKey(err error) bool {
	remote, ok := errors.AsType[*net.OpError](err)
	return ok && remote.Op == "remote error" && remote.Err.Error() == "tls: bad certificate"
}

// Exchange sends what arrives on outbox, and heartbeats, and hands each received message to deliver.
// It returns, with the connection closed, when that fails or the context ends.
func (c *Conn) Exchange(ctx context.Context, outbox <-chan Message, deliver func(Message)) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, c.Close)
	group.Go(func() error {
		for {
			message, err := c.receive()
			if err != nil {
				return err
			}
			deliver(message)
		}
	})
	group.Go(func() error {
		for silence := time.NewTimer(Heartbeat); ; silence.Reset(Heartbeat) {
			var message Message
			select {
			case message = <-outbox:
			case <-silence.C:
			case <-ctx.Done():
				return ctx.Err()
			}
			err := c.send(message)
			if err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// Close ends the connection at once.
func (c *Conn) Close() { _ = c.raw.Close() }

func (c *Conn) send(message Message) error {
	err := c.secure.SetWriteDeadline(time.Now().Add(ioTimeout))
	if err != nil {
		return err
	}
	return json.NewEncoder(c.secure).Encode(message)
}

func (c *Conn) receive() (Message, error) {
	err := c.secure.SetReadDeadline(time.Now().Add(ioTimeout))
	if err != nil {
		return Message{}, err
	}
	if !c.lines.Scan() {
		return Message{}, cmp.Or(c.lines.Err(), io.EOF)
	}
	return decodeMessage(c.lines.Bytes())
}

func decodeMessage(line []byte) (Message, error) {
	var message Message
	err := json.Unmarshal(line, &message)
	if err != nil {
		return Message{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if !message.valid() {
		return Message{}, ErrMalformed
	}
	return message, nil
}
