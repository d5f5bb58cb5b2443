// Package calient drives Calient's switches over TL1.
package calient

import (
	"bufio"
	"cmp"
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

var credentialPattern = regexp.MustCompile(`^[^:;,"\x00-\x20\x7f-\x{10ffff}]+$`)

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
	if c.twoWay {
		return portName(c.From) + "-" + portName(c.To)
	}
	return portName(c.From) + ">" + portName(c.To)
}

func (c connection) kind() string {
	if c.twoWay {
		return "2WAY"
	}
	return "1WAY"
}

// form is what follows a command's verb. Generations of firmware differ in it.
type form struct{ target, parameters string }

var listForms = []form{{"", "ALL"}, {",", ""}}

// Switch is a driver.Device that has no batches, and a driver.Meter.
type Switch struct {
	line    *line.Line
	lastTag int
	// listForms shrinks to the one that the switch has taken since the login.
	listForms []form
	listed    map[driver.Fibre]connection
}

// New returns a device that has not connected yet.
func New(settings line.Settings) *Switch {
	s := &Switch{line: line.New(settings)}
	s.line.Greet = s.logIn
	return s
}

func (s *Switch) logIn(ctx context.Context) error {
	s.listForms = listForms
	err := cmp.Or(CheckCredential(s.line.User), CheckCredential(s.line.Password))
	if err != nil {
		return err
	}
	answer, err := s.exchange(ctx, "ACT-USER", form{s.line.User, s.line.Password})
	if err == nil && !answer.completed() && !answer.says("Already logged in") {
		return fmt.Errorf("%w: %s", line.ErrLogin, s.line.Quote(answer.errorText()))
	}
	return err
}

func (s *Switch) command(verb string, f form) (text, tag string) {
	s.lastTag = s.lastTag%999_999 + 1 // A tag has up to six characters.
	tag = strconv.Itoa(s.lastTag)
	return strings.TrimSuffix(fmt.Sprintf("%s::%s:%s::%s", verb, f.target, tag, f.parameters), "::") + ";\n", tag
}

func (s *Switch) exchange(ctx context.Context, verb string, f form) (answer response, err error) {
	err = s.line.Ready(ctx)
	if err != nil {
		return response{}, err
	}
	text, tag := s.command(verb, f)
	err = s.line.Exchange(ctx, text, func(reader *bufio.Reader) (err error) {
		answer, err = readResponse(reader, tag)
		return err
	})
	return answer, err
}

// run tries each form until one is completed. If none is, the answer is the first one's.
func (s *Switch) run(ctx context.Context, verb string, forms ...form) (response, error) {
	var first response
	for i, f := range forms {
		answer, err := s.exchange(ctx, verb, f)
		if err != nil || answer.completed() {
			return answer, err
		}
		if answer.says("Login Not Active") {
			s.line.Drop()
			return response{}, driver.ErrStale
		}
		if i == 0 {
			first = answer
		}
	}
	return first, nil
}

// Identify implements driver.Device.
func (s *Switch) Identify(ctx context.Context) (identity driver.Identity, _ error) {
	answer, err := s.run(ctx, "RTRV-NE", form{})
	if err != nil {
		return identity, err
	}
	about := fields(strings.Join(answer.rows, ","))
	identity.Model = s.line.Quote(about["CHASSISTYPE"] + " " + about["SWPACKAGE"])

	answer, err = s.run(ctx, "RTRV-PORT", form{target: "0"})
	if err != nil || !answer.completed() {
		return identity, err
	}
	ports := map[int]bool{}
	for _, row := range answer.rows {
		name, _, _ := strings.Cut(row, ":")
		port, err := ParsePort(name)
		// To a DiamondWave, 0 is only one of its shelves.
		if err == nil && port < firstLettered {
			ports[port] = true
		}
	}
	if len(ports) > 0 {
		identity.Has = func(f driver.Fibre) bool { return ports[f.From] && ports[f.To] }
	}
	return identity, nil
}

