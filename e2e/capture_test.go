package e2e

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// capture holds the start of each frame that passes an interface, in either direction.
type capture struct {
	conn *packet.Conn
	done sync.WaitGroup

	mu     sync.Mutex
	frames [][]byte
}

func (b *testbed) rawSocket(node, name string, etherType int, config *packet.Config) (conn *packet.Conn) {
	b.t.Helper()
	must(b.t, b.Do(node, func() error {
		link, err := net.InterfaceByName(name)
		if err == nil {
			conn, err = packet.Listen(link, packet.Raw, etherType, config)
		}
		return err
	}))
	b.t.Cleanup(func() { conn.Close() })
	return conn
}

func (b *testbed) capture(node, name string, length uint32) *capture {
	b.t.Helper()
	filter, err := bpf.Assemble([]bpf.Instruction{bpf.RetConstant{Val: length}})
	must(b.t, err)
	c := &capture{conn: b.rawSocket(node, name, unix.ETH_P_ALL, &packet.Config{Filter: filter})}
	setOption(b.t, c.conn, forceLargeReceiveBuffer)
	c.done.Go(func() {
		for {
			frame := make([]byte, length)
			size, _, err := c.conn.ReadFrom(frame)
			if err != nil {
				return
			}
			c.mu.Lock()
			c.frames = append(c.frames, frame[:size])
			c.mu.Unlock()
		}
	})
	b.t.Cleanup(func() {
		_ = c.conn.SetReadDeadline(time.Now())
		c.done.Wait()
	})
	return c
}

func (c *capture) matching(match func(frame []byte) bool) [][]byte {
	c.mu.Lock()
	frames := c.frames // Frames are only appended, so the reader need not wait for the search.
	c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(frames), func(frame []byte) bool { return !match(frame) })
}

func (c *capture) count(match func(frame []byte) bool) int { return len(c.matching(match)) }

func ipv4Protocol(protocol byte) func([]byte) bool {
	return func(frame []byte) bool {
		return len(frame) >= 38 && binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_IP && frame[23] == protocol
	}
}

func tcpPort(offset int, port uint16) func([]byte) bool {
	return func(frame []byte) bool {
		return ipv4Protocol(unix.IPPROTO_TCP)(frame) && binary.BigEndian.Uint16(frame[offset:]) == port
	}
}

func fromTCPPort(port uint16) func([]byte) bool { return tcpPort(34, port) }
func toTCPPort(port uint16) func([]byte) bool   { return tcpPort(36, port) }

func toUDPPort(port uint16) func([]byte) bool {
	return func(frame []byte) bool {
		return ipv4Protocol(unix.IPPROTO_UDP)(frame) && binary.BigEndian.Uint16(frame[36:]) == port
	}
}
