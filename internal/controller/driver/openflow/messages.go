package openflow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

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
	partPorts       = 13

	commandAdd          = 0
	commandDeleteStrict = 4

	instructionWrite = 3
	instructionApply = 4
	actionOutput     = 0
	fieldInPort      = 0x80000004
	anything         = 0xffffffff
	allTables        = 0xff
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
func parseFlows(list []byte) (entries []driver.Entry, _ error) {
	const tableAt, priorityAt, cookieAt, matchAt = 2, 12, 24, 48
	flows, err := records(list, 0, matchAt+8)
	for _, flow := range flows {
		matchLength := int(order.Uint16(flow[matchAt+2:]))
		instructionsAt := matchAt + (matchLength+7)/8*8
		if matchLength < 4 || instructionsAt > len(flow) {
			return nil, errMalformed
		}
		outputs, err := outputsOf(flow[instructionsAt:])
		if err != nil {
			return nil, err
		} else if len(outputs) == 0 {
			outputs = []int{0}
		}
		ours := order.Uint64(flow[cookieAt:]) == cookie && order.Uint16(flow[priorityAt:]) == priority && flow[tableAt] == 0
		for _, output := range outputs {
			entries = append(entries, driver.Entry{Fibre: driver.Fibre{From: inputOf(flow[matchAt+4 : matchAt+matchLength]), To: output}, Foreign: !ours})
		}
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

func outputsOf(list []byte) (outputs []int, _ error) {
	instructions, err := records(list, 2, 8)
	for _, instruction := range instructions {
		if kind := order.Uint16(instruction); kind != instructionApply && kind != instructionWrite {
			continue
		}
		actions, err := records(instruction[8:], 2, 8)
		if err != nil {
			return nil, err
		}
		for _, action := range actions {
			if order.Uint16(action) == actionOutput {
				outputs = append(outputs, port(action[4:]))
			}
		}
	}
	return outputs, err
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
