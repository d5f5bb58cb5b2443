package diagnose

import (
	"fmt"
	"strings"

	"lightpath/internal/fabric"
)

const (
	// leastSeconds of evidence are needed, since the kernel's timers count in ticks.
	leastSeconds = 0.3
	// BusyCPU is the share of the time at which a thread can do no more.
	BusyCPU = 0.9
	// heavyLoss holds back even the algorithms that ignore a little.
	heavyLoss = 0.05
	// headerBytes are those of Ethernet, IPv4 and TCP with timestamps.
	headerBytes = 66
)

// Connection is all that is known of one connection. Either end may be missing.
type Connection struct {
	Sender   *Sender
	Receiver *Receiver
	// Total is the rate of all connections that share its link, itself included.
	Total fabric.Rate
}

// Judge tries the causes in order, from those with the least ambiguous evidence.
func Judge(c Connection) Limit {
	rules := []func(Connection) (Limit, bool){
		tooShort, blackHole, paced, fullLink, busySender, slowReader, delayedAck,
		peerWindow, sendBuffer, idleSender, reordering, loss, bottleneck,
	}
	otherwise := Unknown.Because("measure for longer, or again when the path is quiet", "no single cause stands out")
	if c.Sender == nil {
		rules = []func(Connection) (Limit, bool){tooShort, fullLink, slowReader, ownWindow}
		otherwise = Unknown.Because("run `lightpath why` on the sender",
			"this end reads what arrives and has room for more; "+
				"only the sender can tell its program, its buffer and the network apart")
	}
	for _, rule := range rules {
		limit, applies := rule(c)
		if applies {
			return limit
		}
	}
	return otherwise
}

func (c Connection) ends() (ends []End) {
	if c.Sender != nil {
		ends = append(ends, c.Sender.End)
	}
	if c.Receiver != nil {
		ends = append(ends, c.Receiver.End)
	}
	return ends
}

func blackHole(c Connection) (Limit, bool) {
	s := c.Sender
	// A peer that died after a few small messages looks the same, and with standard frames that is likelier.
	const standardSegment = 1460
	if !s.OnlySmall || (!s.Heard && s.Segment <= standardSegment) {
		return Unknown.Because("`lightpath measure path` tells which",
			"nothing is acknowledged: the other end has gone, or large packets are dropped on the way"), s.Stalled
	}
	return MTU.Because("find the hop with `lightpath measure path`, and raise its MTU or lower this host's; "+
		"net.ipv4.tcp_mtu_probing=1 works round it",
		"small packets arrived, but no segment of %d bytes does, and no router says why", s.Segment), s.Stalled
}

func tooShort(c Connection) (Limit, bool) {
	ends := c.ends()
	return Unknown.Because("measure for longer", "the transfer was too short to judge"),
		len(ends) == 0 || ends[0].Seconds < max(leastSeconds, 4*ends[0].RoundTrip)
}

func paced(c Connection) (Limit, bool) {
	s := c.Sender
	return Pacing.Because("if that is not intended, raise the program's pacing rate (iperf3's --fq-rate)",
			"the socket is paced to %v, and delivers %v", s.PacingCap, s.Rate),
		s.PacingCap > 0 && float64(s.Rate) > 0.85*float64(s.PacingCap)
}

const linkRemedy = "nothing on the hosts is in the way; more takes a faster link, or a second one"

// FullLink gives the verdict for payload that fills a link of known speed. Much more than that took another link.
func FullLink(payload, speed fabric.Rate, packet, headers int) (Limit, bool) {
	used := ratio(float64(payload)*float64(packet+headers), float64(speed)*float64(packet))
	return Link.Because(linkRemedy, "with its headers, the traffic fills %s of a link of %v",
		percent(used), speed), used > 0.9 && used < 1.1
}

func fullLink(c Connection) (Limit, bool) {
	for _, end := range c.ends() {
		limit, full := FullLink(c.Total, end.LinkSpeed, end.Segment, headerBytes)
		if full {
			return limit, true
		}
	}
	return Limit{}, false
}

