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
	otherwise := Unknown.Because("measure for longer, or when there is less other traffic", "no single cause stands out")
	if c.Sender == nil {
		rules = []func(Connection) (Limit, bool){tooShort, fullLink, slowReader, ownWindow}
		otherwise = Unknown.Because("run `lightpath why` on the sender during the transfer",
			"this host reads all that arrives and has room for more, so the limit is the sender or the network")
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
		return Unknown.Because("run `lightpath measure path HOST` to check that the host is up, and to find the path MTU",
			"nothing is being acknowledged: the other end is down, or the path drops large packets"), s.Stalled
	}

	const remedy = "find the hop with `lightpath measure path HOST`, then raise its MTU or lower this host's; " +
		"as a workaround, set net.ipv4.tcp_mtu_probing=1"
	const evidence = "small packets arrive, but segments of %d bytes are dropped with no ICMP error (an MTU black hole)"
	return MTU.Because(remedy, evidence, s.Segment), s.Stalled
}

func tooShort(c Connection) (Limit, bool) {
	ends := c.ends()
	return Unknown.Because("measure for longer", "the transfer was too short to judge"),
		len(ends) == 0 || ends[0].Seconds < max(leastSeconds, 4*ends[0].RoundTrip)
}

func paced(c Connection) (Limit, bool) {
	s := c.Sender
	limit := Pacing.Because("if that is not intended, raise the program's pacing rate (--fq-rate in iperf3)",
		"the socket is paced to %v, and delivers %v", s.PacingCap, s.Rate)
	return limit, s.PacingCap > 0 && float64(s.Rate) > 0.85*float64(s.PacingCap)
}

// Remedies that several verdicts share.
const (
	linkRemedy       = "the hosts need no tuning; to go faster, use a faster link or add a second one"
	readerRemedy     = "check the receiving program, and its disk and CPU; larger buffers will not help"
	lossRemedy       = "find the hop that drops packets with `lightpath measure path HOST`"
	reorderingRemedy = "look for per-packet load balancing, such as a round-robin bond"
)

// FullLink gives the verdict for payload that fills a link of known speed. Much more than that took another link.
func FullLink(payload, speed fabric.Rate, packet, headers int) (Limit, bool) {
	used := ratio(float64(payload)*float64(packet+headers), float64(speed)*float64(packet))
	limit := Link.Because(linkRemedy, "the traffic fills %s of the %v link, headers included", percent(used), speed)
	return limit, used > 0.9 && used < 1.1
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
	return CPU.Because("use more streams or free up a CPU core; for sending, larger writes or zero-copy also help",
		"the %s's thread was running or waiting for a CPU %s of the time", end, percent(share))
}

func (e End) busy() bool { return e.CPU > BusyCPU && !e.AnyThread }

func busySender(c Connection) (Limit, bool) {
	s := c.Sender
	// A program that spins while its buffer is full is not held back by its core.
	return Busy("sender", s.CPU), s.busy() && (s.Fill < 0.5 || (s.RoundTrip < 0.001 && !c.standingQueue()))
}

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
	limit := SlowReceiver.Because(readerRemedy, "unread data filled %s of the receiver's buffer", percent(r.Fill))
	return limit, behind && (c.Sender == nil || c.Sender.WindowBound > 0.2)
}

func delayedAck(c Connection) (Limit, bool) {
	s := c.Sender
	// The timer runs for 40 ms. Half of the acknowledgements may come at once, with a reply.
	const leastWait = 0.008
	limit := DelayedAck.Because(
		"write each message in one call, or set TCP_NODELAY; also check that the socket buffers are not tiny",
		"data waited for the delayed ACK of a single packet %s of the time", percent(s.BehindOne))
	return limit, s.BehindOne > 0.25 && s.PeakQueueing > leastWait && s.Retransmits == 0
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
	// Reordered packets make the minimum round trip too low.
	overflows := s.Retransmits > 0 && c.fillsQueue(s.PeakQueueing, 0.25)
	return (c.fillsQueue(s.Queueing, 0.15) || overflows || c.refillsQueue()) && !s.oftenReordered()
}

// refillsQueue reports whether a window that was cut has filled the link again,
// so that its growth only adds to a queue.
func (c Connection) refillsQueue() bool {
	s := c.Sender
	return s.WindowQueued > 0.5 && c.fillsQueue(s.PeakQueueing, 0.1) && !s.ignoresLoss()
}

func (s *Sender) reordered() bool { return 1000*s.Reordered > s.Packets }

func (s *Sender) oftenReordered() bool { return 20*s.Reordered > s.Packets }

