// Package accelerator drives the console of `lightpath softswitch`, which takes the commands of
// BigBangwidth's Lightpath Accelerator.
package accelerator

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
)

// logOut is Ctrl-U and Ctrl-D, which lead from any state of the console to its login.
const logOut = "\x15\x04"

var (
	// Prompts end without a newline, so they stand at the start of the next line.
	promptPattern     = regexp.MustCompile(`^(?:(?:login:|password:|[\w.-]*>)(?: |$))*`)
	connectionPattern = regexp.MustCompile(`^(\d{1,5}) <-> (\d{1,5})$`)
)

// Console is a driver.Device that has no batches.
type Console struct{ line *line.Line }

// New returns a device that has not connected yet.
func New(settings line.Settings) *Console {
	settings.User = "admin"
	c := &Console{line.New(settings)}
	c.line.Greet = c.logIn
	return c
}

// reply is the lines that a command printed, and the console's error if it failed.
type reply struct {
	lines   []string
	refusal string
}

func (c *Console) logIn(ctx context.Context) error {
	request := c.line.User + "\r\n" + c.line.Password + "\r\n"
	marker := ""
	if c.line.Serial != "" {
		// A serial line may still be in an earlier session, and owe it replies.
		// They end where a made-up command is refused.
		marker = "sync-" + strings.ToLower(rand.Text()[:8])
		request = logOut + request + marker + "\r\n"
	}
	return c.line.Exchange(ctx, request, func(reader *bufio.Reader) error {
		for {
			answer, err := readReply(reader, "")
			switch {
			case err != nil:
				return err
			case strings.HasPrefix(answer.refusal, "login failed") || (marker == "" && answer.refusal != ""):
				return line.ErrLogin
			case strings.Contains(answer.refusal, marker):
				return nil
			}
		}
	})
}

// Identify implements driver.Device.
func (c *Console) Identify(ctx context.Context) (driver.Identity, error) {
	answer, err := c.run(ctx, "version")
	return driver.Identity{Model: c.line.Quote(strings.Join(answer.lines, " "))}, err
}

// List implements driver.Device.
func (c *Console) List(ctx context.Context) (entries []driver.Entry, _ error) {
	answer, err := c.run(ctx, "show connections")
	if err != nil {
		return nil, err
	}
	if answer.refusal != "" {
		return nil, fmt.Errorf("it would not list its connections: %s", c.line.Quote(answer.refusal))
	}
	for _, text := range answer.lines {
		match := connectionPattern.FindStringSubmatch(text)
		if match == nil {
			c.line.Drop()
			return nil, fmt.Errorf("it listed %s, which is not a connection", c.line.Quote(text))
		}
		var fibre driver.Fibre
		fibre.From, _ = strconv.Atoi(match[1])
		fibre.To, _ = strconv.Atoi(match[2])
		entries = append(entries, driver.Entry{Fibre: fibre}, driver.Entry{Fibre: fibre.Reverse()})
	}
	return entries, nil
}

// Connect implements driver.Device.
func (c *Console) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return c.change(ctx, "connection", fibres)
}

// Disconnect implements driver.Device.
func (c *Console) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return c.change(ctx, "no connection", fibres)
}

func (c *Console) change(ctx context.Context, command string, fibres []driver.Fibre) (string, error) {
	for _, circuit := range driver.Circuits(fibres) {
		answer, err := c.run(ctx, fmt.Sprintf("%s %d %d", command, circuit.A, circuit.B))
		if err != nil {
			return "", err
		}
		if answer.refusal != "" {
			return c.line.Quote(answer.refusal), nil
		}
	}
	return "", nil
}

// Close implements driver.Device.
func (c *Console) Close() { c.line.Close("quit\r\n") }

func (c *Console) run(ctx context.Context, command string) (answer reply, _ error) {
	err := c.line.Exchange(ctx, command+"\r\n", func(reader *bufio.Reader) (err error) {
		answer, err = readReply(reader, command)
		return err
	})
	return answer, err
}

// readReply reads up to the line OK, or one that starts with ERROR. It skips the command's echo, and notices.
func readReply(reader *bufio.Reader, echo string) (answer reply, _ error) {
	for {
		text, err := line.ReadLine(reader)
		if err != nil {
			return reply{}, err
		}
		text = promptPattern.ReplaceAllString(text, "")
		reason, failed := strings.CutPrefix(text, "ERROR")
		if failed {
			answer.refusal = cmp.Or(strings.TrimLeft(reason, ": "), "no reason given")
			return answer, nil
		}
		if text == "OK" {
			return answer, nil
		}
		if text != "" && text != echo && text[0] != '%' {
			answer.lines = append(answer.lines, text)
		}
	}
}
