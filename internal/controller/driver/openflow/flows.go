package openflow

import (
	"slices"

	"lightpath/internal/fabric"
)

// The numbers in a flow.
const (
	instructionGoto  = 1
	instructionWrite = 3
	instructionApply = 4

	actionOutput       = 0
	actionGroup        = 22
	actionExperimenter = 0xffff

	portNormal = 0xfffffffa
	portFlood  = 0xfffffffb
	portAll    = 0xfffffffc

	fieldInPort = 0x80000004
)

// Open vSwitch's own actions that send a packet somewhere. Their port numbers have 16 bits.
const (
	vendorNicira = 0x2320

	niciraResubmit       = 1
	niciraBundle         = 12
	niciraResubmitTable  = 14
	niciraOutputRegister = 15
	niciraOutputField    = 32
	niciraOutputCut      = 39
	niciraClone          = 42

	niciraFirstReserved = 0xff00
	niciraSamePort      = 0xfff8
	niciraSameTable     = 0xff
)

// flow is an entry of one of the switch's tables.
type flow struct {
	table, priority int
	ours            bool
	// input is zero if it takes any port, or a reserved one.
	input int
	// matchesAll says that its match is empty, as that of a table-miss entry is.
	matchesAll bool
	bytes      uint64
	effects
}

// effects is where some actions send a packet.
type effects struct {
	// outputs has zero for a reserved port.
	outputs []int
	// anywhere says that any port may be an output.
	anywhere bool
	// posesAs has the ports whose flows the packet is put through.
	posesAs []int
	tables  []int
	groups  []uint32
}

// onlyPasses reports whether a packet goes on to one other table, and nowhere else.
func (e effects) onlyPasses() bool {
	return len(e.tables) == 1 && len(e.outputs)+len(e.posesAs)+len(e.groups) == 0 && !e.anywhere
}

// port gives zero for the reserved numbers, such as the controller's.
func port(number uint32) int {
	if number > fabric.MaxSwitchPort {
		return 0
	}
	return int(number)
}

// widePort turns one of Open vSwitch's port numbers into OpenFlow 1.3's.
func widePort(field []byte) uint32 {
	number := uint32(order.Uint16(field))
	if number >= niciraFirstReserved {
		return number | 0xffff0000
	}
	return number
}

func parseFlows(list []byte) ([]flow, error) {
	const tableAt, priorityAt, cookieAt, bytesAt, matchAt = 2, 12, 24, 40, 48
	items, err := records(list, 0, matchAt+8)
	if err != nil {
		return nil, err
	}
	flows := make([]flow, 0, len(items))
	for _, item := range items {
		matchLength := int(order.Uint16(item[matchAt+2:]))
		instructionsAt := matchAt + (matchLength+7)/8*8
		if matchLength < 4 || instructionsAt > len(item) {
			return nil, errMalformed
		}
		f := flow{
			table:      int(item[tableAt]),
			priority:   int(order.Uint16(item[priorityAt:])),
			input:      inputOf(item[matchAt+4 : matchAt+matchLength]),
			matchesAll: matchLength == 4,
			bytes:      order.Uint64(item[bytesAt:]),
		}
		f.ours = order.Uint64(item[cookieAt:]) == cookie && f.priority == priority
		err = f.addInstructions(item[instructionsAt:])
		if err != nil {
			return nil, err
		}
		flows = append(flows, f)
	}
	return flows, nil
}

func inputOf(fields []byte) int {
	for len(fields) >= 8 {
		if order.Uint32(fields) == fieldInPort {
			return port(order.Uint32(fields[4:]))
		}
		fields = fields[min(len(fields), 4+int(fields[3])):]
	}
	return 0
}

func parseGroups(list []byte) (map[uint32]effects, error) {
	items, err := records(list, 0, 8)
	if err != nil {
		return nil, err
	}
	groups := map[uint32]effects{}
	for _, item := range items {
		buckets, err := records(item[8:], 0, 16)
		if err != nil {
			return nil, err
		}
		var does effects
		for _, bucket := range buckets {
			err = does.addActions(bucket[16:])
			if err != nil {
				return nil, err
			}
		}
		groups[order.Uint32(item[4:])] = does
	}
	return groups, nil
}

// reachesAnywhere follows groups, which may name further groups.
func (e effects) reachesAnywhere(groups map[uint32]effects) bool {
	seen := map[uint32]bool{}
	pending := slices.Clone(e.groups)
	for i := 0; i < len(pending); i++ {
		id := pending[i]
		if groups[id].anywhere {
			return true
		}
		if !seen[id] {
			seen[id] = true
			pending = append(pending, groups[id].groups...)
		}
	}
	return e.anywhere
}

func (e *effects) addInstructions(list []byte) error {
	instructions, err := records(list, 2, 8)
	if err != nil {
		return err
	}
	for _, instruction := range instructions {
		switch order.Uint16(instruction) {
		case instructionGoto:
			e.tables = append(e.tables, int(instruction[4]))
		case instructionApply, instructionWrite:
			err = e.addActions(instruction[8:])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *effects) addActions(list []byte) error {
	actions, err := records(list, 2, 8)
	if err != nil {
		return err
	}
	for _, action := range actions {
		kind := order.Uint16(action)
		argument := order.Uint32(action[4:])
		switch {
		case kind == actionOutput:
			e.addOutput(argument)
		case kind == actionGroup:
			e.groups = append(e.groups, argument)
		case kind == actionExperimenter && argument == vendorNicira:
			err = e.addNicira(action)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *effects) addOutput(target uint32) {
	e.outputs = append(e.outputs, port(target))
	if target == portNormal || target == portFlood || target == portAll {
		e.anywhere = true
	}
}

func (e *effects) addNicira(action []byte) error {
	const kindAt, portAt, tableAt, shortest = 8, 10, 12, 16
	if len(action) < shortest {
		return errMalformed
	}
	kind := order.Uint16(action[kindAt:])
	switch kind {
	case niciraResubmit, niciraResubmitTable:
		if order.Uint16(action[portAt:]) != niciraSamePort {
			e.posesAs = append(e.posesAs, port(widePort(action[portAt:])))
		} else if kind == niciraResubmitTable && action[tableAt] != niciraSameTable {
			e.tables = append(e.tables, int(action[tableAt]))
		}
	case niciraOutputRegister, niciraOutputField:
		e.anywhere = true
	case niciraOutputCut:
		e.addOutput(widePort(action[portAt:]))
	case niciraClone:
		return e.addActions(action[shortest:])
	case niciraBundle:
		return e.addBundle(action)
	}
	return nil
}

func (e *effects) addBundle(action []byte) error {
	const countAt, membersAt = 20, 32
	if len(action) < membersAt {
		return errMalformed
	}
	end := membersAt + 2*int(order.Uint16(action[countAt:]))
	if end > len(action) {
		return errMalformed
	}
	for member := range slices.Chunk(action[membersAt:end], 2) {
		e.addOutput(widePort(member))
	}
	return nil
}
