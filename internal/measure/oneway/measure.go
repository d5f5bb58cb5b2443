package oneway

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/stamp"
)

// The longest measurement.
const (
	MaxPackets  = 1_000_000
	MaxDuration = 12 * time.Hour
)

// Options say what to send.
type Options struct {
	Count    int
	Interval time.Duration
	// Timeout is how late a reply may be.
	Timeout time.Duration
	// Size is UDP's payload, of at least stamp.RequestSize.
	Size, TOS int
	// ClockError, if set, is the user's word that the clocks agree to within it.
	ClockError time.Duration
}

// Usual lacks only the count.
var Usual = Options{Interval: 10 * time.Millisecond, Timeout: 2 * time.Second, Size: stamp.RequestSize}

// Target is a host, with the ports on which a reflector and one of our servers may listen.
type Target struct {
	Host                      string
	Addr                      netip.Addr
	ReflectorPort, ServerPort uint16
}

// reply is one that came, with the time of its arrival.
type reply struct {
	stamp.Reply
	arrived time.Time
}

// recording is all that was sent and received. Probes before and after the measured requests frame them:
// the reflector's count between two probes says how many of those requests reached it.
type recording struct {
	// first is the number of the first measured request, and sent has the time of each.
	first   uint32
	sent    []time.Time
	replies []reply
	// opening is the reply to the last probe before them, and closing that to the last probe after them, if any came.
	opening reply
	closing *reply
	// closers counts the probes after them that got no reply.
	closers int
	// late counts the replies that came after the timeout.
	late  int
	local stamp.Clock
}

// session is the exchange with one reflector.
type session struct {
	Options
	recording
	socket *stamp.Socket
	// server is nil unless the reflector is one of our servers.
	server *iperf3.Client
	// next is the number of the next request, and answered has those of the measured ones that got a reply.
	next     uint32
	answered map[uint32]bool
	// probed is the reply to the latest request.
	probed *reply
}

// Measure asks a reflector, or failing that, one of our servers. If the context ends, the result is partial.
func Measure(ctx context.Context, target Target, options Options) (Result, error) {
	s := &session{Options: options, answered: map[uint32]bool{}}
	s.local = stamp.ReadClock()
	address, hangUp, err := s.connect(ctx, target)
	if err != nil {
		return Result{}, err
	}
	defer hangUp()
	err = s.measure(ctx)
	if err == nil && len(s.replies) == 0 {
		err = errors.New("no reply came in time; raise --timeout, or check the path with `lightpath measure path HOST`")
	}
	result := s.analyse(options)
	result.Host = target.Host
	result.Address = address.String()
	result.Partial = err != nil
	return result, err
}

// open reports whether the reflector answers.
func (s *session) open(ctx context.Context, tries int) bool {
	if s.socket.Mark(s.TOS) != nil {
		return false
	}
	opening, _ := s.probe(ctx, tries, 150*time.Millisecond)
	if opening == nil {
		return false
	}
	s.opening = *opening
	// A reflector that counts for itself does not skip this number, and so shows that it does.
	s.next++
	s.first = s.next
	return true
}

// probe sends requests, ever further apart, until the latest has its reply.
func (s *session) probe(ctx context.Context, tries int, wait time.Duration) (_ *reply, unanswered int) {
	for ; unanswered < tries && ctx.Err() == nil; unanswered++ {
		_, _ = s.send()
		deadline := time.Now().Add(time.Duration(unanswered+1) * wait)
		s.listen(ctx, deadline, func() bool { return s.probed != nil })
		if s.probed != nil || s.socket.Refused {
			break
		}
	}
	return s.probed, unanswered
}

func (s *session) send() (time.Time, error) {
	request := stamp.Request{Sequence: s.next, Sent: time.Now(), Clock: s.local}
	s.next++
	s.probed = nil
	return s.socket.Send(request.Marshal(s.Size))
}

func (s *session) listen(ctx context.Context, deadline time.Time, enough func() bool) {
	for !enough() {
		arrival, ok := s.socket.Receive(ctx, deadline)
		if !ok {
			return
		}
		parsed, ok := stamp.ParseReply(arrival.Packet, arrival.At)
		if ok {
			s.take(reply{parsed, arrival.At})
		}
	}
}

func (s *session) take(r reply) {
	if r.RequestSequence == s.next-1 {
		s.probed = &r
	}
	// The bound is for a path, or a reflector, that repeats packets without end.
	position := int64(r.RequestSequence) - int64(s.first)
	if position < 0 || position >= int64(len(s.sent)) || len(s.replies) > 4*s.Count {
		return
	}
	if r.arrived.Sub(s.sent[position]) <= s.Timeout {
		s.replies = append(s.replies, r)
		s.answered[r.RequestSequence] = true
	} else {
		s.late++
	}
}

func (s *session) measure(ctx context.Context) error {
	started := time.Now()
	for len(s.sent) < s.Count && ctx.Err() == nil {
		left, err := s.send()
		if errors.Is(err, unix.EMSGSIZE) {
			return fmt.Errorf("send a request: %w; lower --size", err)
		}
		// Any other failure, as of a firewall or of a route that flaps, is a loss like those on the way.
		s.sent = append(s.sent, left)
		if s.server != nil && s.server.Gone() {
			s.dropUnanswered()
			return errors.New("the server has ended the test; look at its log")
		}
		due := started.Add(time.Duration(len(s.sent)) * s.Interval)
		s.listen(ctx, due, func() bool { return len(s.sent) == s.Count })
	}

	// After Ctrl-C, what is in flight still counts.
	wait := s.Timeout
	if ctx.Err() != nil {
		wait = min(wait, time.Second)
	}
	waiting := context.WithoutCancel(ctx)
	s.listen(waiting, time.Now().Add(wait), func() bool { return len(s.answered) == len(s.sent) })

	const tries = 5
	s.socket.Refused = false
	s.closing, s.closers = s.probe(ctx, tries, 100*time.Millisecond+s.longestTrip())
	return ctx.Err()
}

// dropUnanswered forgets the last requests, which found nobody to answer them.
func (s *session) dropUnanswered() {
	for len(s.sent) > 0 && !s.answered[s.first+uint32(len(s.sent))-1] {
		s.sent = s.sent[:len(s.sent)-1]
	}
}

func (s *session) longestTrip() (longest time.Duration) {
	for _, r := range s.replies {
		longest = max(longest, r.arrived.Sub(s.sent[r.RequestSequence-s.first]))
	}
	return longest
}
