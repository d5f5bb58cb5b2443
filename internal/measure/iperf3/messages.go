package iperf3

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"time"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
)

// flag is on if its key is there at all, whatever the value. numberFlag is the same, but is written as 1.
type (
	flag       bool
	numberFlag bool
)

func (f *flag) UnmarshalJSON([]byte) error {
	*f = true
	return nil
}

func (f *numberFlag) UnmarshalJSON([]byte) error {
	*f = true
	return nil
}

func (numberFlag) MarshalJSON() ([]byte, error) { return []byte("1"), nil }

// number reads whole numbers as any iperf3 writes them: with exponents, as null, and -1 as 2^64-1.
type number int64

func (n *number) UnmarshalJSON(text []byte) error {
	var value float64
	err := json.Unmarshal(text, &value)
	*n = -1
	if math.Abs(value) < math.MaxInt64 {
		*n = number(value)
	}
	return err
}

type parameters struct {
	TCP           flag    `json:"tcp,omitempty"`
	UDP           flag    `json:"udp,omitempty"`
	SCTP          flag    `json:"sctp,omitempty"`
	Omit          number  `json:"omit"`
	Time          *number `json:"time"`
	Bytes         number  `json:"num"`
	Blocks        number  `json:"blockcount"`
	Parallel      number  `json:"parallel"`
	Reverse       flag    `json:"reverse,omitempty"`
	Bidirectional flag    `json:"bidirectional,omitempty"`
	Length        number  `json:"len"`
	Window        number  `json:"window,omitempty"`
	MSS           number  `json:"MSS,omitempty"`
	NoDelay       flag    `json:"nodelay,omitempty"`
	Rate          number  `json:"bandwidth,omitempty"`
	Burst         number  `json:"burst,omitempty"`
	KernelRate    number  `json:"fqrate,omitempty"`
	PacingTimer   number  `json:"pacing_timer,omitempty"`
	TOS           number  `json:"TOS,omitempty"`
	Congestion    string  `json:"congestion,omitempty"`
	CPU           *int    `json:"server_affinity,omitempty"`
	MPTCP         flag    `json:"mptcp,omitempty"`
	GSO           number  `json:"gso,omitempty"`
	GRO           number  `json:"gro,omitempty"`
	Title         string  `json:"title,omitempty"`
	ExtraData     string  `json:"extra_data,omitempty"`
	Login         flag    `json:"authtoken,omitempty"`

	WantsOutput      numberFlag `json:"get_server_output,omitempty"`
	WideCounters     numberFlag `json:"udp_counters_64bit,omitempty"`
	RepeatingPayload numberFlag `json:"repeating_payload,omitempty"`
	DontFragment     numberFlag `json:"dont_fragment,omitempty"`
	ZeroCopy         numberFlag `json:"zerocopy,omitempty"`
	SkipCopy         numberFlag `json:"skip_rx_copy,omitempty"`

	Lightpath *extras `json:"lightpath,omitempty"`
}

// extras mark a client as Lightpath's. A stock server ignores them.
type extras struct {
	Version int `json:"version"`
	// Response, if above zero, makes each block a request that gets a response of this size.
	Response number `json:"response_bytes,omitempty"`
	// Reflect makes the one UDP stream a session of STAMP.
	Reflect bool   `json:"reflect,omitempty"`
	Alone   bool   `json:"alone,omitempty"`
	Party   string `json:"party,omitempty"`
}

// readParameters refuses a switch that is on and that this server does not know.
// Other unknown keys pass, since newer clients send a feature's settings even while it is off.
func readParameters(text json.RawMessage) (p parameters, _ error) {
	var all map[string]any
	err := cmp.Or(json.Unmarshal(text, &p), json.Unmarshal(text, &all))
	if err != nil {
		return parameters{}, errorf(ErrorParameters, "the parameters do not follow iperf3's protocol: %v", err)
	}
	// These concern only the client.
	delete(all, "flowlabel")
	delete(all, "no_fq_socket_pacing")
	for field := range reflect.TypeFor[parameters]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(all, key)
	}
	for key, value := range all {
		if value == true || value == 1.0 {
			return p, notImplemented(printable(key))
		}
	}
	return p, nil
}

