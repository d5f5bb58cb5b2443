package fabric

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

// MaxRules is the number of rules that an agent takes.
const MaxRules = 256

// Rule says what to do with the flows that it matches.
type Rule struct {
	Match Match `yaml:"match"`
	Move  Move  `yaml:"move"`
}

// Match selects the packets that a host sends. What is left out matches anything.
type Match struct {
	Src      Prefix    `yaml:"src"`
	Dst      Prefix    `yaml:"dst"`
	Protocol Protocol  `yaml:"proto"`
	SrcPort  PortRange `yaml:"src_port"`
	DstPort  PortRange `yaml:"dst_port"`
	DSCP     *DSCP     `yaml:"dscp"`
}

// Move is a rule's verdict.
type Move string

// The verdicts. MoveAuto leaves the flow to detection, and so exempts it from later rules.
const (
	MoveAuto   Move = "auto"
	MoveNever  Move = "never"
	MoveAlways Move = "always"
)

// Set parses a config value.
func (m *Move) Set(text string) error {
	if *m = Move(strings.ToLower(text)); *m != MoveAuto && *m != MoveNever && *m != MoveAlways {
		return fmt.Errorf("%q is not a verdict; write never, always or auto", text)
	}
	return nil
}

// Set parses a config value.
func (p *Protocol) Set(text string) error {
	for _, *p = range []Protocol{TCP, UDP} {
		if strings.EqualFold(text, p.String()) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a protocol that can be moved; write tcp or udp", text)
}

// Prefix is a network or a single address, as a user writes it.
type Prefix struct{ netip.Prefix }

// Set parses a flag or a config value.
func (p *Prefix) Set(text string) error {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is not an address or a prefix; write it like 192.0.2.7 or 192.0.2.0/24", text)
	}
	if prefix != prefix.Masked() {
		return fmt.Errorf("%q could mean a host or its network; write %v or %v", text, prefix.Addr(), prefix.Masked())
	}
	p.Prefix = prefix
	return nil
}

// PortRange is a range of TCP or UDP ports. The zero value is all of them.
type PortRange struct{ First, Last uint16 }

// Set parses the forms 873 and 6800-7300.
func (r *PortRange) Set(text string) error {
	firstText, lastText, isRange := strings.Cut(strings.ReplaceAll(text, " ", ""), "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := strconv.ParseUint(firstText, 10, 16)
	last, lastErr := strconv.ParseUint(lastText, 10, 16)
	if firstErr != nil || lastErr != nil || last == 0 || first > last {
		return fmt.Errorf("%q is not a port or a range of ports; write it like 873 or 6800-7300", text)
	}
	*r = PortRange{uint16(first), uint16(last)}
	return nil
}

// Bounds returns the lowest and the highest port.
func (r PortRange) Bounds() (first, last uint16) {
	if r == (PortRange{}) {
		return 0, math.MaxUint16
	}
	return r.First, r.Last
}

// DSCP is a differentiated services code point.
type DSCP uint8

var dscpNames = map[string]DSCP{
	"be": 0, "le": 1, "ef": 46,
	"cs0": 0, "cs1": 8, "cs2": 16, "cs3": 24, "cs4": 32, "cs5": 40, "cs6": 48, "cs7": 56,
	"af11": 10, "af12": 12, "af13": 14, "af21": 18, "af22": 20, "af23": 22,
	"af31": 26, "af32": 28, "af33": 30, "af41": 34, "af42": 36, "af43": 38,
}

// Set parses a number or a name such as cs1.
func (d *DSCP) Set(text string) error {
	var known bool
	if *d, known = dscpNames[strings.ToLower(text)]; known {
		return nil
	}
	number, err := strconv.ParseUint(text, 10, 6)
	if err != nil {
		return fmt.Errorf("%q is not a DSCP; write a number from 0 to 63, or a name like cs1, af41 or ef", text)
	}
	*d = DSCP(number)
	return nil
}
