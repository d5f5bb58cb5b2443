package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"lightpath/internal/fabric"
)

// EtherType marks Lightpath's frames. It is IEEE 802's first local experimental type.
const EtherType = 0x88b5

// A frame is an Ethernet header, then:
//
//	"LP" | version (1) | kind (1) | body length (2) | padded length (2) | CBOR body | tag (16) | padding
//
// The tag covers all before it, both Ethernet addresses included, except what relays change in a relayed frame.
const (
	ethernetSize = 14
	headerSize   = ethernetSize + 8
	tagSize      = 16
	magic        = "LP"

	kindGreeting = 1
	kindProbe    = 2
	kindAnswers  = 3
	kindUpdate   = 4
	kindReceipt  = 5
	kindSetup    = 6
	kindBeacon   = 7
	flagRelayed  = 0x80

	// maxBody lets every frame pass a link with an MTU of 1,500.
	maxBody = 1500 - (headerSize - ethernetSize) - tagSize
	// MaxFrame is the size of the largest padded frame.
	MaxFrame = ethernetSize + 65535
)

// MaxPrimaries lets any greeting fit one frame.
const MaxPrimaries = 8

// Instance is a random number that names one run of an agent.
type Instance uint64

// Frame carries one of its seven messages.
type Frame struct {
	Dst, Src fabric.MAC
	Version  uint8
	// Relayed says that it takes a route, whose label is in Src.
	Relayed bool
	// PadTo is the length to reach after the Ethernet header: the MTU that the frame tests.
	PadTo    int
	Greeting *Greeting
	Probe    *Probe
	Answers  *Answers
	Update   *Update
	Receipt  *Receipt
	Setup    *Setup
	// Beacon says nothing. It shows a switch where its source address is.
	Beacon bool
}

// Greeting introduces an agent on a port. It may be a recording, so it proves nothing.
type Greeting struct {
	Versions Versions `cbor:"1,keyasint"`
	From     Instance `cbor:"2,keyasint"`
	// Revision counts the changes to the fields below, from 1.
	Revision  uint32           `cbor:"3,keyasint"`
	Name      string           `cbor:"4,keyasint"`
	Port      string           `cbor:"5,keyasint"`
	PortMTU   int              `cbor:"6,keyasint"`
	PortSpeed fabric.Rate      `cbor:"7,keyasint"`
	Primaries []fabric.Primary `cbor:"8,keyasint"`
}

// Probe asks for an answer if it has a Nonce, and is one if it has an Echo.
type Probe struct {
	From Instance `cbor:"1,keyasint"`
	To   Instance `cbor:"2,keyasint"`
	// Sequence rises with each probe of an instance on a path, so that a recording is known as one.
	Sequence uint64 `cbor:"3,keyasint"`
	Nonce    uint64 `cbor:"4,keyasint,omitempty"`
	Echo     uint64 `cbor:"5,keyasint,omitempty"`
	// Revision is that of the sender's latest greeting.
	Revision uint32 `cbor:"6,keyasint"`
	// Accepted is the revision of the receiver's greeting that the sender has. It is zero until
	// the sender's kernel takes data from the path.
	Accepted uint32 `cbor:"7,keyasint,omitempty"`
	// Objection, if any, is the code of the reason why the receiver must not send data.
	Objection string `cbor:"9,keyasint,omitempty"`
	// Loaded says that the sender has flows on the path, whose replies should find it ready.
	Loaded bool `cbor:"10,keyasint,omitempty"`
	// The data packets that the sender has put on the path, and taken from it.
	SentPackets     uint64 `cbor:"11,keyasint,omitempty"`
	ReceivedPackets uint64 `cbor:"12,keyasint,omitempty"`
	// Stalled says that the sender's data has stopped after a loss, so that replies too should be wary of the path.
	Stalled bool `cbor:"13,keyasint,omitempty"`
	Load    Load `cbor:"15,keyasint,omitzero"`
	// Crowded says that more can be sent to the sender's port than it takes, so that a switch may drop probes.
	Crowded bool `cbor:"16,keyasint,omitempty"`
}

// The ways in which Open fails.
var (
	ErrForeignFrame = errors.New("not a Lightpath frame")
	ErrWrongKey     = errors.New("the other side has another key")
	ErrMalformed    = errors.New("malformed message")
)

var objectionPattern = regexp.MustCompile(`^[a-z0-9_]{0,40}$`)

func (f Frame) message() (kind byte, message any) {
	switch {
	case f.Greeting != nil:
		return kindGreeting, f.Greeting
	case f.Answers != nil:
		return kindAnswers, f.Answers
	case f.Update != nil:
		return kindUpdate, f.Update
	case f.Receipt != nil:
		return kindReceipt, f.Receipt
	case f.Setup != nil:
		return kindSetup, f.Setup
	case f.Beacon:
		return kindBeacon, struct{}{}
	}
	return kindProbe, f.Probe
}

