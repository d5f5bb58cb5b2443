package lab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a program that runs on a node. It dies with this process.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start runs a program on a node.
func (l *Lab) Start(node string, stdout, stderr io.Writer, args ...string) (*Process, error) {
	p := &Process{cmd: l.site.command(node, args), done: make(chan struct{})}
	p.cmd.Stdout = stdout
	p.cmd.Stderr = stderr
	p.cmd.WaitDelay = time.Second
	// Its own group keeps Ctrl-C from it, so that the lab can end things in order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan struct{})
	go func() {
		defer close(p.done)
		// The death signal comes when the thread that forked ends, so that thread also waits.
		p.err = onSpareThread(func() error {
			err := l.site.enter(node)
			if err != nil {
				return err
			}
			err = p.cmd.Start()
			if err != nil {
				return err
			}
			close(started)
			return p.cmd.Wait()
		})
	}()
	select {
	case <-started:
	case <-p.done:
	}
	if p.cmd.Process == nil {
		return nil, fmt.Errorf("start %s on %s: %w", args[0], node, p.err)
	}
	return p, nil
}

// Run runs a program on a node to its end, or the context's, and returns its standard output.
func (l *Lab) Run(ctx context.Context, node string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	p, err := l.Start(node, &stdout, &stderr, args...)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { p.Signal(syscall.SIGKILL) })()
	err = p.Wait()
	if err != nil {
		return stdout.String(), fmt.Errorf("%s on %s: %w: %s",
			strings.Join(args, " "), node, err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// PID is the process's number.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns how the process ended.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Ended reports whether Wait would return at once.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Stop asks the process to end, and kills it if it does not.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	defer time.AfterFunc(10*time.Second, func() { p.Signal(syscall.SIGKILL) }).Stop()
	return p.Wait()
}
