package softswitch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"
)

const (
	// A person has loginTime to log in, and is logged out after idleTime of silence.
	loginTime = 30 * time.Second
	idleTime  = 30 * time.Minute
	prompt    = "lightpath> "
)

// console is one person's or program's session. Every reply ends with a line that is OK or starts with ERROR,
// and a line that starts with % is no part of a reply.
type console struct {
	*appliance
	terminal *terminal
	log      *slog.Logger
	// local and remote are the ends of a TCP connection, and zero on a serial line.
	local, remote netip.Addr
	// last, unless nil, ends the session and then runs.
	last func()
}

// serve runs one session. It returns an error if the line itself has failed.
func (c *console) serve(ctx context.Context) error {
	err := c.logIn(ctx)
	for output := reply(nil, nil); err == nil; {
		_ = c.terminal.SetDeadline(time.Now().Add(idleTime))
		var line string
		line, err = c.terminal.ask(output+prompt, false)
		if errors.Is(err, errLongLine) {
			output = reply(nil, err)
			err = nil
		} else {
			output = ""
			if line != "" {
				output = reply(c.run(ctx, line))
			}
		}
		if c.last != nil {
			c.terminal.print(output)
			return nil
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.terminal.SetDeadline(time.Now().Add(time.Second))
		c.terminal.print("\r\n% logged out after too long a silence\r\n")
	} else if !errors.Is(err, errLogOut) {
		return err
	}
	return nil
}

func (c *console) logIn(ctx context.Context) error {
	deadline := time.Now().Add(loginTime)
	if c.terminal.echoes {
		deadline = time.Time{} // A serial line waits for as long as nobody comes.
	}
	_ = c.terminal.SetDeadline(deadline)
	var user, password string
	var err error
	for user == "" && err == nil {
		user, err = c.terminal.ask("login: ", false)
	}

	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	_ = c.terminal.SetDeadline(time.Now().Add(loginTime))
	if err == nil {
		password, err = c.terminal.ask("password: ", true)
	}
	if err != nil && !errors.Is(err, errLongLine) {
		return err
	}
	if !c.gate.admit(ctx, c.remote, user, password) {
		c.log.Warn("login failed")
		refusal := errors.New("login failed; the user is admin, and the password is in the switch's --password-file")
		c.terminal.print(reply(nil, refusal))
		return errLogOut
	}
	return nil
}

func reply(lines []string, err error) string {
	last := "OK"
	if err != nil {
		last = "ERROR: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	return strings.Join(append(lines, last), "\r\n") + "\r\n"
}

func (c *console) run(ctx context.Context, line string) ([]string, error) {
	words, asks := strings.CutSuffix(strings.ToLower(line), "?")
	if asks {
		return c.showHelp(ctx, strings.Fields(words))
	}
	found, arguments := findCommand(strings.Fields(strings.ToLower(line)))
	if found == nil {
		return nil, fmt.Errorf("unknown command %+q; `help` lists them", line)
	}
	if found.arguments == "" && len(arguments) > 0 {
		return nil, fmt.Errorf("`%s` takes nothing after it", found.name)
	}
	if strings.Contains(" "+found.name, " ip ") && c.management == nil {
		return nil, errors.New("no interface may be configured; start the switch with --mgmt IFACE")
	}
	return found.run(c, ctx, arguments)
}