// Busy gives the verdict for an end whose thread can do no more.
func Busy(end string, share float64) Limit {
	return CPU.Because("use more streams, larger writes or zero-copy, or free a core",
		"the %s's thread ran, or waited for a core, %s of the time", end, percent(share))
}

func (e End) busy() bool { return e.CPU > BusyCPU && !e.AnyThread }

func busySender(c Connection) (Limit, bool) {
	s := c.Sender
	// A program that spins while its buffer is full is not held back by its core.
	return Busy("sender", s.CPU), s.busy() && (s.Fill < 0.5 || (s.RoundTrip < 0.001 && !c.standingQueue()))
}

const readerRemedy = "look at the receiving program, and at its disk and CPU; larger buffers will not help"

func slowReader(c Connection) (Limit, bool) {
	r := c.Receiver
	if r == nil {
		return Limit{}, false
	}
	if r.busy() && (c.Sender == nil || c.Sender.WindowBound > 0.2) && r.Fill > 0.2 {
		return Busy("receiver", r.CPU), true
	}
	// Data also waits in the buffer behind a lost packet, so after a loss only a backlog that never clears counts.
	behind := r.Backlog > 0.15 || (r.Fill > 0.4 && r.OutOfOrder == 0)
	return SlowReceiver.Because(readerRemedy, "unread data filled %s of the receiver's buffer", percent(r.Fill)),
		behind && (c.Sender == nil || c.Sender.WindowBound > 0.2)
}

func delayedAck(c Connection) (Limit, bool) {
	s := c.Sender
	// The timer runs for 40 ms. Half of the acknowledgements may come at once, with a reply.
	const leastWait = 0.008
	return DelayedAck.Because(
			"write each message in one call, or set TCP_NODELAY; tiny socket buffers have the same effect",
			"%s of the time, data waited behind one packet whose acknowledgement the receiver held back", percent(s.BehindOne)),
		s.BehindOne > 0.25 && s.PeakQueueing > leastWait && s.Resent == 0
}

// fillsQueue reports whether a wait is more than some part of the round trip, and the transfer's own doing.
// One that holds only a few of its packets is jitter, or others' doing.
func (c Connection) fillsQueue(queueing, part float64) bool {
	const leastPackets = 10
	s := c.Sender
	waiting := ratio(float64(c.Total)/8*queueing, float64(s.Segment))
	return queueing > 0.0005+part*s.RoundTrip && (waiting > leastPackets || queueing > 0.02+s.RoundTrip)
}

// standingQueue reports whether the transfer keeps a queue filled.
func (c Connection) standingQueue() bool {
	s := c.Sender
	// A window that is cut at each overflow fills a short queue only now and then.
	// Packets that overtake make the least round trip too low.
	overflows := s.Resent > 0 && c.fillsQueue(s.PeakQueueing, 0.25)
	return (c.fillsQueue(s.Queueing, 0.15) || overflows || c.refillsQueue()) && !s.oftenReordered()
}

// refillsQueue reports whether a window that was cut has filled the link again, so that its growth only adds to a
// queue.
func (c Connection) refillsQueue() bool {
	s := c.Sender
	return s.WindowQueued > 0.5 && c.fillsQueue(s.PeakQueueing, 0.1) && !s.ignoresLoss()
}

func (s *Sender) reordered() bool { return 1000*s.Reordered > s.Packets }

func (s *Sender) oftenReordered() bool { return 20*s.Reordered > s.Packets }

func (s *Sender) resentShare() float64 { return ratio(float64(s.Resent), float64(s.Packets)) }

// resent words the losses. The evidence leaves out a connection's start, which often has most of them.
func (s *Sender) resent() string {
	if s.EverResent > s.Resent {
		return fmt.Sprintf("%d of the last %d packets were sent again, and %d earlier ones",
			s.Resent, s.Packets, s.EverResent-s.Resent)
	}
	return fmt.Sprintf("%d of the last %d packets were sent again", s.Resent, s.Packets)
}

