// Package calient drives Calient's S-series over TL1. Port 2.3.6 has the number 236.
package calient

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/daemon"
)

// group is the one that every switch has.
const group = "SYSTEM"

var (
	portPattern       = regexp.MustCompile(`^([1-9])\.([1-9])\.([1-9])$`)
	credentialPattern = regexp.MustCompile(`^[^:;,"\x00-\x20\x7f-\x{10ffff}]+$`)
)

// ParsePort reads a port as the switch names it.
func ParsePort(text string) (int, error) {
	if !portPattern.MatchString(text) {
		return 0, fmt.Errorf("%q is not a Calient port; write it like 2.3.6", text)
	}
	return strconv.Atoi(strings.ReplaceAll(text, ".", ""))
}

func portName(port int) string { return fmt.Sprintf("%d.%d.%d", port/100, port/10%10, port%10) }

// CheckCredential accepts a user's name or a password. How the switch would have others quoted is not known.
func CheckCredential(text string) error {
	if !credentialPattern.MatchString(text) {
		return errors.New(`TL1 cannot carry spaces, : ; , " or anything but ASCII; choose one without`)
	}
	return nil
}

// connection is an entry of the switch's own table.
type connection struct {
	driver.Fibre
	twoWay bool
}

func (c connection) ends() string { return portName(c.From) + "," + portName(c.To) }

func (c connection) name() string {
	return strings.Replace(c.ends(), ",", map[bool]string{true: "-", false: ">"}[c.twoWay], 1)
}

func (c connection) kind() string { return map[bool]string{true: "2WAY", false: "1WAY"}[c.twoWay] }

// Switch is a driver.Device that has no batches, and a driver.Meter.
type Switch struct {
	line    *line.Line
	lastTag int
	listed  map[driver.Fibre]connection
}

// New returns a device that has not connected yet.
func New(settings line.Settings) *Switch {
	s := &Switch{line: line.New(settings)}
	s.line.Greet = s.logIn
	return s
}

func (s *Switch) logIn(ctx context.Context) error {
	if err := errors.Join(CheckCredential(s.line.User), CheckCredential(s.line.Password)); err != nil {
		return err
	}
	answer, err := s.exchange(ctx, "ACT-USER", s.line.User, s.line.Password)
	if err == nil && !answer.completed() && !answer.says("Already logged in") {
		return fmt.Errorf("%w: %s", line.ErrLogin, s.line.Quote(answer.complaint()))
	}
	return err
}

func (s *Switch) command(verb, target, parameters string) (text, tag string) {
	s.lastTag = s.lastTag%999_999 + 1 // A tag has up to six characters.
	tag = strconv.Itoa(s.lastTag)
	return strings.TrimSuffix(fmt.Sprintf("%s::%s:%s::%s", verb, target, tag, parameters), "::") + ";\n", tag
}

func (s *Switch) exchange(ctx context.Context, verb, target, parameters string) (answer response, _ error) {
	if err := s.line.Ready(ctx); err != nil {
		return response{}, err
	}
	text, tag := s.command(verb, target, parameters)
	err := s.line.Exchange(ctx, text, func(reader *bufio.Reader) (err error) {
		answer, err = readResponse(reader, tag)
		return err
	})
	return answer, err
}

func (s *Switch) run(ctx context.Context, verb, target, parameters string) (response, error) {
	answer, err := s.exchange(ctx, verb, target, parameters)
	if err == nil && !answer.completed() && answer.says("Login Not Active") {
		s.line.Drop()
		return response{}, driver.ErrStale
	}
	return answer, err
}

// Identify implements driver.Device.
func (s *Switch) Identify(ctx context.Context) (identity driver.Identity, _ error) {
	answer, err := s.run(ctx, "RTRV-NE", "", "")
	if err != nil {
		return identity, err
	}
	about := fields(strings.Join(answer.rows, ","))
	identity.Model = s.line.Quote(about["CHASSISTYPE"] + " " + about["SWPACKAGE"])

	answer, err = s.run(ctx, "RTRV-PORT", "0", "")
	ports := map[int]bool{}
	for _, row := range answer.rows {
		name, _, _ := strings.Cut(row, ":")
		if port, err := ParsePort(name); err == nil {
			ports[port] = true
		}
	}
	if len(ports) > 0 {
		identity.Has = func(f driver.Fibre) bool { return ports[f.From] && ports[f.To] }
	}
	return identity, err
}

