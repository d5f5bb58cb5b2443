package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"unsafe"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"lightpath/internal/agent/datapath"
	"lightpath/internal/wire"
)

// portSocket sends and receives Lightpath's own frames on one port.
type portSocket struct {
	conn *packet.Conn
	raw  syscall.RawConn
	done chan struct{}
}

// openPort calls receive with each frame, in a buffer that is reused, until Close.
func openPort(name string, index int, receive func([]byte)) (*portSocket, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtMark},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: datapath.ProbeMark, SkipFalse: 1},
		bpf.RetConstant{Val: wire.MaxFrame},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}
	conn, err := packet.Listen(&net.Interface{Index: index, Name: name}, packet.Raw, wire.EtherType, &packet.Config{Filter: filter})
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = tunePortSocket(raw)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up a packet socket: %w", err), conn.Close())
	}
	socket := &portSocket{conn: conn, raw: raw, done: make(chan struct{})}
	go func() {
		defer close(socket.done)
		buffer := make([]byte, wire.MaxFrame)
		for failure := syscall.Errno(0); failure == 0 || failure == unix.ENETDOWN; {
			var size int
			// The port going down is reported here once, and the socket works again when it is back.
			if raw.Read(func(fd uintptr) bool {
				size, failure = transfer(unix.SYS_READ, fd, buffer)
				return failure != unix.EAGAIN
			}) != nil {
				return
			} else if failure == 0 {
				receive(buffer[:size])
			}
		}
	}()
	return socket, nil
}

func tunePortSocket(raw syscall.RawConn) error {
	const bufferSize = 2 << 20
	var optionErr error
	err := raw.Control(func(fd uintptr) {
		// Behind a full queue, probes would be lost although the link is sound.
		optionErr = os.NewSyscallError("setsockopt", unix.SetsockoptInt(int(fd), unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1))
		// Room for bursts of jumbo probes. A container may not have it, and works with less.
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
	})
	return errors.Join(err, optionErr)
}

// send never waits. A frame that cannot go is a lost frame, which is just what probes are there to notice.
func (s *portSocket) send(frame []byte) {
	_ = s.raw.Control(func(fd uintptr) { _, _ = transfer(unix.SYS_WRITE, fd, frame) })
}

// transfer reads or writes a socket that never blocks. An ordinary system call would wake the runtime's monitor thread,
// which costs more than the frame.
func transfer(call, fd uintptr, data []byte) (int, syscall.Errno) {
	size, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	return int(size), errno
}

func (s *portSocket) Close() error {
	err := s.conn.Close()
	<-s.done
	return err
}
