package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// datagramStream sends numbered datagrams at about 12 Mb/s: an elephant, but too slow to keep a circuit busy.
type datagramStream struct {
	sender         *net.UDPConn
	b              *testbed
	stop           chan struct{}
	sent, received atomic.Int64
	damaged        atomic.Int64
}

func (b *testbed) datagrams(to netip.AddrPort, size int, prepare func(fd int) error) *datagramStream {
	b.t.Helper()
	return b.datagramsBetween("a", "b", 0, to, size, prepare)
}

// datagramsBetween takes a fromPort of zero for any.
func (b *testbed) datagramsBetween(
	fromNode, toNode string, fromPort int, to netip.AddrPort, size int, prepare func(fd int) error,
) *datagramStream {
	b.t.Helper()
	s := &datagramStream{b: b, stop: make(chan struct{})}
	var receiver *net.UDPConn
	must(b.t, b.Do(toNode, func() (err error) {
		receiver, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(to))
		return err
	}))
	var sender *net.UDPConn
	must(b.t, b.Do(fromNode, func() (err error) {
		sender, err = net.DialUDP("udp", &net.UDPAddr{Port: fromPort}, net.UDPAddrFromAddrPort(to))
		return err
	}))
	b.t.Cleanup(func() {
		sender.Close()
		receiver.Close()
	})
	s.sender = sender
	setOption(b.t, receiver, forceLargeReceiveBuffer)
	if prepare != nil {
		setOption(b.t, s.sender, prepare)
	}
	go s.receive(receiver, size)
	go func() {
		pace := time.NewTicker(5 * time.Millisecond)
		defer pace.Stop()
		for start := time.Now(); ; {
			select {
			case <-s.stop:
				return
			case <-b.t.Context().Done():
				return
			case <-pace.C:
			}
			behind := func() bool { return float64(s.sent.Load()*int64(size)) < 1.5e6*time.Since(start).Seconds() }
			for burst := 0; burst < 32<<10 && behind(); burst += size {
				_, _ = sender.Write(numbered(s.sent.Add(1), size))
			}
		}
	}()
	return s
}

func numbered(number int64, size int) []byte {
	return []byte(strings.Repeat(fmt.Sprintf("%013d", number), size/13+1)[:size])
}

func (s *datagramStream) receive(conn *net.UDPConn, size int) {
	for buffer := make([]byte, 1<<16); ; s.received.Add(1) {
		length, err := conn.Read(buffer)
		if err != nil {
			return
		}
		var number int64
		_, err = fmt.Sscanf(string(buffer[:13]), "%d", &number)
		if err != nil || string(buffer[:length]) != string(numbered(number, size)) {
			s.damaged.Add(1)
		}
	}
}

func (s *datagramStream) wantAllArrived() {
	s.b.t.Helper()
	s.stop <- struct{}{}
	s.b.await(func() error {
		sent, received, damaged := s.sent.Load(), s.received.Load(), s.damaged.Load()
		return errorIf(sent != received || damaged > 0,
			"of %d datagrams %d arrived, %d of them damaged", sent, received, damaged)
	})
}

func setOption(t testing.TB, conn syscall.Conn, set func(fd int) error) {
	t.Helper()
	raw, err := conn.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { err = set(int(fd)) }))
	must(t, err)
}

func forceLargeReceiveBuffer(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 256<<20)
}
