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
	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// frameSocket sends Lightpath's own frames on one interface, and on a port also receives them.
type frameSocket struct {
	// direct skips the qdisc. Behind a full queue, probes would be lost although the link is sound.
	direct *packet.Conn
	// queued is for when the NIC's ring is full, as it often is under load.
	queued               *packet.Conn
	directRaw, queuedRaw syscall.RawConn
	done                 chan struct{}
}

// openFrameSocket calls receive, unless that is nil, with each frame until Close. The buffer is reused.
func openFrameSocket(name string, index int, receive func([]byte)) (s *frameSocket, err error) {
	const controlPriority = 7
	s = &frameSocket{done: make(chan struct{})}
	device := &net.Interface{Index: index, Name: name}
	etherType := 0
	if receive != nil {
		etherType = wire.EtherType
	}
	s.direct, s.directRaw, err = listen(device, etherType, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1)
	if err != nil {
		return nil, err
	}
	s.queued, s.queuedRaw, err = listen(device, 0, unix.SOL_SOCKET, unix.SO_PRIORITY, controlPriority)
	if err != nil {
		return nil, errors.Join(err, s.direct.Close())
	}
	go func() {
		defer close(s.done)
		if receive != nil {
			s.read(receive)
		}
	}()
	return s, nil
}

// listen opens a packet socket with one option of its own.
func listen(device *net.Interface, etherType, level, option, value int) (*packet.Conn, syscall.RawConn, error) {
	const bufferSize = 2 << 20
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtMark},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: datapath.OwnMark, SkipFalse: 1},
		bpf.RetConstant{Val: wire.MaxFrame},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, nil, err
	}
	conn, err := packet.Listen(device, packet.Raw, etherType, &packet.Config{Filter: filter})
	if err != nil {
		return nil, nil, fmt.Errorf("open a packet socket: %w", err)
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	controlErr := raw.Control(func(fd uintptr) {
		err = os.NewSyscallError("setsockopt", errors.Join(
			unix.SetsockoptInt(int(fd), level, option, value),
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, datapath.OwnMark)))
		// Room for bursts of jumbo probes. A container may not have it, and works with less.
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
	})
	if err != nil || controlErr != nil {
		return nil, nil, errors.Join(fmt.Errorf("set up a packet socket: %w", errors.Join(err, controlErr)), conn.Close())
	}
	return conn, raw, nil
}

func (s *frameSocket) read(receive func([]byte)) {
	buffer := make([]byte, wire.MaxFrame)
	for {
		var size int
		var failure syscall.Errno
		closed := s.directRaw.Read(func(fd uintptr) bool {
			size, failure = transfer(unix.SYS_READ, fd, buffer)
			return failure != unix.EAGAIN
		})
		switch {
		case closed != nil:
			return
		case failure == 0:
			receive(buffer[:size])
		case failure != unix.ENETDOWN:
			// The port going down is reported here once, and the socket works again when it is back.
			return
		}
	}
}

// accept makes the NIC pass up frames for one more address, for as long as the socket is open.
func (s *frameSocket) accept(index int, mac fabric.MAC) error {
	request := unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_UNICAST, Alen: uint16(len(mac))}
	copy(request.Address[:], mac[:])
	var err error
	controlErr := s.directRaw.Control(func(fd uintptr) {
		err = unix.SetsockoptPacketMreq(int(fd), unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &request)
	})
	return errors.Join(controlErr, os.NewSyscallError("setsockopt", err))
}

// send never waits, and reports whether the frame has gone or is queued.
func (s *frameSocket) send(frame []byte) bool {
	return write(s.directRaw, frame) || write(s.queuedRaw, frame)
}

func write(socket syscall.RawConn, frame []byte) bool {
	var failure syscall.Errno
	closed := socket.Control(func(fd uintptr) { _, failure = transfer(unix.SYS_WRITE, fd, frame) })
	return closed == nil && failure == 0
}

// transfer reads or writes a socket that never blocks. An ordinary system call would wake the runtime's
// monitor thread, which costs more than the frame.
func transfer(call, fd uintptr, data []byte) (int, syscall.Errno) {
	size, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	return int(size), errno
}

func (s *frameSocket) Close() error {
	err := errors.Join(s.direct.Close(), s.queued.Close())
	<-s.done
	return err
}
