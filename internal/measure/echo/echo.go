// Package echo sends ICMP echo requests to one host, and reads the replies and errors, with the kernel's timestamps.
package echo

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"lightpath/internal/kernel"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const icmpHeader = 8

// family holds what differs between IPv4 and IPv6.
type family struct {
	domain, protocol, level              int
	ttl, tos, errors, discover           int
	request                              icmp.Type
	reply, expired, unreachable, ipBytes int
}

var (
	v4 = family{
		unix.AF_INET, unix.IPPROTO_ICMP, unix.IPPROTO_IP, unix.IP_TTL, unix.IP_TOS, unix.IP_RECVERR, unix.IP_MTU_DISCOVER,
		ipv4.ICMPTypeEcho, int(ipv4.ICMPTypeEchoReply), int(ipv4.ICMPTypeTimeExceeded),
		int(ipv4.ICMPTypeDestinationUnreachable), ipv4.HeaderLen,
	}
	v6 = family{
		unix.AF_INET6, unix.IPPROTO_ICMPV6, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS,
		unix.IPV6_TCLASS, unix.IPV6_RECVERR, unix.IPV6_MTU_DISCOVER,
		ipv6.ICMPTypeEchoRequest, int(ipv6.ICMPTypeEchoReply),
		int(ipv6.ICMPTypeTimeExceeded), int(ipv6.ICMPTypeDestinationUnreachable), ipv6.HeaderLen,
	}
)

// Resolve finds a host's address. The family is "4", "6" or empty.
func Resolve(ctx context.Context, host, family string) (netip.Addr, error) {
	addrs, err := net.DefaultResolver.LookupIPAddr(ctx, host)
	for _, found := range addrs {
		addr, _ := netip.AddrFromSlice(found.IP)
		addr = addr.Unmap().WithZone(found.Zone)
		if family == "" || addr.Is4() == (family == "4") {
			return addr, nil
		}
	}
	if err == nil {
		return netip.Addr{}, fmt.Errorf("%s has no IPv%s address; leave -%[2]s out", host, family)
	}
	return netip.Addr{}, cmp.Or(ctx.Err(),
		fmt.Errorf("%s cannot be resolved; check its spelling, or give an address", host))
}

// Options hold for all requests of a socket.
type Options struct {
	TOS int
	// Whole forbids fragments, and ignores what the kernel has learned of the path's MTU.
	Whole bool
}

// Socket is for one goroutine.
type Socket struct {
	family
	fd  int
	raw bool
	id  uint16

	sequence uint16
	// sent holds the time of each request that has had no answer.
	sent            map[uint16]time.Time
	answers         []Answer
	packet, control []byte
}

// Open takes a socket that needs no privilege, where net.ipv4.ping_group_range allows one, and otherwise a raw one.
func Open(to netip.Addr, options Options) (s *Socket, err error) {
	s = &Socket{family: v4, sent: map[uint16]time.Time{}, packet: make([]byte, 128), control: make([]byte, 512)}
	if to.Is6() {
		s.family = v6
	}
	s.fd, err = unix.Socket(s.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, s.protocol)
	if err != nil {
		s.raw = true
		s.fd, err = unix.Socket(s.domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, s.protocol)
		if err != nil {
			return nil, fmt.Errorf(
				"this user may not send ICMP: %w; use sudo, or add your group to the sysctl net.ipv4.ping_group_range", err)
		}
	}

	var id [2]byte
	rand.Read(id[:])
	s.id = binary.BigEndian.Uint16(id[:])
	// The stamp is taken before this host's own queue, in which a small flow waits too.
	const stamps = unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_RX_SOFTWARE |
		unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_TSONLY
	err = cmp.Or(unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPING, stamps),
		unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 1<<20),
		unix.SetsockoptInt(s.fd, s.level, s.errors, 1), unix.SetsockoptInt(s.fd, s.level, s.tos, options.TOS))
	if options.Whole {
		err = cmp.Or(err, unix.SetsockoptInt(s.fd, s.level, s.discover, unix.IP_PMTUDISC_PROBE))
	}
	if options.Whole && to.Is6() {
		err = cmp.Or(err, unix.SetsockoptInt(s.fd, s.level, unix.IPV6_DONTFRAG, 1))
	}

	err = cmp.Or(err, unix.Connect(s.fd, kernel.Sockaddr(netip.AddrPortFrom(to, 0))))
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("%v: %w; check `ip route get %[1]v`", to, err)
	}
	return s, nil
}

// Close frees the socket.
func (s *Socket) Close() { _ = unix.Close(s.fd) }

// Headers is what a request has besides its payload, from the IP header on.
func (s *Socket) Headers() int { return s.ipBytes + icmpHeader }

// Send sends a request and returns its number. A TTL of zero is the usual one.
// What cannot leave this host gets no answer.
func (s *Socket) Send(payload, ttl int) (sequence uint16, err error) {
	s.sequence++
	body := &icmp.Echo{ID: int(s.id), Seq: int(s.sequence), Data: make([]byte, payload)}
	message := icmp.Message{Type: s.request, Body: body}
	request, err := message.Marshal(nil)
	err = cmp.Or(err, unix.SetsockoptInt(s.fd, s.level, s.ttl, cmp.Or(ttl, -1)))
	if err != nil {
		return 0, err
	}

	// An error about an earlier request fails the next call once, whatever that is.
	for range 3 {
		s.sent[s.sequence] = time.Now()
		err = unix.Send(s.fd, request, unix.MSG_DONTWAIT)
		s.collect()
		if err == nil || errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EAGAIN) {
			return s.sequence, nil
		}
	}
	if errors.Is(err, unix.EPERM) {
		return 0, errors.New("this host's firewall drops ICMP; check its rules with `nft list ruleset` or `iptables-save`")
	}
	return s.sequence, nil
}

// Next returns the next answer, unless the deadline or the context's end comes first.
func (s *Socket) Next(ctx context.Context, deadline time.Time) (Answer, bool) {
	for s.collect(); len(s.answers) == 0; s.collect() {
		wait := min(time.Until(deadline), 50*time.Millisecond)
		if wait <= 0 || ctx.Err() != nil {
			return Answer{}, false
		}
		_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}},
			new(unix.NsecToTimespec(wait.Nanoseconds())), nil)
	}
	answer := s.answers[0]
	s.answers = s.answers[1:]
	return answer, true
}