// List implements driver.Device.
func (s *Switch) List(ctx context.Context) (entries []driver.Entry, _ error) {
	answer, err := s.run(ctx, "RTRV-CRS", "", "ALL")
	// That is what the switch says when it finds nothing to retrieve.
	if err != nil || (!answer.completed() && answer.says("Invalid Connection")) {
		return nil, err
	} else if !answer.completed() {
		return nil, errors.New("it would not list its connections: " + s.line.Quote(answer.complaint()))
	}
	s.listed = map[driver.Fibre]connection{}
	for _, row := range answer.rows {
		values := fields(row)
		c := connection{twoWay: values["CONNTYPE"] == "2WAY"}
		if values["SRCPORT"] == "" || values["DSTPORT"] == "" || values["CONNTYPE"] != c.kind() {
			return nil, fmt.Errorf("it listed %s, which is not a connection", s.line.Quote(row))
		}
		// A port of another form cannot be in the config, and counts as zero.
		c.From, _ = ParsePort(values["SRCPORT"])
		c.To, _ = ParsePort(values["DSTPORT"])
		ways := []driver.Fibre{c.Fibre}
		if c.twoWay {
			ways = append(ways, c.Reverse())
		}
		for _, way := range ways {
			// Since only our own names count, no name from the switch ever enters a command.
			foreign := values["GRPNAME"] != group || values["CONNNAME"] != c.name()
			s.listed[way], entries = c, append(entries, driver.Entry{Fibre: way, Inactive: isInactive(row), Foreign: foreign})
		}
	}
	return entries, nil
}

// isInactive knows a connection that is entered and no more. Whether any other works is for the agents' probes to say.
func isInactive(row string) bool { return fields(row)["AS"] == "UMA" }

// Connect implements driver.Device.
func (s *Switch) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	for _, fibre := range fibres {
		c := connection{fibre, slices.Contains(fibres, fibre.Reverse())}
		if c.twoWay && c.From > c.To {
			continue
		}
		answer, err := s.run(ctx, "ENT-CRS", c.ends(), group+","+c.kind())
		if answer.completed() {
			answer, err = s.run(ctx, "ACT-CRS", c.ends(), c.name()+","+group)
		}
		if !answer.completed() {
			return s.line.Quote(answer.complaint()), err
		}
		if refusal, err := s.awaitActive(ctx, c); refusal != "" || err != nil {
			return refusal, err
		}
	}
	return "", nil
}

func (s *Switch) awaitActive(ctx context.Context, c connection) (refusal string, _ error) {
	deadline := time.Now().Add(s.line.Timeout)
	for pause := 10 * time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		if answer, err := s.run(ctx, "RTRV-CRS", c.ends(), c.name()); !slices.ContainsFunc(answer.rows, isInactive) {
			return "", err
		}
		daemon.Sleep(ctx, pause)
	}
	return fmt.Sprintf("it did not activate %s within %v", c.name(), s.line.Timeout), nil
}

// Disconnect implements driver.Device.
func (s *Switch) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	done := map[connection]bool{}
	for _, fibre := range fibres {
		c := s.listed[fibre]
		if done[c] {
			continue
		}
		done[c] = true
		// One that was never activated may refuse this.
		if _, err := s.run(ctx, "CANC-CRS", c.ends(), c.name()); err != nil {
			return "", err
		}
		answer, err := s.run(ctx, "DLT-CRS", c.ends(), ","+group+","+c.name())
		if err == nil && !answer.completed() {
			// Clients of later firmware use this form.
			answer, err = s.run(ctx, "DLT-CRS", "", c.name())
		}
		if !answer.completed() {
			return s.line.Quote(answer.complaint()), err
		}
	}
	return "", nil
}

// Power implements driver.Meter.
func (s *Switch) Power(ctx context.Context, fibre driver.Fibre) (power driver.Power, err error) {
	if power.In, err = s.powerAt(ctx, fibre.From, "INPWR"); err == nil {
		power.Out, err = s.powerAt(ctx, fibre.To, "OUTPWR")
	}
	return power, err
}

func (s *Switch) powerAt(ctx context.Context, port int, key string) (*float64, error) {
	answer, err := s.run(ctx, "RTRV-PORT-SUM", portName(port), "")
	if dBm, bad := strconv.ParseFloat(fields(strings.Join(answer.rows, ","))[key], 64); bad == nil && driver.IsPower(dBm) {
		return &dBm, nil
	}
	return nil, err
}

// Close implements driver.Device.
func (s *Switch) Close() {
	farewell, _ := s.command("CANC-USER", s.line.User, "")
	s.line.Close(farewell)
}
