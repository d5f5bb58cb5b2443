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

	"lightpath/internal/kernel"
	"lightpath/internal/measure/stream"
)

// datagramPort gives each UDP stream a connected socket of its own on the server's port. A hello carries no cookie,
// so it counts only from the address of a control connection, and one test of each address is set up at a time.
type datagramPort struct {
	conn *net.UDPConn
	// share prepares a socket that takes part in the port.
	share func(_, _ string, _ syscall.RawConn) error

	mu       sync.Mutex
	expected map[netip.Addr]*expectation
}

type expectation struct {
	session *session
	wanted  int
	order   int
	over    chan struct{}
}

func listenDatagrams(network, address string, local Local) (*datagramPort, error) {
	share := prepare(reuseAddress, local.bindToDevice)
	conn, err := (&net.ListenConfig{Control: share}).ListenPacket(context.Background(), network, address)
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
	err = cmp.Or(err, ipv4.NewPacketConn(conn).SetBPF(onlyHellos))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &datagramPort{conn: conn.(*net.UDPConn), share: share, expected: map[netip.Addr]*expectation{}}, nil
}

// expect waits for the address's turn, and then takes its hellos until stop is called.
func (p *datagramPort) expect(ctx context.Context, s *session, count int) (stop func(), err error) {
	ours := &expectation{session: s, wanted: count, over: make(chan struct{})}
	giveUp := time.After(stream.StallTimeout / 2)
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
			return nil, errorf(ErrorStream, "another UDP test from this address is still being set up; try again")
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

// welcome makes a stream of a hello.
// It returns the hellos of others that the new socket caught before it was connected.
func (p *datagramPort) welcome(from netip.AddrPort) (caught []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.expected[from.Addr()]
	if e == nil || e.wanted == 0 {
		return nil
	}

	dialer := net.Dialer{Control: p.share, LocalAddr: net.UDPAddrFromAddrPort(addrPortOf(e.session.control.LocalAddr()))}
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
		}
		other := kernel.AddrPort(sender)
		if size == len(hello) && other != from {
			caught = append(caught, other)
		}
	}

	// A stock client would take a second copy of the answer for data.
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(helloReply)
	e.wanted--
	e.order++
	e.session.arrivals <- arrival{fd, e.order}
	return caught
}
