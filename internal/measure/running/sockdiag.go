package running

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"lightpath/internal/measure/diagnose"
)

// From linux/inet_diag.h.
const (
	attributeInfo       = 2
	attributeCongestion = 4
	attributeMemory     = 7
	idSize              = 48
	unreadOffset        = 56
	messageSize         = 72
	// States in which a connection can still carry data.
	carrying = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT |
		1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_FIN_WAIT2 | 1<<unix.BPF_TCP_LAST_ACK
)

// socketID is the kernel's own name of a socket: ports, addresses, interface and cookie.
type socketID struct {
	family byte
	raw    [idSize]byte
}

func (id socketID) peer() netip.Addr {
	if id.family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(id.raw[20:]))
	}
	return netip.AddrFrom16([16]byte(id.raw[20:])).Unmap()
}

type socket struct {
	id         socketID
	inode      uint32
	congestion string
	diagnose.Sample
}

// sockDiag reads the TCP sockets of this network namespace.
type sockDiag struct{ *netlink.Conn }

func dialSockDiag() (sockDiag, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return sockDiag{}, fmt.Errorf("ask the kernel for its sockets: %w; it needs CONFIG_INET_DIAG", err)
	}
	return sockDiag{conn}, nil
}

func (d sockDiag) ask(id socketID, flags netlink.HeaderFlags, visit func(socket)) error {
	const wanted = 1<<(attributeInfo-1) | 1<<(attributeCongestion-1) | 1<<(attributeMemory-1)
	request := append(binary.NativeEndian.AppendUint32([]byte{id.family, unix.IPPROTO_TCP, wanted, 0}, carrying),
		id.raw[:]...)
	asked := time.Now()
	replies, err := d.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | flags}, Data: request,
	})
	for _, reply := range replies {
		s, ok := parseSocket(reply.Data)
		if ok {
			s.At = asked
			visit(s)
		}
	}
	return err
}

func (d sockDiag) list(visit func(socket)) error {
	err := d.ask(socketID{family: unix.AF_INET}, netlink.Dump, visit)
	if err == nil {
		err = d.ask(socketID{family: unix.AF_INET6}, netlink.Dump, visit)
	}
	if errors.Is(err, unix.ENOENT) {
		return errors.New("this kernel does not list its TCP sockets; try `modprobe tcp_diag`")
	}
	return err
}

func parseSocket(data []byte) (s socket, ok bool) {
	if len(data) < messageSize {
		return s, false
	}
	s.id = socketID{data[0], [idSize]byte(data[4:])}
	s.inode = binary.NativeEndian.Uint32(data[messageSize-4:])
	s.Unread = binary.NativeEndian.Uint32(data[unreadOffset:])
	// The library's decoder would copy each attribute, for tens of thousands of sockets.
	for rest := data[messageSize:]; len(rest) >= unix.SizeofNlAttr; {
		size := int(binary.NativeEndian.Uint16(rest))
		if size < unix.SizeofNlAttr || size > len(rest) {
			break
		}
		value := rest[unix.SizeofNlAttr:size]
		switch binary.NativeEndian.Uint16(rest[2:]) {
		case attributeInfo:
			ok = overlay(&s.TCPInfo, value)
		case attributeMemory:
			overlay(&s.Memory, value)
		case attributeCongestion:
			s.congestion = unix.ByteSliceToString(value)
		}
		rest = rest[min(len(rest), (size+3)&^3):]
	}
	return s, ok
}

// overlay fills a kernel structure, which another kernel may have longer or shorter.
func overlay[T any](target *T, data []byte) bool {
	return copy(unsafe.Slice((*byte)(unsafe.Pointer(target)), unsafe.Sizeof(*target)), data) > 0
}
