package stamp

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

// FirstTTL is what each packet leaves with, so that the other end can count the hops.
const FirstTTL = 255

// Socket sends and receives UDP with the kernel's timestamps. It is for one goroutine.
type Socket struct {
	fd              int
	packet, control []byte
	// Refused says that a host has answered that nothing listens on the port.
	Refused bool
}

// Arrival is a packet that has come. Its bytes hold until the next.
type Arrival struct {
	Packet []byte
	At     time.Time

	from     unix.Sockaddr
	to       netip.Addr
	ttl, tos int
}

// Dial connects to a reflector.
func Dial(to netip.AddrPort) (*Socket, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, fmt.Errorf("%w; check `ip route get %v`", err, to.Addr())
	}
	return detach(conn)
}

// Listen opens a reflector's port.
func Listen(address string) (*Socket, error) {
	conn, err := net.ListenPacket("udp", address)
	if errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("%w; choose a port above 1023, or grant CAP_NET_BIND_SERVICE", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose an address of this host and a free port", err)
	}
	return detach(conn.(*net.UDPConn))
}

// detach leaves Go's poller, which takes a timestamp that waits to be read for a broken socket.
func detach(conn *net.UDPConn) (*Socket, error) {
	defer conn.Close()
	fd, err := stream.Detach(conn)
	if err != nil {
		return nil, err
	}
	return Adopt(fd)
}

// Adopt takes over a UDP socket, and closes it if that fails.
func Adopt(fd int) (*Socket, error) {
	s := &Socket{fd: fd, packet: make([]byte, math.MaxUint16), control: make([]byte, 512)}
	// A packet is stamped before this host's own queue, in which it waits as all others do.
	const stamps = unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_RX_SOFTWARE |
		unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_TSONLY
	err := cmp.Or(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPING, stamps),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 1<<20),
		s.set(unix.IP_TTL, unix.IPV6_UNICAST_HOPS, FirstTTL),
		s.set(unix.IP_RECVTTL, unix.IPV6_RECVHOPLIMIT, 1),
		s.set(unix.IP_RECVTOS, unix.IPV6_RECVTCLASS, 1),
		s.set(unix.IP_PKTINFO, unix.IPV6_RECVPKTINFO, 1),
	)
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// set gives a socket of IPv6 both options, since it may carry IPv4 too.
func (s *Socket) set(ipv4, ipv6, value int) error {
	domain, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if domain == unix.AF_INET6 {
		err = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, ipv6, value)
	}
	return cmp.Or(err, unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, ipv4, value))
}

// Mark sets the type of service of what Send sends.
func (s *Socket) Mark(tos int) error { return s.set(unix.IP_TOS, unix.IPV6_TCLASS, tos) }

// Close frees the socket.
func (s *Socket) Close() { _ = unix.Close(s.fd) }

// Send is for a connected socket. It returns the time at which the packet left.
func (s *Socket) Send(packet []byte) (time.Time, error) { return s.send(packet, nil, nil) }

// answer sends a packet back, from the address and with the mark that another came with.
func (s *Socket) answer(to Arrival, packet []byte) (time.Time, error) {
	// A reflector does not take part in ECN.
	const dscpBits = 0xfc
	level := unix.IPPROTO_IPV6
	kind := unix.IPV6_TCLASS
	source := unix.PktInfo6(&unix.Inet6Pktinfo{Addr: to.to.As16()})
	if to.to.Is4() {
		level = unix.IPPROTO_IP
		kind = unix.IP_TOS
		source = unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: to.to.As4()})
	}
	header := unix.Cmsghdr{Level: int32(level), Type: int32(kind)}
	header.SetLen(unix.CmsgLen(4))
	mark := make([]byte, unix.CmsgSpace(4))
	_, _ = binary.Encode(mark, binary.NativeEndian, header)
	binary.NativeEndian.PutUint32(mark[unix.CmsgLen(0):], uint32(to.tos&dscpBits))
	return s.send(packet, append(source, mark...), to.from)
}

func (s *Socket) send(packet, control []byte, to unix.Sockaddr) (left time.Time, err error) {
	// An error about an earlier packet fails the next call once.
	for range 2 {
		s.takeSendStamp()
		left = time.Now().Round(0)
		_, err = unix.SendmsgN(s.fd, packet, control, to, unix.MSG_DONTWAIT)
		s.noteError(err)
		if err == nil {
			break
		}
	}
	// A packet that waits for its neighbour's address has no stamp yet.
	stamped := s.takeSendStamp()
	if stamped.After(left) {
		left = stamped
	}
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EAGAIN) {
		return left, nil // This host's own queue has lost it.
	}
	return left, err
}

func (s *Socket) noteError(err error) { s.Refused = s.Refused || errors.Is(err, unix.ECONNREFUSED) }

// takeSendStamp empties the error queue, and returns its first timestamp. Each interface of a stack adds one.
func (s *Socket) takeSendStamp() (first time.Time) {
	for {
		_, size, _, _, err := unix.Recvmsg(s.fd, make([]byte, 1), s.control, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
		if err != nil {
			return first
		}
		if first.IsZero() {
			first = readControl(s.control[:size]).At
		}
	}
}

// Receive returns the next packet, unless the deadline or the context's end comes first.
func (s *Socket) Receive(ctx context.Context, deadline time.Time) (_ Arrival, ok bool) {
	for ctx.Err() == nil {
		size, controlSize, _, from, err := unix.Recvmsg(s.fd, s.packet, s.control, unix.MSG_DONTWAIT)
		if err == nil {
			arrival := readControl(s.control[:controlSize])
			arrival.Packet = s.packet[:size]
			arrival.from = from
			// The kernel takes a moment to start stamping.
			if arrival.At.IsZero() {
				arrival.At = time.Now().Round(0)
			}
			return arrival, true
		}
		s.noteError(err)
		s.takeSendStamp()
		wait := min(time.Until(deadline), 100*time.Millisecond)
		if wait <= 0 {
			break
		}
		timeout := unix.NsecToTimespec(wait.Nanoseconds())
		_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, &timeout, nil)
	}
	return Arrival{}, false
}

func readControl(control []byte) (a Arrival) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		data := message.Data
		switch [2]int32{message.Header.Level, message.Header.Type} {
		case [2]int32{unix.SOL_SOCKET, unix.SCM_TIMESTAMPING}:
			var at unix.Timespec
			_, err := binary.Decode(data, binary.NativeEndian, &at)
			if err == nil && at.Sec != 0 {
				a.At = time.Unix(at.Unix())
			}
		case [2]int32{unix.IPPROTO_IP, unix.IP_TTL}, [2]int32{unix.IPPROTO_IPV6, unix.IPV6_HOPLIMIT}:
			a.ttl = int(binary.NativeEndian.Uint32(data))
		case [2]int32{unix.IPPROTO_IP, unix.IP_TOS}:
			a.tos = int(data[0])
		case [2]int32{unix.IPPROTO_IPV6, unix.IPV6_TCLASS}:
			a.tos = int(binary.NativeEndian.Uint32(data))
		case [2]int32{unix.IPPROTO_IP, unix.IP_PKTINFO}:
			// With the header's own address, the answer to a broadcast cannot be sent.
			a.to = netip.AddrFrom4([4]byte(data[8:]))
		case [2]int32{unix.IPPROTO_IPV6, unix.IPV6_PKTINFO}:
			a.to = netip.AddrFrom16([16]byte(data)).Unmap()
		}
	}
	return a
}

func (a Arrival) sender() netip.AddrPort { return kernel.AddrPort(a.from) }