func (s *Sender) retransmitShare() float64 { return ratio(float64(s.Retransmits), float64(s.Packets)) }

// describeRetransmits puts the losses into words.
// The evidence leaves out a connection's start, which often has most of them.
func (s *Sender) describeRetransmits() string {
	if s.TotalRetransmits > s.Retransmits {
		return fmt.Sprintf("%d of the last %d packets were retransmitted, and %d before that",
			s.Retransmits, s.Packets, s.TotalRetransmits-s.Retransmits)
	}
	return fmt.Sprintf("%d of the last %d packets were retransmitted", s.Retransmits, s.Packets)
}

func peerWindow(c Connection) (Limit, bool) {
	s := c.Sender
	r := c.Receiver
	if s.WindowBound < 0.2 {
		return Limit{}, false
	}
	allowed := ratio(8*float64(s.Window), s.RoundTrip+s.Queueing)
	steady := ratio(float64(s.LowWindow), float64(s.Window))
	used := ratio(float64(s.Rate), allowed)
	tooSmall := (r != nil && r.Fill < 0.2 && used > 0.4) || (r == nil && steady > 0.7 && used > 0.6)
	keepsClosing := steady < 0.3 || used < 0.2 || (steady < 0.6 && used*s.RoundTrip < 0.3*(s.RoundTrip+s.Queueing))

	switch {
	case tooSmall:
		// With a queue, the link is full already and a larger window would only lengthen it.
		if c.standingQueue() && s.Window > 64*fabric.KiB {
			return Limit{}, false
		}
		limit := ReceiveBuffer.Because(
			"run `lightpath why` on the receiver during the transfer, to see whether the program or a sysctl sets it",
			"the receive window of %v was full %s of the time, at a round trip of %s",
			s.Window, percent(s.WindowBound), fabric.FormatSeconds(s.RoundTrip))
		if r != nil {
			r.Buffer.advise(&limit, "receiver", "SO_RCVBUF", "rmem")
		}
		return limit, true
	case r == nil && keepsClosing:
		return SlowReceiver.Because(readerRemedy,
			"the receive window kept closing, and held the sender back %s of the time", percent(s.WindowBound)), true
	}
	limit := Unknown.Because("run `lightpath why` on the receiver during the transfer",
		"the receive window held the sender back %s of the time, because of a small buffer or a slow program",
		percent(s.WindowBound))
	return limit, s.WindowBound > 0.3
}

func ownWindow(c Connection) (Limit, bool) {
	r := c.Receiver
	used := ratio(float64(r.Rate)*r.RoundTrip, 8*float64(r.Window))
	limit := ReceiveBuffer.Because("", "the transfer uses %s of this host's receive window of %v, at a round trip of %s",
		percent(used), r.Window, fabric.FormatSeconds(r.RoundTrip))
	r.Buffer.advise(&limit, "receiver", "SO_RCVBUF", "rmem")
	return limit, used > 0.75 && r.Fill < 0.2 && !r.Buffer.canGrow()
}

func sendBuffer(c Connection) (Limit, bool) {
	s := c.Sender
	limit := SendBuffer.Because("", "the send buffer was full of unacknowledged data, at a round trip of %s",
		fabric.FormatSeconds(s.RoundTrip))
	s.Buffer.advise(&limit, "sender", "SO_SNDBUF", "wmem")
	return limit, !s.Buffer.canGrow() && !c.standingQueue() && s.retransmitShare() < heavyLoss &&
		s.Fill > 0.6 && (s.BufferBound > 0.2 || s.InFlight > 0.7)
}

func (b Buffer) canGrow() bool { return !b.Fixed && b.Size < b.Ceiling }

func (b Buffer) advise(limit *Limit, end, option, memory string) {
	switch {
	case b.Fixed:
		limit.SetBy = "program"
		limit.Remedy = fmt.Sprintf(
			"stop the %s's program from setting %s (-w in iperf3), so that the kernel autotunes the buffer", end, option)
		limit.Evidence += fmt.Sprintf("; the program has fixed the buffer at %v", b.Size/2)
		if b.Size == 2*b.Cap {
			limit.Evidence += fmt.Sprintf(", the most that net.core.%s_max allows", memory)
		}
	case !b.canGrow():
		limit.SetBy = "sysctl"
		limit.Remedy = fmt.Sprintf(
			"raise net.ipv4.tcp_%s on the %s; `lightpath tune --rate RATE --rtt TIME` works out the value", memory, end)
		limit.Evidence += fmt.Sprintf("; the buffer has reached the maximum of %v in net.ipv4.tcp_%s", b.Ceiling, memory)
	default:
		*limit = Unknown.Because("measure for longer", "the %s's buffer is still growing", end)
	}
}

