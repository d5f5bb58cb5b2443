package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// NamespaceDir is where `ip netns` keeps its names.
const NamespaceDir = "/run/netns"

// firstUTSNamespace is the inode, fixed by Linux, of the namespace that holds the machine's own name.
const firstUTSNamespace = 0xEFFFFFFE

// GuestNamespace names the network namespace of a process that was started with `ip netns exec` or
// the like. It is empty on an ordinary host. Such guests share /run, and often the host name too.
func GuestNamespace() (name string, sharesHostName bool) {
	// A sandbox may hide process 1. Only a namespace with a name is then known to be a guest.
	ours, first := inode("/proc/self/ns/net"), inode("/proc/1/ns/net")
	if ours == first {
		return "", false
	} else if first != 0 {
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
