package main

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"lightpath/internal/lab"
)

// relayClock adds up the time that a host spends on the packets that it forwards, from before all else at one port's
// ingress to after all else at another's egress.
// The kernel does that work in one go on one core, but charges it to whichever process sent the packet.
type relayClock struct {
	times *ebpf.Map
	parts []io.Closer
}

// coreTimes is one core's, in nanoseconds.
type coreTimes struct{ Started, Total uint64 }

// Offsets in coreTimes, and in the kernel's struct __sk_buff.
const (
	startedOffset = 0
	totalOffset   = 8
	ingressOffset = 36
)

func newRelayClock(l *lab.Lab, host string) (*relayClock, error) {
	times, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 16, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	r := &relayClock{times: times, parts: []io.Closer{times}}
	start := r.program(
		asm.FnKtimeGetNs.Call(),
		asm.StoreMem(asm.R7, startedOffset, asm.R0, asm.DWord))
	stop := r.program(
		// The host's own packets have come in by no interface.
		asm.LoadMem(asm.R1, asm.R6, ingressOffset, asm.Word),
		asm.JEq.Imm(asm.R1, 0, "next"),
		asm.FnKtimeGetNs.Call(),
		asm.LoadMem(asm.R1, asm.R7, startedOffset, asm.DWord),
		asm.Sub.Reg(asm.R0, asm.R1),
		asm.LoadMem(asm.R1, asm.R7, totalOffset, asm.DWord),
		asm.Add.Reg(asm.R1, asm.R0),
		asm.StoreMem(asm.R7, totalOffset, asm.R1, asm.DWord))
	err = l.Do(host, func() (err error) {
		for _, port := range l.PortsOf(host) {
			err = errors.Join(err,
				r.attach(port.Name, start, ebpf.AttachTCXIngress, link.Head()),
				r.attach(port.Name, stop, ebpf.AttachTCXEgress, link.Tail()))
		}
		return err
	})
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// program runs a body with the packet in R6 and the core's times in R7, and then passes the packet on.
func (r *relayClock) program(body ...asm.Instruction) *ebpf.ProgramSpec {
	const tcxNext = -1
	code := asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.StoreImm(asm.RFP, -4, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, r.times.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "next"),
		asm.Mov.Reg(asm.R7, asm.R0),
	}
	code = append(code, body...)
	code = append(code, asm.Mov.Imm(asm.R0, tcxNext).WithSymbol("next"), asm.Return())
	return &ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: code}
}

func (r *relayClock) attach(name string, spec *ebpf.ProgramSpec, hook ebpf.AttachType, place link.Anchor) error {
	port, err := net.InterfaceByName(name)
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgram(spec)
	if err != nil {
		return err
	}
	defer program.Close()
	options := link.TCXOptions{Interface: port.Index, Program: program, Attach: hook, Anchor: place}
	attached, err := link.AttachTCX(options)
	if err != nil {
		return err
	}
	r.parts = append(r.parts, attached)
	return nil
}

func (r *relayClock) read() (total time.Duration, err error) {
	var cores []coreTimes
	err = r.times.Lookup(uint32(0), &cores)
	for _, core := range cores {
		total += time.Duration(core.Total)
	}
	return total, err
}

func (r *relayClock) close() {
	for _, part := range r.parts {
		_ = part.Close()
	}
}
