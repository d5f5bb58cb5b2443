package stream

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns a sender, and the receiver's socket as a stream has it.
func connect(t *testing.T) (net.Conn, int) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	sender, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { sender.Close() })
	receiver, err := listener.AcceptTCP()
	check(t, err)
	defer receiver.Close()
	fd, err := Detach(receiver)
	check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	check(t, Options{}.block(fd))
	check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4*batchSize))
	return sender, fd
}

func TestABatchingReaderGetsALastShortWriteAndStopsBatching(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		sender, fd := connect(t)
		socket := batcher{fd: fd, allowed: allowed}
		block := make([]byte, batchSize)
		read := func(sent, wantMark int) {
			t.Helper()
			_, err := sender.Write(block[:sent])
			check(t, err)
			for unread := 0; unread < sent; time.Sleep(time.Millisecond) {
				unread, err = unix.IoctlGetInt(fd, unix.SIOCINQ)
				check(t, err)
			}
			size, err := socket.read(block)
			check(t, err)
			mark, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT)
			check(t, err)
			if size != sent || max(1, mark) != wantMark {
				t.Errorf("allowed %v: read %d of %d bytes, and now waits for %d", allowed, size, sent, mark)
			}
		}
		fastMark := 1
		if allowed {
			fastMark = batchSize
		}
		read(10, 1)
		read(batchSize, fastMark)
		read(batchSize, fastMark)
		read(10, 1)
	}
}
