package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"lightpath/internal/lab"
)

// objectTime bounds the transfer of one object.
const objectTime = time.Minute

// Objects is a service that sends equal objects from one node to another, each over a connection of its own.
type Objects struct {
	From, To string
	// Upload makes the sender the client. Otherwise it is the server.
	Upload bool
	// Port is the server's, if it matters.
	Port uint16
	Size int
}

// Store is a running server of objects, and its client.
type Store struct {
	Objects
	lab      *lab.Lab
	client   string
	listener net.Listener
	object   []byte
	serving  sync.WaitGroup
}

// Serve starts the server. It takes one connection at a time, until Close.
func (o Objects) Serve(l *lab.Lab) (*Store, error) {
	s := &Store{Objects: o, lab: l, client: o.To, object: randomBytes(o.Size)}
	server := o.From
	if o.Upload {
		s.client = o.From
		server = o.To
	}
	err := l.Do(server, func() (err error) {
		s.listener, err = net.Listen("tcp", netip.AddrPortFrom(l.Addr(server), o.Port).String())
		return err
	})
	if err != nil {
		return nil, err
	}
	s.serving.Go(s.serve)
	return s, nil
}

// Addr is the server's.
func (s *Store) Addr() string { return s.listener.Addr().String() }

// Close ends the server.
func (s *Store) Close() {
	_ = s.listener.Close()
	s.serving.Wait()
}

func (s *Store) serve() {
	buffer := make([]byte, 256<<10)
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		_ = s.exchange(conn, !s.Upload, buffer) // The client notices any failure.
	}
}

// Transfer moves some objects, one after the other, and fails unless each arrives whole.
func (s *Store) Transfer(ctx context.Context, count int) (time.Duration, error) {
	buffer := make([]byte, 256<<10)
	started := time.Now()
	err := s.lab.Do(s.client, func() error {
		for i := range count {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
			if err == nil {
				err = s.exchange(conn, s.Upload, buffer)
			}
			if err != nil {
				return fmt.Errorf("object %d: %w", i+1, err)
			}
		}
		return nil
	})
	return time.Since(started), err
}

// exchange sends or receives one object. The receiver confirms it with a byte.
func (s *Store) exchange(conn net.Conn, sends bool, buffer []byte) error {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(objectTime))
	if sends {
		_, err := conn.Write(s.object)
		if err != nil {
			return err
		}
		_, err = io.ReadFull(conn, buffer[:1])
		return err
	}
	for rest := s.object; len(rest) > 0; {
		size, err := conn.Read(buffer[:min(len(buffer), len(rest))])
		if err != nil {
			return err
		}
		if !bytes.Equal(buffer[:size], rest[:size]) {
			return errors.New("it differs from the original")
		}
		rest = rest[size:]
	}
	_, err := conn.Write([]byte{1})
	return err
}
