// Package openflow makes a circuit switch of Open vSwitch or another OpenFlow 1.3 switch. A fibre is a flow
// that sends all from one port to another.
package openflow

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
)

// DatapathID names one bridge among those that may answer. Zero is any.
type DatapathID uint64

// Set reads the hexadecimal form.
func (d *DatapathID) Set(text string) error {
	id, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimPrefix(text, "0x"), ":", ""), 16, 64)
	if err != nil || id == 0 {
		return fmt.Errorf("%q is not a datapath id; `ovs-ofctl show` prints it as dpid", text)
	}
	*d = DatapathID(id)
	return nil
}

const (
	// AnyTable leaves it to the driver to find the table for circuits.
	AnyTable = -1
	// MaxTable is the highest number of a table.
	MaxTable = 254
)

// Switch is a driver.Device.
type Switch struct {
	line         *line.Line
	wanted, seen DatapathID
	table        int
	lastID       uint32

	// listed and usable are those of the last List.
	listed pipeline
	usable []int
	// fixed holds the tables that have refused an order which another then took.
	fixed map[int]bool
}

// New returns a device that has not connected yet.
func New(settings line.Settings, id DatapathID, table int) *Switch {
	s := &Switch{line: line.New(settings), wanted: id, table: table, fixed: map[int]bool{}}
	s.line.Greet = s.greet
	s.line.Decode = describe
	return s
}

func (s *Switch) greet(ctx context.Context) error {
	clear(s.fixed)
	err := s.line.Exchange(ctx, encode(typeHello, 0, helloBody()), func(reader *bufio.Reader) error {
		hello, err := readMessage(reader)
		if err == nil && (hello.kind != typeHello || hello.version < version) {
			return errors.New("it does not speak OpenFlow 1.3; enable OpenFlow13 on it")
		}
		return err
	})
	if err != nil {
		return err
	}
	features, _, err := s.call(ctx, "", typeFeaturesRequest, nil)
	if err != nil || len(features) < 8 {
		return cmp.Or(err, errMalformed)
	}
	s.seen = DatapathID(order.Uint64(features))
	if s.wanted != 0 && s.seen != s.wanted {
		return fmt.Errorf("the switch that answered has the datapath id %016x, and not `datapath_id`", s.seen)
	}
	return nil
}

// call sends changes, which have no reply, and then a request. A refusal is the first error that a change drew.
func (s *Switch) call(ctx context.Context, changes string, kind uint8, body []byte) ([]byte, string, error) {
	err := s.line.Ready(ctx)
	if err != nil {
		return nil, "", err
	}
	var reply []byte
	var refusal string
	s.lastID++
	err = s.line.Exchange(ctx, changes+encode(kind, s.lastID, body), func(reader *bufio.Reader) error {
		for {
			m, err := s.receive(reader)
			switch {
			case err != nil:
				return err
			case m.kind == typeError:
				refusal = cmp.Or(refusal, describeError(m.body))
				if m.id == s.lastID || changes == "" {
					return errors.New(refusal)
				}
			case m.id != s.lastID || m.kind != kind+1:
			case kind != typeMultipartRequest:
				reply = m.body
				return nil
			case len(m.body) < 8:
				return errMalformed
			default:
				const moreFollow = 1
				reply = append(reply, m.body[8:]...)
				if order.Uint16(m.body[2:])&moreFollow == 0 {
					return nil
				}
			}
		}
	})
	return reply, refusal, err
}

// receive answers echo requests, or the switch would hang up.
func (s *Switch) receive(reader *bufio.Reader) (message, error) {
	for {
		m, err := readMessage(reader)
		if err != nil || m.kind != typeEchoRequest {
			return m, err
		}
		err = s.line.Send(encode(typeEchoReply, m.id, m.body))
		if err != nil {
			return message{}, err
		}
	}
}

func (s *Switch) multipart(ctx context.Context, part uint16, body []byte) ([]byte, error) {
	reply, _, err := s.call(ctx, "", typeMultipartRequest, pack(part, [6]byte{}, body))
	return reply, err
}

