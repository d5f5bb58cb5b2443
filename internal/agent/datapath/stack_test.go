package datapath

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf/asm"
)

type function struct {
	stack int
	calls []string
}

// functionsOf finds the stack that each uses: the lowest slot that it reads, writes or takes the address of.
func functionsOf(instructions asm.Instructions) map[string]*function {
	functions := map[string]*function{}
	var current *function
	pointsAtFrame := map[asm.Register]bool{}
	for _, in := range instructions {
		if in.Symbol() != "" {
			current = &function{}
			functions[in.Symbol()] = current
		}
		switch {
		case in.IsFunctionCall():
			current.calls = append(current.calls, in.Reference())
		case in.OpCode == asm.Add.Op(asm.ImmSource) && pointsAtFrame[in.Dst]:
			current.stack = max(current.stack, -int(in.Constant))
		case !in.OpCode.Class().IsJump() && (in.Dst == asm.RFP || in.Src == asm.RFP):
			current.stack = max(current.stack, -int(in.Offset))
		}
		pointsAtFrame[in.Dst] = in.OpCode == asm.Mov.Op(asm.RegSource) && in.Src == asm.RFP
	}
	return functions
}

// Linux 6.6 rounds each frame up to 32 bytes, and allows 512 for a chain of calls. Later ones are more generous.
func TestTheProgramsFitTheStackOfTheOldestKernel(t *testing.T) {
	spec, err := loadBpf()
	check(t, err)
	for name, program := range spec.Programs {
		functions := functionsOf(program.Instructions)
		var deepest func(string) (int, string)
		deepest = func(name string) (most int, chain string) {
			for _, callee := range functions[name].calls {
				size, below := deepest(callee)
				if size > most {
					most, chain = size, below
				}
			}
			own := functions[name].stack
			return most + (max(own, 1)+31)/32*32, fmt.Sprintf("%s (%d) %s", name, own, chain)
		}
		size, chain := deepest(name)
		t.Logf("%d bytes: %s", size, chain)
		if size > 512 {
			t.Errorf("%s needs too much", name)
		}
	}
}
