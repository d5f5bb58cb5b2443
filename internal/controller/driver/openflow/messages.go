package openflow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
)

// The numbers of OpenFlow 1.3.
const (
	version = 4

	typeHello            = 0
	typeError            = 1
	typeEchoRequest      = 2
	typeEchoReply        = 3
	typeFeaturesRequest  = 5
	typeFlowMod          = 14
	typeMultipartRequest = 18
	typeBarrierRequest   = 20

	partDescription = 0
	partFlows       = 1
	partGroups      = 7
	partPorts       = 13

	commandAdd          = 0
	commandDeleteStrict = 4

	instructionWrite    = 3
	instructionApply    = 4
	actionOutput        = 0
	actionGroup         = 22
	portNormal, portAll = 0xfffffffa, 0xfffffffc // Between them is flood.
	fieldInPort         = 0x80000004
	anything            = 0xffffffff
	allTables           = 0xff
)

// Our flows are known by these, and others are never changed.
const (
	cookie   = 0x4c49474854504154 // LIGHTPAT
	priority = 100
)

var (
	order        = binary.BigEndian
	errMalformed = errors.New("it sent a malformed OpenFlow message")
)

type message struct {
	version, kind uint8
	id            uint32
	body          []byte
}

// pack lays out numbers of fixed sizes.
func pack(values ...any) (packed []byte) {
	for _, value := range values {
		packed, _ = binary.Append(packed, order, value)
	}
	return packed
}

func encode(kind uint8, id uint32, body []byte) string {
	return string(pack(uint8(version), kind, uint16(8+len(body)), id, body))
}

func readMessage(reader io.Reader) (message, error) {
	var header [8]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return message{}, err
	}
	length := int(order.Uint16(header[2:]))
	if length < len(header) || header[0] == 0 || header[0] > 15 {
		return message{}, errMalformed
	}
	m := message{version: header[0], kind: header[1], id: order.Uint32(header[4:]), body: make([]byte, length-len(header))}
	_, err := io.ReadFull(reader, m.body)
	return m, err
}

// helloBody offers version 1.3 alone.
func helloBody() []byte { return pack(uint16(1), uint16(8), uint32(1<<version)) }

func flowMod(command uint8, fibre driver.Fibre) []byte {
	const everyBit, noTimeouts = ^uint64(0), uint32(0)
	// A deletion leaves a flow alone that has another cookie, or another output.
	body := pack(uint64(cookie), everyBit, uint8(0), command, noTimeouts, uint16(priority), uint32(anything), uint32(fibre.To), uint32(anything), uint32(0),
		uint16(1), uint16(12), uint32(fieldInPort), uint32(fibre.From), uint32(0))
	if command != commandAdd {
		return body
	}
	return pack(body, uint16(instructionApply), uint16(24), uint32(0), uint16(actionOutput), uint16(16), uint32(fibre.To), uint64(0))
}

func allFlows() []byte {
	return pack(uint8(allTables), [3]byte{}, uint32(anything), uint32(anything), [20]byte{}, uint16(1), uint16(4), uint32(0))
}

// records splits a list whose items have their length, of 16 bits, at an offset.
func records(list []byte, lengthAt, shortest int) (items [][]byte, _ error) {
	for len(list) > 0 {
		if len(list) < shortest {
			return nil, errMalformed
		}
		length := int(order.Uint16(list[lengthAt:]))
		if length < shortest || length > len(list) {
			return nil, errMalformed
		}
		items, list = append(items, list[:length]), list[length:]
	}
	return items, nil
}

// port gives zero for the reserved numbers, such as the controller's.
func port(field []byte) int {
	if number := order.Uint32(field); number <= fabric.MaxSwitchPort {
		return int(number)
	}
	return 0
}

