package fabric

import (
	"errors"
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
	Class Class `yaml:"class"`
	Mark  *DSCP `yaml:"mark"`
	// Rate and Ceil are those of a reservation.
	Rate Rate `yaml:"rate"`
	Ceil Rate `yaml:"ceil"`
}

// Verdict is the rule's Move, but reserved flows never move.
func (r Rule) Verdict() Move {
	if r.Class == Reserve {
		return MoveNever
	}
	return r.Move
}

// Marks returns the DSCP that the rule gives, if it gives one.
func (r Rule) Marks() (dscp uint8, marks bool) {
	if r.Mark != nil {
		return uint8(*r.Mark), true
	}
	return uint8(CS1), r.Class == Scavenge
}

// Check says what makes no sense in a rule.
func (r Rule) Check() error {
	const leastRate = 8 * Kbit
	src, dst := r.Match.Src, r.Match.Dst
	switch {
	case r.Class != Reserve && r.Rate+r.Ceil > 0:
		return errors.New("`rate` and `ceil` are for a reservation; add `class: reserve`")
	case r.Move == "" && r.Class == "":
		return errors.New("this rule does nothing; add `move: never`, `move: always`, `class: scavenge` or `class: reserve`")
	case src.IsValid() && dst.IsValid() && src.Addr().Is4() != dst.Addr().Is4():
		return errors.New("this rule mixes IPv4 and IPv6, and can never match; write one rule for each")
	case r.Match.Elephant && r.Move == MoveAlways:
		return errors.New("`move: always` skips the detection that `elephant` waits for; remove one")
	case r.Mark != nil && (r.Class == "" || (r.Class == Scavenge && *r.Mark != CS1 && *r.Mark != LE)):
		return errors.New("this mark does not fit the class; with `class: scavenge`, write cs1 or le")
	case r.Class != Reserve:
	case r.Move != "" && r.Move != MoveNever:
		return errors.New("reserved flows never move; remove `move`")
	case r.Rate < leastRate:
		return errors.New("a reservation needs a `rate` of at least 8kbit; write it like 200mbit")
	case r.Ceil != 0 && r.Ceil < r.Rate:
		return fmt.Errorf("the ceil of %v is below the rate of %v; raise it, or leave it out", r.Ceil, r.Rate)
	}
	return nil
}

// Class is the service that a rule's flows get on the primary.
type Class string

// The classes. Scavenge yields to all else, and Reserve has a rate of its own.
const (
	Scavenge Class = "scavenge"
	Reserve  Class = "reserve"
)

// Set parses a config value.
func (c *Class) Set(text string) error {
	*c = Class(strings.ToLower(text))
	if *c != Scavenge && *c != Reserve {
		return fmt.Errorf("%q is not a class; write scavenge or reserve", text)
	}
	return nil
}

// Match selects the packets that a host sends. What is left out matches anything.
type Match struct {
	Src      Prefix    `yaml:"src"`
	Dst      Prefix    `yaml:"dst"`
	Protocol Protocol  `yaml:"proto"`
	SrcPort  PortRange `yaml:"src_port"`
	DstPort  PortRange `yaml:"dst_port"`
	DSCP     *DSCP     `yaml:"dscp"`
	// Elephant limits the rule to flows that have become one.
	Elephant bool `yaml:"elephant"`
}

// Covers is the kernel's test, for the packets of an elephant.
func (m Match) Covers(flow Flow, dscp DSCP) bool {
	if m.DSCP != nil && *m.DSCP != dscp {
		return false
	}
	within := func(r PortRange, port uint16) bool {
		first, last := r.Bounds()
		return first <= port && port <= last
	}
	return (!m.Src.IsValid() || m.Src.Contains(flow.Src.Addr())) &&
		(!m.Dst.IsValid() || m.Dst.Contains(flow.Dst.Addr())) &&
		(m.Protocol == 0 || m.Protocol == flow.Protocol) &&
		within(m.SrcPort, flow.Src.Port()) && within(m.DstPort, flow.Dst.Port())
}

// Includes reports whether it matches every packet that another does.
func (m Match) Includes(other Match) bool {
	prefix := func(wide, narrow Prefix) bool {
		return !wide.IsValid() || (wide.Bits() <= narrow.Bits() && wide.Contains(narrow.Addr()))
	}
	ports := func(wide, narrow PortRange) bool {
		first, last := wide.Bounds()
		from, to := narrow.Bounds()
		return first <= from && to <= last
	}
	return prefix(m.Src, other.Src) && prefix(m.Dst, other.Dst) &&
		ports(m.SrcPort, other.SrcPort) && ports(m.DstPort, other.DstPort) &&
		(m.Protocol == 0 || m.Protocol == other.Protocol) &&
		(m.DSCP == nil || (other.DSCP != nil && *m.DSCP == *other.DSCP)) &&
		(!m.Elephant || other.Elephant)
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
	*m = Move(strings.ToLower(text))
	if *m != MoveAuto && *m != MoveNever && *m != MoveAlways {
		return fmt.Errorf("%q is not a value for `move`; write never, always or auto", text)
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
	return fmt.Errorf("%q is not a protocol that rules can match; write tcp or udp", text)
}

// Prefix is a network or a single address, as a user writes it.
type Prefix struct{ netip.Prefix }

// Set parses a flag or a config value.
func (p *Prefix) Set(text string) error {
	prefix, err := netip.ParsePrefix(text)
	addr, addrErr := netip.ParseAddr(text)
	if addrErr == nil {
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
		return fmt.Errorf(
			"%q is not a port or a range of ports; write it like 873 or 6800-7300, and one rule for each of several", text)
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

// The marks of scavengers: Lower Effort, of RFC 8622, and the older QBone Scavenger Service.
const (
	LE  DSCP = 1
	CS1 DSCP = 8
)

var dscpNames = map[string]DSCP{
	"be": 0, "le": 1, "ef": 46,
	"cs0": 0, "cs1": 8, "cs2": 16, "cs3": 24, "cs4": 32, "cs5": 40, "cs6": 48, "cs7": 56,
	"af11": 10, "af12": 12, "af13": 14, "af21": 18, "af22": 20, "af23": 22,
	"af31": 26, "af32": 28, "af33": 30, "af41": 34, "af42": 36, "af43": 38,
}

// Set parses a number or a name such as cs1.
func (d *DSCP) Set(text string) error {
	var known bool
	*d, known = dscpNames[strings.ToLower(text)]
	if known {
		return nil
	}
	number, err := strconv.ParseUint(text, 10, 6)
	if err != nil {
		return fmt.Errorf("%q is not a DSCP; write a number from 0 to 63, or a name like cs1, af41 or ef", text)
	}
	*d = DSCP(number)
	return nil
}
