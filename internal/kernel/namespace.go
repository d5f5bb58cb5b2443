package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// NamespaceDir is where `ip netns` keeps its names.
const NamespaceDir = "/run/netns"

// GuestNamespace names the network namespace of a process that was started with `ip netns exec` or
// the like. It is empty on an ordinary host. Such guests share /run, and often the host name too.
func GuestNamespace() (name string, sharesHostName bool) {
	ours, err := os.Stat("/proc/self/ns/net")
	if first, firstErr := os.Stat("/proc/1/ns/net"); err != nil || firstErr != nil || os.SameFile(ours, first) {
		return "", false
	}
	name = fmt.Sprintf("net%d", ours.Sys().(*syscall.Stat_t).Ino)
	named, _ := filepath.Glob(NamespaceDir + "/*")
	for _, path := range named {
		if SameNamespace(path, "/proc/self/ns/net") {
			name = filepath.Base(path)
		}
	}
	return name, SameNamespace("/proc/self/ns/uts", "/proc/1/ns/uts")
}

// SameNamespace reports whether two paths exist and lead to one namespace.
func SameNamespace(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
