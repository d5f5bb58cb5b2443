package stream

import (
	"encoding/binary"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/diagnose"
)

// The calls that x/sys lacks, or has only in forms that allocate for each packet.

const unknownTOS = -1

func result(size, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(size), nil
}

func receive(fd int, block []byte, flags int) (int, error) {
	return result(unix.Syscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&block[0])), uintptr(len(block)), uintptr(flags), 0, 0))
}

func receiveMessage(fd int, block, control []byte) (size, controlSize int, err error) {
	vector := unix.Iovec{Base: &block[0]}
	vector.SetLen(len(block))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: &control[0]}
	message.SetControllen(len(control))
	size, err = result(unix.Syscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), 0))
	return size, int(message.Controllen), err
}

// arrival is what the kernel says of something that it has received.
type arrival struct {
	at  time.Duration
	tos int
	// segment is the size of each datagram in a batch that GRO has joined.
	segment int
}

func readControl(control []byte) arrival {
	a := arrival{tos: unknownTOS}
	for len(control) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		switch {
		case err != nil:
		case header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_TIMESTAMPNS:
			a.at = time.Duration((*unix.Timespec)(unsafe.Pointer(&data[0])).Nano())
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_TOS:
			// It is one byte with a datagram, and an int from a TCP socket.
			a.tos = int(data[0])
			if len(data) == 4 {
				a.tos = int(binary.NativeEndian.Uint32(data))
			}
		case header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO:
			a.segment = int(binary.NativeEndian.Uint32(data))
		case header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_TCLASS:
			a.tos = int(binary.NativeEndian.Uint32(data))
		}
		control = rest
	}
	return a
}

func getOption[T any](fd, level, option int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, err := result(unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level),
		uintptr(option), uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0))
	return err
}

// look leaves zero what a socket or an old kernel does not have.
func look(fd int) diagnose.Sample {
	sample := diagnose.Sample{At: time.Now()}
	_ = getOption(fd, unix.IPPROTO_TCP, unix.TCP_INFO, &sample.TCPInfo)
	_ = getOption(fd, unix.SOL_SOCKET, unix.SO_MEMINFO, &sample.Memory)
	sample.Unread, _ = unix.IoctlGetUint32(fd, unix.SIOCINQ)
	return sample
}

// firstTOS is that of the packet that completed the handshake of an accepted socket. TCP shows no later one.
func firstTOS(fd int, overIPv4 bool) int {
	level := unix.IPPROTO_IPV6
	report := unix.IPV6_RECVTCLASS
	options := unix.IPV6_2292PKTOPTIONS
	if overIPv4 {
		level = unix.IPPROTO_IP
		report = unix.IP_RECVTOS
		options = unix.IP_PKTOPTIONS
	}
	if unix.SetsockoptInt(fd, level, report, 1) != nil {
		return unknownTOS
	}
	var control [64]byte
	err := getOption(fd, level, options, &control)
	// With IPv6, the kernel would otherwise keep a copy of each packet's options.
	_ = unix.SetsockoptInt(fd, level, report, 0)
	if err != nil {
		return unknownTOS
	}
	return readControl(control[:]).tos
}
