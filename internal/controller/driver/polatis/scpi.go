package polatis

import (
	"bufio"
	"context"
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
	powerPattern    = regexp.MustCompile(`^\(\s*([+-]?\d{1,3}(?:\.\d+)?)\s*\)$`)
)

// SCPI is a driver.Device and a driver.Meter.
type SCPI struct{ line *line.Line }

// NewSCPI returns a device that has not connected yet.
func NewSCPI(settings line.Settings) *SCPI { return &SCPI{line.New(settings)} }

// ask skips lines that are not of the reply's form. How several queries on one line are answered is not known, so there is one.
func (s *SCPI) ask(ctx context.Context, query string, form *regexp.Regexp) (match, skipped []string, _ error) {
	err := s.line.Exchange(ctx, query+"\r\n", func(reader *bufio.Reader) error {
		for {
			text, err := line.ReadLine(reader)
			if match = form.FindStringSubmatch(text); match != nil || err != nil {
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
	ingresses, egresses := numbers(match[1]), numbers(match[2])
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

// change has to ask for errors, since a command has no reply. A parser may drop the rest of a line that it refuses, so *opc? has its own.
func (s *SCPI) change(ctx context.Context, verb string, fibres []driver.Fibre) (string, error) {
	var ingresses, egresses []string
	for _, fibre := range fibres {
		ingresses, egresses = append(ingresses, strconv.Itoa(fibre.From)), append(egresses, strconv.Itoa(fibre.To))
	}
	command := fmt.Sprintf("*cls\r\n:oxc:swit:conn:%s (@%s),(@%s)\r\n*opc?", verb, strings.Join(ingresses, ","), strings.Join(egresses, ","))
	if _, _, err := s.ask(ctx, command, completePattern); err != nil {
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
	if power.In, err = s.powerAt(ctx, fibre.From); err == nil {
		power.Out, err = s.powerAt(ctx, fibre.To)
	}
	return power, err
}

// powerAt follows its query with one that is always answered, since a fibre may have no meter.
func (s *SCPI) powerAt(ctx context.Context, end int) (*float64, error) {
	_, before, err := s.ask(ctx, fmt.Sprintf(":pmon:pow? (@%d)\r\n*opc?", end), completePattern)
	for _, text := range before {
		if match := powerPattern.FindStringSubmatch(text); match != nil {
			dBm, _ := strconv.ParseFloat(match[1], 64)
			return &dBm, err
		}
	}
	return nil, err
}

// Close implements driver.Device.
func (s *SCPI) Close() { s.line.Close("") }
