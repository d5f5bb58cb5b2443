// Package accelerator drives the console of `lightpath softswitch`, which takes the commands of BigBangwidth's Lightpath Accelerator.
package accelerator

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
)

const maxLine = 1024

// ErrLogin means that the switch did not take the password.
var ErrLogin = errors.New("the console refused the password")

var (
	// Prompts end without a newline, so they stand at the start of the next line.
	promptPattern     = regexp.MustCompile(`^(?:login: |password: |[\w.-]*> )*`)
	connectionPattern = regexp.MustCompile(`^(\d{1,5}) <-> (\d{1,5})$`)
)

// Console is a driver.Driver.
type Console struct {
	settings driver.Settings
	// Dial opens the line to the console.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	conn  net.Conn
	lines *bufio.Scanner
}

// New returns a driver that has not connected yet.
func New(settings driver.Settings) *Console {
	return &Console{settings: settings, Dial: (&net.Dialer{}).DialContext}
}

// reply is the lines that a command printed, and the console's complaint if it failed.
type reply struct {
	lines   []string
	refusal string
}

// List implements driver.Driver.
func (c *Console) List(ctx context.Context) ([]driver.Connection, error) {
	answer, err := c.run(ctx, "show connections")
	if err != nil {
		return nil, err
	}
	connections, err := parseConnections(answer)
	if err != nil {
		c.Close()
	}
	return connections, err
}

func parseConnections(answer reply) ([]driver.Connection, error) {
	if answer.refusal != "" {
		return nil, fmt.Errorf("the console would not list its connections: %q", answer.refusal)
	}
	var connections []driver.Connection
	for _, line := range answer.lines {
		match := connectionPattern.FindStringSubmatch(line)
		if match == nil {
			// Skipping it could hide someone else's circuit.
			return nil, fmt.Errorf("the console listed %q, which is not a connection", line)
		}
		a, _ := strconv.Atoi(match[1])
		b, _ := strconv.Atoi(match[2])
		connections = append(connections, driver.Connection{Circuit: fabric.Join(a, b)})
	}
	return connections, nil
}

// Apply implements driver.Driver. The console has no batches, so the changes go one by one.
func (c *Console) Apply(ctx context.Context, batch driver.Batch) (results []driver.Result, err error) {
	for _, step := range []struct {
		command  string
		circuits []fabric.Circuit
	}{{"no connection", batch.Remove}, {"connection", batch.Add}} {
		for _, circuit := range step.circuits {
			answer, err := c.run(ctx, fmt.Sprintf("%s %d %d", step.command, circuit.A, circuit.B))
			if err != nil {
				return results, err
			}
			result := driver.Result{Circuit: circuit}
			if answer.refusal != "" {
				result.Outcome, result.Detail = driver.Refused, strconv.Quote(answer.refusal)
			}
			results = append(results, result)
		}
	}
	return results, nil
}

// Close implements driver.Driver.
func (c *Console) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

func (c *Console) run(ctx context.Context, command string) (reply, error) {
	if c.conn == nil {
		if err := c.logIn(ctx); err != nil {
			c.Close()
			return reply{}, err
		}
	}
	return c.exchange(ctx, command)
}

func (c *Console) logIn(ctx context.Context) (err error) {
	if c.conn, err = c.Dial(ctx, "tcp", c.settings.Address); err != nil {
		return err
	}
	c.lines = bufio.NewScanner(c.conn)
	c.lines.Buffer(nil, maxLine)
	answer, err := c.exchange(ctx, "admin\r\n"+c.settings.Password)
	if err == nil && answer.refusal != "" {
		return ErrLogin
	}
	return err
}

// exchange closes the line after any error, since a late reply would be taken for the next command's.
func (c *Console) exchange(ctx context.Context, text string) (answer reply, err error) {
	conn := c.conn
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err = io.WriteString(conn, text+"\r\n"); err == nil {
		answer, err = readReply(c.lines)
	}
	if !stop() {
		err = fmt.Errorf("the console does not answer: %w", ctx.Err())
	}
	if err != nil {
		c.Close()
	}
	return answer, err
}

// readReply reads up to the line OK, or one that starts with ERROR.
func readReply(lines *bufio.Scanner) (answer reply, err error) {
	for range fabric.MaxSwitchPort {
		if !lines.Scan() {
			return reply{}, cmp.Or(lines.Err(), errors.New("the console closed the connection"))
		}
		line := strings.TrimSpace(promptPattern.ReplaceAllString(lines.Text(), ""))
		if reason, failed := strings.CutPrefix(line, "ERROR"); failed {
			answer.refusal = cmp.Or(strings.TrimLeft(reason, ": "), "no reason given")
			return answer, nil
		} else if line == "OK" {
			return answer, nil
		} else if line != "" {
			answer.lines = append(answer.lines, line)
		}
	}
	return reply{}, errors.New("the console's reply does not end")
}
