// Package kernel holds the thin shells around eBPF, netlink and namespaces that the daemons and the lab share.
package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Capability is a privilege of a process.
type Capability struct {
	bit  int
	name string
}

// The privileges that Lightpath needs somewhere.
var (
	NetAdmin = Capability{unix.CAP_NET_ADMIN, "CAP_NET_ADMIN"}
	NetRaw   = Capability{unix.CAP_NET_RAW, "CAP_NET_RAW"}
	BPF      = Capability{unix.CAP_BPF, "CAP_BPF"}
	Perfmon  = Capability{unix.CAP_PERFMON, "CAP_PERFMON"}
	SysAdmin = Capability{unix.CAP_SYS_ADMIN, "CAP_SYS_ADMIN"}
)

// Require fails, with the remedy, unless the process has the privileges that the named part needs.
func Require(part string, capabilities ...Capability) error {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	if err != nil {
		return fmt.Errorf("read this process's capabilities: %w", err)
	}
	var missing []string
	for _, capability := range capabilities {
		if held[capability.bit/32].Effective&(1<<(capability.bit%32)) == 0 {
			missing = append(missing, capability.name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s needs root; run it with sudo, or grant it %s", part, strings.Join(missing, ", "))
	}
	return nil
}

// CheckTCX fails, with the remedy, if programs cannot be attached. It attaches nothing.
func CheckTCX() error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, -1), asm.Return()},
	})
	if err != nil {
		return explain(err)
	}
	defer program.Close()
	// No interface has the index 0. A kernel that knows TCX says so, and an older one rejects the request itself.
	hook, err := link.AttachTCX(link.TCXOptions{Program: program, Attach: ebpf.AttachTCXEgress})
	if err == nil {
		return hook.Close()
	}
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return explain(err)
}

// LoadPrograms loads a compiled object into the struct that bpf2go made for it.
func LoadPrograms(spec *ebpf.CollectionSpec, objects any) error {
	err := CheckTCX()
	if err != nil {
		return err
	}
	return explain(spec.LoadAndAssign(objects, nil))
}

func explain(err error) error {
	var name unix.Utsname
	_ = unix.Uname(&name) // It only fails for a bad pointer.
	release := unix.ByteSliceToString(name.Release[:])
	_, rejected := errors.AsType[*ebpf.VerifierError](err)
	switch {
	case err == nil:
		return nil
	case rejected:
		return fmt.Errorf("kernel %s rejected an eBPF program (%w); "+
			"Lightpath needs eBPF with TCX, as in Linux 6.6 or RHEL 9.4; report this if the kernel has that", release, err)
	case errors.Is(err, os.ErrPermission):
		return errors.New("eBPF is not permitted here; run as root on the host itself, or in a privileged container")
	case errors.Is(err, ebpf.ErrNotSupported), errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EINVAL):
		return fmt.Errorf("kernel %s lacks eBPF with TCX; boot one that has it, such as Linux 6.6 or RHEL 9.4 and later",
			release)
	}
	return fmt.Errorf("load eBPF programs: %w", err)
}
