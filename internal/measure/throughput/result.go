// Package throughput runs tests against one or several servers, and makes results of both ends' reports.
package throughput

import (
	"fmt"
	"strings"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
)

// Result is a test against all hosts.
type Result struct {
	// Goodput is what all receivers got. It is nil if none was measured.
	Goodput *fabric.Rate   `json:"goodput_bps"`
	Limit   diagnose.Limit `json:"limit"`
	// Partial says that some transfer failed or ended early.
	Partial   bool       `json:"partial"`
	Transfers []Transfer `json:"transfers"`
}

// Direction is that of the payload, seen from the client.
type Direction string

// The directions. Exchange is requests and their responses.
const (
	Send     Direction = "send"
	Receive  Direction = "receive"
	Exchange Direction = "exchange"
)

// Set parses a config value.
func (d *Direction) Set(text string) error {
	*d = Direction(strings.ToLower(text))
	if *d != Send && *d != Receive {
		return fmt.Errorf("%q is not a direction; choose send or receive, as seen from this host", text)
	}
	return nil
}

// Transfer is one direction of a test against one host. What was not measured is nil.
type Transfer struct {
	Host      string    `json:"host"`
	Address   string    `json:"address"`
	Server    string    `json:"server"`
	Direction Direction `json:"direction"`
	Protocol  string    `json:"proto"`
	Streams   int       `json:"streams"`
	Length    int       `json:"length_bytes"`

	Goodput  *fabric.Rate `json:"goodput_bps"`
	Received *int64       `json:"received_bytes"`
	Seconds  float64      `json:"duration_s"`
	// Retransmits counts TCP's segments.
	Retransmits *int64   `json:"retransmits"`
	RoundTrip   *float64 `json:"min_rtt_s"`
	Congestion  string   `json:"congestion"`

	SendBuffer    Buffer     `json:"send_buffer"`
	ReceiveBuffer Buffer     `json:"receive_buffer"`
	DSCP          *Mark      `json:"dscp"`
	UDP           *Datagrams `json:"udp"`
	Requests      *Requests  `json:"requests"`

	Limit   diagnose.Limit `json:"limit"`
	Notes   []string       `json:"notes"`
	Partial bool           `json:"partial"`
	Error   string         `json:"error"`

	Intervals []Interval `json:"intervals"`

	// MovedTo names the spare interfaces to which an agent on this host moved it.
	MovedTo []string `json:"moved_to"`
	// MovedRoundTrip is that over those interfaces, under load, if this host sent TCP.
	MovedRoundTrip float64 `json:"-"`
	// Shared says that the server ran other tests at the same time.
	Shared bool `json:"shared"`
	// Segment is the size of TCP's segments.
	Segment int `json:"-"`

	// empty says that the sender had nothing to send.
	empty bool
}

// Buffer is one socket's, as programs count it: half of what the kernel sets aside.
// If nothing was asked, Granted is what the kernel had tuned it to at the end.
type Buffer struct {
	Asked   *fabric.Size `json:"asked_bytes"`
	Granted *fabric.Size `json:"granted_bytes"`
}

// Mark is a DSCP as it was sent, and as it arrived.
type Mark struct {
	Sent    int  `json:"sent"`
	Arrived *int `json:"arrived"`
}

// Datagrams is the account of a UDP transfer. The three places of loss add up to Lost, where they are known.
type Datagrams struct {
	Offered        fabric.Rate `json:"offered_bps"`
	Packets        int64       `json:"sent_packets"`
	Lost           int64       `json:"lost_packets"`
	LossShare      float64     `json:"loss_ratio"`
	LostInSender   *int64      `json:"lost_in_sender_packets"`
	LostOnTheWay   *int64      `json:"lost_on_the_way_packets"`
	LostInReceiver *int64      `json:"lost_in_receiver_packets"`
	OutOfOrder     *int64      `json:"out_of_order_packets"`
	Jitter         *float64    `json:"jitter_s"`
}

// Requests is the rate of requests, and the time from each to the end of its response.
type Requests struct {
	Count    int64   `json:"count"`
	Rate     float64 `json:"per_s"`
	Response int     `json:"response_bytes"`
	Min      float64 `json:"min_s"`
	P50      float64 `json:"p50_s"`
	P90      float64 `json:"p90_s"`
	P99      float64 `json:"p99_s"`
	P999     float64 `json:"p999_s"`
	Max      float64 `json:"max_s"`
}

// Interval is what the client saw in one part of a transfer. A warm-up has negative times.
type Interval struct {
	Start float64 `json:"start_s"`
	End   float64 `json:"end_s"`
	// Rate is what arrived, or was acknowledged. Of UDP that the client sends, it is what was offered.
	Rate        fabric.Rate `json:"rate_bps"`
	Retransmits int64       `json:"retransmits"`
}
