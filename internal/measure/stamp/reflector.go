package stamp

import (
	"context"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"lightpath/internal/fabric"
)

const (
	maxSessions = 10_000
	// A session that has been idle for this long makes room for a new one.
	idleTime = time.Minute
)

// sessionKey has the identifier that RFC 8972 puts into a request.
type sessionKey struct {
	sender netip.AddrPort
	id     uint16
}

type session struct {
	next  uint32
	last  FollowUp
	heard time.Time
}

// reflector is stateful: it numbers each sender's replies itself, so that the sender can tell the direction of a loss.
type reflector struct {
	sessions map[sessionKey]*session
	swept    time.Time
}

// Reflect answers requests until the context ends. With networks to allow, it answers no others.
func Reflect(ctx context.Context, socket *Socket, allow []netip.Prefix) {
	r := reflector{sessions: map[sessionKey]*session{}}
	for ctx.Err() == nil {
		request, ok := socket.Receive(ctx, time.Now().Add(time.Hour))
		if !ok || !isRequest(request) || (len(allow) > 0 && !fabric.Covers(allow, request.sender().Addr())) {
			continue
		}
		// TWAMP-Light's shortest requests have no room for a reply.
		reply := make([]byte, max(len(request.Packet), baseSize))
		copy(reply, request.Packet)
		s := r.session(request)
		s.fill(reply, request)
		left, _ := socket.answer(request, reply)
		s.last = FollowUp{Sequence: s.next, Sent: left}
		s.next++
	}
}

// isRequest is false for a reply of ours that has come back, as it does from another reflector or an echo service.
// One forged packet could otherwise keep both ends busy for ever.
func isRequest(a Arrival) bool {
	if len(a.Packet) < leastReply {
		return len(a.Packet) >= leastRequest
	}
	recent := func(at int) bool { return a.At.Sub(ntpTime(a.Packet[at:], a.At)).Abs() < 10*time.Second }
	return !recent(receivedAt) && !recent(requestAt+sentAt)
}

// sessionID is zero for TWAMP-Light, which has padding there and in the bytes that STAMP leaves empty.
func sessionID(packet []byte) uint16 {
	if len(packet) < baseSize || slices.Max(packet[receivedAt:baseSize]) != 0 {
		return 0
	}
	return binary.BigEndian.Uint16(packet[sessionAt:])
}

// session finds or makes that of a request. One for which there is no room is answered statelessly.
func (r *reflector) session(request Arrival) *session {
	now := request.At
	key := sessionKey{request.sender(), sessionID(request.Packet)}
	sequence := binary.BigEndian.Uint32(request.Packet[sequenceAt:])
	if len(r.sessions) >= maxSessions && now.Sub(r.swept).Abs() > time.Second {
		r.swept = now
		maps.DeleteFunc(r.sessions, func(_ sessionKey, s *session) bool { return now.Sub(s.heard).Abs() > idleTime })
	}
	s := r.sessions[key]
	if s == nil && len(r.sessions) >= maxSessions {
		return &session{next: sequence}
	}
	// A router starts each test anew, from the same port.
	if s == nil || (sequence == 0 && now.Sub(s.heard) > time.Second) {
		s = &session{}
		r.sessions[key] = s
	}
	s.heard = now
	return s
}

// fill turns a copy of a request into its reply.
func (s *session) fill(reply []byte, request Arrival) {
	clear(reply[receivedAt:baseSize])
	putTime(reply[receivedAt:], request.At)
	copy(reply[requestAt:], request.Packet[:leastRequest])
	reply[ttlAt] = byte(request.ttl)
	answerTLVs(reply[baseSize:], s.last)
	Request{Sequence: s.next, Clock: ReadClock(), Sent: time.Now()}.put(reply)
}