func notImplemented(name string) Error {
	return errorf(ErrorNotImplemented, "the server cannot honour the parameter %s; leave its flag out", name)
}

// noticeMessage says that a server is Lightpath's, and what it does about a test.
type noticeMessage struct {
	Version int         `json:"version"`
	HeldTo  fabric.Rate `json:"held_to_bps,omitempty"`
	// TurnTaken and InUse turn away a test that wants to run alone.
	TurnTaken bool `json:"turn_taken,omitempty"`
	InUse     bool `json:"in_use,omitempty"`
	// Reflecting agrees to a session of STAMP.
	Reflecting bool   `json:"reflecting,omitempty"`
	Refusal    string `json:"refusal,omitempty"`
	Number     int32  `json:"error,omitempty"`
}

const extrasVersion = 1

// The limits of the protocol.
const (
	MaxStreams  = 128
	MaxLength   = 1 << 20
	MaxDatagram = stream.MaxDatagram
	MaxWindow   = 512 << 20
	MaxBurst    = 1000
	MaxOmit     = 10 * time.Minute
	MaxDuration = 24 * time.Hour
	// DefaultLength is that of TCP's writes.
	DefaultLength = 128 << 10
)

// Test is what a client asks for.
type Test struct {
	stream.Options
	Parallel               int
	Reverse, Bidirectional bool
	// Omit is in whole seconds. Duration, Bytes and Blocks are limits, of which zero is none.
	Omit, Duration time.Duration
	Bytes, Blocks  int64
	ServerCPU      *int
	// Title and ExtraData are labels for the output, and WantsOutput asks for the server's.
	Title, ExtraData string
	WantsOutput      bool
	// Alone asks one of our servers to refuse unless it is idle. Tests of one Party are meant to run together.
	Alone bool
	Party string

	reflect bool
}

// budget is the payload in each direction after which the test ends, or zero.
func (t Test) budget() int64 {
	const most = math.MaxInt64 / 4
	if t.Blocks > 0 {
		return min(t.Blocks, most/int64(t.Length)) * int64(t.Length)
	}
	return min(t.Bytes, most)
}

func (t Test) parameters() parameters {
	p := parameters{
		TCP: flag(!t.UDP), UDP: flag(t.UDP), MPTCP: flag(t.MPTCP),
		Omit: number(t.Omit / time.Second), Time: new(number(math.Ceil(t.Duration.Seconds()))),
		Bytes: number(t.Bytes), Blocks: number(t.Blocks),
		Parallel: number(t.Parallel), Reverse: flag(t.Reverse), Bidirectional: flag(t.Bidirectional),
		Length: number(t.Length), Window: number(t.Window), MSS: number(t.MSS), NoDelay: flag(t.NoDelay),
		Rate: number(t.Rate), Burst: number(t.Burst), KernelRate: number(t.KernelRate), PacingTimer: 1000,
		TOS: number(t.TOS), Congestion: t.Congestion, CPU: t.ServerCPU,
		Title: t.Title, ExtraData: t.ExtraData, WantsOutput: numberFlag(t.WantsOutput),
		WideCounters: numberFlag(t.WideCounters), DontFragment: numberFlag(t.DontFragment), ZeroCopy: numberFlag(t.ZeroCopy),
		RepeatingPayload: numberFlag(t.RepeatingPayload), SkipCopy: numberFlag(t.SkipCopy),
		Lightpath: &extras{
			Version: extrasVersion, Response: number(t.Response), Reflect: t.reflect, Alone: t.Alone, Party: t.Party,
		},
	}
	if t.GSO {
		p.GSO = 1
	}
	if t.GRO {
		p.GRO = 1
	}
	return p
}

