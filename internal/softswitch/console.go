package softswitch

import (
	"bufio"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/fabric"
)

const (
	maxLine = 256
	// A person has loginTime to log in, and is logged out after idleTime of silence.
	loginTime = 30 * time.Second
	idleTime  = 30 * time.Minute
	// failedLoginDelay slows guessing down.
	failedLoginDelay = time.Second
	prompt           = "lightpath> "
)

// console is one person's or program's connection. Every reply ends with a line that is OK or starts with ERROR.
type console struct {
	table    *table
	password string
	version  string
	log      *slog.Logger
}

type command struct {
	name, arguments, help string
	run                   func(c *console, ctx context.Context, arguments []string) (lines []string, err error)
}

var errQuit = errors.New("quit")

func commands() []command {
	return []command{
		{"connection", "<port1> <port2>", "join two ports, both ways", (*console).connect},
		{"no connection", "[<port1> <port2>]", "part two ports, or all", (*console).disconnect},
		{"show connections", "", "list the connections", (*console).list},
		{"clear connections", "", "part all ports", (*console).disconnect},
		{"version", "", "name this switch and its ports; also `show version`", (*console).showVersion},
		{"help", "", "list the commands; also `show help`", (*console).showHelp},
		{"quit", "", "log out", func(*console, context.Context, []string) ([]string, error) { return nil, errQuit }},
	}
}

func (c *console) serve(ctx context.Context, conn net.Conn) {
	input := bufio.NewScanner(conn)
	input.Buffer(nil, maxLine)
	// ask returns false when the connection is over.
	ask := func(output string) (string, bool) {
		if _, err := io.WriteString(conn, output); err != nil || !input.Scan() {
			if errors.Is(input.Err(), bufio.ErrTooLong) {
				_, _ = io.WriteString(conn, reply(nil, fmt.Errorf("a line may have %d bytes", maxLine)))
			}
			return "", false
		}
		return strings.TrimSpace(input.Text()), true
	}
	_ = conn.SetDeadline(time.Now().Add(loginTime))
	user, _ := ask("login: ")
	password, open := ask("password: ")
	if !open {
		return
	}
	if subtle.ConstantTimeCompare([]byte(user+"\n"+password), []byte("admin\n"+c.password)) != 1 {
		c.log.Warn("login failed")
		select {
		case <-time.After(failedLoginDelay):
		case <-ctx.Done():
		}
		_, _ = io.WriteString(conn, reply(nil, errors.New("login failed; the user is admin, and the password is in the switch's --password-file")))
		return
	}
	for output := reply(nil, nil); ; {
		_ = conn.SetDeadline(time.Now().Add(idleTime))
		line, open := ask(output + prompt)
		if !open {
			return
		}
		lines, err := c.run(ctx, line)
		if errors.Is(err, errQuit) {
			_, _ = io.WriteString(conn, reply(nil, nil))
			return
		}
		if output = reply(lines, err); line == "" {
			output = ""
		}
	}
}

func reply(lines []string, err error) string {
	last := "OK"
	if err != nil {
		last = "ERROR: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return strings.Join(append(lines, last), "\r\n") + "\r\n"
}

func (c *console) run(ctx context.Context, line string) ([]string, error) {
	words := strings.Fields(strings.ToLower(line))
	if len(words) == 2 && words[0] == "show" && (words[1] == "version" || words[1] == "help") {
		words = words[1:]
	}
	for _, command := range commands() {
		name := strings.Fields(command.name)
		if len(words) < len(name) || !slices.Equal(words[:len(name)], name) {
			continue
		}
		if command.arguments == "" && len(words) > len(name) {
			return nil, fmt.Errorf("`%s` takes nothing after it", command.name)
		}
		return command.run(c, ctx, words[len(name):])
	}
	return nil, fmt.Errorf("unknown command %+q; `help` lists them", line)
}

func parseCircuit(arguments []string) (fabric.Circuit, error) {
	if len(arguments) == 2 {
		a, errA := strconv.Atoi(arguments[0])
		if b, errB := strconv.Atoi(arguments[1]); errA == nil && errB == nil {
			return fabric.Join(a, b), nil
		}
	}
	return fabric.Circuit{}, errors.New("give two port numbers, as in `connection 1 2`")
}

func (c *console) connect(ctx context.Context, arguments []string) ([]string, error) {
	circuit, err := parseCircuit(arguments)
	if err == nil {
		err = c.table.connect(ctx, circuit)
	}
	return nil, c.logged("connected "+circuit.String(), err)
}

func (c *console) disconnect(_ context.Context, arguments []string) ([]string, error) {
	if len(arguments) == 0 {
		return nil, c.logged("disconnected all", c.table.clear())
	}
	circuit, err := parseCircuit(arguments)
	if err == nil {
		err = c.table.disconnect(circuit)
	}
	return nil, c.logged("disconnected "+circuit.String(), err)
}

func (c *console) logged(change string, err error) error {
	if err == nil {
		c.log.Info(change)
	}
	return err
}

func (c *console) list(context.Context, []string) (lines []string, _ error) {
	for _, circuit := range c.table.list() {
		lines = append(lines, fmt.Sprintf("%d <-> %d", circuit.A, circuit.B))
	}
	return lines, nil
}

func (c *console) showVersion(context.Context, []string) ([]string, error) {
	return []string{fmt.Sprintf("Lightpath software switch %s, %d ports", c.version, len(c.table.ports))}, nil
}

func (*console) showHelp(context.Context, []string) (lines []string, _ error) {
	for _, command := range commands() {
		lines = append(lines, fmt.Sprintf("%-32s %s", command.name+" "+command.arguments, command.help))
	}
	return lines, nil
}
