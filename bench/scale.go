package main

import (
	"errors"
	"fmt"
	"time"
)

// agents is a mesh of them, none of which has heard of another yet.
type agents interface {
	// agree waits until every agent knows the whole mesh, and returns how long that took.
	agree() (time.Duration, error)
	// idle lets time pass.
	idle(time.Duration) error
	// check fails unless they agree now.
	check() error
	usage() (meshUsage, error)
}

// meshUsage is that of all agents together. CPU time and sent bytes only grow.
type meshUsage struct {
	cpu          time.Duration
	sent, memory float64
}

func scale(b *bench) error {
	for _, kind := range []struct {
		name  string
		sizes []int
		start func(chordedRing) (agents, error)
		// idle is how long they are watched after they agree. A minute takes in their slowest timer.
		idle time.Duration
	}{
		{"real agents", []int{16, 64}, b.startRealAgents, 10 * time.Second},
		{"simulated agents", []int{250, 500, 1000}, b.startSimulatedAgents, time.Minute},
	} {
		table := b.table("Each of", 2)
		var rows []string
		var sizes []float64
		for _, hosts := range kind.sizes {
			shape, err := newChordedRing(hosts)
			if err != nil {
				return err
			}
			row := fmt.Sprintf("%d %s, up to %d hops apart", hosts, kind.name, shape.diameter)
			if !b.only.MatchString(row) {
				continue
			}
			mesh, err := kind.start(shape)
			if err == nil {
				record := func(column string, value float64) { table.add(row, column, value) }
				err = measureMesh(mesh, hosts, kind.idle, record)
			}
			err = errors.Join(err, b.closeLabs())
			if err != nil {
				return fmt.Errorf("%s: %w", row, err)
			}
			rows = append(rows, row)
			sizes = append(sizes, float64(hosts))
		}
		last := len(rows) - 1
		if last < 1 {
			continue
		}
		_, columns := table.headings()
		// The time is left out. Agents that share two cores need as long as all their work together.
		for _, column := range columns[1:] {
			growth := table.median(rows[last], column) / table.median(rows[0], column)
			const claim = "From %v to %v %s, the growth of \"%s\""
			b.atMost(sizes[last]/sizes[0], growth, claim, sizes[0], sizes[last], kind.name, column)
		}
	}
	return nil
}

func measureMesh(mesh agents, hosts int, idleTime time.Duration, record func(column string, value float64)) error {
	each := 1 / float64(hosts)
	before, agreed, took, err := during(mesh, mesh.agree)
	if err != nil {
		return err
	}
	record("s to agree", took.Seconds())
	record("Agreeing: CPU, ms", each*milliseconds(agreed.cpu-before.cpu))
	record("Agreeing: sent, kB", each*(agreed.sent-before.sent)/1e3)
	record("Agreed: memory, MB", each*agreed.memory/1e6)

	// The last repeats and acknowledgements are no part of being idle.
	err = mesh.idle(2 * time.Second)
	if err != nil {
		return err
	}

	before, after, took, err := during(mesh, func() (time.Duration, error) { return idleTime, mesh.idle(idleTime) })
	if err != nil {
		return err
	}
	record("Idle: % of a core", each*100*(after.cpu-before.cpu).Seconds()/took.Seconds())
	record("Idle: sent, kB/s", each*(after.sent-before.sent)/1e3/took.Seconds())
	record("Idle: memory, MB", each*after.memory/1e6)
	return mesh.check()
}

func during(mesh agents, phase func() (time.Duration, error)) (before, after meshUsage, took time.Duration, err error) {
	before, err = mesh.usage()
	if err == nil {
		took, err = phase()
	}
	if err == nil {
		after, err = mesh.usage()
	}
	return before, after, took, err
}
