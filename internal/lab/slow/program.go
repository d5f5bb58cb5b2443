package slow

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

// Program is a sender on a and a receiver on b. The zero value sends and reads as fast as it can.
type Program struct {
	SendBuffer, ReceiveBuffer int
	ReadRate                  fabric.Rate
	// Writes, if any, are the sizes of the parts of a message, after which the sender waits for a reply.
	Writes []int
	Nagle  bool
}

func withBuffer(option, size int) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		if size > 0 {
			_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, size) })
		}
		return err
	}
}

func (p *Program) start(ctx context.Context, l *lab.Lab) (stop func(), err error) {
	var listener net.Listener
	config := net.ListenConfig{Control: withBuffer(unix.SO_RCVBUF, p.ReceiveBuffer)}
	config.SetMultipathTCP(false)
	err = l.Do("b", func() (err error) {
		listener, err = config.Listen(ctx, "tcp", l.Addr("b").String()+":0")
		return err
	})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	var sender net.Conn
	dialer := net.Dialer{Control: withBuffer(unix.SO_SNDBUF, p.SendBuffer)}
	err = l.Do("a", func() (err error) {
		sender, err = dialer.DialContext(ctx, "tcp", listener.Addr().String())
		return err
	})
	if err != nil {
		return nil, err
	}

	_ = sender.(*net.TCPConn).SetNoDelay(!p.Nagle)
	receiver, err := listener.Accept()
	if err != nil {
		_ = sender.Close()
		return nil, err
	}
	var working sync.WaitGroup
	working.Go(func() { p.send(sender) })
	working.Go(func() { p.receive(receiver) })
	return func() {
		_ = sender.Close()
		_ = receiver.Close()
		working.Wait()
	}, nil
}

func (p *Program) send(conn net.Conn) {
	block := make([]byte, 128<<10)
	for err := error(nil); err == nil; {
		if p.Writes == nil {
			_, err = conn.Write(block)
			continue
		}
		for _, size := range p.Writes {
			_, _ = conn.Write(block[:size])
		}
		_, err = conn.Read(block[:1])
	}
}

func (p *Program) receive(conn net.Conn) {
	message := 0
	for _, size := range p.Writes {
		message += size
	}
	block := make([]byte, max(message, 32<<10))
	for err := error(nil); err == nil; {
		if message > 0 {
			_, _ = io.ReadFull(conn, block[:message])
			_, err = conn.Write(block[:1])
		} else {
			_, err = io.ReadFull(conn, block)
			if p.ReadRate > 0 {
				time.Sleep(time.Duration(8e9 * float64(len(block)) / float64(p.ReadRate)))
			}
		}
	}
}
