package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
)

const (
	// DefaultName is that of the lab when none is given.
	DefaultName = "lab"
	rootDir     = "/run/lightpath-lab"
)

// A name has no dot, which parts it from the node in the name of a namespace.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a lab; use up to 40 letters, digits, dashes and underscores", name)
	}
	return nil
}

// Privileges fails unless this process may build a lab or enter one.
func Privileges() error {
	return kernel.Require("the lab", kernel.SysAdmin, kernel.NetAdmin, kernel.NetRaw)
}

// site is all that a lab leaves outside its process: a directory, and named namespaces.
// The process that owns it holds a lock, so a site with a free lock is the remains of a crash.
type site string

func (s site) path(parts ...string) string {
	return filepath.Join(append([]string{rootDir, string(s)}, parts...)...)
}

func (s site) namespace(node string) string { return "lightpath." + string(s) + "." + node }

func (s site) namespacePath(node string) string {
	return filepath.Join(kernel.NamespaceDir, s.namespace(node))
}

func (s site) nodes() []string {
	paths, _ := filepath.Glob(s.namespacePath("*"))
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, s.namespacePath(""))
	}
	return paths
}

// owner returns the process that holds the site, or zero.
func (s site) owner() int {
	lock, err := os.Open(s.path("lock"))
	if err != nil {
		return 0
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		return 0
	}
	text, _ := os.ReadFile(s.path("lock"))
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// sweep removes what crashed labs have left, and runs then while no other process can claim or sweep.
func sweep(then func() error) error {
	err := os.MkdirAll(rootDir, 0o755)
	if err != nil {
		return err
	}
	root, err := os.Open(rootDir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = unix.Flock(int(root.Fd()), unix.LOCK_EX)
	if err != nil {
		return err
	}
	names, err := root.Readdirnames(0)
	for _, name := range names {
		if site(name).owner() == 0 {
			err = errors.Join(err, site(name).remove())
		}
	}
	if err != nil {
		return fmt.Errorf("remove what an earlier lab left: %w", err)
	}
	return then()
}

func (s site) claim() (lock *os.File, err error) {
	err = sweep(func() error {
		if s.owner() != 0 {
			return s.errRunning()
		}
		err = os.Mkdir(s.path(), 0o700)
		if err != nil {
			return err
		}
		lock, err = os.Create(s.path("lock"))
		if err != nil {
			return err
		}
		_, err = lock.WriteString(strconv.Itoa(os.Getpid()))
		return errors.Join(err, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	})
	return lock, err
}

func (s site) errRunning() error {
	return fmt.Errorf("the lab %q is already up; end it with `%s down`, or choose another --name",
		string(s), Command(string(s)))
}

// Command is how a user addresses the lab of the given name.
func Command(name string) string {
	if name == DefaultName {
		return "lightpath lab"
	}
	return "lightpath lab --name " + name
}

// remove ends every process in the site's namespaces, all of which entered through the lab, and deletes the rest.
func (s site) remove() error {
	var errs []error
	for deadline := time.Now().Add(5 * time.Second); s.killInhabitants() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			errs = append(errs, fmt.Errorf("some processes in the lab %q did not exit", string(s)))
			break
		}
	}
	for _, node := range s.nodes() {
		// A crash can leave the file without its mount.
		if netns.DeleteNamed(s.namespace(node)) != nil {
			errs = append(errs, os.Remove(s.namespacePath(node)))
		}
	}
	return errors.Join(append(errs, os.RemoveAll(s.path()))...)
}

func (s site) killInhabitants() (found int) {
	type identity struct{ device, inode uint64 }
	identify := func(path string) (identity, bool) {
		var stat unix.Stat_t
		err := unix.Stat(path, &stat)
		return identity{stat.Dev, stat.Ino}, err == nil
	}
	ours := map[identity]bool{}
	for _, node := range s.nodes() {
		id, ok := identify(s.namespacePath(node))
		if ok {
			ours[id] = true
		}
	}

	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		// The handle is taken first, so that the signal cannot reach a later process with the same number.
		process, _ := os.FindProcess(pid)
		id, ok := identify(fmt.Sprintf("/proc/%d/ns/net", pid))
		if ok && ours[id] && process.Kill() == nil {
			found++
		}
		_ = process.Release()
	}
	return found
}
