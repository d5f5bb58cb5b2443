package iperf3

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"lightpath/internal/measure/stream"
)

// datagramPort gives each UDP stream a connected socket of its own on the server's port. A hello carries no cookie,
// so it counts only from the address of a control connection, and one test of each address is set up at a time.
type datagramPort struct {
	conn *net.UDPConn

	mu       sync.Mutex
	expected map[netip.Addr]*expectation
}

type expectation struct {
	session *session
	wanted  int
	order   int
	over    chan struct{}
}

func sharePort(_, _ string, raw syscall.RawConn) (err error) {
	return cmp.Or(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) }), err)
}

func listenDatagrams(address string) (*datagramPort, error) {
	conn, err := (&net.ListenConfig{Control: sharePort}).ListenPacket(context.Background(), "udp", address)
	if err != nil {
		return nil, err
	}
	// The data of a test that has ended lands here too, and must not crowd hellos out.
	const helloWithHeader = 8 + 4
	onlyHellos, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtLen},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: helloWithHeader, SkipFalse: 1},
		bpf.RetConstant{Val: helloWithHeader},
		bpf.RetConstant{Val: 0},
	})
	if err = cmp.Or(err, ipv4.NewPacketConn(conn).SetBPF(onlyHellos)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &datagramPort{conn: conn.(*net.UDPConn), expected: map[netip.Addr]*expectation{}}, nil
}

// expect waits for the address's turn, and then takes its hellos until stop is called.
func (p *datagramPort) expect(ctx context.Context, s *session, count int) (stop func(), err error) {
	ours, giveUp := &expectation{session: s, wanted: count, over: make(chan struct{})}, time.After(stream.Patience/2)
	for {
		p.mu.Lock()
		current := cmp.Or(p.expected[s.client], ours)
		p.expected[s.client] = current
		p.mu.Unlock()
		if current == ours {
			return func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.expected, s.client)
				close(ours.over)
			}, nil
		}
		select {
		case <-current.over:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-giveUp:
			return nil, refusal{errorStream, "another UDP test from this address is still being set up; try again"}
		}
	}
}

func (p *datagramPort) serve() {
	for data := make([]byte, len(hello)); ; {
		_, from, err := p.conn.ReadFromUDPAddrPort(data)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		for queue := []netip.AddrPort{from}; err == nil && len(queue) > 0; {
			queue = append(queue[1:], p.welcome(netip.AddrPortFrom(queue[0].Addr().Unmap(), queue[0].Port()))...)
		}
	}
}

// welcome makes a stream of a hello. It returns the hellos of others that the new socket caught before it was connected.
func (p *datagramPort) welcome(from netip.AddrPort) (caught []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.expected[from.Addr()]
	if e == nil || e.wanted == 0 {
		return nil
	}
	dialer := net.Dialer{Control: sharePort, LocalAddr: net.UDPAddrFromAddrPort(addrPortOf(e.session.control.LocalAddr()))}
	conn, err := dialer.Dial("udp", from.String())
	if err != nil {
		return nil
	}
	defer conn.Close()
	fd, err := stream.Detach(conn.(syscall.Conn))
	if err != nil {
		return nil
	}
	for data := make([]byte, len(hello)+1); ; {
		size, sender, err := unix.Recvfrom(fd, data, unix.MSG_DONTWAIT)
		if err != nil {
			break
		} else if other := addrPortOfSockaddr(sender); size == len(hello) && other != from {
			caught = append(caught, other)
		}
	}
	// A client does not ask twice, so the answer is its only chance. A second copy would be taken for data.
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(helloReply)
	e.wanted, e.order = e.wanted-1, e.order+1
	e.session.arrivals <- arrival{fd, e.order}
	return caught
}

func addrPortOfSockaddr(addr unix.Sockaddr) netip.AddrPort {
	switch addr := addr.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(addr.Addr), uint16(addr.Port))
	}
	return netip.AddrPort{}
}