// test checks a client's parameters against the limits of the protocol.
func (p parameters) test() (Test, error) {
	seconds := number(10)
	if p.Time != nil {
		seconds = *p.Time
	} else if p.Bytes > 0 || p.Blocks > 0 {
		seconds = 0
	}

	ours := cmp.Or(p.Lightpath, &extras{})
	response := ours.Response
	shortest := number(1)
	longest := number(MaxLength)
	lengthError := int32(ErrorLength)
	length := cmp.Or(p.Length, DefaultLength)
	if p.UDP {
		shortest = stream.MinDatagram
		longest = MaxDatagram
		lengthError = ErrorDatagramLength
		length = cmp.Or(p.Length, 1460)
	}

	for _, field := range []struct {
		name               string
		value, least, most number
		errorNumber        int32
	}{
		{"time", seconds, 0, number(MaxDuration / time.Second), ErrorDuration},
		{"omit", p.Omit, 0, number(MaxOmit / time.Second), ErrorDuration},
		{"parallel", p.Parallel, 0, MaxStreams, ErrorStreams}, {"len", length, shortest, longest, lengthError},
		{"window", p.Window, 0, MaxWindow, ErrorWindow}, {"response_bytes", response, 0, MaxLength, ErrorLength},
		{"bandwidth", p.Rate, 0, 1e15, ErrorRate}, {"fqrate", p.KernelRate, 0, 1e15, ErrorRate},
		{"burst", p.Burst, 0, MaxBurst, ErrorParameters}, {"TOS", p.TOS, 0, 255, ErrorParameters},
	} {
		if field.value < field.least || field.value > field.most {
			return Test{}, errorf(field.errorNumber, "%s is %d; give %d to %d", field.name, field.value, field.least, field.most)
		}
	}

	switch {
	case bool(p.SCTP):
		return Test{}, notImplemented("sctp")
	case bool(p.Login):
		return Test{}, notImplemented("authtoken")
	case bool(p.Reverse && p.Bidirectional),
		response > 0 && bool(p.UDP || p.Reverse || p.Bidirectional),
		ours.Reflect && (bool(!p.UDP || p.Bidirectional) || p.Parallel > 1):
		return Test{}, errorf(ErrorNotImplemented,
			"there is no such kind of test; use TCP or UDP, and one of reverse and bidirectional")
	}
	return Test{
		Parallel: int(max(1, p.Parallel)), Reverse: bool(p.Reverse), Bidirectional: bool(p.Bidirectional),
		Omit: time.Duration(p.Omit) * time.Second, Duration: time.Duration(seconds) * time.Second,
		Bytes: max(0, int64(p.Bytes)), Blocks: max(0, int64(p.Blocks)),
		Title: p.Title, ExtraData: p.ExtraData, WantsOutput: bool(p.WantsOutput),
		Alone: ours.Alone, Party: ours.Party, reflect: ours.Reflect,
		Options: stream.Options{
			MPTCP: bool(p.MPTCP && !p.UDP), GSO: bool(p.UDP) && p.GSO > 0, GRO: bool(p.UDP) && p.GRO > 0,
			UDP:        bool(p.UDP),
			Length:     int(length),
			Response:   int(response),
			Window:     int(p.Window),
			MSS:        int(p.MSS),
			TOS:        int(p.TOS),
			Congestion: p.Congestion,
			Rate:       fabric.Rate(p.Rate),
			KernelRate: fabric.Rate(p.KernelRate),
			Burst:      int(p.Burst),
			CPU:        p.CPU,
			NoDelay:    bool(p.NoDelay),
			ZeroCopy:   bool(p.ZeroCopy), SkipCopy: bool(p.SkipCopy), WideCounters: bool(p.WideCounters),
			DontFragment: bool(p.DontFragment), RepeatingPayload: bool(p.RepeatingPayload),
		},
	}, nil
}

// clientRoles lists the streams in the order in which they are opened.
func (t Test) clientRoles() (roles []stream.Role) {
	for i := range 2 * t.Parallel {
		first := i < t.Parallel
		switch {
		case first && t.Response > 0:
			roles = append(roles, stream.Ask)
		case first && !t.Reverse:
			roles = append(roles, stream.Send)
		case first || t.Bidirectional:
			roles = append(roles, stream.Receive)
		}
	}
	return roles
}

var opposite = map[stream.Role]stream.Role{
	stream.Send: stream.Receive, stream.Receive: stream.Send, stream.Ask: stream.Answer,
}
