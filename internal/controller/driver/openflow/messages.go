package openflow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"lightpath/internal/controller/driver"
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

	anything  = 0xffffffff
	allTables = 0xff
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
	_, err := io.ReadFull(reader, header[:])
	if err != nil {
		return message{}, err
	}
	length := int(order.Uint16(header[2:]))
	if length < len(header) || header[0] == 0 || header[0] > 15 {
		return message{}, errMalformed
	}
	m := message{version: header[0], kind: header[1], id: order.Uint32(header[4:])}
	m.body = make([]byte, length-len(header))
	_, err = io.ReadFull(reader, m.body)
	return m, err
}

// helloBody offers version 1.3 alone.
func helloBody() []byte { return pack(uint16(1), uint16(8), uint32(1<<version)) }

func flowMod(command uint8, table int, fibre driver.Fibre) []byte {
	const everyBit, noTimeouts, noFlags = ^uint64(0), uint32(0), uint32(0)
	// A deletion leaves a flow alone that has another cookie, or another output.
	head := pack(uint64(cookie), everyBit, uint8(table), command, noTimeouts, uint16(priority),
		uint32(anything), uint32(fibre.To), uint32(anything), noFlags)
	match := pack(uint16(1), uint16(12), uint32(fieldInPort), uint32(fibre.From), uint32(0))
	if command != commandAdd {
		return pack(head, match)
	}
	output := pack(uint16(actionOutput), uint16(16), uint32(fibre.To), uint64(0))
	return pack(head, match, uint16(instructionApply), uint16(24), uint32(0), output)
}

func allFlows() []byte {
	emptyMatch := pack(uint16(1), uint16(4), uint32(0))
	return pack(uint8(allTables), [3]byte{}, uint32(anything), uint32(anything), [20]byte{}, emptyMatch)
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
		items = append(items, list[:length])
		list = list[length:]
	}
	return items, nil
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
	kind := order.Uint16(body)
	code := order.Uint16(body[2:])
	names := []string{
		"no common version; enable OpenFlow13 on it",
		"bad request", "bad action", "bad instruction", "bad match", "flow refused",
	}
	if int(kind) >= len(names) {
		return fmt.Sprintf("OpenFlow error %d.%d", kind, code)
	}
	return fmt.Sprintf("OpenFlow error %d.%d, %s", kind, code, names[kind])
}