func idleSender(c Connection) (Limit, bool) {
	s := c.Sender
	limit := Application.Because(
		"check the sending program: it may be waiting for its disk, for its own rate limit, or for replies",
		"the program gave TCP nothing to send %s of the time", percent(s.Empty))
	if s.CPU > BusyCPU {
		limit.Evidence += "; one of the program's threads uses a whole CPU core"
	}
	return limit, s.Empty > 0.5 && (s.Fill < 0.6 || s.Buffer.canGrow())
}

func reordering(c Connection) (Limit, bool) {
	s := c.Sender
	limit := Reordering.Because(s.reorderingRemedy(),
		"%d of %d retransmits were spurious, and %d packets arrived out of order", s.Spurious, s.Retransmits, s.Reordered)
	manySpurious := 2*s.Spurious > s.Retransmits || (s.oftenReordered() && 8*s.Spurious > s.Retransmits)
	slowsDown := !s.ignoresLoss() || 10*s.Retransmits > s.Packets
	return limit, s.Retransmits >= 3 && s.reordered() && manySpurious && slowsDown
}

func (s *Sender) reorderingRemedy() string {
	if s.ignoresLoss() {
		return reorderingRemedy
	}
	return reorderingRemedy + ", or use BBR, which suffers less"
}

// ignoresLoss is true of the algorithms that follow the delivery rate.
func (s *Sender) ignoresLoss() bool { return strings.HasPrefix(s.Congestion, "bbr") }

func loss(c Connection) (Limit, bool) {
	s := c.Sender
	share := s.retransmitShare()
	limit := Loss.Because(lossRemedy+"; BBR copes with random loss, and pacing helps with a policer or a shallow buffer",
		"%s (%s), and there is no sign of congestion", s.describeRetransmits(), percent(share))
	if s.ignoresLoss() {
		limit.Remedy = lossRemedy
		// BBR itself overflows a queue that is short beside the round trip, and the link is full all the same.
		const shallow = 0.03
		return limit, share > heavyLoss && !c.standingQueue() && !c.fillsQueue(s.PeakQueueing, shallow)
	}
	if s.Retransmits == 0 {
		limit.Evidence = fmt.Sprintf(
			"the congestion window has not recovered from %d lost packets, and there is no sign of congestion now",
			s.TotalRetransmits)
	}
	return limit, s.TotalRetransmits > 0 && s.CongestionBound > 0.5 && !c.standingQueue() && !s.levelsOff()
}

// levelsOff reports whether a window that keeps growing only fills a short queue, and adds nothing to the rate.
func (s *Sender) levelsOff() bool {
	return s.Unsteadiness < 0.05 && s.Retransmits*1000 < s.Packets && s.PeakQueueing > 0.02*s.RoundTrip
}

// reorderingHidesLink says that the signs of a full link may be false. To CUBIC, reordering looks like a queue.
// BBR can settle under it at a steady rate far below the link's.
func (c Connection) reorderingHidesLink() bool {
	s := c.Sender
	if s.ignoresLoss() {
		return 50*s.Reordered > s.Packets
	}
	return c.standingQueue() && s.reordered()
}

func bottleneck(c Connection) (Limit, bool) {
	s := c.Sender
	switch {
	case s.Growth > 1.5 && s.TotalRetransmits == 0:
		return Unknown.Because("measure for longer", "the rate was still rising"), true
	case s.Empty > 0.2:
		return Limit{}, false
	case c.reorderingHidesLink():
		return Unknown.Because(s.reorderingRemedy(),
			"%d of %d packets arrived out of order, which hides whether a link is full", s.Reordered, s.Packets), true
	case c.standingQueue() && !s.reordered():
		return Link.Because(linkRemedy,
			"the slowest link on the path is full: its queue adds up to %s to a round trip of %s; %s",
			fabric.FormatSeconds(s.PeakQueueing), fabric.FormatSeconds(s.RoundTrip), s.describeRetransmits()), true
	case s.retransmitShare() > 0.02 && s.Unsteadiness > 0.05 && !s.oftenReordered():
		return Unknown.Because(lossRemedy,
			"%s, which may be what slows %s down", s.describeRetransmits(), s.Congestion), true
	}

	limit := Link.Because(linkRemedy, "the path delivers a steady %v, although %s keeps probing for more; %s",
		s.Rate, s.Congestion, s.describeRetransmits())
	steady := s.levelsOff() || (s.ignoresLoss() && s.Unsteadiness < 0.3)
	return limit, s.WindowBound < 0.3 && steady
}
