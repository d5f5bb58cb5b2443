package wire

import (
	"strings"
	"unicode"

	"github.com/fxamacker/cbor/v2"

	"lightpath/internal/fabric"
)

// NoteRoom is the most that a note may take, so that it fits into an update.
const NoteRoom = 1100

// Note is something that a host tells people, on whichever host they look. No decision rests on one.
// It has its Key and one other field, or only the Key when it is removed.
type Note struct {
	// Key tells it from the host's other notes.
	Key      string        `cbor:"1,keyasint"`
	Warning  *WarningNote  `cbor:"2,keyasint,omitempty"`
	Cable    *CableNote    `cbor:"3,keyasint,omitempty"`
	Guests   *GuestsNote   `cbor:"4,keyasint,omitempty"`
	Transfer *TransferNote `cbor:"5,keyasint,omitempty"`
	// Watching says that someone looks at the mesh from this host. Only then do hosts tell of their transfers.
	Watching bool `cbor:"6,keyasint,omitempty"`
}

// WarningNote is one of a host's warnings.
type WarningNote struct {
	_                              struct{} `cbor:",toarray"`
	Code, Interface, Cause, Remedy string
}

// CableNote is a cable that has worked, and now has trouble.
type CableNote struct {
	_                    struct{} `cbor:",toarray"`
	Port, Peer, PeerPort string
	// Trouble is a warning's code, or "stopping" if the peer's agent has said goodbye.
	Trouble string
	// Repaired says that it works again, and is only kept off for a while.
	Repaired bool
	Speed    fabric.Rate
}

// GuestsNote names some of a host's guests, of Count in all.
type GuestsNote struct {
	_     struct{} `cbor:",toarray"`
	Names []string
	Count int
}

// TransferNote is one of a host's elephants.
type TransferNote struct {
	_                      struct{} `cbor:",toarray"`
	Flow, Guest, Peer, Why string
	Rate                   fabric.Rate
	Moved                  bool
	// Ports are those that its routes pass, each as host/port.
	Ports []string
}

// Size is what a note takes of a frame.
func (n *Note) Size() int {
	encoded, _ := cbor.Marshal(n) // It has only strings, numbers and lists.
	return len(encoded)
}

func (n *Note) valid() bool {
	c := n.Cable
	if c == nil {
		return n.Size() <= NoteRoom
	}
	named := validPorts(c.Port, c.PeerPort) && fabric.CheckName(c.Peer) == nil
	return named && objectionPattern.MatchString(c.Trouble) && n.Size() <= NoteRoom
}

// Text makes a text fit for a note or a terminal: printable, and cut to at most so many bytes.
func Text(text string, limit int) string {
	const ellipsis = "…"
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