// Identify implements driver.Device. A flow to a port that does not exist is no error, so the ports are listed.
func (s *Switch) Identify(ctx context.Context) (driver.Identity, error) {
	const textSize, portSize = 256, 64
	description, err := s.multipart(ctx, partDescription, nil)
	if err != nil || len(description) < 3*textSize {
		return driver.Identity{}, cmp.Or(err, errMalformed)
	}
	hardware, _, _ := bytes.Cut(description[textSize:2*textSize], []byte{0})
	software, _, _ := bytes.Cut(description[2*textSize:3*textSize], []byte{0})
	list, err := s.multipart(ctx, partPorts, nil)
	if err != nil || len(list)%portSize != 0 {
		return driver.Identity{}, cmp.Or(err, errMalformed)
	}
	ports := map[int]bool{}
	for record := range slices.Chunk(list, portSize) {
		ports[port(order.Uint32(record))] = true
	}
	return driver.Identity{
		Model: s.line.Quote(fmt.Sprintf("%s %s, datapath %016x", hardware, software, s.seen)),
		Has:   func(f driver.Fibre) bool { return ports[f.From] && ports[f.To] },
	}, nil
}

// List implements driver.Device.
func (s *Switch) List(ctx context.Context) ([]driver.Entry, error) {
	list, err := s.multipart(ctx, partFlows, allFlows())
	if err != nil {
		return nil, err
	}
	flows, err := parseFlows(list)
	if err != nil {
		return nil, err
	}
	groups, err := s.listGroups(ctx, flows)
	if err != nil {
		return nil, err
	}
	s.listed = newPipeline(flows, groups, s.table)
	s.usable, err = s.listed.usableTables()
	if err != nil {
		return nil, err
	}
	return s.listed.entries(), nil
}

// listGroups asks only if a flow has one, since a switch may have no groups at all.
func (s *Switch) listGroups(ctx context.Context, flows []flow) (map[uint32]effects, error) {
	if !slices.ContainsFunc(flows, func(f flow) bool { return len(f.groups) > 0 }) {
		return nil, nil
	}
	list, err := s.multipart(ctx, partGroups, nil)
	if err != nil {
		return nil, err
	}
	return parseGroups(list)
}

// Connect implements driver.Device. Switches differ in how they say that a table is fixed, so after any refusal it
// tries the next table that the packets pass.
func (s *Switch) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	tables := slices.DeleteFunc(slices.Clone(s.usable), func(table int) bool { return s.fixed[table] })
	if len(tables) == 0 {
		tables = s.usable
	}
	var refusals []string
	for i, table := range tables {
		refusal, err := s.change(ctx, commandAdd, fibres, func(driver.Fibre) []int { return []int{table} })
		if err != nil {
			return "", err
		}
		if refusal == "" {
			for _, refusing := range tables[:i] {
				s.fixed[refusing] = true
			}
			return "", nil
		}
		refusals = append(refusals, fmt.Sprintf("%s in table %d", refusal, table))
	}
	return strings.Join(refusals, ", and ") + "; name a table that takes such flows as `table`", nil
}

// Disconnect implements driver.Device. A circuit may be in another table than a new one would go to.
func (s *Switch) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return s.change(ctx, commandDeleteStrict, fibres, s.listed.tablesOf)
}

// change ends with a barrier, since a change that succeeds has no reply.
func (s *Switch) change(
	ctx context.Context, command uint8, fibres []driver.Fibre, tablesOf func(driver.Fibre) []int,
) (string, error) {
	var changes strings.Builder
	for _, fibre := range fibres {
		for _, table := range tablesOf(fibre) {
			s.lastID++
			changes.WriteString(encode(typeFlowMod, s.lastID, flowMod(command, table, fibre)))
		}
	}
	_, refusal, err := s.call(ctx, changes.String(), typeBarrierRequest, nil)
	return refusal, err
}

// Close implements driver.Device.
func (s *Switch) Close() { s.line.Close("") }
