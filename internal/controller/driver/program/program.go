// Package program is the exec driver: it runs a site's own program for each request, with JSON in and out and no shell.
package program

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
)

// Program is a driver.Device.
type Program struct {
	// Settings give the timeout and the trace.
	line.Settings
	// Switch is the name that requests carry.
	Switch  string
	Command []string
	Dir     string
}

type circuit struct {
	A    uint16 `json:"a"`
	B    uint16 `json:"b"`
	Half bool   `json:"half,omitempty"`
	// Carried is a counter that a listing may have.
	Carried uint64 `json:"carried_bytes,omitempty"`
}

type request struct {
	Version  int       `json:"version"`
	Switch   string    `json:"switch"`
	Action   string    `json:"action"`
	Circuits []circuit `json:"circuits"`
}

// Identify implements driver.Device.
func (p Program) Identify(context.Context) (driver.Identity, error) {
	return driver.Identity{Model: p.Quote(filepath.Base(p.Command[0]))}, nil
}

// List implements driver.Device.
func (p Program) List(ctx context.Context) (entries []driver.Entry, _ error) {
	output, refusal, err := p.run(ctx, "list", nil)
	if err != nil {
		return nil, err
	}
	if refusal != "" {
		return nil, errors.New("its program would not list: " + refusal)
	}
	var reply struct {
		Circuits []circuit `json:"circuits"`
	}
	malformed := fmt.Errorf(`its program printed %s; it must print {"circuits": [{"a": 1, "b": 2}]} or the like`,
		p.Quote(string(output)))
	if json.Unmarshal(output, &reply) != nil || reply.Circuits == nil {
		return nil, malformed
	}
	for _, c := range reply.Circuits {
		fibre := driver.Fibre{From: int(c.A), To: int(c.B)}
		if fibre == (driver.Fibre{}) {
			return nil, malformed
		}
		entries = append(entries,
			driver.Entry{Fibre: fibre, Inactive: c.Half, Bytes: c.Carried},
			driver.Entry{Fibre: fibre.Reverse(), Inactive: c.Half})
	}
	return entries, nil
}

// Connect implements driver.Device.
func (p Program) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	_, refusal, err := p.run(ctx, "connect", fibres)
	return refusal, err
}

// Disconnect implements driver.Device.
func (p Program) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	_, refusal, err := p.run(ctx, "disconnect", fibres)
	return refusal, err
}

// Close implements driver.Device.
func (Program) Close() {}

// run returns the output, or a refusal for an exit status other than zero. After a signal the outcome is unknown.
func (p Program) run(ctx context.Context, action string, fibres []driver.Fibre) ([]byte, string, error) {
	asked := request{Version: 1, Switch: p.Switch, Action: action, Circuits: []circuit{}}
	for _, c := range driver.Circuits(fibres) {
		asked.Circuits = append(asked.Circuits, circuit{A: uint16(c.A), B: uint16(c.B)})
	}
	input, err := json.Marshal(asked)
	if err != nil {
		return nil, "", err
	}
	bounded, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	var stdout, stderr capped
	cmd := exec.CommandContext(bounded, p.Command[0], p.Command[1:]...)
	cmd.Dir = p.Dir
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	// Its children end with it, or one might carry out an order long after we gave it up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 100 * time.Millisecond
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	p.Show(">", string(input))
	err = cmd.Run()
	p.Show("!", string(stderr))
	p.Show("<", string(stdout))

	exit, failed := errors.AsType[*exec.ExitError](err)
	switch {
	// A child that stays behind, such as ssh's master connection, may hold the pipes open.
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout, "", nil
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case bounded.Err() != nil:
		return nil, "", fmt.Errorf("its program did not end within %v", p.Timeout)
	case failed && exit.Exited():
		problem := strings.TrimSpace(string(stderr))
		return nil, fmt.Sprintf("%v, %s", err, p.Quote(problem[strings.LastIndexByte(problem, '\n')+1:])), nil
	}
	return nil, "", fmt.Errorf("its program: %w", err)
}

type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	if len(*c) > line.MaxReply {
		return 0, errors.New("it printed more than 16 MiB")
	}
	*c = append(*c, p...)
	return len(p), nil
}
