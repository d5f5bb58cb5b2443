package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// Hook is a program attached to an interface with TCX, until Close or the end of the process.
type Hook struct {
	options link.TCXOptions
	first   bool
	program ebpf.ProgramID
	link    link.Link
	// ahead are the programs that ran before ours at the last Repair.
	ahead []ebpf.ProgramID
}

// AttachEgress runs a program, after all others, on what an interface sends.
func AttachEgress(program *ebpf.Program, index int) (*Hook, error) {
	return attach(program, index, ebpf.AttachTCXEgress, false)
}

// AttachIngress runs a program, after all others, on what an interface receives.
func AttachIngress(program *ebpf.Program, index int) (*Hook, error) {
	return attach(program, index, ebpf.AttachTCXIngress, false)
}

// AttachIngressFirst runs a program, before all others, on what an interface receives.
func AttachIngressFirst(program *ebpf.Program, index int) (*Hook, error) {
	return attach(program, index, ebpf.AttachTCXIngress, true)
}

func attach(program *ebpf.Program, index int, direction ebpf.AttachType, first bool) (*Hook, error) {
	info, err := program.Info()
	if err != nil {
		return nil, err
	}
	hook := &Hook{first: first}
	hook.options = link.TCXOptions{Program: program, Interface: index, Attach: direction, Anchor: link.Tail()}
	if first {
		hook.options.Anchor = link.Head()
	}
	hook.program, _ = info.ID()
	hook.link, err = link.AttachTCX(hook.options)
	if err != nil {
		return nil, fmt.Errorf("attach to interface %d: %w", index, err)
	}
	return hook, nil
}

// Repair attaches the program anew if it was removed, or if another has taken its place in the order.
func (h *Hook) Repair() (repaired bool, err error) {
	attached, err := attachedPrograms(h.options.Interface, h.options.Attach)
	if err != nil {
		return false, err
	}
	place := slices.Index(attached, h.program)
	wanted := len(attached) - 1
	if h.first {
		wanted = 0
	}
	if place >= 0 && place == wanted {
		h.ahead = attached[:place]
		return false, nil
	}
	// One program cannot be on a hook twice, so the old attachment goes first.
	closeErr := h.Close()
	h.link, err = link.AttachTCX(h.options)
	return err == nil, errors.Join(closeErr, err)
}

// Ahead lists the programs that ran before this one at the last Repair. Any of them can keep packets from it.
func (h *Hook) Ahead() []ebpf.ProgramID { return h.ahead }

// Close detaches the program.
func (h *Hook) Close() error {
	attached := h.link
	h.link = nil
	if attached == nil {
		return nil
	}
	return attached.Close()
}

// Programs lists the TCX programs on an interface, in both directions. One that cannot be asked has none.
func Programs(index int) []ebpf.ProgramID {
	ingress, _ := attachedPrograms(index, ebpf.AttachTCXIngress)
	egress, _ := attachedPrograms(index, ebpf.AttachTCXEgress)
	return append(ingress, egress...)
}

func attachedPrograms(index int, direction ebpf.AttachType) ([]ebpf.ProgramID, error) {
	result, err := link.QueryPrograms(link.QueryOptions{Target: index, Attach: direction})
	if err != nil {
		return nil, err
	}
	var ids []ebpf.ProgramID
	for _, program := range result.Programs {
		ids = append(ids, program.ID)
	}
	return ids, nil
}

// ProgramName gives a program's name and id. Without CAP_SYS_ADMIN, only the id can be known.
func ProgramName(id ebpf.ProgramID) string {
	numbered := fmt.Sprintf("id %d", id)
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return numbered
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil || info.Name == "" {
		return numbered
	}
	return fmt.Sprintf("%s (%s)", info.Name, numbered)
}
