// Package stamp has the packets, the socket and the reflector of STAMP (RFC 8762), without authentication.
// The packets are also those of TWAMP-Light.
package stamp

import (
	"encoding/binary"
	"time"
)

// Port is the one that IANA has assigned.
const Port = 862

// Sizes of UDP's payload.
const (
	// baseSize is that of both packets, before their TLVs. TWAMP-Light's packets may lack their last bytes.
	baseSize       = 44
	leastRequest   = 14
	leastReply     = 41
	tlvHeader      = 4
	followUpLength = 16
	// RequestSize is the least that Request.Marshal takes.
	RequestSize = baseSize + tlvHeader + followUpLength
)

// Where the fields start. A reply begins as a request does, and later repeats the request's first fields.
const (
	sequenceAt = 0
	sentAt     = 4
	errorAt    = 12
	sessionAt  = 14
	receivedAt = 16
	requestAt  = 24
	ttlAt      = 40
)

// The TLVs of RFC 8972 that are known here. A sender sets the flag, and a reflector that knows the type clears it.
const (
	unrecognized = 0x80
	malformed    = 0x40
	paddingType  = 1
	followUpType = 7
	// softwareStamp is the way in which a follow-up's time was taken.
	softwareStamp = 2
)

// Request is what a sender sends.
type Request struct {
	Sequence uint32
	Sent     time.Time
	Clock    Clock
}

// Marshal writes a packet of some size, which asks for a follow-up.
func (r Request) Marshal(size int) []byte {
	packet := make([]byte, size)
	r.put(packet)
	putTLV(packet[baseSize:], followUpType, followUpLength)
	if size >= RequestSize+tlvHeader {
		putTLV(packet[RequestSize:], paddingType, size-RequestSize-tlvHeader)
	}
	return packet
}

func (r Request) put(packet []byte) {
	binary.BigEndian.PutUint32(packet[sequenceAt:], r.Sequence)
	putTime(packet[sentAt:], r.Sent)
	binary.BigEndian.PutUint16(packet[errorAt:], r.Clock.encode())
}

func putTLV(tlv []byte, kind byte, length int) {
	tlv[0] = unrecognized
	tlv[1] = kind
	binary.BigEndian.PutUint16(tlv[2:], uint16(length))
}

// FollowUp is the time at which a reply really left, as a later one tells it.
type FollowUp struct {
	Sequence uint32
	Sent     time.Time
}

// Reply is what a reflector sends back. Its times are by the reflector's clock.
type Reply struct {
	// Sequence is the reflector's own count if it keeps one, and otherwise that of the request.
	Sequence, RequestSequence uint32
	Received, Sent            time.Time
	Clock                     Clock
	// TTL is what the request had left.
	TTL      int
	FollowUp *FollowUp
}

// ParseReply reads a packet. Of the years that a timestamp may stand for, it takes the one nearest to now.
func ParseReply(packet []byte, now time.Time) (_ Reply, ok bool) {
	if len(packet) < leastReply {
		return Reply{}, false
	}
	estimate := binary.BigEndian.Uint16(packet[errorAt:])
	readTime := func(at int) time.Time {
		if estimate&ptpFormat != 0 {
			return ptpTime(packet[at:])
		}
		return ntpTime(packet[at:], now)
	}
	reply := Reply{
		Sequence:        binary.BigEndian.Uint32(packet[sequenceAt:]),
		RequestSequence: binary.BigEndian.Uint32(packet[requestAt+sequenceAt:]),
		Received:        readTime(receivedAt),
		Sent:            readTime(sentAt),
		Clock:           decodeClock(estimate),
		TTL:             int(packet[ttlAt]),
	}
	if hasFollowUp(packet) {
		const valueAt = baseSize + tlvHeader
		reply.FollowUp = &FollowUp{Sequence: binary.BigEndian.Uint32(packet[valueAt:]), Sent: readTime(valueAt + 4)}
	}
	return reply, true
}

// hasFollowUp is false if the reflector took the TLV for padding, or left it empty.
func hasFollowUp(packet []byte) bool {
	if len(packet) < RequestSize {
		return false
	}
	tlv := packet[baseSize:]
	understood := tlv[0] == 0 && tlv[1] == followUpType && binary.BigEndian.Uint16(tlv[2:]) == followUpLength
	return understood && binary.BigEndian.Uint64(tlv[tlvHeader+4:]) != 0
}

// answerTLVs changes a request's TLVs into those of its reply.
func answerTLVs(tlvs []byte, last FollowUp) {
	for len(tlvs) >= tlvHeader {
		kind := tlvs[1]
		length := int(binary.BigEndian.Uint16(tlvs[2:]))
		switch {
		case kind == 0:
			return // It is TWAMP-Light's padding.
		case tlvHeader+length > len(tlvs) || (kind == followUpType && length != followUpLength):
			tlvs[0] |= malformed
			return
		case kind == followUpType:
			tlvs[0] = 0
			putFollowUp(tlvs[tlvHeader:tlvHeader+length], last)
		case kind == paddingType:
			tlvs[0] = 0
		default:
			tlvs[0] = unrecognized
		}
		tlvs = tlvs[tlvHeader+length:]
	}
}

func putFollowUp(value []byte, last FollowUp) {
	clear(value)
	if last.Sent.IsZero() {
		return
	}
	binary.BigEndian.PutUint32(value, last.Sequence)
	putTime(value[4:], last.Sent)
	value[12] = softwareStamp
}
