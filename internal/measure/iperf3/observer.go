package iperf3

import (
	"net/netip"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

// Observer follows one test, at either end. The calls come in this order, and a test that fails skips to Ended.
type Observer interface {
	Asked(Setup)
	Started([]stream.Socket)
	Passed(stream.Interval)
	Ended(Outcome, error)
}

// ServerObserver follows a test on a server.
type ServerObserver interface {
	Observer
	// Output is asked for after Ended, if the client wants it.
	Output() Output
	// Closed says that the client has had all answers.
	Closed()
}

// Unobserved does nothing.
type Unobserved struct{}

// Asked implements Observer.
func (Unobserved) Asked(Setup) {}

// Started implements Observer.
func (Unobserved) Started([]stream.Socket) {}

// Passed implements Observer.
func (Unobserved) Passed(stream.Interval) {}

// Ended implements Observer.
func (Unobserved) Ended(Outcome, error) {}

// Output implements ServerObserver.
func (Unobserved) Output() Output { return Output{} }

// Closed implements ServerObserver.
func (Unobserved) Closed() {}

// Setup is a test before its streams exist.
type Setup struct {
	// Test has the defaults filled in.
	Test   Test
	Cookie string
	// Peer and MSS are those of the control connection.
	Peer netip.AddrPort
	MSS  int
}

func (c control) setup(test Test, cookie string) Setup {
	return Setup{Test: test, Cookie: printable(cookie), Peer: addrPortOf(c.RemoteAddr()), MSS: int(c.info().Snd_mss)}
}

// Outcome is both ends' reports of a test, stream by stream.
type Outcome struct {
	// Test has the defaults filled in.
	Test Test
	// Ours is nil if the test never ran, and Theirs if it did not end well.
	Ours, Theirs     []stream.Report
	OurCPU, TheirCPU CPU
	// Lightpath says that the server is one, and HeldTo that it limited each stream's rate.
	Lightpath bool
	HeldTo    fabric.Rate
	// Others counts the tests that such a server ran at the same time.
	Others    int
	RoundTrip time.Duration
	Output    Output
}

// Local is the part of a test that the other end is not told.
type Local struct {
	// File is sent, or takes what arrives.
	File     string
	Interval time.Duration
	// StallTimeout is how long nothing may arrive. Zero is stream.StallTimeout.
	StallTimeout time.Duration
	// Device, if set, is the only interface that the sockets use.
	Device string
	// WholeWindow refuses a test whose window is not granted.
	WholeWindow bool
}