func peerWindow(c Connection) (Limit, bool) {
	s, r := c.Sender, c.Receiver
	if s.WindowBound < 0.2 {
		return Limit{}, false
	}
	allowed := ratio(8*float64(s.Window), s.RoundTrip+s.Queueing)
	steady := ratio(float64(s.LowWindow), float64(s.Window))
	used := ratio(float64(s.Rate), allowed)
	switch {
	case (r != nil && r.Fill < 0.2 && used > 0.4) || (r == nil && steady > 0.7 && used > 0.6):
		// With a queue, the link is full already and a larger window would only lengthen it.
		if c.standingQueue() && s.Window > 64*fabric.KiB {
			return Limit{}, false
		}
		limit := ReceiveBuffer.Because(
			"run `lightpath why` on the receiver, which can tell its program's choice from its sysctl",
			"the receiver's window of %v was used up %s of the time, at a round trip of %s",
			s.Window, percent(s.WindowBound), span(s.RoundTrip))
		if r != nil {
			r.Buffer.advise(&limit, "receiver", "SO_RCVBUF", "rmem")
		}
		return limit, true
	case r == nil && (steady < 0.3 || used < 0.2 || (steady < 0.6 && used*s.RoundTrip < 0.3*(s.RoundTrip+s.Queueing))):
		return SlowReceiver.Because(readerRemedy,
			"the receiver's window kept closing, and held the sender back %s of the time", percent(s.WindowBound)), true
	}
	return Unknown.Because("run `lightpath why` on the receiver",
		"the receiver's window held the sender back %s of the time, "+
			"but its buffer and its program cannot be told apart from here", percent(s.WindowBound)), s.WindowBound > 0.3
}

func ownWindow(c Connection) (Limit, bool) {
	r := c.Receiver
	used := ratio(float64(r.Rate)*r.RoundTrip, 8*float64(r.Window))
	limit := ReceiveBuffer.Because("", "each round trip of %s brings %s of this end's window of %v",
		span(r.RoundTrip), percent(used), r.Window)
	r.Buffer.advise(&limit, "receiver", "SO_RCVBUF", "rmem")
	return limit, used > 0.75 && r.Fill < 0.2 && !r.Buffer.canGrow()
}

func sendBuffer(c Connection) (Limit, bool) {
	s := c.Sender
	limit := SendBuffer.Because("", "the send buffer was full of data that awaited acknowledgement, at a round trip of %s",
		span(s.RoundTrip))
	s.Buffer.advise(&limit, "sender", "SO_SNDBUF", "wmem")
	return limit, !s.Buffer.canGrow() && !c.standingQueue() && s.resentShare() < heavyLoss &&
		s.Fill > 0.6 && (s.BufferBound > 0.2 || s.InFlight > 0.7)
}

func (b Buffer) canGrow() bool { return !b.Fixed && b.Size < b.Ceiling }

func (b Buffer) advise(limit *Limit, end, option, memory string) {
	switch {
	case b.Fixed:
		limit.SetBy = "program"
		limit.Remedy = fmt.Sprintf("let the %s's program leave %s alone (iperf3's -w), so that the kernel tunes it",
			end, option)
		limit.Evidence += fmt.Sprintf("; the program has fixed the buffer at %v", b.Size/2)
		if b.Size == 2*b.Cap {
			limit.Evidence += fmt.Sprintf(", which is all that net.core.%s_max grants", memory)
		}
	case !b.canGrow():
		limit.SetBy = "sysctl"
		limit.Remedy = fmt.Sprintf("raise net.ipv4.tcp_%s on the %s; `lightpath tune` says how far", memory, end)
		limit.Evidence += fmt.Sprintf("; the buffer has reached the ceiling of %v in net.ipv4.tcp_%s", b.Ceiling, memory)
	default:
		*limit = Unknown.Because("measure for longer", "the %s's buffer is still growing", end)
	}
}

