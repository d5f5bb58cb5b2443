package echo

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// Kind is what came of a request.
type Kind int

// The kinds. All but Reply come from a router on the way.
const (
	Reply Kind = iota
	Expired
	TooBig
	Unreachable
)

// Answer is the first that a request got.
type Answer struct {
	Sequence  uint16
	Kind      Kind
	RoundTrip time.Duration
	// From is the router, and MTU what it says of the next link.
	From netip.Addr
	MTU  int
}

// collect reads all that waits: first the timestamps and errors, then the replies.
func (s *Socket) collect() {
	for _, queue := range []int{unix.MSG_ERRQUEUE, 0} {
		for {
			size, controlSize, _, _, err := unix.Recvmsg(s.fd, s.packet, s.control, queue|unix.MSG_DONTWAIT)
			if err != nil {
				break
			}
			at, failure, from := s.readControl(s.control[:controlSize])
			if queue == 0 {
				s.takeReply(s.packet[:size], at)
			} else {
				s.takeError(s.packet[:size], at, failure, from)
			}
		}
	}
}

func (s *Socket) readControl(control []byte) (at time.Time, failure unix.SockExtendedErr, from netip.Addr) {
	at = time.Now()
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		level := int(message.Header.Level)
		kind := int(message.Header.Type)
		switch {
		case level == unix.SOL_SOCKET && kind == unix.SCM_TIMESTAMPING:
			var stamp unix.Timespec
			_, err := binary.Decode(message.Data, binary.NativeEndian, &stamp)
			if err == nil && stamp.Sec != 0 {
				at = time.Unix(stamp.Unix())
			}
		case level == s.level && kind == s.errors:
			// The router's socket address follows.
			size, _ := binary.Decode(message.Data, binary.NativeEndian, &failure)
			sockaddr := message.Data[size:]
			if len(sockaddr) >= unix.SizeofSockaddrInet6 {
				from = netip.AddrFrom16([16]byte(sockaddr[8:]))
			} else if len(sockaddr) >= unix.SizeofSockaddrInet4 {
				from = netip.AddrFrom4([4]byte(sockaddr[4:]))
			}
		}
	}
	return at, failure, from
}

func (s *Socket) takeReply(packet []byte, at time.Time) {
	if s.raw && s.domain == unix.AF_INET && len(packet) > 0 {
		packet = packet[min(len(packet), 4*int(packet[0]&0xf)):]
	}
	if len(packet) > 0 && int(packet[0]) == s.reply {
		s.take(packet, at, Answer{Kind: Reply})
	}
}

func (s *Socket) takeError(request []byte, at time.Time, failure unix.SockExtendedErr, from netip.Addr) {
	switch {
	case failure.Origin == unix.SO_EE_ORIGIN_TIMESTAMPING:
		// Only the stamp that Send itself collects is surely this request's. Later ones waited for a neighbour's address.
		called, open := s.sent[s.sequence]
		if open && at.After(called) && at.Sub(called) < time.Millisecond {
			s.sent[s.sequence] = at
		}
	case failure.Origin == unix.SO_EE_ORIGIN_LOCAL:
	case unix.Errno(failure.Errno) == unix.EMSGSIZE:
		s.take(request, at, Answer{Kind: TooBig, From: from, MTU: int(failure.Info)})
	case int(failure.Type) == s.expired:
		s.take(request, at, Answer{Kind: Expired, From: from})
	case int(failure.Type) == s.unreachable:
		s.take(request, at, Answer{Kind: Unreachable, From: from})
	}
}

// take matches an ICMP header with its request. Only a raw socket also sees those of other programs.
func (s *Socket) take(header []byte, at time.Time, answer Answer) {
	if len(header) < icmpHeader || (s.raw && binary.BigEndian.Uint16(header[4:]) != s.id) {
		return
	}
	answer.Sequence = binary.BigEndian.Uint16(header[6:])
	sent, open := s.sent[answer.Sequence]
	if open {
		delete(s.sent, answer.Sequence)
		answer.RoundTrip = max(0, at.Sub(sent))
		s.answers = append(s.answers, answer)
	}
}
