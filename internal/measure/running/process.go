package running

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lightpath/internal/kernel"
)

// owner is a process that holds a socket, and its descriptor there.
type owner struct{ pid, fd int }

// numbersIn lists the processes, threads or descriptors in a directory of /proc,
// which may have gone or be closed to us.
func numbersIn(path string, visit func(dir *os.File, name string, number int)) {
	dir, err := os.Open(path)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		number, err := strconv.Atoi(name)
		if err == nil {
			visit(dir, name, number)
		}
	}
}

// findOwners maps sockets' inodes to processes. Of a parent and a child that share one, the child comes later and wins.
func findOwners() map[uint32]owner {
	owners := map[uint32]owner{}
	target := make([]byte, 32)
	numbersIn("/proc", func(_ *os.File, process string, pid int) {
		numbersIn("/proc/"+process+"/fd", func(dir *os.File, name string, fd int) {
			size, _ := unix.Readlinkat(int(dir.Fd()), name, target)
			number, isSocket := strings.CutPrefix(string(target[:max(0, size-1)]), "socket:[")
			if isSocket {
				inode, _ := strconv.ParseUint(number, 10, 32)
				owners[uint32(inode)] = owner{pid, fd}
			}
		})
	})
	return owners
}

func processName(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.TrimSuffix(string(name), "\n")
}

// threadTimes is how long each thread of a process has wanted a core, up to some moment.
type threadTimes struct {
	at     time.Time
	wanted map[int]time.Duration
}

func readThreadTimes(pid int) threadTimes {
	const mostThreads = 512
	times := threadTimes{time.Now(), map[int]time.Duration{}}
	numbersIn(fmt.Sprintf("/proc/%d/task", pid), func(_ *os.File, _ string, thread int) {
		if len(times.wanted) < mostThreads {
			times.wanted[thread] = kernel.Demand(pid, thread)
		}
	})
	return times
}

// load is the largest share of some time that one thread of a process took.
type load struct {
	busiest float64
	threads int
}

func (t threadTimes) since(before threadTimes) load {
	l := load{threads: len(t.wanted)}
	for thread, wanted := range t.wanted {
		l.busiest = max(l.busiest, float64(wanted-before.wanted[thread])/float64(t.at.Sub(before.at)))
	}
	return l
}

var networkGroup = regexp.MustCompile(`(?m)^.*net_(cls|prio).*$`)

// locks asks a socket which of its buffers its program has set. That takes a copy of the descriptor, which
// would move the socket into our own groups of net_cls and net_prio, so it is only done where those are the same.
func (o owner) locks() (locks int, known bool) {
	groups := func(process any) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%v/cgroup", process))
		return networkGroup.FindAllString(string(text), -1)
	}
	if o.pid == 0 || !slices.Equal(groups("self"), groups(o.pid)) {
		return 0, false
	}
	process, err := unix.PidfdOpen(o.pid, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(process)
	fd, err := unix.PidfdGetfd(process, o.fd, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	locks, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK)
	return locks, err == nil
}
