package kernel

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// Hook is a program attached to an interface with TCX, until Close or the end of the process.
type Hook struct {
	options link.TCXOptions
	program ebpf.ProgramID
	link    link.Link
}

// AttachEgress runs a program, after all others, on what an interface sends.
func AttachEgress(program *ebpf.Program, index int) (*Hook, error) {
	return attach(link.TCXOptions{Program: program, Interface: index, Attach: ebpf.AttachTCXEgress, Anchor: link.Tail()})
}

// AttachIngress runs a program, after all others, on what an interface receives.
func AttachIngress(program *ebpf.Program, index int) (*Hook, error) {
	return attach(link.TCXOptions{Program: program, Interface: index, Attach: ebpf.AttachTCXIngress, Anchor: link.Tail()})
}

func attach(options link.TCXOptions) (*Hook, error) {
	info, err := options.Program.Info()
	if err != nil {
		return nil, err
	}
	hook := &Hook{options: options}
	hook.program, _ = info.ID()
	if hook.link, err = link.AttachTCX(options); err != nil {
		return nil, fmt.Errorf("attach to interface %d: %w", options.Interface, err)
	}
	return hook, nil
}

// Repair attaches the program anew if it was removed, or if another now runs after it.
func (h *Hook) Repair() (repaired bool, err error) {
	attached, err := link.QueryPrograms(link.QueryOptions{Target: h.options.Interface, Attach: h.options.Attach})
	if err != nil {
		return false, err
	}
	if count := len(attached.Programs); count > 0 && attached.Programs[count-1].ID == h.program {
		return false, nil
	}
	// One program cannot be on a hook twice, so the old attachment goes first.
	closeErr := h.Close()
	h.link, err = link.AttachTCX(h.options)
	return err == nil, errors.Join(closeErr, err)
}

// Close detaches the program.
func (h *Hook) Close() error {
	attached := h.link
	if h.link = nil; attached == nil {
		return nil
	}
	return attached.Close()
}
