package openflow

import (
	"fmt"
	"maps"
	"slices"

	"lightpath/internal/controller/driver"
)

// pipeline is all of a switch's flows, and what follows from them for ours.
type pipeline struct {
	flows  []flow
	groups map[uint32]effects
	// configured is the config's table, or AnyTable.
	configured int
	// defaults holds the first flow of each table that matches all packets.
	defaults map[int]flow
	// entered holds the tables that some flow or group leads to.
	entered map[int]bool
}

func newPipeline(flows []flow, groups map[uint32]effects, configured int) pipeline {
	p := pipeline{flows, groups, configured, map[int]flow{}, map[int]bool{0: true}}
	for _, f := range flows {
		other, found := p.defaults[f.table]
		if f.matchesAll && (!found || f.priority > other.priority) {
			p.defaults[f.table] = f
		}
		for _, table := range f.tables {
			p.entered[table] = true
		}
	}
	for _, group := range groups {
		for _, table := range group.tables {
			p.entered[table] = true
		}
	}
	return p
}

// path lists the tables that a packet passes from the first on, if no flow singles it out.
func (p pipeline) path(first int) []int {
	tables := []int{first}
	for {
		next := p.defaults[tables[len(tables)-1]].tables
		if len(next) != 1 || slices.Contains(tables, next[0]) {
			return tables
		}
		tables = append(tables, next[0])
	}
}

// shadowed reports whether another flow would take the packets of ours in a table.
func (p pipeline) shadowed(table int) bool { return p.defaults[table].priority >= priority }

// usableTables lists those in which a circuit would carry traffic, the best first.
func (p pipeline) usableTables() ([]int, error) {
	for _, f := range p.flows {
		if f.input == 0 && f.reachesAnywhere(p.groups) {
			return nil, fmt.Errorf("a flow of priority %d in table %d may send traffic from any port to any port; "+
				"remove it or give it an in_port, and set fail_mode=secure", f.priority, f.table)
		}
	}
	if p.configured != AnyTable {
		return []int{p.configured}, p.checkConfigured()
	}
	path := p.path(0)
	usable := slices.DeleteFunc(slices.Clone(path), p.shadowed)
	if len(usable) == 0 {
		return nil, p.shadowError(path[len(path)-1])
	}
	// A first table with only a goto is likely fixed. Beyond it the earliest is best: later ones may be in software.
	singlesOut := func(f flow) bool { return f.table == 0 && !f.ours && !f.matchesAll }
	if usable[0] == 0 && !slices.ContainsFunc(p.flows, singlesOut) {
		usable = append(usable[1:], 0)
	}
	return usable, nil
}

func (p pipeline) checkConfigured() error {
	if p.shadowed(p.configured) {
		return p.shadowError(p.configured)
	}
	// Without a default in table 0, the switch may pass packets on by rules that it does not list.
	_, listsItsRules := p.defaults[0]
	if listsItsRules && !p.entered[p.configured] {
		return fmt.Errorf("no flow leads to table %d; correct or remove `table`", p.configured)
	}
	return nil
}

func (p pipeline) shadowError(table int) error {
	return fmt.Errorf("a flow of priority %d in table %d takes the traffic of all ports; "+
		"give it an in_port or a priority below %d, or name a later table as `table`",
		p.defaults[table].priority, table, priority)
}

// entries covers all flows and groups, so that a port which any of them names is in use.
func (p pipeline) entries() []driver.Entry {
	entries := make([]driver.Entry, 0, len(p.flows))
	for _, f := range p.flows {
		if p.feedsConfigured(f) {
			continue
		}
		reached := p.entered[f.table] || f.table == p.configured
		entry := driver.Entry{
			Foreign:  !f.ours,
			Inactive: f.ours && (!reached || p.shadowed(f.table)),
			Bytes:    f.bytes,
		}
		outputs := f.outputs
		if len(outputs) == 0 {
			outputs = []int{0}
		}
		for _, output := range outputs {
			entry.Fibre = driver.Fibre{From: f.input, To: output}
			entries = append(entries, entry)
		}
		entries = append(entries, foreignEnds(f.posesAs, nil)...)
	}
	for _, id := range slices.Sorted(maps.Keys(p.groups)) {
		entries = append(entries, foreignEnds(p.groups[id].posesAs, p.groups[id].outputs)...)
	}
	return entries
}

// feedsConfigured knows a flow that only hands a port's packets to the table that the operator has given us.
func (p pipeline) feedsConfigured(f flow) bool {
	return f.onlyPasses() && f.table != p.configured && slices.Contains(p.path(f.tables[0]), p.configured)
}

func foreignEnds(inputs, outputs []int) (entries []driver.Entry) {
	for _, input := range inputs {
		entries = append(entries, driver.Entry{Fibre: driver.Fibre{From: input}, Foreign: true})
	}
	for _, output := range outputs {
		entries = append(entries, driver.Entry{Fibre: driver.Fibre{To: output}, Foreign: true})
	}
	return entries
}

// tablesOf lists those that have a flow of ours for a fibre.
func (p pipeline) tablesOf(fibre driver.Fibre) (tables []int) {
	for _, f := range p.flows {
		if f.ours && f.input == fibre.From && slices.Contains(f.outputs, fibre.To) {
			tables = append(tables, f.table)
		}
	}
	return tables
}
