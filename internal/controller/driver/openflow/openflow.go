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
	if *d = DatapathID(id); err != nil || id == 0 {
		return fmt.Errorf("%q is not a datapath id; `ovs-ofctl show` prints it as dpid", text)
	}
	return nil
}

// Switch is a driver.Device.
type Switch struct {
	line         *line.Line
	wanted, seen DatapathID
	lastID       uint32
}

// New returns a device that has not connected yet.
func New(settings line.Settings, id DatapathID) *Switch {
	s := &Switch{line: line.New(settings), wanted: id}
	s.line.Greet, s.line.Decode = s.greet, describe
	return s
}

func (s *Switch) greet(ctx context.Context) error {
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
	features, err := s.query(ctx, typeFeaturesRequest, nil)
	if err != nil || len(features) < 8 {
		return cmp.Or(err, errMalformed)
	}
	if s.seen = DatapathID(order.Uint64(features)); s.wanted != 0 && s.seen != s.wanted {
		return fmt.Errorf("the switch that answered has the datapath id %016x, and not `datapath_id`", s.seen)
	}
	return nil
}

// call sends some messages that have no reply and then one that has. A refusal is the first error that any of them drew.
func (s *Switch) call(ctx context.Context, before string, kind uint8, body []byte) (reply []byte, refusal string, _ error) {
	if err := s.line.Ready(ctx); err != nil {
		return nil, "", err
	}
	s.lastID++
	err := s.line.Exchange(ctx, before+encode(kind, s.lastID, body), func(reader *bufio.Reader) error {
		for {
			m, err := readMessage(reader)
			switch {
			case err != nil:
				return err
			case m.kind == typeEchoRequest:
				if err := s.line.Send(encode(typeEchoReply, m.id, m.body)); err != nil {
					return err
				}
			case m.kind == typeError:
				if refusal = cmp.Or(refusal, describeError(m.body)); m.id == s.lastID || before == "" {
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
				if reply = append(reply, m.body[8:]...); order.Uint16(m.body[2:])&moreFollow == 0 {
					return nil
				}
			}
		}
	})
	return reply, refusal, err
}

func (s *Switch) query(ctx context.Context, kind uint8, body []byte) ([]byte, error) {
	reply, _, err := s.call(ctx, "", kind, body)
	return reply, err
}

func (s *Switch) multipart(ctx context.Context, part uint16, body []byte) ([]byte, error) {
	return s.query(ctx, typeMultipartRequest, pack(part, [6]byte{}, body))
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
		ports[port(record)] = true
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
	entries, usesGroups, err := parseFlows(list)
	if err != nil || !usesGroups {
		return entries, err
	} else if list, err = s.multipart(ctx, partGroups, nil); err != nil {
		return nil, err
	}
	outputs, err := parseGroups(list)
	return append(entries, outputs...), err
}

// Connect implements driver.Device.
func (s *Switch) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return s.change(ctx, commandAdd, fibres)
}

// Disconnect implements driver.Device.
func (s *Switch) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return s.change(ctx, commandDeleteStrict, fibres)
}

// change ends with a barrier, since a change that succeeds has no reply.
func (s *Switch) change(ctx context.Context, command uint8, fibres []driver.Fibre) (string, error) {
	var changes strings.Builder
	for _, fibre := range fibres {
		s.lastID++
		changes.WriteString(encode(typeFlowMod, s.lastID, flowMod(command, fibre)))
	}
	_, refusal, err := s.call(ctx, changes.String(), typeBarrierRequest, nil)
	return refusal, err
}

// Close implements driver.Device.
func (s *Switch) Close() { s.line.Close("") }
