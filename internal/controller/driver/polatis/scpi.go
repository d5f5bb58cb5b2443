package polatis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
)

const portList = `\(@\s*((?:\d{1,5}\s*(?:,\s*\d{1,5}\s*)*)?)\)`

var (
	identityPattern = regexp.MustCompile(`^[^,]+,[^,]+,.*`)
	sizePattern     = regexp.MustCompile(`^(\d{1,5})\s*,\s*(\d{1,5})$`)
	tablePattern    = regexp.MustCompile(`^` + portList + `\s*,\s*` + portList + `$`)
	completePattern = regexp.MustCompile(`^\+?1$`)
	errorPattern    = regexp.MustCompile(`^([+-]?\d+)\s*,.*`)
	statesPattern   = regexp.MustCompile(`^\(((?:\s*[A-Z]\s*,)*\s*[A-Z]\s*)\)$`)
	powerPattern    = regexp.MustCompile(`^\(\s*([+-]?\d{1,3}(?:\.\d+)?)\s*\)$`)
)

// SCPI is a driver.Device, a driver.Meter and a driver.Inspector.
type SCPI struct{ line *line.Line }

// NewSCPI returns a device that has not connected yet.
func NewSCPI(settings line.Settings) *SCPI { return &SCPI{line.New(settings)} }

// ask skips lines that are not of the reply's form. A line has one query, since how several are answered is not known.
func (s *SCPI) ask(ctx context.Context, query string, form *regexp.Regexp) (match, skipped []string, _ error) {
	err := s.line.Exchange(ctx, query+"\r\n", func(reader *bufio.Reader) error {
		for {
			text, err := line.ReadLine(reader)
			match = form.FindStringSubmatch(text)
			if match != nil || err != nil {
				return err
			}
			skipped = append(skipped[max(0, len(skipped)-8):], text)
		}
	})
	if err != nil && len(skipped) > 0 {
		err = fmt.Errorf("%w, after %s", err, s.line.Quote(skipped[len(skipped)-1]))
	}
	return match, skipped, err
}

// Identify implements driver.Device.
func (s *SCPI) Identify(ctx context.Context) (driver.Identity, error) {
	name, _, err := s.ask(ctx, "*idn?", identityPattern)
	if err != nil {
		return driver.Identity{}, err
	}
	model := s.line.Quote(name[0])
	if reconfigurablePattern.MatchString(model) {
		return driver.Identity{}, errReconfigurable
	}
	size, _, err := s.ask(ctx, ":oxc:swit:size?", sizePattern)
	if err != nil {
		return driver.Identity{}, err
	}
	return identify(model, numbers(size[1])[0], numbers(size[2])[0], 0)
}

// numbers reads a list that a pattern has checked.
func numbers(list string) []int {
	all := make([]int, 0, strings.Count(list, ",")+1)
	for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		number, _ := strconv.Atoi(text)
		all = append(all, number)
	}
	return all
}

// List implements driver.Device.
func (s *SCPI) List(ctx context.Context) (entries []driver.Entry, _ error) {
	match, _, err := s.ask(ctx, ":oxc:swit:conn:stat?", tablePattern)
	if err != nil {
		return nil, fmt.Errorf("asked for its table: %w", err)
	}
	ingresses := numbers(match[1])
	egresses := numbers(match[2])
	if len(ingresses) != len(egresses) {
		return nil, fmt.Errorf("it listed %d ingress fibres and %d egress fibres", len(ingresses), len(egresses))
	}
	entries = slices.Grow(entries, len(ingresses))
	for i := range ingresses {
		entries = append(entries, driver.Entry{Fibre: driver.Fibre{From: ingresses[i], To: egresses[i]}})
	}
	return entries, nil
}

// Connect implements driver.Device.
func (s *SCPI) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return s.change(ctx, "add", fibres)
}

// Disconnect implements driver.Device.
func (s *SCPI) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return s.change(ctx, "sub", fibres)
}

// change has to ask for errors, since a command has no reply. A parser may drop the rest of a line that it refuses,
// so *opc? has its own.
func (s *SCPI) change(ctx context.Context, verb string, fibres []driver.Fibre) (string, error) {
	var ingresses, egresses []string
	for _, fibre := range fibres {
		ingresses = append(ingresses, strconv.Itoa(fibre.From))
		egresses = append(egresses, strconv.Itoa(fibre.To))
	}
	command := fmt.Sprintf("*cls\r\n:oxc:swit:conn:%s (@%s),(@%s)\r\n*opc?",
		verb, strings.Join(ingresses, ","), strings.Join(egresses, ","))
	_, _, err := s.ask(ctx, command, completePattern)
	if err != nil {
		return "", err
	}
	match, _, err := s.ask(ctx, ":system:error?", errorPattern)
	if err != nil || strings.Trim(match[1], "+-0") == "" {
		return "", err
	}
	return s.line.Quote(strings.ReplaceAll(match[0], `"`, "")), nil
}

// Power implements driver.Meter.
func (s *SCPI) Power(ctx context.Context, fibre driver.Fibre) (power driver.Power, err error) {
	power.In, err = s.powerAt(ctx, fibre.From)
	if err == nil {
		power.Out, err = s.powerAt(ctx, fibre.To)
	}
	return power, err
}

func (s *SCPI) powerAt(ctx context.Context, end int) (*float64, error) {
	match, err := s.askOptional(ctx, fmt.Sprintf(":pmon:pow? (@%d)", end), powerPattern)
	if match == nil {
		return nil, err
	}
	dBm, _ := strconv.ParseFloat(match[1], 64)
	return &dBm, nil
}

// askOptional follows a query that the switch may not answer with one that it always does.
func (s *SCPI) askOptional(ctx context.Context, query string, form *regexp.Regexp) ([]string, error) {
	_, before, err := s.ask(ctx, query+"\r\n*opc?", completePattern)
	if err != nil {
		return nil, err
	}
	for _, text := range before {
		match := form.FindStringSubmatch(text)
		if match != nil {
			return match, nil
		}
	}
	return nil, nil
}

// States implements driver.Inspector. The reply has a letter for each fibre, in the order of their numbers.
func (s *SCPI) States(ctx context.Context) (map[int]string, error) {
	match, err := s.askOptional(ctx, ":oxc:swit:port:stat?", statesPattern)
	if err != nil {
		return nil, err
	}
	if match == nil {
		return nil, errors.New("it does not give its ports' states")
	}
	states := map[int]string{}
	for i, letter := range strings.Split(match[1], ",") {
		switch strings.TrimSpace(letter) {
		case "D":
			states[i+1] = driver.Disabled
		case "F":
			states[i+1] = driver.Failed
		}
	}
	return states, nil
}

// Close implements driver.Device.
func (s *SCPI) Close() { s.line.Close("") }
