package campaign

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unicode"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/diagnose"
	"lightpath/internal/measure/running"
	"lightpath/internal/measure/throughput"
)

// copy times the test's command, and returns the payload that it moved.
func (j *job) copy(ctx context.Context, dir string) uint64 {
	watching, stopWatching := context.WithCancel(ctx)
	limit := make(chan diagnose.Limit, 1)
	go func() { limit <- watchCopy(watching, j.addr) }()
	carried := carriedByAll()
	started := time.Now()
	err := runCommand(ctx, dir, j.test.CommandFor(j.site.Server.Host), j.test.Timeout)
	took := time.Since(started)
	stopWatching()
	verdict := <-limit
	size := uint64(j.test.Size)
	carried = carriedByAll() - carried
	if err == nil && size == 0 {
		size, err = sizeOf(j.test.File)
	}
	if err == nil && carried < size/2 {
		const remedy = "turn off compression, and make the command copy everything (-WI for rsync)"
		err = fmt.Errorf("only %v of %v crossed the network; %s", fabric.Size(carried), fabric.Size(size), remedy)
	}
	if err != nil {
		j.fail(err)
		return carried
	}
	j.Goodput = new(fabric.RateOf(size, took))
	j.Seconds = took.Seconds()
	j.Limit = &verdict
	return size
}

// checkCopies finds this host's own mistakes, which would otherwise be stored as failures of every site.
func checkCopies(p *plan.Plan) (err error) {
	for _, test := range p.Tests {
		if test.Kind != plan.Copy {
			continue
		}
		program := test.Command[0]
		if strings.Contains(program, "/") && !filepath.IsAbs(program) {
			program = filepath.Dir(p.Path) + "/" + program
		}
		_, err = exec.LookPath(program)
		if err != nil {
			err = fmt.Errorf("%w; install it, or give its path", err)
		} else if test.File != "" && test.Direction == throughput.Send {
			_, err = sizeOf(test.File)
		}
		if err != nil {
			return fmt.Errorf("%s: the test %q: %w", p.Path, test.Name, err)
		}
	}
	return nil
}

func runCommand(ctx context.Context, dir string, words []string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stderr tail
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	// Without a terminal, ssh fails instead of asking for a password. The death signal follows the thread that forks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // A master connection of ssh may stay, and hold stderr.
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not end within %v; copy less, or raise the test's `timeout`", words[0], timeout)
	case cmd.Process == nil:
		return fmt.Errorf("%w; install it, or give its path", err)
	default:
		return errors.New(strings.TrimSuffix(fmt.Sprintf("%s ended with %v: %s", words[0], err, stderr), ": "))
	}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(text []byte) (int, error) {
	const kept = 400
	*t = append(*t, text...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(text), nil
}

func (t tail) String() string {
	isGap := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(string(t), ""), isGap), " ")
}

// watchCopy gives the verdict on the fastest transfer that it sees with the site.
func watchCopy(ctx context.Context, site netip.Addr) diagnose.Limit {
	fastest := running.Group{
		Limit: diagnose.Unknown.Because("copy more data",
			"no connection to the site was busy for long enough to judge"),
	}
	for ctx.Err() == nil {
		seen, _ := running.Watch(ctx, []netip.Addr{site.WithZone("")}, 5*time.Second)
		if len(seen.Groups) > 0 && seen.Groups[0].Limit.Cause != diagnose.Unknown && seen.Groups[0].Rate > fastest.Rate {
			fastest = seen.Groups[0]
		}
		daemon.Sleep(ctx, 200*time.Millisecond)
	}
	return fastest.Limit
}

// carriedByAll counts on every interface, since an agent may move the copy to a port.
func carriedByAll() (bytes uint64) {
	all, _ := net.Interfaces()
	for _, link := range all {
		reading := counters.ReadInterface(link.Name)
		bytes += reading.In + reading.Out
	}
	return bytes
}

func sizeOf(path string) (size uint64, err error) {
	path, err = filepath.EvalSymlinks(path)
	if err == nil {
		err = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				size += uint64(info.Size())
			}
			return err
		})
	}
	if err == nil && size == 0 {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return 0, fmt.Errorf("%w; check the test's `file`", err)
	}
	return size, nil
}
