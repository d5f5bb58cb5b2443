package dropin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"lightpath/internal/measure/iperf3"
)

// openFiles opens the log, and writes the PID file.
func (c *command) openFiles() (closeAll func(), _ error) {
	var log *os.File
	if c.logFile != "" {
		var err error
		log, err = os.OpenFile(c.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return nil, fileError(errorLogFile, "--logfile", err)
		}
		c.Out = log
		c.Errors = log
	}
	if c.pidFile != "" {
		err := writePID(c.pidFile)
		if err != nil {
			return nil, err
		}
	}
	return func() {
		if c.pidFile != "" {
			_ = os.Remove(c.pidFile)
		}
		if log != nil {
			_ = log.Close()
		}
	}, nil
}

func fileError(number int32, flag string, err error) error {
	return iperf3.Error{Number: number, Text: fmt.Sprintf("%v; check %s", err, flag), Cause: err}
}

var errRunning = errors.New("the process in the PID file still runs; stop it, or give another --pidfile")

func writePID(path string) error {
	text, _ := os.ReadFile(path)
	other, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	// In a container, a file that was left behind often holds this process's own number.
	if other > 0 && other != os.Getpid() && syscall.Kill(other, 0) == nil {
		return errRunning
	}
	err := os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600)
	if err != nil {
		return fileError(errorPIDFile, "--pidfile", err)
	}
	return nil
}

// A Go program cannot fork, so -D starts the program again with this variable, and a pipe to report its start on.
const (
	daemonVariable = "LIGHTPATH_IPERF3_DAEMON"
	daemonPipe     = 3
)

func isDaemon() bool { return os.Getenv(daemonVariable) != "" }

// startDaemon returns once the port is open. As with stock iperf3, a daemon that cannot start is no failure.
func startDaemon(style Style) (succeeded bool) {
	news, err := spawn()
	if err != nil {
		style.Errors = os.Stderr
		(&printer{Style: style}).printError("iperf3: error - unable to become a daemon: %v", err)
		return false
	}
	fmt.Fprint(os.Stderr, news)
	return true
}

func spawn() (news string, _ error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ours.Close()
	daemon := exec.Cmd{
		Path: "/proc/self/exe", Args: os.Args, Env: append(os.Environ(), daemonVariable+"=1"),
		ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = daemon.Start()
	_ = theirs.Close()
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(ours)
	return string(text), err
}

// daemonStart is the daemon's end of that pipe. It does nothing in the foreground.
type daemonStart struct{ pipe *os.File }

func newDaemonStart() daemonStart {
	if !isDaemon() {
		return daemonStart{}
	}
	// `pkill iperf3` goes by this name, which would be "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	return daemonStart{os.NewFile(daemonPipe, "start")}
}

func (d daemonStart) fail(err error) {
	if d.pipe != nil {
		fmt.Fprintf(d.pipe, "iperf3: %s\n", stockMessage(err, true))
	}
}

func (d daemonStart) done() {
	if d.pipe != nil {
		_ = d.pipe.Close()
	}
}
