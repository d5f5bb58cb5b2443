package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"lightpath/internal/fabric"
)

// A check is a packet with all the headers of a flow, sent the usual way. In place of data it has a token:
//
//	0xfe 40 "LP" | to (8) | from (8) | flags (1) | TTL (1) | serial (6) | awaited (2) | tag (10)
//
// The tag covers the flow and all before it. In TCP the token is an experimental option (RFC 6994).
const (
	// TokenSize is all the room that TCP has for options.
	TokenSize    = 40
	tokenTagSize = 10
	signedSize   = TokenSize - tokenTagSize

	// The flags hold the reply bit, and above it the side of a service.
	flagReply = 1
	sideShift = 1
)

// MaxAnswers is the number of answers that fit one frame.
const MaxAnswers = 20

// Token says who asks whom about a flow.
type Token struct {
	To, From Instance
	// Serial rises with each check of an instance.
	Serial uint64
	// TTL is what the check was sent with. A lower one on arrival shows a router.
	TTL uint8
	// Awaited, unless zero, asks for no answer until a datagram of at least that size has come too.
	Awaited uint16
	// Reply says that the flow only follows the opposite one.
	Reply bool
	// Service, unless Neither, says that the connection stands for its service, and which end sends.
	Service fabric.Side
}

// Check asks a peer whether a flow reaches it the usual way.
type Check struct {
	Token
	Flow     fabric.Flow
	Header   fabric.LinkHeader
	Template fabric.Template
}

// Subject is the flow or the service that is asked about.
func (c Check) Subject() fabric.Flow { return c.Flow.Service(c.Service) }

// Answers cross a path, and name the checks that have arrived.
type Answers struct {
	From Instance `cbor:"1,keyasint"`
	To   Instance `cbor:"2,keyasint"`
	List []Answer `cbor:"3,keyasint"`
}

// Answer says that a check has arrived.
type Answer struct {
	Serial uint64 `cbor:"1,keyasint"`
	// Refusal, if any, is the code of the reason why the flow must stay all the same.
	Refusal string `cbor:"2,keyasint,omitempty"`
	Routed  bool   `cbor:"3,keyasint,omitempty"`
	// Received counts the flow's packets that came over a path.
	Received uint64 `cbor:"4,keyasint,omitempty"`
}

func (a *Answers) valid() bool {
	return !slices.ContainsFunc(a.List, func(one Answer) bool { return !objectionPattern.MatchString(one.Refusal) })
}

// TokenStart is how every token for an instance begins.
func TokenStart(to Instance) []byte {
	const experimentalOption = 0xfe
	return binary.BigEndian.AppendUint64([]byte{experimentalOption, TokenSize, 'L', 'P'}, uint64(to))
}

// SealCheck returns the frame of a check.
func (k *Keys) SealCheck(check Check) []byte {
	flags := uint64(check.Service) << sideShift
	if check.Reply {
		flags |= flagReply
	}
	token := binary.BigEndian.AppendUint64(TokenStart(check.To), uint64(check.From))
	token = binary.BigEndian.AppendUint64(token, flags<<56|uint64(check.TTL)<<48|check.Serial)
	token = binary.BigEndian.AppendUint16(token, check.Awaited)
	token = append(token, sign(k.frame[0], signedPart(check.Flow, token))[:tokenTagSize]...)
	return checkFrame(check, token)
}

// OpenToken verifies the token that a packet of a flow has brought. It fails if NAT has changed the flow on the way.
func (k *Keys) OpenToken(flow fabric.Flow, token [TokenSize]byte) (Token, error) {
	if !k.verify(signedPart(flow, token[:signedSize]), token[signedSize:]) {
		return Token{}, ErrWrongKey
	}
	return Token{
		To:      Instance(binary.BigEndian.Uint64(token[4:])),
		From:    Instance(binary.BigEndian.Uint64(token[12:])),
		Awaited: binary.BigEndian.Uint16(token[28:]),
		Reply:   token[20]&flagReply != 0,
		Service: fabric.Side(token[20] >> sideShift),
		TTL:     token[21],
		Serial:  binary.BigEndian.Uint64(token[20:]) & (1<<48 - 1),
	}, nil
}

// signedPart has text where a frame has its Ethernet type, so that neither can pass for the other.
func signedPart(flow fabric.Flow, token []byte) []byte {
	data := append([]byte("lightpath check"), byte(flow.Protocol))
	for _, end := range []netip.AddrPort{flow.Src, flow.Dst} {
		addr := end.Addr().As16()
		data = binary.BigEndian.AppendUint16(append(data, addr[:]...), end.Port())
	}
	return append(data, token...)
}
