package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
)

// Tripwire notes when the first IPv4 packet arrives on an interface, as tcpdump would.
type Tripwire struct {
	conn  *socket.Conn
	done  chan struct{}
	first atomic.Pointer[time.Time]
}

// SetTripwire starts watching a node's interface.
func (l *Lab) SetTripwire(node, name string) (*Tripwire, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 12, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IP, SkipFalse: 1},
		bpf.RetConstant{Val: 1},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}

	wire := &Tripwire{done: make(chan struct{})}
	err = l.Do(node, func() error {
		watched, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		wire.conn, err = socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "tripwire", nil)
		if err != nil {
			return err
		}
		everything := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		return errors.Join(wire.conn.SetBPF(filter), wire.conn.SetsockoptInt(unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
			wire.conn.Bind(&unix.SockaddrLinklayer{Protocol: everything, Ifindex: watched.Index}))
	})
	if err != nil {
		return nil, err
	}
	go wire.watch()
	return wire, nil
}

// watch closes the socket after one packet, since it slows down all that follow.
func (t *Tripwire) watch() {
	defer close(t.done)
	defer t.conn.Close()
	control := make([]byte, 64)
	_, size, _, _, err := t.conn.Recvmsg(context.Background(), make([]byte, 1), control, 0)
	if err != nil || size < unix.CmsgLen(0) {
		return
	}
	var stamp unix.Timespec
	_, err = binary.Decode(control[unix.CmsgLen(0):size], binary.NativeEndian, &stamp)
	if err == nil {
		t.first.Store(new(time.Unix(stamp.Unix())))
	}
}

// Tripped returns the kernel's timestamp of the first packet, if there has been one.
func (t *Tripwire) Tripped() (time.Time, bool) {
	first := t.first.Load()
	if first != nil {
		return *first, true
	}
	return time.Time{}, false
}

// Close stops watching.
func (t *Tripwire) Close() {
	_ = t.conn.Close()
	<-t.done
}

// Ping sends ICMP echoes at an interval, and returns the round trips of those that were answered.
func (l *Lab) Ping(
	ctx context.Context, from, to string, count int, interval time.Duration,
) (trips []time.Duration, err error) {
	var conn net.PacketConn
	err = l.Do(from, func() (err error) {
		conn, err = net.ListenPacket("ip4:icmp", "0.0.0.0")
		return err
	})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	pace := time.NewTicker(interval)
	defer pace.Stop()
	for sequence := range count {
		select {
		case <-pace.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		trip, err := echo(conn, &net.IPAddr{IP: l.Addr(to).AsSlice()}, sequence)
		if err == nil {
			trips = append(trips, trip)
		}
	}
	if len(trips) == 0 {
		return nil, fmt.Errorf("%s answers no ping from %s", to, from)
	}
	return trips, nil
}

func echo(conn net.PacketConn, to net.Addr, sequence int) (time.Duration, error) {
	message := icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Seq: sequence, Data: make([]byte, 56)}}
	request, err := message.Marshal(nil)
	if err != nil {
		return 0, err
	}
	buffer := make([]byte, 256)
	sent := time.Now()
	_ = conn.SetDeadline(sent.Add(200 * time.Millisecond))
	_, err = conn.WriteTo(request, to)
	if err != nil {
		return 0, err
	}

	for {
		size, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return 0, err
		}
		trip := time.Since(sent)
		reply, err := icmp.ParseMessage(unix.IPPROTO_ICMP, buffer[:size])
		if err == nil && reply.Type == ipv4.ICMPTypeEchoReply {
			body, ok := reply.Body.(*icmp.Echo)
			if ok && body.Seq == sequence {
				return trip, nil
			}
		}
	}
}

// ShareMoved is the part of what a host sends, while something happens, that leaves by its first port.
func (l *Lab) ShareMoved(host string, during func()) (fabric.Share, error) {
	read := func() (primary, port uint64, err error) {
		first, firstErr := l.Traffic(host, Primary)
		second, secondErr := l.Traffic(host, portName(1))
		return first.SentBytes, second.SentBytes, errors.Join(firstErr, secondErr)
	}
	primaryBefore, portBefore, err := read()
	during()
	primary, port, laterErr := read()
	primary -= primaryBefore
	port -= portBefore
	return fabric.Share(port) / fabric.Share(max(1, primary+port)), errors.Join(err, laterErr)
}