// retrieveAll returns a row for each connection. "Invalid Connection" is what the switch says when it finds none,
// but also what one may say that takes ALL for a name.
func (s *Switch) retrieveAll(ctx context.Context) ([]string, error) {
	err := s.line.Ready(ctx)
	if err != nil {
		return nil, err
	}
	var problem string
	empty := false
	for _, f := range s.listForms {
		answer, err := s.run(ctx, "RTRV-CRS", f)
		if err != nil {
			return nil, err
		}
		if answer.completed() {
			s.listForms = []form{f}
			return answer.rows, nil
		}
		if answer.code != "DENY" || answer.blocks > 1 {
			return nil, errors.New("it listed only some of its connections: " + s.line.Quote(answer.errorText()))
		}
		empty = empty || answer.says("Invalid Connection")
		problem = cmp.Or(problem, answer.errorText())
	}
	if !empty {
		return nil, errors.New("it would not list its connections: " + s.line.Quote(problem))
	}
	return nil, nil
}

// List implements driver.Device.
func (s *Switch) List(ctx context.Context) (entries []driver.Entry, _ error) {
	rows, err := s.retrieveAll(ctx)
	if err != nil {
		return nil, err
	}
	s.listed = map[driver.Fibre]connection{}
	for _, row := range rows {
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
		// Since only our own names count, no name from the switch ever enters a command.
		foreign := values["GRPNAME"] != group || !strings.EqualFold(values["CONNNAME"], c.name())
		for _, way := range ways {
			s.listed[way] = c
			entries = append(entries, driver.Entry{Fibre: way, Inactive: isInactive(row), Foreign: foreign})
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
		answer, err := s.run(ctx, "ENT-CRS", form{c.ends(), group + "," + c.kind()})
		if answer.completed() {
			answer, err = s.run(ctx, "ACT-CRS", form{c.ends(), c.name() + "," + group}, form{c.ends(), c.name()})
		}
		if !answer.completed() {
			return s.line.Quote(answer.errorText()), err
		}
		refusal, err := s.awaitActive(ctx, c)
		if refusal != "" || err != nil {
			return refusal, err
		}
	}
	return "", nil
}

func (s *Switch) awaitActive(ctx context.Context, c connection) (refusal string, _ error) {
	deadline := time.Now().Add(s.line.Timeout)
	for pause := 10 * time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		answer, err := s.run(ctx, "RTRV-CRS", form{c.ends(), c.name()})
		if !slices.ContainsFunc(answer.rows, isInactive) {
			return "", err
		}
		daemon.Sleep(ctx, pause)
	}
	return fmt.Sprintf("it did not activate %s within %v", c.name(), s.line.Timeout), nil
}

// Disconnect implements driver.Device. The latest clients give only a connection's name, and older ones its ends too.
func (s *Switch) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	done := map[connection]bool{}
	for _, fibre := range fibres {
		c := s.listed[fibre]
		if done[c] {
			continue
		}
		done[c] = true
		byName := form{"", c.name()}
		byGroup := form{c.ends(), "," + group + "," + c.name()}
		// One that was never activated may refuse this.
		_, err := s.run(ctx, "CANC-CRS", byName, byGroup, form{c.ends(), c.name()})
		if err != nil {
			return "", err
		}
		answer, err := s.run(ctx, "DLT-CRS", byName, byGroup)
		if !answer.completed() {
			return s.line.Quote(answer.errorText()), err
		}
	}
	return "", nil
}

// Power implements driver.Meter.
func (s *Switch) Power(ctx context.Context, fibre driver.Fibre) (power driver.Power, err error) {
	power.In, err = s.powerAt(ctx, fibre.From, "INPWR")
	if err != nil {
		return power, err
	}
	power.Out, err = s.powerAt(ctx, fibre.To, "OUTPWR")
	return power, err
}

func (s *Switch) powerAt(ctx context.Context, port int, key string) (*float64, error) {
	answer, err := s.run(ctx, "RTRV-PORT-SUM", form{target: portName(port)})
	dBm, bad := strconv.ParseFloat(fields(strings.Join(answer.rows, ","))[key], 64)
	if bad != nil || !driver.IsPower(dBm) {
		return nil, err
	}
	return &dBm, nil
}

// Close implements driver.Device.
func (s *Switch) Close() {
	farewell, _ := s.command("CANC-USER", form{target: s.line.User})
	s.line.Close(farewell)
}
