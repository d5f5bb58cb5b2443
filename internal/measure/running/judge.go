package running

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/measure/diagnose"
)

// From linux/socket.h.
const sendBufferLock, receiveBufferLock = 1, 2

// judged is one end of a connection, and its verdict.
type judged struct {
	*watched
	diagnose.Connection
	end   *diagnose.End
	link  sharedLink
	limit diagnose.Limit
}

type sharedLink struct{ name, direction string }

// sends tells the direction that matters.
// Where requests and responses are of like size, that is the one of which more is known.
func (c *watched) sends() bool {
	first := c.samples[0]
	last := c.samples[len(c.samples)-1]
	sent := last.Bytes_acked - first.Bytes_acked + uint64(last.Notsent_bytes+last.Unacked)
	received := last.Bytes_received - first.Bytes_received
	return sent > 0 && 4*sent >= received
}

func judge(connections []*watched, cpu map[int]load) []Group {
	send, receive := kernel.SocketBuffers()
	egress := map[netip.Addr]kernel.Egress{}
	totals := map[sharedLink]fabric.Rate{}
	var all []judged
	for _, c := range connections {
		peer := c.id.peer()
		_, known := egress[peer]
		if !known {
			egress[peer], _ = kernel.EgressTo(peer)
		}
		j := judged{watched: c, link: sharedLink{egress[peer].Name, "send"}}
		if c.sends() {
			j.Sender = diagnose.OfSender(c.samples)
			j.Sender.Congestion = c.congestion
			j.end = &j.Sender.End
			c.describeBuffer(&j.end.Buffer, send, sendBufferLock, unix.SK_MEMINFO_SNDBUF)
		} else {
			j.Receiver = diagnose.OfReceiver(c.samples)
			j.link.direction = "receive"
			j.end = &j.Receiver.End
			c.describeBuffer(&j.end.Buffer, receive, receiveBufferLock, unix.SK_MEMINFO_RCVBUF)
		}
		j.end.CPU = cpu[c.pid].busiest
		j.end.AnyThread = cpu[c.pid].threads > 1
		j.end.LinkSpeed = egress[peer].Speed
		totals[j.link] += j.end.Rate
		all = append(all, j)
	}

	groups := map[Group][]judged{}
	for _, j := range all {
		j.Total = totals[j.link]
		if j.wanted {
			key := Group{PID: j.pid, Peer: j.id.peer(), Direction: j.link.direction}
			j.limit = diagnose.Judge(j.Connection)
			groups[key] = append(groups[key], j)
		}
	}
	return sortedGroups(groups)
}

// describeBuffer falls back on a guess where the socket cannot be asked:
// the kernel's own tuning stops short of the ceiling only where it need not go on.
func (c *watched) describeBuffer(buffer *diagnose.Buffer, limits kernel.BufferLimits, lock, index int) {
	buffer.Ceiling = limits.Ceiling
	buffer.Cap = limits.Cap
	locks, known := c.locks()
	if known {
		buffer.Fixed = locks&lock != 0
	} else {
		buffer.Fixed = buffer.Size != limits.Ceiling && buffer.Size != limits.Initial &&
			c.samples[0].Memory[index] == uint32(buffer.Size)
	}
}
