package fabric

import "time"

// Detection defines an elephant: a flow that sends Bytes of payload within Window, alone or in a group.
// It stays one through pauses of up to Hold.
type Detection struct {
	Bytes  Size
	Window time.Duration
	Hold   time.Duration
}

// DefaultDetection is used unless settings say otherwise.
var DefaultDetection = Detection{Bytes: MiB, Window: time.Second, Hold: 10 * time.Second}

// Lifetime is how long a flow stays an elephant after it last met the threshold:
// the longest pause, and then one window in which to meet it again.
func (d Detection) Lifetime() time.Duration { return d.Hold + d.Window }

// MemberBytes is what a flow must send within the window to be an elephant with its aggregate.
func (d Detection) MemberBytes() Size { return d.Bytes / 64 }

// ServiceMemory is how long a service is remembered after its connections last met the threshold.
func (d Detection) ServiceMemory() time.Duration { return 3 * d.Hold }

// Grouping says with which other flows a flow has met the threshold.
type Grouping string

// An aggregate is the lasting, modest flows between two addresses. A service is the TCP connections between two
// addresses that have one server port.
const (
	Alone       Grouping = ""
	ByAggregate Grouping = "aggregate"
	ByService   Grouping = "service"
)

// BorrowTime is how long a new connection may use the links of its service.
const BorrowTime = time.Second

// ArrivalMemory is the longest that a host takes a flow from a path after the flow's last check.
const ArrivalMemory = 32 * time.Second

// FollowTime is how long replies keep to the path on which their flow last brought data. It is less than
// TCP's shortest timeout, so that a retransmission over the primary is answered there.
const FollowTime = 150 * time.Millisecond

// Sample is what the kernel knows of a flow or a service at one moment.
type Sample struct {
	Flow      Flow
	GroupedBy Grouping
	// ClientPort is that of a service's latest connection.
	ClientPort uint16
	// Generation differs for a later connection with the same addresses and ports.
	Generation uint64
	// Side is the end of its connection that sends it, if its SYN was seen.
	Side Side
	// Bytes is the payload, of which ResentBytes were TCP's retransmissions. MovedBytes of the rest took paths.
	Bytes, ResentBytes, MovedBytes uint64
	// RoundTrip is the least that TCP had measured before the flow was placed, and SmoothedRoundTrip its
	// latest estimate. Both are zero for a flow that is not from a TCP socket of this host.
	RoundTrip, SmoothedRoundTrip time.Duration
	// FirstRate is the rate at which the flow met the threshold. Only the sample that announces it has one.
	FirstRate Rate
	// When it began to send, last sent, and last met the threshold.
	Started, Seen, Bulk time.Time
	Closed              bool
	// Header is that of its latest packet, on the uplink.
	Header   LinkHeader
	Template Template
	// CameInBy is the interface that brought that packet into this host. It is zero for the host's own.
	CameInBy int
	// Inner is the flow that it carries, if it is one of VXLAN or Geneve.
	Inner Flow
	// Largest is the payload of its largest recent packet on the wire. Fragments count as AnySize.
	Largest uint16
	// MovedPackets were sent over paths. Stalls counts the times that TCP timed out twice in a row there.
	MovedPackets uint64
	Stalls       int
	// Rule is the first rule that matches, from 1. Zero is none.
	Rule int
}

// Steering is the links of one generation of a flow.
type Steering struct {
	Generation uint64
	Links      []Link
	// Checking says that it is on the primary only until its check is answered.
	Checking bool
}

// Counters are the data that a path has carried, without probes.
type Counters struct {
	SentPackets, SentBytes, ReceivedPackets, ReceivedBytes uint64
}

// Plus adds two counts.
func (c Counters) Plus(other Counters) Counters {
	c.SentPackets += other.SentPackets
	c.SentBytes += other.SentBytes
	c.ReceivedPackets += other.ReceivedPackets
	c.ReceivedBytes += other.ReceivedBytes
	return c
}

// Minus is what has been counted since an earlier reading.
func (c Counters) Minus(earlier Counters) Counters {
	c.SentPackets -= earlier.SentPackets
	c.SentBytes -= earlier.SentBytes
	c.ReceivedPackets -= earlier.ReceivedPackets
	c.ReceivedBytes -= earlier.ReceivedBytes
	return c
}

// NewBytes leaves out retransmissions. TCP offers a segment to a full qdisc again and again, and each try is counted.
func (s Sample) NewBytes() uint64 { return s.Bytes - min(s.Bytes, s.ResentBytes) }

// Pause is a gap in which no bulk of a host is sent. It is longer than any kernel's tick.
const Pause = 25 * time.Millisecond

// Activity counts the time in which a host has sent any bulk, and the bursts: the times that it began after a Pause.
type Activity struct {
	Busy   time.Duration
	Bursts uint64
}
