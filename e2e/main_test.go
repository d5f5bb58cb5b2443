// Package e2e tests the whole product in labs, with real programs, and judges by what the kernel counts.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/cli"
	"lightpath/internal/testenv"
)

// The test binary is also the lightpath program, so that the daemons run under the race detector too.
const asProgram = "LIGHTPATH_TEST_AS_PROGRAM"

// waitTimeout bounds every wait. Nothing is judged by how long it took.
const waitTimeout = 60 * time.Second

var program string

func TestMain(m *testing.M) {
	switch os.Getenv(asProgram) {
	case "lightpath":
		countGoroutinesOnSignal()
		os.Exit(cli.Main(os.Args))
	case "lightpath-on-old-kernel":
		execOnOldKernel()
	}
	var err error
	program, err = os.Executable()
	if err != nil {
		panic(err)
	}
	os.Setenv(asProgram, "lightpath")
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	os.Exit(testenv.Main(m, "e2e"))
}

func countGoroutinesOnSignal() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR2)
	go func() {
		for range asked {
			fmt.Fprintln(os.Stderr, "goroutines:", runtime.NumGoroutine())
		}
	}()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

type outcome struct {
	stdout, stderr string
	status         int
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", o.status, o.stdout, o.stderr)
}

// lightpath runs the program outside any lab.
func lightpath(t testing.TB, args ...string) outcome {
	t.Helper()
	return runOutside(t, program, args...)
}

// startOutside starts a program, and returns the function that interrupts it and says how it ended.
func startOutside(t testing.TB, name string, args ...string) (interrupt func() outcome) {
	t.Helper()
	return startUntil(t, os.Interrupt, name, args...)
}

func startUntil(t testing.TB, signal os.Signal, name string, args ...string) (end func() outcome) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(bounded(t), name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	must(t, cmd.Start())
	return func() outcome {
		_ = cmd.Process.Signal(signal)
		return outcomeOf(t, cmd.Wait(), &stdout, &stderr)
	}
}

func runOutside(t testing.TB, name string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(bounded(t), name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	return outcomeOf(t, cmd.Run(), &stdout, &stderr)
}

func outcomeOf(t testing.TB, err error, stdout, stderr *bytes.Buffer) outcome {
	t.Helper()
	result := outcome{stdout: stdout.String(), stderr: stderr.String()}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		result.status = exit.ExitCode()
	} else {
		must(t, err)
	}
	return result
}

func (o outcome) wantSuccess(t testing.TB, parts ...string) {
	t.Helper()
	if o.status != 0 || !containsAll(o.stdout, parts) {
		t.Fatalf("want success with %q, got %v", parts, o)
	}
}

// wantRefusal checks for one line on stderr, with a cause and then a remedy.
func (o outcome) wantRefusal(t testing.TB, status int, parts ...string) {
	t.Helper()
	if o.status != status || o.stdout != "" || strings.Count(o.stderr, "\n") != 1 ||
		!containsAll(o.stderr, append(parts, "; ")) {
		t.Errorf("want status %d and one line with %q, got %v", status, parts, o)
	}
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
