package rig

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"lightpath/internal/controller/driver"
)

var (
	scpiChange = regexp.MustCompile(`^:oxc:swit:conn:(add|sub) \(@([\d,]+)\),\(@([\d,]+)\)$`)
	scpiPower  = regexp.MustCompile(`^:pmon:pow\? \(@(\d+)\)$`)
)

// Polatis gives a new rig a stand-in that speaks SCPI, and has meters on its egress side only.
func (r *Rig) Polatis(optics *Optics) error {
	r.Batches = true
	r.OneWay = true
	r.order = ":oxc:swit:conn:add"
	r.chatter = "ALARM 7\r\n"
	r.SetState = optics.setState
	address, err := r.relayToStandIn(optics, func(conn io.ReadWriter) {
		session := scpiSession{Optics: optics}
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			for command := range strings.SplitSeq(strings.ToLower(lines.Text()), ";") {
				before := len(session.errors)
				reply := session.run(command)
				if reply != "" {
					_, _ = io.WriteString(conn, reply+"\r\n")
				} else if len(session.errors) > before {
					break // As SCPI's parsers do.
				}
			}
		}
	})
	r.Config = fmt.Sprintf("driver: polatis, address: '%v'", address)
	return err
}

type scpiSession struct {
	*Optics
	errors []string
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (s *scpiSession) run(command string) (reply string) {
	change := scpiChange.FindStringSubmatch(command)
	power := scpiPower.FindStringSubmatch(command)
	switch {
	case command == "*idn?":
		return fmt.Sprintf("Polatis,N-VST-%dx%[1]d-LA1-DMHNV,0,stand-in", size)
	case command == "*opc?":
		return "1"
	case command == "*cls":
		s.errors = nil
	case command == ":oxc:swit:size?":
		return fmt.Sprintf("%d,%[1]d", size)
	case command == ":system:error?" && len(s.errors) == 0:
		return `0, "No error"`
	case command == ":system:error?":
		reply = s.errors[0]
		s.errors = s.errors[1:]
	case command == ":oxc:swit:conn:stat?":
		var ingresses, egresses []string
		fibres, _ := s.table()
		for _, f := range fibres {
			ingresses = append(ingresses, strconv.Itoa(f.From))
			egresses = append(egresses, strconv.Itoa(size+f.To))
		}
		return fmt.Sprintf("(@%s),(@%s)", strings.Join(ingresses, ","), strings.Join(egresses, ","))
	case command == ":oxc:swit:port:stat?" && !s.NoStates:
		return "(" + strings.Join(s.stateLetters(), ",") + ")"
	case power != nil && number(power[1]) > size:
		return "(" + dark + ")"
	case change != nil && strings.Count(change[2], ",") == strings.Count(change[3], ","):
		s.apply(change[1], strings.Split(change[2], ","), strings.Split(change[3], ","))
	default:
		s.errors = append(s.errors, `-113, "Undefined header"`)
	}
	return reply
}

// apply stops at a bad fibre, and keeps those before it.
func (s *scpiSession) apply(verb string, ingresses, egresses []string) {
	for i := range ingresses {
		fibre := driver.Fibre{From: number(ingresses[i]), To: number(egresses[i]) - size}
		if verb == "sub" {
			s.disconnect(fibre)
		} else if !s.connect(fibre) {
			s.errors = append(s.errors, `-222, "Data out of range"`)
			return
		}
	}
}