func idleSender(c Connection) (Limit, bool) {
	s := c.Sender
	limit := Application.Because(
		"look at the sending program: its disk, its own rate limit, or whether it waits for a reply before it sends more",
		"TCP had nothing waiting to be sent %s of the time, and room for more", percent(s.Empty))
	if s.CPU > BusyCPU {
		limit.Evidence += "; one of the program's threads takes a whole core"
	}
	return limit, s.Empty > 0.5 && (s.Fill < 0.6 || s.Buffer.canGrow())
}

func reordering(c Connection) (Limit, bool) {
	s := c.Sender
	return Reordering.Because(
			"look for links that share traffic packet by packet, such as a round-robin bond; BBR suffers less",
			"%d of the %d packets that were sent again had arrived after all, and %d were overtaken",
			s.Needless, s.Resent, s.Reordered),
		s.Resent >= 3 && s.reordered() && (2*s.Needless > s.Resent || (s.oftenReordered() && 8*s.Needless > s.Resent)) &&
			(!s.ignoresLoss() || 10*s.Resent > s.Packets)
}

// ignoresLoss is true of the algorithms that follow the delivery rate.
func (s *Sender) ignoresLoss() bool { return strings.HasPrefix(s.Congestion, "bbr") }

func loss(c Connection) (Limit, bool) {
	s := c.Sender
	share := s.resentShare()
	limit := Loss.Because("find the hop with `lightpath measure path`; "+
		"BBR bears random loss, and pacing helps against a policer or a shallow buffer",
		"%s (%s), with no queue to explain it", s.resent(), percent(share))
	if s.ignoresLoss() {
		limit.Remedy = "find the hop with `lightpath measure path`"
		// BBR itself overflows a queue that is short beside the round trip, and the link is full all the same.
		const shallow = 0.03
		return limit, share > heavyLoss && !c.standingQueue() && !c.fillsQueue(s.PeakQueueing, shallow)
	}
	if s.Resent == 0 {
		limit.Evidence = fmt.Sprintf(
			"the congestion window has not recovered from the loss of %d packets, and the path has no queue", s.EverResent)
	}
	return limit, s.EverResent > 0 && s.CongestionBound > 0.5 && !c.standingQueue() && !s.levelsOff()
}

// levelsOff reports whether a window that keeps growing only fills a short queue, and adds nothing to the rate.
func (s *Sender) levelsOff() bool {
	return s.Unsteadiness < 0.05 && s.Resent*1000 < s.Packets && s.PeakQueueing > 0.02*s.RoundTrip
}

func bottleneck(c Connection) (Limit, bool) {
	s := c.Sender
	switch {
	case s.Growth > 1.5 && s.EverResent == 0:
		return Unknown.Because("measure for longer", "the rate was still rising"), true
	case s.Empty > 0.2:
		return Limit{}, false
	case c.standingQueue() && s.reordered() && !s.ignoresLoss():
		return Unknown.Because("look for links that share traffic packet by packet, or measure with BBR, which bears that",
			"%d of %d packets were overtaken, so a queue cannot be told from a longer way", s.Reordered, s.Packets), true
	case c.standingQueue() && !s.reordered():
		return Link.Because(linkRemedy,
			"a queue on the path adds up to %s to a round trip of %s, so its slowest link is full; %s",
			span(s.PeakQueueing), span(s.RoundTrip), s.resent()), true
	case s.resentShare() > 0.02 && s.Unsteadiness > 0.05 && !s.oftenReordered():
		return Unknown.Because("find the loss with `lightpath measure path`",
			"%s, which may or may not be what holds %s back", s.resent(), s.Congestion), true
	}
	return Link.Because(linkRemedy, "%s keeps probing for more, and the path delivers a steady %v; %s",
			s.Congestion, s.Rate, s.resent()),
		s.WindowBound < 0.3 && (s.levelsOff() || (s.ignoresLoss() && s.Unsteadiness < 0.3))
}
