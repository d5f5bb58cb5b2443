// Package stream moves a test's payload, at either end. Each stream has a blocking socket and a thread of its
// own, which costs less than Go's poller where one core does all that it can.
package stream

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Role is what one end does with a stream.
type Role int

// The roles. Ask and Answer exchange requests and responses.
const (
	Send Role = iota
	Receive
	Ask
	Answer
)

// Options are the same for all streams of a test.
type Options struct {
	UDP bool
	// Length is the size of each write, read or request, and Response that of each response.
	Length, Response int
	// Window is asked for both socket buffers. Zero leaves them to the kernel.
	Window, MSS, TOS int
	Congestion       string
	// Rate is kept by each stream's sender, Burst writes at a time, and KernelRate by its socket.
	Rate, KernelRate fabric.Rate
	Burst            int
	// ReadRate holds a TCP receiver back.
	ReadRate fabric.Rate
	// CPU, if set, is the core of all streams.
	CPU *int
	// SendTimeout, if set, ends a TCP stream whose data has not been acknowledged for so long.
	SendTimeout time.Duration
	// GSO and GRO pass UDP's datagrams through the kernel in batches: on sending, and on receiving.
	GSO, GRO bool

	MPTCP, NoDelay, ZeroCopy, SkipCopy, WideCounters, DontFragment, RepeatingPayload bool
}

// Tune sets a socket's options. A client does so before it connects, so that they hold from the first packet.
// The error is that of the congestion control, if nothing else failed.
func (o Options) Tune(fd int) error {
	domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	set := func(wanted bool, what string, level, option, value int) {
		if wanted && err == nil {
			err = unix.SetsockoptInt(fd, level, option, value)
			if err != nil {
				err = fmt.Errorf("set %s to %d: %w; choose another value", what, value, err)
			}
		}
	}
	ipv6 := domain == unix.AF_INET6
	set(o.Window > 0, "the send buffer", unix.SOL_SOCKET, unix.SO_SNDBUF, o.Window)
	set(o.Window > 0, "the receive buffer", unix.SOL_SOCKET, unix.SO_RCVBUF, o.Window)
	// A socket of IPv6 may carry IPv4, and then needs the options of both.
	set(o.TOS > 0, "the TOS", unix.IPPROTO_IP, unix.IP_TOS, o.TOS)
	set(o.TOS > 0 && ipv6, "the traffic class", unix.IPPROTO_IPV6, unix.IPV6_TCLASS, o.TOS)
	set(!o.UDP && o.MSS > 0, "the MSS", unix.IPPROTO_TCP, unix.TCP_MAXSEG, o.MSS)
	set(!o.UDP && o.SendTimeout > 0, "the send timeout", unix.IPPROTO_TCP,
		unix.TCP_USER_TIMEOUT, int(o.SendTimeout.Milliseconds()))
	if o.UDP {
		set(o.GSO, "the size of GSO's segments", unix.IPPROTO_UDP, unix.UDP_SEGMENT, o.Length)
		set(o.GRO, "GRO", unix.IPPROTO_UDP, unix.UDP_GRO, 1)
		level := unix.IPPROTO_IP
		tos := unix.IP_RECVTOS
		errs := unix.IP_RECVERR
		discover := unix.IP_MTU_DISCOVER
		if ipv6 {
			level = unix.IPPROTO_IPV6
			tos = unix.IPV6_RECVTCLASS
			errs = unix.IPV6_RECVERR
			discover = unix.IPV6_MTU_DISCOVER
		}
		set(true, "timestamps", unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
		set(true, "reports of the TOS", level, tos, 1)
		set(true, "reports of drops", level, errs, 1) // Without it, a full queue on this host drops silently.
		set(o.DontFragment, "path MTU discovery", level, discover, unix.IP_PMTUDISC_DO)
	}
	if err == nil && o.KernelRate > 0 {
		err = unix.SetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, uint64(o.KernelRate/8))
		if err != nil {
			return fmt.Errorf("the kernel cannot pace this socket: %w; give --bitrate instead of --fq-rate", err)
		}
	}
	if err == nil && !o.UDP && o.Congestion != "" &&
		unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, o.Congestion) != nil {
		return fmt.Errorf("%w %q; `sysctl net.ipv4.tcp_allowed_congestion_control` lists those that anyone may use",
			ErrCongestion, o.Congestion)
	}
	return err
}

// ErrCongestion means that this host lacks an algorithm, or keeps it from this user.
var ErrCongestion = errors.New("cannot use the congestion control")

// IsMultipath reports whether a socket was made for MPTCP. One that was accepted from a plain TCP client was not.
func IsMultipath(fd int) bool {
	protocol, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	return protocol == unix.IPPROTO_MPTCP
}

// wakeInterval bounds every blocking call, so that a stream notices the end of its test.
const wakeInterval = 100 * time.Millisecond

// Detach takes a connection's socket away from Go's poller. The caller still closes the connection.
func Detach(conn syscall.Conn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if closed != nil {
		return 0, closed
	}
	return fd, err
}

func (o Options) block(fd int) error {
	wake := unix.NsecToTimeval(wakeInterval.Nanoseconds())
	err := errors.Join(unix.SetNonblock(fd, false),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &wake),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &wake))
	if o.UDP {
		return err
	}
	noDelay := 0 // Go has turned it on.
	if o.NoDelay {
		noDelay = 1
	}
	// What is still unsent at the end would compete with the next test.
	return errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, noDelay),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
}
