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
	return result(unix.Syscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&block[0])), uintptr(len(block)), uintptr(flags), 0, 0))
}

func receiveMessage(fd int, block, control []byte) (size, controlSize int, err error) {
	vector := unix.Iovec{Base: &block[0]}
	vector.SetLen(len(block))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: &control[0]}
	message.SetControllen(len(control))
	size, err = result(unix.Syscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), 0))
	return size, int(message.Controllen), err
}

func readControl(control []byte) (arrived time.Duration, tos int) {
	tos = unknownTOS
	for len(control) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		switch {
		case err != nil:
		case header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_TIMESTAMPNS:
			arrived = time.Duration((*unix.Timespec)(unsafe.Pointer(&data[0])).Nano())
		case header.Level == unix.IPPROTO_IP && header.Type == unix.IP_TOS:
			tos = int(data[0])
		case header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_TCLASS:
			tos = int(binary.NativeEndian.Uint32(data))
		}
		control = rest
	}
	return arrived, tos
}

func getOption[T any](fd, level, option int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, err := result(unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0))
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

// firstTOS is that of the SYN, which a listener with TCP_SAVE_SYN keeps. TCP shows the headers of no later packet.
func firstTOS(fd int) int {
	var headers [512]byte
	_ = getOption(fd, unix.IPPROTO_TCP, unix.TCP_SAVED_SYN, &headers)
	switch headers[0] >> 4 {
	case 4:
		return int(headers[1])
	case 6:
		return int(headers[0]<<4 | headers[1]>>4)
	}
	return unknownTOS
}
