package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"lightpath/internal/lab"
)

func cost(b *bench) error {
	err := cmp.Or(b.programCost(), b.closeLabs())
	if err != nil {
		return err
	}
	l, err := b.up(cable)
	if err != nil {
		return err
	}

	usage := b.table("The sender's agent", 2)
	for _, load := range []struct {
		row      string
		cpuBound float64
		run      func() error
	}{
		{"Idle", 0.5, func() error {
			b.sleep(10 * time.Second)
			return nil
		}},
		{"1 Gb/s in 10 elephants", 3, func() error { return b.holdElephants(l, 10) }},
		{"1 Gb/s in 100 elephants", 3, func() error { return b.holdElephants(l, 100) }},
		{"A million small flows", 0, func() error { return l.SmallFlows(b.ctx, "a", "b", 1_000_000) }},
		{"A million bad frames", 0, func() error { return l.BadFrames(b.ctx, "b", 1_000_000) }},
	} {
		pid := l.Daemon("a").PID()
		started := time.Now()
		before := cpuTime(pid)
		err := load.run()
		if err != nil {
			return err
		}
		percent := 100 * (cpuTime(pid) - before).Seconds() / time.Since(started).Seconds()
		megabytes := residentBytes(pid) / 1e6
		usage.add(load.row, "% of a core", percent)
		usage.add(load.row, "Resident, MB", megabytes)
		if load.cpuBound > 0 {
			b.atMost(load.cpuBound, percent, "%s: %% of a core", load.row)
		}
		b.atMost(40, megabytes, "%s: resident, MB", load.row)
	}
	return nil
}

func (b *bench) holdElephants(l *lab.Lab, count int) error {
	_, err := b.iperf3(l, "-P", fmt.Sprint(count), "-t", "10")
	if err != nil {
		return err
	}
	status, err := b.status(l)
	if err != nil || len(status.Elephants) < count/2 {
		return cmp.Or(err, fmt.Errorf("only %d of %d streams were elephants", len(status.Elephants), count))
	}
	return nil
}

// cpuTime adds up the scheduler's own count for each thread, which is far finer than clock ticks.
func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		total += time.Duration(field(path, 0))
	}
	return total
}

func residentBytes(pid int) float64 {
	return float64(field(fmt.Sprintf("/proc/%d/statm", pid), 1)) * float64(os.Getpagesize())
}

func field(path string, index int) int64 {
	var fields [2]int64
	text, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(text), &fields[0], &fields[1])
	}
	if err != nil {
		panic(err)
	}
	return fields[index]
}

const costWindow = 100 * time.Millisecond

// programCost times the program of a running agent.
// Its threshold is raised, or the repeated packet would be an elephant.
func (b *bench) programCost() error {
	l, err := b.up(cable, agentArgs("--elephant-size", "16GiB", "--elephant-window", costWindow.String()))
	if err != nil {
		return err
	}
	egress, err := attached(l, "a", lab.Primary, ebpf.AttachTCXEgress)
	if err != nil {
		return err
	}
	defer egress.Close()
	empty, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, -1), asm.Return()},
	})
	if err != nil {
		return err
	}
	defer empty.Close()

	times := b.table("ns, by BPF_PROG_TEST_RUN", 1)
	for _, size := range []int{64, 1514} {
		row := fmt.Sprintf("%d bytes of a flow that stays", size)
		turn := func(column string, program *ebpf.Program) func() error {
			return func() error {
				const repeat = 500_000
				started := time.Now()
				_, err := program.Run(&ebpf.RunOptions{Data: datagramOf(size), Repeat: repeat})
				times.add(row, column, float64(time.Since(started))/repeat)
				return err
			}
		}
		err := interleave(4*b.runs, turn("Empty program", empty), turn("Egress program", egress), b.emptyGates)
		if err != nil {
			return err
		}
		b.atMost(15, times.median(row, "Egress program")-times.median(row, "Empty program"), "%s: ns added", row)
	}
	return nil
}

// emptyGates waits out the window. Otherwise the repeated packet would add up to a flow that is counted exactly.
func (b *bench) emptyGates() error {
	b.sleep(2 * costWindow)
	return nil
}

func datagramOf(size int) []byte {
	frame := make([]byte, size)
	copy(frame[12:], []byte{0x08, 0x00, 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, 17, 0, 0, 198, 18, 0, 1, 198, 18, 0, 2})
	binary.BigEndian.PutUint16(frame[16:], uint16(size-14))
	binary.BigEndian.PutUint64(frame[34:], 12345<<48|53<<32|uint64(size-34)<<16)
	return frame
}

// attached finds the agent's program on an interface.
func attached(l *lab.Lab, node, name string, hook ebpf.AttachType) (program *ebpf.Program, err error) {
	err = l.Do(node, func() error {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		found, err := link.QueryPrograms(link.QueryOptions{Target: device.Index, Attach: hook})
		if err != nil || len(found.Programs) != 1 {
			return cmp.Or(err, errors.New("the agent's program is not attached"))
		}
		program, err = ebpf.NewProgramFromID(found.Programs[0].ID)
		return err
	})
	return program, err
}