// Seal encodes and signs a frame.
func (k *Keys) Seal(frame Frame) ([]byte, error) {
	kind, message := frame.message()
	body, err := cbor.Marshal(message)
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody || ethernetSize+frame.PadTo > MaxFrame {
		return nil, fmt.Errorf("a body of %d bytes padded to %d does not fit a frame", len(body), frame.PadTo)
	}
	if frame.Relayed {
		kind |= flagRelayed
	}
	size := max(headerSize+len(body)+tagSize, ethernetSize+frame.PadTo)
	data := append(append(make([]byte, 0, size), frame.Dst[:]...), frame.Src[:]...)
	data = binary.BigEndian.AppendUint16(data, EtherType)
	data = append(append(data, magic...), frame.Version, kind)
	data = binary.BigEndian.AppendUint16(data, uint16(len(body)))
	data = binary.BigEndian.AppendUint16(data, uint16(frame.PadTo))
	data = append(data, body...)
	return append(data, sign(k.frame[0], frame.signed(data))...)[:size], nil
}

// signed returns what the tag covers of the frame's bytes.
func (f Frame) signed(data []byte) []byte {
	if !f.Relayed {
		return data
	}
	label := f.Src.WithoutHop()
	return slices.Concat(make([]byte, len(f.Dst)), label[:], data[len(f.Dst)+len(f.Src):])
}

// Open checks and decodes a frame. Nothing is parsed before the tag has been verified.
// With ErrWrongKey, the result still names the sender's address.
func (k *Keys) Open(data []byte) (Frame, error) {
	if len(data) < headerSize || binary.BigEndian.Uint16(data[12:]) != EtherType || string(data[14:16]) != magic {
		return Frame{}, ErrForeignFrame
	}
	frame := Frame{
		Dst: fabric.MAC(data[0:6]), Src: fabric.MAC(data[6:12]),
		Version: data[16], Relayed: data[17]&flagRelayed != 0, PadTo: int(binary.BigEndian.Uint16(data[20:])),
	}
	kind := data[17] &^ flagRelayed
	end := headerSize + int(binary.BigEndian.Uint16(data[18:]))
	if end > headerSize+maxBody || len(data) < max(end+tagSize, ethernetSize+frame.PadTo) {
		return Frame{}, ErrMalformed
	}
	if !k.verify(frame.signed(data[:end]), data[end:end+tagSize]) {
		return Frame{Src: frame.Src}, ErrWrongKey
	}

	var valid bool
	body := data[headerSize:end]
	switch kind {
	case kindGreeting:
		frame.Greeting = &Greeting{}
		valid = cbor.Unmarshal(body, frame.Greeting) == nil && frame.Greeting.valid()
	case kindProbe:
		frame.Probe = &Probe{}
		valid = cbor.Unmarshal(body, frame.Probe) == nil && frame.Probe.valid()
	case kindAnswers:
		frame.Answers = &Answers{}
		valid = cbor.Unmarshal(body, frame.Answers) == nil && frame.Answers.valid()
	case kindUpdate:
		frame.Update = &Update{}
		valid = cbor.Unmarshal(body, frame.Update) == nil && frame.Update.valid()
	case kindReceipt:
		frame.Receipt = &Receipt{}
		valid = cbor.Unmarshal(body, frame.Receipt) == nil
	case kindBeacon:
		frame.Beacon = true
		valid = true
	case kindSetup:
		frame.Setup = &Setup{}
		valid = cbor.Unmarshal(body, frame.Setup) == nil && frame.Setup.valid()
	}
	if !valid {
		return Frame{}, ErrMalformed
	}
	return frame, nil
}

func (g *Greeting) valid() bool {
	return g.From != 0 && g.Revision != 0 && g.PortSpeed >= 0 &&
		fabric.CheckName(g.Name) == nil && fabric.CheckInterfaceName(g.Port) == nil && validPrimaries(g.Primaries)
}

func (p *Probe) valid() bool {
	return objectionPattern.MatchString(p.Objection) && p.Load.valid()
}

func validPrimaries(primaries []fabric.Primary) bool {
	for _, primary := range primaries {
		if fabric.CheckInterfaceName(primary.Name) != nil || primary.Speed < 0 || primary.Capacity < 0 ||
			!validPrefixes(primary.Prefixes) {
			return false
		}
	}
	return true
}

func validPrefixes(prefixes []netip.Prefix) bool {
	for _, prefix := range prefixes {
		if !prefix.IsValid() || prefix != prefix.Masked() || prefix.Addr().Is4In6() {
			return false
		}
	}
	return true
}

func sign(key, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil)[:tagSize]
}

func (k *Keys) verify(data, tag []byte) bool {
	for _, key := range k.frame {
		if hmac.Equal(sign(key, data)[:len(tag)], tag) {
			return true
		}
	}
	return false
}
