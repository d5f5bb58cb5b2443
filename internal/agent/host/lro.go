package host

import (
	"slices"
	"unsafe"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"
)

const lroFeature = "rx-lro"

// WantsLROOff reports whether a port merges packets in a way that cannot be undone, where they may be forwarded:
// by this host as a relay, or beyond an uplink. The kernel turns LRO off beneath a bridge and on a router.
func (h Host) WantsLROOff(port Port, relays bool) bool {
	mayRelay := relays && len(h.Ports) > 1
	return port.LRO && (mayRelay || slices.ContainsFunc(h.Uplinks, func(u Uplink) bool { return !u.LRO }))
}

// hasLRO asks for the one flag. The library would fetch the names of all features, which takes milliseconds.
func hasLRO(name string) bool {
	const flagLRO = 1 << 15
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	value := &struct{ command, flags uint32 }{command: unix.ETHTOOL_GFLAGS}
	request := struct {
		name  [unix.IFNAMSIZ]byte
		value unsafe.Pointer
		_     [16]byte
	}{value: unsafe.Pointer(value)}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0 && value.flags&flagLRO != 0
}

// SetLRO turns that of an interface on or off.
func SetLRO(name string, on bool) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	return tool.Change(name, map[string]bool{lroFeature: on})
}
