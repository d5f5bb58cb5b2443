package lab

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"

	"github.com/mdlayher/packet"

	"lightpath/internal/fabric"
	"lightpath/internal/wire"
)

// SmallFlows sends one small datagram each on so many UDP flows between two hosts.
func (l *Lab) SmallFlows(ctx context.Context, from, to string, count int) error {
	const firstPort, ports = 10_000, 50_000
	return l.Do(from, func() error {
		for payload := make([]byte, 64); count > 0 && ctx.Err() == nil; count -= ports {
			socket, err := net.ListenUDP("udp4", nil)
			if err != nil {
				return err
			}
			for port := range min(count, ports) {
				_, err = socket.WriteToUDPAddrPort(payload, netip.AddrPortFrom(l.Addr(to), uint16(firstPort+port)))
				if err != nil {
					break
				}
			}
			_ = socket.Close()
			if err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// BadFrames broadcasts, on a host's first port, frames from random senders that begin like Lightpath's and are not.
func (l *Lab) BadFrames(ctx context.Context, host string, count int) error {
	return l.Do(host, func() error {
		port, err := net.InterfaceByName(portName(1))
		if err != nil {
			return err
		}
		conn, err := packet.Listen(port, packet.Raw, 0, nil)
		if err != nil {
			return err
		}
		defer conn.Close()
		random := rand.NewChaCha8([32]byte{byte(rand.Uint32())})
		for frame := make([]byte, 200); count > 0 && ctx.Err() == nil; count-- {
			_, _ = random.Read(frame)
			copy(frame, append(fabric.Broadcast[:], 2, 0, 0, 0))
			binary.BigEndian.PutUint16(frame[12:], wire.EtherType)
			copy(frame[14:], []byte{'L', 'P', 1, 1, 0, frame[19], 0, 0})
			_, _ = conn.WriteTo(frame, &packet.Addr{HardwareAddr: fabric.Broadcast[:]}) // A full queue refuses some.
		}
		return ctx.Err()
	})
}
