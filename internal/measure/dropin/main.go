// Package dropin has stock iperf3's command line and output, as of its version 3.21, over Lightpath's own engine.
// Scripts depend on that layout and on those messages, so they are iperf3's to the letter.
package dropin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"lightpath/internal/measure/echo"
	"lightpath/internal/measure/iperf3"
	"lightpath/internal/measure/throughput"
)

// version is what scripts read to learn which flags there are.
const version = "iperf 3.21"

// Main runs a command line, and reports whether the exit status is 0.
func Main(args []string) (succeeded bool) {
	c, err := parse(args)
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "iperf3: parameter error - %v\n\n%s", err, shortUsage)
		return false
	case c.help:
		fmt.Print(longUsage())
		return true
	case c.version:
		fmt.Print(versionText())
		return true
	}

	for _, warning := range c.warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	if c.daemon && !isDaemon() {
		return startDaemon(c.Style)
	}
	ctx, stop := notifyContext()
	defer stop()
	return c.run(ctx)
}

func (c *command) run(ctx context.Context) (succeeded bool) {
	c.Out = os.Stdout
	c.Errors = os.Stderr
	started := newDaemonStart()
	defer started.done()
	closeFiles, err := c.openFiles()
	if err != nil {
		started.fail(err)
		return NewReport(c.Style, "").Finish(throughput.Result{}, err)
	}
	defer closeFiles()
	if c.server {
		return c.serve(ctx, started)
	}
	return c.connect(ctx)
}

func (c *command) connect(ctx context.Context) (succeeded bool) {
	target := throughput.Target{Host: c.host, Port: c.port}
	report := NewReport(c.Style, c.host)
	var err error
	c.Bind, err = c.localAddress(ctx, iperf3.ErrorConnect)
	if err != nil {
		return report.Finish(throughput.Result{}, err)
	}
	c.Observers = []iperf3.Observer{report}
	result := throughput.Run(ctx, []throughput.Target{target}, c.Options)
	return report.Finish(result, interruption(ctx))
}

// localAddress is that of -B, if it was given.
func (c *command) localAddress(ctx context.Context, errorNumber int32) (netip.Addr, error) {
	if c.bind == "" {
		return netip.Addr{}, nil
	}
	addr, err := echo.Resolve(ctx, c.bind, c.Family)
	if err != nil {
		return addr, iperf3.Error{Number: errorNumber, Text: "--bind: " + err.Error(), Cause: errUnknownName}
	}
	return addr, nil
}

// interrupt is the signal that has ended the program.
type interrupt struct{ signal syscall.Signal }

func (i interrupt) Error() string {
	return fmt.Sprintf("signal %s(%d)", capitalized(i.signal.String()), int(i.signal))
}

// interruption is nil unless a signal has ended the context.
func interruption(ctx context.Context) error {
	cause, interrupted := errors.AsType[interrupt](context.Cause(ctx))
	if !interrupted {
		return nil
	}
	return cause
}

func notifyContext() (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	// A reader that leaves, such as head, must not end a test.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// Under nohup, it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		select {
		case got := <-signals:
			cancel(interrupt{got.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}
