// Package record holds what a controller must remember across a restart, and how that is written down.
// docs/internals/protocol.md describes the stored form.
package record

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"lightpath/internal/fabric"
)

// Record is one of the types below.
type Record interface {
	// Key is its kind, a slash, and what tells it from the others of that kind.
	Key() string
}

// Circuit says that a connection on a switch is the controller's own.
type Circuit struct {
	Switch  string    `json:"switch"`
	Ports   [2]int    `json:"ports"`
	Ordered time.Time `json:"ordered_at"`
}

// Booking holds two ports for a circuit between them.
type Booking struct {
	ID     int                `json:"id"`
	Ends   [2]fabric.HostPort `json:"ends"`
	Start  time.Time          `json:"start"`
	End    time.Time          `json:"end,omitzero" doc:"A pin has none."`
	Author string             `json:"author"`
	Note   string             `json:"note,omitempty"`
}

// LastBooking keeps the number of a booking that is gone from being given to another.
type LastBooking struct {
	ID int `json:"id"`
}

// Demand is traffic that agents cannot see, as someone has posted it.
type Demand struct {
	Name   string      `json:"name"`
	Hosts  [2]string   `json:"hosts"`
	Rate   fabric.Rate `json:"rate_bps"`
	End    time.Time   `json:"end"`
	Author string      `json:"author"`
}

// Switch is what has been measured of one.
type Switch struct {
	Name  string  `json:"name"`
	SetUp float64 `json:"setup_s"`
}

// Key implements Record.
func (s Switch) Key() string { return "switch/" + s.Name }

// Cable is what trials have found on a switch port.
type Cable struct {
	Switch string          `json:"switch"`
	Port   int             `json:"port"`
	End    fabric.HostPort `json:"end"`
	// Guess says that it may be exchanged with one other. Two hosts alone cannot tell, and need not.
	Guess bool `json:"guess,omitempty"`
}

// Key implements Record.
func (c Circuit) Key() string {
	return fmt.Sprintf("circuit/%s/%d-%d", c.Switch, c.Ports[0], c.Ports[1])
}

// Key implements Record.
func (b Booking) Key() string { return fmt.Sprintf("booking/%d", b.ID) }

// Key implements Record.
func (LastBooking) Key() string { return "last/booking" }

// Key implements Record.
func (d Demand) Key() string { return "demand/" + d.Name }

// Key implements Record.
func (c Cable) Key() string { return fmt.Sprintf("cable/%s/%d", c.Switch, c.Port) }

// Pin says that the booking has no end.
func (b Booking) Pin() bool { return b.End.IsZero() }

// Over says that the booking has ended.
func (b Booking) Over(now time.Time) bool { return !b.Pin() && !now.Before(b.End) }

func (b Booking) String() string {
	return fmt.Sprintf("booking %d of %v and %v, %s", b.ID, b.Ends[0], b.Ends[1], b.Span())
}

// Span words its times.
func (b Booking) Span() string {
	if b.Pin() {
		return "pinned from " + b.Start.Format(time.RFC3339)
	}
	return "from " + b.Start.Format(time.RFC3339) + " to " + b.End.Format(time.RFC3339)
}

// Only picks the records of one type. The list is never nil.
func Only[T Record](records []Record) []T {
	picked := []T{}
	for _, r := range records {
		one, is := r.(T)
		if is {
			picked = append(picked, one)
		}
	}
	return picked
}

// MaxChange is the number of records in one Change.
const MaxChange = 4096

// Change is stored whole or not at all. A record that is in both lists stays.
type Change struct{ Drop, Put []Record }

// Empty says that there is nothing to store.
func (c Change) Empty() bool { return len(c.Drop)+len(c.Put) == 0 }

// Encode gives each key's new value, which is nil for one that goes.
func (c Change) Encode() (values map[string][]byte, err error) {
	values = map[string][]byte{}
	for _, record := range c.Drop {
		values[record.Key()] = nil
	}
	for _, record := range c.Put {
		values[record.Key()], err = json.Marshal(record)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

var decoders = map[string]func([]byte) (Record, error){
	"circuit": decode[Circuit],
	"booking": decode[Booking],
	"last":    decode[LastBooking],
	"demand":  decode[Demand],
	"cable":   decode[Cable],
	"switch":  decode[Switch],
}

func decode[T Record](value []byte) (Record, error) {
	var record T
	err := json.Unmarshal(value, &record)
	return record, err
}

// Decode adds a stored record to a list. It skips a kind that a later release has added.
func Decode(records []Record, key string, value []byte) ([]Record, error) {
	kind, _, _ := strings.Cut(key, "/")
	if decoders[kind] == nil {
		return records, nil
	}
	record, err := decoders[kind](value)
	if err != nil {
		return nil, fmt.Errorf("the record %s is damaged: %w", key, err)
	}
	return append(records, record), nil
}