// parseFlows makes entries of all flows, so that a port which any of them names is in use.
func parseFlows(list []byte) (entries []driver.Entry, usesGroups bool, _ error) {
	const tableAt, priorityAt, cookieAt, bytesAt, matchAt = 2, 12, 24, 40, 48
	flows, err := records(list, 0, matchAt+8)
	for _, flow := range flows {
		matchLength := int(order.Uint16(flow[matchAt+2:]))
		instructionsAt := matchAt + (matchLength+7)/8*8
		if matchLength < 4 || instructionsAt > len(flow) {
			return nil, false, errMalformed
		}
		var does effects
		if err := does.addInstructions(flow[instructionsAt:]); err != nil {
			return nil, false, err
		}
		input, rank := inputOf(flow[matchAt+4:matchAt+matchLength]), order.Uint16(flow[priorityAt:])
		if input == 0 && (does.floods || (matchLength == 4 && flow[tableAt] == 0 && rank >= priority)) {
			return nil, false, fmt.Errorf("a flow of priority %d takes the traffic of all ports; remove it or give it an in_port, and set fail_mode=secure", rank)
		} else if len(does.outputs) == 0 {
			does.outputs = []int{0}
		}
		ours := order.Uint64(flow[cookieAt:]) == cookie && rank == priority && flow[tableAt] == 0
		for _, output := range does.outputs {
			entries = append(entries, driver.Entry{Fibre: driver.Fibre{From: input, To: output}, Foreign: !ours, Bytes: order.Uint64(flow[bytesAt:])})
		}
		usesGroups = usesGroups || does.groups
	}
	return entries, usesGroups, err
}

// parseGroups makes entries of the ports that any group sends to.
func parseGroups(list []byte) (entries []driver.Entry, _ error) {
	var does effects
	groups, err := records(list, 0, 8)
	for _, group := range groups {
		buckets, bad := records(group[8:], 0, 16)
		for _, bucket := range buckets {
			bad = errors.Join(bad, does.addActions(bucket[16:]))
		}
		if bad != nil {
			return nil, errMalformed
		}
	}
	for _, output := range does.outputs {
		entries = append(entries, driver.Entry{Fibre: driver.Fibre{To: output}, Foreign: true})
	}
	return entries, err
}

func inputOf(fields []byte) int {
	for ; len(fields) >= 8; fields = fields[min(len(fields), 4+int(fields[3])):] {
		if order.Uint32(fields) == fieldInPort {
			return port(fields[4:])
		}
	}
	return 0
}

// effects is where some actions send a packet.
type effects struct {
	outputs        []int
	floods, groups bool
}

func (e *effects) addInstructions(list []byte) error {
	instructions, err := records(list, 2, 8)
	for _, instruction := range instructions {
		if kind := order.Uint16(instruction); err == nil && (kind == instructionApply || kind == instructionWrite) {
			err = e.addActions(instruction[8:])
		}
	}
	return err
}

func (e *effects) addActions(list []byte) error {
	actions, err := records(list, 2, 8)
	for _, action := range actions {
		if e.groups = e.groups || order.Uint16(action) == actionGroup; order.Uint16(action) == actionOutput {
			target := order.Uint32(action[4:])
			e.outputs, e.floods = append(e.outputs, port(action[4:])), e.floods || (target >= portNormal && target <= portAll)
		}
	}
	return err
}

// describe gives a line to each message, for the trace.
func describe(data string) string {
	names := map[uint8]string{
		typeHello: "hello", typeError: "error", typeEchoRequest: "echo", typeFeaturesRequest: "features",
		typeFlowMod: "flow-mod", typeMultipartRequest: "multipart", typeBarrierRequest: "barrier",
	}
	var lines strings.Builder
	for rest := strings.NewReader(data); rest.Len() > 0; {
		left := data[len(data)-rest.Len():]
		m, err := readMessage(rest)
		if err != nil {
			return lines.String() + fmt.Sprintf("%x", left)
		}
		name := names[m.kind]
		if name == "" && names[m.kind-1] != "" {
			name = names[m.kind-1] + " reply"
		}
		fmt.Fprintf(&lines, "%s (type %d, id %d) %x\n", name, m.kind, m.id, m.body)
	}
	return strings.TrimSpace(lines.String())
}

func describeError(body []byte) string {
	if len(body) < 4 {
		return "an OpenFlow error"
	}
	kind, code := order.Uint16(body), order.Uint16(body[2:])
	names := []string{"no common version; enable OpenFlow13 on it", "bad request", "bad action", "bad instruction", "bad match", "flow refused"}
	if int(kind) >= len(names) {
		return fmt.Sprintf("OpenFlow error %d.%d", kind, code)
	}
	return fmt.Sprintf("OpenFlow error %d.%d, %s", kind, code, names[kind])
}
