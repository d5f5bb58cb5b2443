package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// NamespaceDir is where `ip netns` keeps its names.
const NamespaceDir = "/run/netns"

// firstUTSNamespace is the inode, fixed by Linux, of the namespace that holds the machine's own name.
const firstUTSNamespace = 0xEFFFFFFE

// GuestNamespace names the network namespace of a process that was started with `ip netns exec` or
// the like. It is empty on an ordinary host. Such guests share /run, and often the host name too.
func GuestNamespace() (name string, sharesHostName bool) {
	// A sandbox may hide process 1. Only a namespace with a name is then known to be a guest.
	ours := inode("/proc/self/ns/net")
	first := inode("/proc/1/ns/net")
	if ours == first {
		return "", false
	}
	if first != 0 {
		name = fmt.Sprintf("net%d", ours)
	}
	named, _ := filepath.Glob(NamespaceDir + "/*")
	for _, path := range named {
		if SameNamespace(path, "/proc/self/ns/net") {
			name = filepath.Base(path)
		}
	}
	uts := inode("/proc/self/ns/uts")
	return name, name != "" && (uts == firstUTSNamespace || uts == inode("/proc/1/ns/uts"))
}

// InNamedNamespace reports whether this process is in a network namespace that `ip netns` lists.
func InNamedNamespace() bool {
	name, _ := GuestNamespace()
	return name != "" && SameNamespace(filepath.Join(NamespaceDir, name), "/proc/self/ns/net")
}

// NamespaceCookie names the network namespace, and unlike its inode is never used again before a reboot.
func NamespaceCookie() uint64 {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	cookie, _ := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

func inode(path string) uint64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}

// SameNamespace reports whether two paths exist and lead to one namespace.
func SameNamespace(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
