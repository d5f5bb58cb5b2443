package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
)

// Transfer is a checksummed TCP transfer between two nodes, on ordinary sockets.
type Transfer struct {
	// Started is when the first byte was written.
	Started time.Time

	sender, receiver net.Conn
	running          sync.WaitGroup
	stop             atomic.Bool
	received         atomic.Uint64
	longestGap       atomic.Int64
	lastRead         atomic.Int64

	sent, got digest
}

type digest struct {
	bytes uint64
	sum   uint32
	err   error
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(data []byte) {
	d.bytes += uint64(len(data))
	d.sum = crc32.Update(d.sum, castagnoli, data)
}

// Route says where a transfer goes.
type Route struct {
	From, To string
	// Addr is the receiver's address, if not its IPv4 one.
	Addr netip.Addr
	// Port is the receiver's, if it matters.
	Port uint16
	// Congestion is the sender's algorithm, if not the default.
	Congestion string
	// Pacing, unless zero, is the sender's SO_MAX_PACING_RATE.
	Pacing fabric.Rate
	// Multipath asks for MPTCP. Its listener then stays until the context ends.
	Multipath bool
	// Bytes, unless zero, ends the transfer by itself.
	Bytes uint64
}

// StartTransfer sends as fast as it can until Finish.
func (l *Lab) StartTransfer(ctx context.Context, route Route) (*Transfer, error) {
	t := &Transfer{}
	addr := cmp.Or(route.Addr, l.Addr(route.To))
	listener, err := l.listenFor(route, addr)
	if err != nil {
		return nil, err
	}
	// Further subflows join through the listener.
	if route.Multipath {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
	} else {
		defer listener.Close()
	}

	target := netip.AddrPortFrom(addr, listener.Addr().(*net.TCPAddr).AddrPort().Port())
	var dialer net.Dialer
	dialer.SetMultipathTCP(route.Multipath)
	err = l.Do(route.From, func() (err error) {
		t.sender, err = dialer.DialContext(ctx, "tcp", target.String())
		return err
	})
	if err != nil {
		return nil, err
	}

	err = route.setOptions(t.sender.(*net.TCPConn))
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
		t.receiver, err = listener.Accept()
	}
	if err != nil {
		return nil, errors.Join(err, t.sender.Close())
	}
	// A prime length keeps the pattern from lining up with any write or segment.
	pattern := make([]byte, 131_063)
	for i := range pattern {
		pattern[i] = byte(rand.Uint32())
	}
	t.Started = time.Now()
	t.running.Go(func() { t.send(pattern, cmp.Or(route.Bytes, math.MaxUint64)) })
	t.running.Go(t.receive)
	return t, nil
}

func (l *Lab) listenFor(route Route, addr netip.Addr) (listener *net.TCPListener, err error) {
	if route.Multipath {
		addr = netip.IPv4Unspecified()
	}
	err = l.Do(route.To, func() error {
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, route.Port)))
		return err
	})
	return listener, err
}

func (r Route) setOptions(sender *net.TCPConn) error {
	raw, err := sender.SyscallConn()
	if err != nil {
		return err
	}
	var errs []error
	err = raw.Control(func(fd uintptr) {
		if r.Congestion != "" {
			errs = append(errs, unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, r.Congestion))
		}
		if r.Pacing != 0 {
			errs = append(errs, unix.SetsockoptUint64(int(fd), unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, uint64(r.Pacing/8)))
		}
	})
	return errors.Join(append(errs, err)...)
}

func (t *Transfer) send(pattern []byte, limit uint64) {
	for t.sent.err == nil && !t.stop.Load() && t.sent.bytes < limit {
		block := pattern[:min(uint64(len(pattern)), limit-t.sent.bytes)]
		_, t.sent.err = t.sender.Write(block)
		t.sent.add(block)
	}
	t.sent.err = cmp.Or(t.sent.err, t.sender.(*net.TCPConn).CloseWrite())
}

func (t *Transfer) receive() {
	buffer := make([]byte, 256<<10)
	for t.got.err == nil {
		var size int
		size, t.got.err = t.receiver.Read(buffer)
		now := int64(time.Since(t.Started))
		gap := now - t.lastRead.Swap(now)
		if gap > t.longestGap.Load() {
			t.longestGap.Store(gap)
		}
		t.got.add(buffer[:size])
		t.received.Store(t.got.bytes)
	}
}

// Port is the receiver's.
func (t *Transfer) Port() uint16 { return t.receiver.LocalAddr().(*net.TCPAddr).AddrPort().Port() }

// Received is the number of bytes that have arrived so far.
func (t *Transfer) Received() uint64 { return t.received.Load() }

// Rate is the mean since the start.
func (t *Transfer) Rate() fabric.Rate { return fabric.RateOf(t.Received(), time.Since(t.Started)) }

// LongestGap returns the longest wait between two of the receiver's reads since the last call, the present one
// included.
func (t *Transfer) LongestGap() time.Duration {
	return max(time.Duration(t.longestGap.Swap(0)), time.Since(t.Started)-time.Duration(t.lastRead.Load()))
}

// Finish ends the transfer, and fails unless exactly what was sent has arrived.
func (t *Transfer) Finish() error {
	t.stop.Store(true)
	return t.Wait()
}

// Abort ends the transfer at once, and checks nothing.
func (t *Transfer) Abort() {
	_ = t.sender.Close()
	_ = t.receiver.Close()
	t.running.Wait()
}

// Wait is Finish for a transfer that ends by itself, within a minute.
func (t *Transfer) Wait() error {
	deadline := time.Now().Add(time.Minute)
	_ = t.sender.SetDeadline(deadline)
	_ = t.receiver.SetDeadline(deadline)
	t.running.Wait()
	_ = t.sender.Close()
	_ = t.receiver.Close()
	switch {
	case t.sent.err != nil:
		return fmt.Errorf("the sender failed: %w", t.sent.err)
	case !errors.Is(t.got.err, io.EOF):
		return fmt.Errorf("the receiver failed: %w", t.got.err)
	case t.sent.bytes != t.got.bytes || t.sent.sum != t.got.sum:
		return fmt.Errorf("sent %d bytes with checksum %08x, but received %d with %08x",
			t.sent.bytes, t.sent.sum, t.got.bytes, t.got.sum)
	}
	return nil
}

// Rates waits, and returns what each transfer delivered meanwhile.
func Rates(ctx context.Context, duration time.Duration, transfers ...*Transfer) []fabric.Rate {
	before := make([]uint64, len(transfers))
	started := time.Now()
	for i, t := range transfers {
		before[i] = t.Received()
	}
	daemon.Sleep(ctx, duration)
	rates := make([]fabric.Rate, len(transfers))
	elapsed := time.Since(started)
	for i, t := range transfers {
		rates[i] = fabric.RateOf(t.Received()-before[i], elapsed)
	}
	return rates
}

// StartTransfers starts one on each route. Its finish ends all, and says whether they arrived whole.
func (l *Lab) StartTransfers(
	ctx context.Context, routes ...Route,
) (transfers []*Transfer, finish func() error, err error) {
	finish = sync.OnceValue(func() (err error) {
		// One that yields to the others can only end after them.
		for _, t := range transfers {
			t.stop.Store(true)
		}
		for _, t := range transfers {
			err = errors.Join(err, t.Finish())
		}
		return err
	})
	for _, route := range routes {
		t, err := l.StartTransfer(ctx, route)
		if err != nil {
			err = errors.Join(err, finish())
			return nil, nil, err
		}
		transfers = append(transfers, t)
	}
	return transfers, finish, nil
}
