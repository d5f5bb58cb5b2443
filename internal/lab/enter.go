package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"lightpath/internal/daemon"
)

// onSpareThread runs a function on a thread that ends with it, and so may be moved to any namespace.
func onSpareThread(function func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and stands for the process in /proc. Hold it, and take another.
			defer runtime.UnlockOSThread()
			result <- onSpareThread(function)
			return
		}
		result <- function()
	}()
	return <-result
}

func (s site) create(node string) error {
	return onSpareThread(func() error {
		handle, err := netns.NewNamed(s.namespace(node))
		if err != nil {
			return fmt.Errorf("make a network namespace: %w; run as root on the host itself, or in a privileged container", err)
		}
		return handle.Close()
	})
}

func (s site) enterNetwork(node string) error {
	handle, err := netns.GetFromPath(s.namespacePath(node))
	if err != nil {
		return fmt.Errorf("enter %s: %w", node, err)
	}
	defer handle.Close()
	return netns.Set(handle)
}

// Do runs a function in a node's network namespace. Sockets that it opens stay there; goroutines that it starts do not.
func (l *Lab) Do(node string, function func() error) error {
	return onSpareThread(func() error {
		err := l.site.enterNetwork(node)
		if err != nil {
			return err
		}
		return function()
	})
}

// enter makes the calling thread, which must be locked, look like the node to a program:
// its network, its name, its /sys, and the other nodes' names in /etc/hosts.
func (s site) enter(node string) error {
	err := s.enterNetwork(node)
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS) },
		// Without this, the mounts below could show on the machine itself.
		func() error { return unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, "") },
		func() error { return unix.Mount(s.path("hosts"), "/etc/hosts", "", unix.MS_BIND, "") },
		func() error { return unix.Mount(s.namespace(node), "/sys", "sysfs", 0, "") },
		func() error { return unix.Sethostname([]byte(node)) },
	} {
		err := step()
		if err != nil {
			return fmt.Errorf("enter %s: %w", node, err)
		}
	}
	return nil
}

// command prepares a program for a node. There, `lightpath` is the lab's own, and finds the node's daemon.
func (s site) command(node string, args []string) *exec.Cmd {
	program := args[0]
	if program == "lightpath" {
		program = s.path("bin", "lightpath")
	}
	cmd := exec.Command(program, args[1:]...)
	cmd.Env = append(os.Environ(), "PATH="+s.path("bin")+":"+os.Getenv("PATH"), daemon.StateDirVariable+"="+s.path(node))
	return cmd
}

// Exec replaces this process with a program on a node of a running lab.
func Exec(name, node string, args []string) error {
	s, err := running(name)
	if err != nil {
		return err
	}
	if !slices.Contains(s.nodes(), node) {
		return fmt.Errorf("the lab has no node %q; choose from %s", node, strings.Join(s.nodes(), ", "))
	}
	cmd := s.command(node, args)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not installed; the lab's hosts run this machine's programs, so install it here", args[0])
	}
	runtime.LockOSThread()
	err = s.enter(node)
	if err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", args[0], unix.Exec(cmd.Path, args, cmd.Environ()))
}

func running(name string) (site, error) {
	err := cmp.Or(checkName(name), Privileges())
	if err != nil {
		return "", err
	}
	if site(name).owner() == 0 {
		return "", fmt.Errorf("the lab %q is not up; start it with `%s up`", name, Command(name))
	}
	return site(name), nil
}
